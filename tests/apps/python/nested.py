"""The main thread waits inside a subinterpreter."""

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters


def outside():
    interpreters.run_string(interpreters.create(), """
import os
def inside():
    os.write(1, b"inside\\n") and os.read(0, 1)
inside()""")


outside()
