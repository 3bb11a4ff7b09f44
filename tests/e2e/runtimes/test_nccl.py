"""The NCCL plugin, driven by a double. Ranks get their variables as under torchrun: no MPI."""

import pytest

from harness import wait_until
from scripted import DOUBLES, ON_DOUBLE, UNTIL_RELEASED, app, built, do, logged

HASH = 0xfedc_1234_5678_9abc
COMM = HASH & (1 << 48) - 1
ALL_REDUCE = "call AllReduce 256 ncclFloat32 0"
RUN, STICK = "launch 0 2000", f"launch 0 {UNTIL_RELEASED}"
SYNC, RELEASE = "cuda double_synchronize", "cuda double_release"


def ranks(session, count, version=5, recording=True, with_cuda=True):
    driver = built(DOUBLES / "libcuda.so.1", "the CUDA toolkit") if with_cuda else ""
    jobs = []
    for rank in range(count):
        job = session.launch(app("nccl"), start=recording,
                             env=ON_DOUBLE | {"RANK": str(rank), "WORLD_SIZE": str(count)})
        assert do(job, f"load {version} {driver}") == 0
        do(job, f"comm 0 {HASH} {rank} {count}")
        jobs.append(job)
    return jobs


def waits_become(session, rows):
    wait_until(lambda: sorted((row["RANK"], row["CALL"], str(row["ON"]))
                              for row in session.table("waits")) == rows, f"waits {rows}")


def verdict_becomes(session, verdict):
    wait_until(lambda: session.read("hang").splitlines()[0] == verdict, verdict)


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_each_version_of_the_interface(session, version):
    job, _ = ranks(session, 2, version, with_cuda=False)
    do(job, ALL_REDUCE, "call Broadcast 10 Unknown 1", RUN, "call AllReduce 3 ncclBfloat16 0",
       "call Send 5 ncclFloat64 1", "call Recv 6 ncclInt64 1", RUN, "destroy 0")
    other, size = (1, 2) if version >= 4 else (-1, 0)
    events = session.events("coll", "send", "recv")
    assert [(c["name"], c["seq"], c["bytes"], c["root"], c["size"]) for c in events[:3]] == [
        ("ncclAllReduce", 1, 1024, -1, size), ("ncclBroadcast", 2, 10, other, size),
        ("ncclAllReduce", 3, 6, -1, size)]
    assert [(m["type"], m["name"], m["peer"], m["bytes"]) for m in events[3:]] == [
        ("send", "ncclSend", other, 40), ("recv", "ncclRecv", other, 48)]
    assert {(e["api"], e["comm"], e["tid"]) for e in events} == {("nccl", COMM, job.pid)}
    logged(session, "have the times of their launch")


def test_operations_have_the_times_of_their_kernels(session):
    job, _ = ranks(session, 2)
    do(job, *[ALL_REDUCE, RUN] * 20, "call Novel 4 ncclInt8 1", "launch 0 7000", SYNC, "destroy 0")
    session.ctl("stop")
    assert [(c["ts"], c["dur"]) for c in session.events("coll")] == [
        (k["ts"], k["dur"]) for k in session.events("kernel")]
    calls = session.counts("calls")
    assert (calls["ncclAllReduce"], calls["ncclNovel"], calls["cuLaunchKernelEx"]) == (20, 1, 21)
    assert [name for name in calls if "Event" in name or "Capturing" in name] == []
    assert "times of their launch" not in session.read("log")
    wait_until(lambda: do(job, "cuda double_live_events") == 0, "the fences to be destroyed")


def test_messages_and_collectives_reach_the_graph(session):
    for rank, job in enumerate(ranks(session, 3, with_cuda=False)):
        do(job, f"call Send 100 ncclInt8 {(rank + 1) % 3}",
           f"call Recv 100 ncclInt8 {(rank - 1) % 3}", ALL_REDUCE, RUN)
    assert session.table("messages") == [
        {"SRC": rank, "DST": (rank + 1) % 3, "MESSAGES": 1, "BYTES": 100} for rank in range(3)]
    graph = session.node.run(["dot", "-Tplain", session.path / "graph.dot"]).stdout
    assert "edge r2 r0" in graph and "ncclAllReduce" in graph


