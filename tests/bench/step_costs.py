"""What windows cost, and how well slowdowns are told from noise."""

import random
import statistics
from pathlib import Path

from harness import BUILD, Session, mpirun
from measure import fresh_session, judge, seconds_of, show
from mpi_jobs import MELT

HOUR_NS = 3600e9
PIECE_NS = 4e9
JOBS = 20


def record_melt(session, seconds, cells=10):
    """LAMMPS's melt on two ranks, with 4 * cells ** 3 atoms."""
    script = Path(session.node.dir / "in.melt")
    lines = [line for line in MELT.read_text().splitlines() if not line.startswith("run")]
    script.write_text("\n".join([*lines, f"timer timeout {seconds} every 20", "run 100000000\n"])
                      .replace("0 10 0 10 0 10", f"0 {cells} " * 3))
    session.record(*mpirun(2, "lmp", "-in", script, "-log", "none"))


def afresh(session, file):
    """Seconds to read a report that is not kept: a mark changes the store."""
    session.ctl("mark again")
    return seconds_of(lambda: session.read(file))


def lammps_why(node, rounds):
    """`why` of LAMMPS with 4,000 atoms on 2 ranks, at about a thousand steps a second"""
    with fresh_session(node) as session:
        record_melt(session, 35)
        show("events", [session.status()["events"] / 1e6], "million")
        show("last/30s/why", [afresh(session, "last/30s/why") for _ in range(rounds)], "s",
             at_most=1)
        for file in ("last/30s/calls", "steps", "step/40-59/why", "graph.dot", "metrics"):
            show(file, [afresh(session, file) for _ in range(rounds)], "s")


def window_growth(node, rounds):
    """The same windows of LAMMPS runs of 3 and 30 s, in a session and from its archive"""
    milliseconds = {}
    for seconds in (3, 30):
        session = node.new_session(f"s{seconds}")
        record_melt(session, seconds, cells=6)
        node.gputrace("-s", session.name, "save", session.name)
        node.gputrace("-s", f"a{seconds}", "open", session.name)
        for place, each in (("", session), ("archived ", Session(node, f"a{seconds}"))):
            for window in ("last/{}ms/calls", "time/1s-1{:03}ms/why", "step/40-{}/calls"):
                # Each round names another window, so that none is kept.
                milliseconds[place + window.format(100), seconds] = statistics.median(
                    1e3 * seconds_of(lambda: each.read(window.format(100 + i)))
                    for i in range(rounds))
    for name, seconds in milliseconds:
        if seconds == 3:
            show(name, [milliseconds[name, 3]], "ms")
            judge("  at ten times the length", milliseconds[name, 30] / milliseconds[name, 3],
                  "times", at_most=3)


def changes_in(node, durations):
    """(kind, first step, step that showed it, step at which it was told), from step 1."""
    told = node.run([BUILD / "tests/bench/replay_steps"],
                    input="".join(f"{ns:.0f}\n" for ns in durations)).stdout
    return [(kind, *map(int, steps)) for kind, *steps in map(str.split, told.splitlines())]


def made_up(chance, step_ns, deviation, count):
    """Normal noise, and one step in 200 that takes up to five times as long."""
    return [step_ns * chance.gauss(1, deviation) * (chance.uniform(1, 5) if chance.random() < .005
                                                    else 1) for _ in range(count)]


def shuffled_hour(chance, durations):
    """Pieces of the real run, each from a random place."""
    length = round(PIECE_NS / statistics.mean(durations))
    hour = []
    for _ in range(round(HOUR_NS / PIECE_NS)):
        start = chance.randrange(len(durations) - length)
        hour += durations[start:start + length]
    return hour


def slowed_from(durations, first):
    return durations[:first] + [1.1 * ns for ns in durations[first:]]


def slowdowns(node, rounds):
    """Replayed step times: alarms in steady hours, and how soon a change of 10% is found"""
    chance = random.Random(1)
    for step_ms, deviation in ((20, .01), (100, .02), (1000, .02), (100, .05)):
        print(f"  made-up steps of {step_ms} ms, {deviation:.0%} noise, {JOBS} jobs")
        count = round(HOUR_NS / 1e6 / step_ms)
        hours = [made_up(chance, step_ms * 1e6, deviation, count) for _ in range(JOBS)]
        judge("alarms in all steady hours", sum(len(changes_in(node, hour)) for hour in hours),
              at_most=0)
        found = [changes_in(node, slowed_from(hour[:3000], 200))[:1] for hour in hours]
        judge("changes missed", found.count([]), at_most=0)
        show("steps to the row's date", [each[0][2] - 200 for each in found if each], at_most=5)
        show("steps until it is written", [each[0][3] - 200 for each in found if each])
    for cells in (10, 20):
        with fresh_session(node) as session:
            record_melt(session, 45, cells)
            real = [row["DUR_NS"] for row in session.table("steps")[1:]]
            rows = [row for row in session.table("alerts") if row["KIND"] == "slowdown"]
        print(f"  LAMMPS, {4 * cells ** 3} atoms, steps of {statistics.mean(real) / 1e6:.2g} ms")
        judge("alarms in the real run", len(rows), at_most=0)
        hours = [shuffled_hour(chance, real) for _ in range(min(rounds, 3))]
        show("alarms in a shuffled hour", [len(changes_in(node, hour)) for hour in hours],
             at_most=0)
        waits = [sum(hour[len(hour) // 2:change[3]]) / 1e9 for hour in hours
                 for change in changes_in(node, slowed_from(hour, len(hour) // 2))[:1]]
        judge("changes missed", len(hours) - len(waits), at_most=0)
        if waits:
            show("time until it is written", waits, "s")
