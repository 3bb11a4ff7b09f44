"""Kills programs, ranks, relays and daemons at random, then balances the books.

    soak.py KILLS SECONDS [SEED]

One daemon is killed again and again, on a disk that fills. Another lasts throughout, with a program
that makes up names, so that its memory can be watched. Two more are joined by relays.
"""

import collections
import contextlib
import random
import subprocess
import sys
import time

from harness import Node
from hosts import Hosts, namespaces_problem
from machine import Machine
from memory import Memory
from numbered import Numbered, keeper_of
from relays import Relays

NAMES_PAST_LIMITS = 150_000
NAMES_A_STEP = 200


@contextlib.contextmanager
def small_disk(folder):
    """Gives whether it could be made."""
    folder.mkdir(mode=0o700)
    is_made = not subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128M,mode=700", "small",
                                  folder], check=False).returncode
    try:
        yield is_made
    finally:
        if is_made:
            subprocess.run(["umount", "--lazy", folder], check=True)


class Namer:
    """A program with a range of another name for each of its steps."""

    def __init__(self, node):
        self.session = node.new_session("names")
        self.session.ctl("keep 1M\noverflow block")
        self.program = Numbered.launch(self.session)
        self.count = 0
        self.add(NAMES_PAST_LIMITS)

    def add(self, count):
        self.program.do(f"names {count}")
        self.count += count

    def step(self):
        self.add(NAMES_A_STEP)
        return "name"

    def finish(self):
        assert sum(self.session.counts("ranges").values()) == self.count
        assert self.session.events("range")[-1]["name"] == f"name {self.count - 1}"
        assert self.session.status()["names_refused"] == 0
        print(f"names: {self.count} ranges with a name each are counted")


def make_parts(stack, chance, kills):
    """Returns each part with its share of the steps, and the memory that must stay flat."""
    stormy_node, calm_node = stack.enter_context(Node()), stack.enter_context(Node())
    can_fill = stack.enter_context(small_disk(stormy_node.store))
    stormy, calm = Machine(stormy_node, chance, kills), Machine(calm_node, chance, kills)
    stormy.steps |= {stormy.kill_daemon: 8, stormy.fill_disk: 0.5 * can_fill}
    stormy.fill_up()
    namer = Namer(calm_node)
    parts = {stormy: 50, calm: 50, namer: 50}
    if not can_fill:
        print("skipped: the disk that fills, since mounting one needs root")
    if namespaces_problem():
        print(f"skipped: relays, since {namespaces_problem()}")
    else:
        parts[Relays(stack.enter_context(Hosts()), chance, kills)] = 0.4
    return parts, Memory({"the daemon that lasts": calm_node.daemon.pid,
                          "the program with names": namer.program.job.pid,
                          "the keeper of the killed daemons": keeper_of(stormy_node)})


def main():
    most_kills, deadline = int(sys.argv[1]), time.monotonic() + float(sys.argv[2])
    seed = int(sys.argv[3]) if len(sys.argv) > 3 else random.randrange(10**6)
    chance, kills, steps = random.Random(seed), collections.Counter(), collections.Counter()
    print(f"SOAK_SEED={seed}")
    with contextlib.ExitStack() as stack:
        parts, memory = make_parts(stack, chance, kills)
        while kills.total() < most_kills and time.monotonic() < deadline:
            part, = chance.choices(list(parts), parts.values())
            steps[part.step()] += 1
            memory.sample()
        for title, tally in (("kills", kills), ("steps", steps)):
            print(f"{tally.total()} {title}:",
                  ", ".join(f"{name} {count}" for name, count in sorted(tally.items())))
        for part in parts:
            part.finish()
        memory.check()


main()
