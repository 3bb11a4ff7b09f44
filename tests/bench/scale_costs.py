"""The daemon's time and memory at the usual size, and at ten times that."""

import time

from harness import SOURCE
from job_costs import BENCH
from measure import bench_node, cpu_seconds, judge, private_megabytes, seconds_of, show
from numbered import NUMBERED

ROWS = BENCH / "rows"
# From one size to ten times that; a square would be 100.
MOST_GROWTH = 15


def fill(session, ranks, names):
    session.ctl("overflow block")
    for rank in range(ranks):
        session.record(ROWS, "names", names, env={"RANK": str(rank)})


def copy_all(session):
    session.ctl("exit")
    session.node.run(f"tar cf - -C {session.path} . | wc -c")


def with_ranks(node, count):
    fill(session := node.new_session("s1"), count, 100)
    copy_all(session)


def with_names(node, count):
    fill(session := node.new_session("s1"), 8, count)
    copy_all(session)


def with_sites(node, count):
    source, program = node.dir / "sites.c", node.dir / "sites"
    source.write_text("#include <gputrace.h>\nint main(void) {\n"
                      + 'gputrace_mark("m");\n' * count + "}\n")
    node.run(["cc", "-g", f"-I{SOURCE}/agent/markers", source, "-o", program])
    (session := node.new_session("s1")).record(program)
    assert len({event["site"] for event in session.events("mark")}) == count
    copy_all(session)


def with_processes(node, count):
    (session := node.new_session("s1")).record(NUMBERED, input="fork 1\n" * count)
    copy_all(session)


def with_sessions(node, count):
    for index in range(count):
        fill(session := node.new_session(f"s{index}"), 1, 300)
        session.ctl("exit")
    node.run(f"cat {node.root}/*/status")


def ten_times(_node, _rounds):
    """Recording and then `tar`: the daemon's CPU time, and its memory once it is idle"""
    for work, usual in ((with_ranks, 128), (with_names, 1000), (with_sites, 1000),
                        (with_processes, 1000), (with_sessions, 100)):
        costs = []
        for count in (usual, 10 * usual):
            label = f"{count} {work.__name__.removeprefix('with_')}"
            with bench_node() as node:
                work(node, count)
                costs.append(show(label, [cpu_seconds(node.daemon.pid)], "s"))
                time.sleep(6)
                judge(f"{label}, idle", private_megabytes(node.daemon.pid), "MB", at_most=64)
        judge("  the time grows by", costs[1] / costs[0], "times", at_most=MOST_GROWTH)


def large_tables(node, _rounds):
    """128 ranks with 1,000 names each, beside a job of 2 million events a second"""
    fill(session := node.new_session("s1"), 128, 1000)
    session.ctl("overflow drop")
    for label, keep, file in (("`ranges` is read", "all", "ranges"), ("`keep 1s`", "1s", "hang")):
        session.ctl(f"keep {keep}")
        lost, job = session.status()["lost"], session.launch(ROWS, "paced", 4)
        while job.poll() is None:
            session.read(file)
        judge(f"lost while {label}", session.status()["lost"] - lost, "events", at_most=0)
    session.ctl("exit")
    judge("tar", seconds_of(lambda: copy_all(session)), "s", at_most=5)


def short_processes(node, rounds):
    """10,000 processes of one event each, one after the other"""
    def ms_each(run):
        return seconds_of(lambda: run(NUMBERED, input="fork 1\n" * 10_000)) / 10

    show("untraced", [ms_each(lambda *command, **options: node.run(command, **options))], "ms")
    sessions = [node.new_session(f"s{index}") for index in range(min(rounds, 3))]
    show("traced", [ms_each(session.record) for session in sessions], "ms", at_most=2)