@pytest.mark.parametrize("version", [3, 5])
def test_a_rank_that_skips_a_collective_is_named_without_recording(session, version):
    jobs = ranks(session, 3, version, recording=False)
    for job in jobs:
        do(job, ALL_REDUCE, RUN)
    for job in jobs[:2]:
        do(job, ALL_REDUCE, STICK, "call AllGather 1 ncclInt8 0", RUN)
    waits_become(session, [(0, "ncclAllReduce", "2"), (1, "ncclAllReduce", "2")])
    verdict_becomes(session, "blocked by: ranks 2")
    assert str(COMM) in session.read("hang")
    session.ctl("start")
    do(jobs[2], ALL_REDUCE, RUN, "call AllGather 1 ncclInt8 0", RUN, SYNC)
    for job in jobs[:2]:
        do(job, RELEASE, SYNC)
    waits_become(session, [])
    session.ctl("stop")
    assert [(c["rank"], c["seq"]) for c in session.events("coll")] == [(2, 2), (2, 3)]


def test_receives_that_wait_for_each_other_are_a_deadlock(session):
    for rank, job in enumerate(ranks(session, 2, recording=False)):
        do(job, f"call Recv 1 ncclInt8 {1 - rank}", STICK)
    verdict_becomes(session, "deadlock: ranks 0,1")


def test_a_smaller_communicator_has_no_false_peers(session):
    _, first, second = ranks(session, 3)
    do(second, "comm 1 77 1 2")
    do(first, "comm 1 77 0 2", "call Send 8 ncclInt8 1", "launch 1 1000", SYNC)
    [sent] = wait_until(lambda: session.events("send"))
    assert (sent["comm"], sent["peer"]) == (77, -1)
    do(first, ALL_REDUCE, f"launch 1 {UNTIL_RELEASED}")
    waits_become(session, [(1, "ncclAllReduce", "2")])


def test_a_group_larger_than_a_wait_can_list(session):
    job, _ = ranks(session, 2)
    do(job, *["call Send 1 ncclInt8 1"] * 60, STICK)
    waits_become(session, [(0, "ncclSend", "1")])
    do(job, RELEASE, SYNC)
    session.ctl("stop")
    assert session.counts("calls")["ncclSend"] == 60


def test_graph_capture_is_left_undisturbed(session):
    """The driver's double aborts on an event recorded in a capture, or an unsafe query."""
    job, _ = ranks(session, 2)
    do(job, ALL_REDUCE, STICK, "cuda double_capture 1", ALL_REDUCE, RUN)
    queries = do(job, "cuda double_event_queries")
    wait_until(lambda: do(job, "cuda double_event_queries") > queries, "a query during the capture")
    do(job, "cuda double_capture 0", RELEASE, ALL_REDUCE, RUN, SYNC, ALL_REDUCE, "replay 0")
    job.finish()
    assert sorted(collective["seq"] for collective in session.events("coll")) == [0, 1, 2]
    logged(session, "inside CUDA graphs")


def test_events_are_not_used_after_their_context(session):
    job, _ = ranks(session, 2, recording=False)
    do(job, ALL_REDUCE, STICK)
    waits_become(session, [(0, "ncclAllReduce", "1")])
    do(job, "cuda double_reset")
    waits_become(session, [])
    job.finish()


def test_no_cuda_call_between_the_launches_of_one_process(session):
    [job] = ranks(session, 1)
    do(job, "comm 1 77 0 2", "comm 2 77 1 2", "call Send 8 ncclInt8 1",
       f"launch 1 {UNTIL_RELEASED}")
    assert do(job, "cuda double_live_events") == 0
    do(job, RELEASE, SYNC)
    job.finish()
    assert [(m["peer"], "unfinished" in m) for m in session.events("send")] == [(0, False)]


def test_an_operation_belongs_to_the_window_of_its_launch(session):
    job, _ = ranks(session, 2, recording=False)
    do(job, "call Send 1 ncclInt8 1", STICK)
    session.ctl("start")
    do(job, "call Send 2 ncclInt8 1", RUN)
    session.ctl("stop")
    do(job, RELEASE, SYNC)
    session.ctl("start")
    do(job, "call Send 3 ncclInt8 1", STICK)
    job.finish()
    assert [(m["bytes"], m.get("unfinished", False)) for m in session.events("send")] == [
        (2, False), (3, True)]


def test_operations_in_flight_at_a_kill_count_as_lost(session):
    job, _ = ranks(session, 2)
    do(job, ALL_REDUCE, "call Send 3 ncclInt8 1", STICK)
    job.kill()
    logged(session, "died")
    assert session.status()["lost"] == 2 + 1  # and their kernel


def test_nccl_reports_nothing_after_exit(session):
    [job] = ranks(session, 1, with_cuda=False)
    assert do(job, "mask") == 1 | 2 | 4
    session.ctl("exit")
    wait_until(lambda: do(job, "mask") == 0, "the mask to clear")
    do(job, ALL_REDUCE, RUN, "destroy 0")
    job.finish()
