"""The programs that a soak runs and kills. Each keeps count of what it has emitted."""

import collections
import os
import signal
import struct
import subprocess
from pathlib import Path

from books import Life
from harness import BUILD, mpirun, wait_until
from numbered import NUMBERED, Numbered

RANKS = 3
LEDGER = struct.Struct("5q")  # see ranks.c
# Weights of the ways in which a program ends.
ENDINGS = {"kill": 12, "segv": 1, "_exit": 1, "exec": 1, "return": 1}


def is_gone(pid):
    """A first thread is a zombie while the others, which hold the agent's socket, still end."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True
    return "\nState:\tZ" in status and "\nThreads:\t1\n" in status


class Program:
    kind = "programs"

    def __init__(self, session, label):
        self.session = session
        self.numbered = Numbered(session.launch(NUMBERED, label))
        self.numbered.do("pop")
        self.life = Life(label, 0, self.numbered.job.pid)
        self.life.begun = self.life.done = collections.defaultdict(int)
        self.lives = [self.life]

    def begin_burst(self, chance):
        count, on_thread = int(2 ** chance.uniform(0, 9.5)), chance.random() < 0.3
        self.numbered.job.say(f"count {count} {int(on_thread)}")
        self.life.done["t0" if on_thread else "main"] += count

    def end_burst(self):
        self.numbered.job.expect("done")

    def end(self, chance):
        job = self.numbered.job
        way, = chance.choices(list(ENDINGS), ENDINGS.values())
        if way != "return":
            job.say(way)
        job.finish({"kill": -signal.SIGKILL, "segv": -signal.SIGSEGV}.get(way, 0))
        job.stdout.close()
        self.session.node.jobs.remove(job)
        self.life.action = "died" if way in ("kill", "segv") else "leave"


class MpiJob:
    kind = "ranks"

    def __init__(self, session, label):
        self.session = session
        self.folder = session.node.dir / label
        self.folder.mkdir()
        self.job = session.launch(*mpirun(RANKS, BUILD / "tests/soak/ranks", label),
                                  stderr=subprocess.DEVNULL,
                                  env={"OMPI_MCA_odls_base_sigkill_timeout": "0"})
        self.lives = [Life(label, rank, wait_until(lambda: self.ledger(rank)[0], "a rank"))
                      for rank in range(RANKS)]

    def ledger(self, rank):
        path = self.folder / str(rank)
        return LEDGER.unpack((path.read_bytes() if path.exists() else b"") or bytes(LEDGER.size))

    def end(self, chance):
        assert self.job.poll() is None, "the job has ended by itself"
        is_killed = chance.random() < 0.7
        if is_killed:
            os.kill(chance.choice(self.lives).pid, signal.SIGKILL)
        else:
            (self.folder / "end").touch()
        self.job.communicate()
        assert (self.job.returncode != 0) == is_killed
        for life in self.lives:
            wait_until(lambda: is_gone(life.pid), "a rank to end")
            _, sends_begun, sends, receives_begun, receives = self.ledger(life.rank)
            life.begun = {"send": sends_begun, "recv": receives_begun}
            life.done = {"send": sends, "recv": receives}
            life.action = "died" if is_killed else "leave"
