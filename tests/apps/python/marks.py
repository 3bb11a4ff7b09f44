"""Makes marks through ctypes. Each is named for the site and function that it must have."""

import ctypes
import os
import sys
import threading

mark = ctypes.CDLL("libgputrace-agent.so").gputrace_agent_mark


def here():
    frame = sys._getframe(1)
    code = frame.f_code
    function = getattr(code, "co_qualname", code.co_name)
    return f"{os.path.basename(code.co_filename)}:{frame.f_lineno} {function}".encode()


def define(source, file):
    space = {"mark": mark, "here": here}
    exec(compile(source, file, "exec"), space)
    return space.get("relay")


package = define("def relay(name):\n mark(name)", "/env/lib/python3.1/site-packages/package.py")
generated = define("def relay(name):\n mark(name)", "<generated>")


class Thing:
    def __init__(self):
        package(here())

    def __del__(self):
        mark(here())


def generator():
    yield mark(here())
    yield generated(here())


def work():
    for _ in range(50):  # so often that the calls are specialised
        Thing()
        list(generator())
    for number in range(9):  # each at the addresses of the one before
        define("\n" * number + "mark(here())", "again.py")
        define("mark(here())", f"again{number}.py")
    define("def 関数():\n" + "\n" * 5000 + " mark(here())\n関数()", "/tmp/größe.py")


work()
# The first has its own copy of the instructions, where threads run freely. The second runs no
# code of the user's, and a library's line is then better than none.
for thread in (threading.Thread(target=work),
               threading.Thread(target=package, args=[b"package.py:2 relay"])):
    thread.start()
    thread.join()
