"""What Python's lines and frames cost."""

import re
import shutil
import sys

from harness import APPS, mpirun
from measure import fresh_session, interleaved, show

BARRIERS = """
import time
from mpi4py import MPI

def batch(barrier=MPI.COMM_WORLD.Barrier):
    time.sleep(0.02)  # for the drain
    start = time.perf_counter_ns()
    for _ in range(20_000):
        barrier()
    return (time.perf_counter_ns() - start) / 20_000

print(min(batch() for _ in range(20)))
"""
DEPTH = 30
NESTED = "".join(f"def f{depth}(): f{depth + 1}()\n" for depth in range(2, DEPTH)) + f"""
def f{DEPTH}():
    print("ready", flush=True)
    while True:
        pass
f2()
"""


def python(node, rounds):
    """An mpi4py call with its line and without; and one reading of a running thread's frames"""
    # The agent reads no lines from an interpreter of another name.
    renamed = shutil.copy(sys.executable, node.dir / "renamed")

    def barrier_ns(program):
        with fresh_session(node) as session:
            ns = float(session.record(*mpirun(1, program, "-c", BARRIERS)).stdout)
            assert ("<string>:9" in session.read("sites")) == (program != renamed)
            return ns

    samples = interleaved(rounds, plain=lambda: barrier_ns(renamed),
                          lines=lambda: barrier_ns(sys.executable))
    show("MPI_Barrier of one rank, without its line", samples["plain"], "ns")
    show("added by the line", [b - a for a, b in zip(samples["plain"], samples["lines"])], "ns")

    job = node.spawn([sys.executable, "-c", NESTED])
    job.expect("ready")
    reports = [node.run([APPS / "python/frames", job.pid, 1000]).stderr for _ in range(rounds)]
    job.kill()
    show(f"reading {DEPTH} frames", [float(re.match(r"\S+", text)[0]) for text in reports], "us")
