"""What a session on many nodes costs."""

import contextlib
import time

from harness import BUILD, GPUTRACE, Session
from hosts import Hosts, namespaces_problem
from measure import cpu_seconds, judge, megabytes_of, private_megabytes, seconds_of, show
from numbered import NUMBERED

RANKS, KERNELS = 8, 50
EVENTS = 5_000_000


@contextlib.contextmanager
def simulated(node, nodes):
    job = node.spawn([BUILD / "tests/bench/simulated_nodes", nodes, RANKS, KERNELS])
    job.expect("session default spans")
    session = Session(node, "default")
    assert [row["RANKS"] for row in session.table("kernels")] == [nodes * RANKS] * KERNELS
    assert session.read("hang").startswith(f"blocked by: ranks {nodes * RANKS - 1}\n")
    yield session
    assert session.status()["running"] == nodes * RANKS
    assert "is stale" not in session.read("log")
    job.finish()


def show_cat(session, file, rounds, **target):
    show(f"cat {file}", [seconds_of(lambda: session.read(file)) for _ in range(rounds)], "s",
         **target)


def many_nodes(node, rounds):
    """The head with 12,500 simulated nodes of 8 ranks, each with 50 kernels"""
    with simulated(node, 12_500) as session:
        for file, seconds in {"hang": 1, "kernels": 2, "nodes": None, "status": None}.items():
            show_cat(session, file, rounds, at_most=seconds)
        show("start", [seconds_of(lambda: session.ctl("start")) for _ in range(rounds)], "s")
    judge("the daemon's peak memory", megabytes_of(node.daemon.pid, "VmHWM"), "MB", at_most=1000)


def many_nodes_graph(node, rounds):
    """graph.dot of 1,024 such nodes"""
    with simulated(node, 1024) as session:
        show_cat(session, "graph.dot", rounds)
        assert "by host" in session.read("graph.dot")
        show("dot -Tsvg graph.dot",
             [seconds_of(lambda: node.run(["dot", "-Tsvg", session.path / "graph.dot"]))], "s")
    show("the daemon's peak memory", [megabytes_of(node.daemon.pid, "VmHWM")], "MB")


def idle_shares(hosts):
    """By program, the most that any host's takes of a core."""
    pids = {pid: program for host in "abc" for program in ("gputrace-relay", "gputraced")
            for pid in hosts.pids(host, program)}
    before = {pid: cpu_seconds(pid) for pid in pids}
    seconds = seconds_of(lambda: time.sleep(10))
    return {program: max(100 * (cpu_seconds(pid) - before[pid]) / seconds
                         for pid in pids if pids[pid] == program) for program in pids.values()}


def three_nodes(node, rounds):
    """Real relays on three hosts made of namespaces, over TCP"""
    if namespaces_problem():
        print(f"  skipped: {namespaces_problem()}")
        return
    with Hosts() as hosts:
        cluster, session = hosts.cluster("--hosts", "a,b,c")
        shares = idle_shares(hosts)
        judge("an idle relay", shares["gputrace-relay"], "% of a core", at_most=1)
        show("an idle daemon", [shares["gputraced"]], "% of a core")
        show("a node's mpirun on the head",
             [private_megabytes(pid) for pid in hosts.pids("a", "orterun")], "MB")
        session.ctl("overflow block\nstart")
        show("cat kernels", [1e3 * seconds_of(lambda: session.read("kernels"))
                             for _ in range(rounds)], "ms")
        show("the clocks' error bound",
             [row["ERROR_NS"] / 1e3 for row in session.table("nodes")[1:]], "us")
        hosts.on("b", [GPUTRACE, "-s", "s1", "launch", NUMBERED], input=f"count {EVENTS}\n")
        seconds = seconds_of(lambda: (session.path / "events.zst").open("rb").close())
        assert session.status()["unfetched"] == 0
        show("fetching events", [EVENTS / 1e6 / seconds], "million/s")
        session.ctl("exit")
        cluster.finish()
