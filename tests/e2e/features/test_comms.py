"""Communicators' members: `comms`, and the peers and roots that the real NCCL names by place."""

import json
import os

import pytest

import nccl_parts
from export_readers import read_ctf
from harness import BUILD, GPUTRACE, SOURCE, Session, wait_until
from hosts import Hosts
from mpi_jobs import each_library, job, traffic

RANKS = BUILD / "tests/gpu/ranks-on-double"
DOUBLES = BUILD / "tests/doubles/cupti"
needs_nccl = pytest.mark.skipif(not RANKS.exists(), reason="built without NCCL")

# The job `healthy` splits its ranks into 2,0 and 3,1. In each the first is root, and sends.
PEERS = [("recv", 0, 2), ("recv", 1, 3), ("send", 2, 0), ("send", 3, 1)]
ROOTS = [(0, 2), (1, 3), (2, 2), (3, 3)]


def comms(session):
    """The rows without their ids, which differ from run to run."""
    return [tuple(row.values())[1:] for row in session.table("comms")]


def nccl_rank(session_name, rank, folder, interface="lo"):
    """The words that run one of four ranks of `healthy`."""
    env = dict(nccl_parts.OVER_LOOPBACK | nccl_parts.ON_DOUBLE, NCCL_SOCKET_IFNAME=interface,
               NCCL_HOSTID=f"host-{rank}", RANK=rank, WORLD_SIZE=4, MASTER_PORT=1,
               GPUTRACE_CUPTI=DOUBLES / "libcupti-double.so", LD_LIBRARY_PATH=DOUBLES)
    return ["env", *(f"{key}={value}" for key, value in env.items()),
            GPUTRACE, "-s", session_name, "launch", "--start",
            RANKS, "healthy", rank, 4, folder / "id"]


def finish(ranks):
    for rank in ranks:
        rank.expect("ready")
    for rank in ranks:
        rank.finish()


def peers(events):
    return sorted((event["type"], event["rank"], event["peer"]) for event in events
                  if event["type"] in ("send", "recv"))


def roots(events):
    return sorted((event["rank"], event["root"]) for event in events
                  if event["type"] == "coll" and event["size"] == 2)


def check_tables(session):
    assert traffic(session) == {(2, 0): (1, 20), (3, 1): (1, 20)}
    assert sorted(comms(session)) == [
        ("nccl", 2, 1, 56, "0,2", "-"), ("nccl", 2, 1, 56, "1,3", "-"),
        ("nccl", 4, 3, 65536, "0-3", "-")]
    graph = session.read("graph.dot")
    assert "r2 -> r0" in graph and "r3 -> r1" in graph and graph.count("->") == 2


def check_whole(session):
    check_tables(session)
    assert (peers(session.events()), roots(session.events())) == (PEERS, ROOTS)


@needs_nccl
def test_peers_on_other_nodes_are_unknown_until_the_archives_are_opened_together(session, tmp_path):
    node = session.node
    finish([node.spawn(nccl_rank("s1" if rank < 2 else "s2", rank, tmp_path)) for rank in range(4)])
    senders = Session(node, "s2")
    assert traffic(senders) == {(2, -1): (1, 20), (3, -1): (1, 20)}
    assert peers(senders.events()) == [("send", 2, -1), ("send", 3, -1)]
    assert roots(session.events()) == [(0, -1), (1, -1)]

    for name in ("s1", "s2"):
        node.gputrace("-s", name, "save", name)
    node.gputrace("-s", "both", "open", "s2", "s1")
    both = Session(node, "both")
    check_whole(both)
    both.ctl("export ctf")
    exported = read_ctf(both.path / "export/ctf")
    assert (peers(exported), roots(exported)) == (PEERS, ROOTS)


@needs_nccl
def test_members_outlive_a_killed_daemon_and_their_events(session, tmp_path):
    node = session.node
    finish([node.spawn(nccl_rank("s1", rank, tmp_path)) for rank in range(4)])
    check_whole(session)
    node.kill_daemon()
    node.start_daemon()
    check_whole(session)

    session.ctl("keep 64K")
    while session.events("comm"):
        session.ctl(f"mark {os.urandom(8000).hex()}")
    node.kill_daemon()
    node.start_daemon()
    check_tables(session)


@needs_nccl
def test_a_head_finds_peers_on_other_nodes(tmp_path):
    with Hosts() as hosts, open(tmp_path / "followed", "wb") as lines:
        cluster, session = hosts.cluster("--hosts", "b,c")
        follower = hosts.spawn(["cat", session.path / "follow"], stdout=lines)
        wait_until(lambda: session.ctl("mark anyone?") or (tmp_path / "followed").stat().st_size)
        finish([hosts.spawn(nccl_rank("s1", rank, tmp_path, "eth0"), host)
                for rank, host in enumerate("abbc")])
        check_whole(session)
        assert [row["DST"] for row in hosts.table("c", "messages")] == [-1]
        session.ctl("exit")
        assert (follower.wait(), cluster.wait()) == (0, 0)
        followed = list(map(json.loads, (tmp_path / "followed").read_bytes().splitlines()))
        assert (peers(followed), roots(followed)) == (PEERS, ROOTS)


@each_library
def test_mpi_s_communicators_in_two_jobs(session, library):
    for file in ("go", "end"):
        (session.node.dir / file).touch()
    for _ in range(2):
        session.record(*job(library, 6, "comms"))
    rows = comms(session)
    assert sorted((name, size, ranks) for _, size, _, _, ranks, name in rows) == sorted(2 * [
        ("MPI_COMM_WORLD", 6, "0-5"), ("backwards", 6, "0-5"), ("bridge", 6, "0-5"),
        ("even", 3, "0,2,4"), ("odd", 3, "1,3,5"), ("brief", 3, "0,2,4"), ("brief", 3, "1,3,5")])
    assert rows[:2] == 2 * [("mpi", 6, 5, 6 * (4 + 8 + 4 + 4 + 4), "0-5", "backwards")]


@each_library
def test_windows_and_files_are_not_communicators(session, library):
    session.record(*job(library, 3, "collectives"))
    assert {row["NAME"] for row in session.table("comms")} == {"MPI_COMM_WORLD", "-"}
    assert {event["name"] for event in session.events("comm")} == {"MPI_COMM_WORLD", ""}


def test_a_format_1_archive_gives_those_who_took_part(node):
    node.gputrace("-s", "old", "open", SOURCE / "tests/archives/format-1/archive")
    old = Session(node, "old")
    collectives = old.events("coll", comm=0)
    [world] = [row for row in old.table("comms") if row["NAME"] == "MPI_COMM_WORLD"]
    assert collectives and (world["SIZE"], world["COLLECTIVES"], world["BYTES"]) == (
        "-", len(old.events("coll", comm=0, rank=0)), sum(event["bytes"] for event in collectives))
