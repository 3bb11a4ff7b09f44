"""Comparing jobs on a machine whose speed drifts: they run in turns of some milliseconds."""

import contextlib
import os
import select
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

# Each SIGSTOP and SIGCONT wakes the agent's sleeping threads too. With slices of 10 ms, that alone
# slows a job by half a percent.
SLICE_S = 0.05


def rotations(items, count):
    """The items again and again, each time starting with the next."""
    items = list(items)
    for turn in range(count):
        yield from items[turn % len(items):] + items[:turn % len(items)]


class Player:
    """A job that uses tests/bench/turns.h. It sleeps between its turns."""

    def __init__(self, node, command, ranks=1, ns_owed=lambda: 0):
        """After each turn, `ns_owed` gives what to add to it for work that it left to others."""
        path = Path(tempfile.mkdtemp(dir=node.dir)) / "turns"
        os.mkfifo(path)
        self.fifo = os.open(path, os.O_RDWR)
        self.ranks, self.ns_owed = ranks, ns_owed
        self.job = node.spawn(command, env={"TURNS": str(path)})
        self.take_turn()  # so that it has started before anyone's turn is timed

    def take_turn(self):
        os.write(self.fifo, b"x" * self.ranks)
        return float(self.job.expect("turn ").split()[1]) + self.ns_owed()

    def finish(self):
        os.close(self.fifo)
        self.job.finish()


def in_turns(turns, untimed=1, **players):
    """Lets each have `turns` in all, ends them, and gives each one's mean over the timed turns."""
    samples = {name: [] for name in players}
    for name in rotations(players, turns - 1):
        samples[name].append(players[name].take_turn())
    for player in players.values():
        player.finish()
    return {name: statistics.mean(ns[untimed - 1:]) for name, ns in samples.items()}


def family(pid):
    """The process and all below it."""
    found = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in children.read_text().split():
                found += family(int(child))
    return found


class Sliced:
    """Any job, held by SIGSTOP between its turns. It writes in a folder of its own."""

    def __init__(self, node, command):
        self.node, self.command = node, command
        self.job = None
        self.pids = []
        self.seconds = 0

    def _signal(self, number):
        for pid in self.pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def run_slice(self):
        """False once the job has ended."""
        if self.job and self.job.returncode is not None:
            return False
        # While it is held, so that the search takes nothing from it.
        self.pids = family(self.job.pid) if self.job else []
        start = time.perf_counter()
        self._signal(signal.SIGCONT)
        if not self.job:
            self.job = self.node.spawn(self.command, stdout=subprocess.DEVNULL,
                                       stderr=subprocess.DEVNULL,
                                       cwd=tempfile.mkdtemp(dir=self.node.dir))
            self.pids = [self.job.pid]
        ending = os.pidfd_open(self.job.pid)
        has_ended = select.select([ending], [], [], SLICE_S)[0]
        self._signal(signal.SIGSTOP)
        # A job's workers run on until the thread that got the signal gets a core.
        os.waitid(os.P_PIDFD, ending, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.seconds += time.perf_counter() - start
        os.close(ending)
        if has_ended:
            assert self.job.wait() == 0, self.command
        else:
            self.pids = set(family(self.job.pid)) - set(self.pids)
            self._signal(signal.SIGSTOP)
        return not has_ended


def in_slices(**jobs):
    """Gives the seconds that each job ran, from its start to its end."""
    while any([job.run_slice() for job in jobs.values()]):
        continue
    return {name: job.seconds for name, job in jobs.items()}
