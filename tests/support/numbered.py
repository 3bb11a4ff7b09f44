"""Drives tests/apps/numbered.c, and balances what it emitted against what a session holds."""

import collections
import contextlib
from pathlib import Path

from harness import APPS

NUMBERED = APPS / "numbered"


class Numbered:
    def __init__(self, job):
        self.job = job

    @classmethod
    def launch(cls, session, start=True, **options):
        """Returns once it has joined."""
        program = cls(session.launch(NUMBERED, start=start, **options))
        program.do("pop")
        return program

    def do(self, *commands):
        for command in commands:
            self.job.say(command)
            self.job.expect("done")

    def halt(self):
        """Ends a `spin`, and returns how many events each thread has emitted."""
        self.job.say("halt")
        counts = [int(word) for word in self.job.expect("emitted").split()[1:]]
        self.job.expect("done")
        return {f"t{index}": count for index, count in enumerate(counts)}


def keeper_of(node):
    wanted = f"gputrace-keeper\0{node.root}.sock.keep\0".encode()
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes().endswith(wanted):
                return int(path.parent.name)
    raise AssertionError("no keeper runs")


def sequences(session):
    """Each thread's numbers, in the order of `events.zst`."""
    found = collections.defaultdict(list)
    for event in session.events("counter"):
        found[event["name"]].append(event["value"])
    return dict(found)


def assert_whole(session, emitted):
    """Every event is there exactly once, in order."""
    assert sequences(session) == {name: list(range(count)) for name, count in emitted.items()}
    assert session.status()["lost"] == 0


def assert_balanced(session, emitted):
    """No event is there twice or out of order, and all the missing ones are counted as lost."""
    found = sequences(session)
    for numbers in found.values():
        assert numbers == sorted(set(numbers))
    lost = sum(event["count"] for event in session.events("lost"))
    assert sum(map(len, found.values())) + lost == emitted
    assert session.status()["lost"] == lost == sum(row["LOST"] for row in session.table("ranks"))
    return lost
