"""The toolkit's real NCCL on the double of the driver. tests/stacks has its hangs and versions."""

import contextlib

import nccl_parts
from gpu_check import check, rig_on_double
from harness import wait_until
from rig import of_type
from scripted import UNTIL_RELEASED

STICK, RUN = f"take {UNTIL_RELEASED}", "take 2000"


@contextlib.contextmanager
def two_ranks(events, **env):
    """Yields a function that gives orders to rank 0, once the session `s` has begun to record."""
    with rig_on_double(**env) as rig, rig.recording("s", events) as launch:
        rig.gputrace("s", "stop")
        rig.ranks = nccl_parts.start_ranks(rig, launch, "stepped", 2)
        nccl_parts.await_ready(rig, rig.ranks)
        rig.gputrace("s", "start")
        yield rig, lambda *orders, rank=0: [rig.ask(rig.ranks[rank], order) for order in orders]


def waits_become(rig, rows):
    wait_until(lambda: [(row["RANK"], row["CALL"], row["ON"])
                        for row in rig.table("s", "waits")] == rows, f"waits {rows}")


def test_a_healthy_job():
    check(nccl_parts.nccl)


def test_graphs():
    check(nccl_parts.nccl_graph)


def test_a_collective_behind_a_stuck_kernel():
    [hang] = [hang for hang in nccl_parts.HANGS if hang.scenario == "stuck_kernel" and hang.records]
    check(nccl_parts.check_hang, hang)


def test_a_wait_clears_when_the_late_rank_comes():
    events = []
    with two_ranks(events) as (rig, do):
        do(STICK, "reduce", RUN, "reduce")
        waits_become(rig, [("0", "ncclAllReduce", "1")])
        do("reduce", "reduce", "sync", rank=1)
        do("release", "sync")
        waits_become(rig, [])
        rig.gputrace("s", "stop")
    assert sorted((c["rank"], c["seq"], c["timing"]) for c in of_type(events, "coll")) == [
        (rank, seq, "device") for rank in (0, 1) for seq in (2, 3)]
    assert {call["name"] for call in of_type(events, "call")} == {
        "cuLaunchKernelEx", "cudaDeviceSynchronize"}


def test_without_cupti_it_is_followed_and_its_times_are_marked_as_the_host_s():
    events = []
    with two_ranks(events, GPUTRACE_CUPTI="/missing/libcupti.so") as (rig, do):
        do("send 3", STICK, "reduce")
        waits_become(rig, [("0", "ncclAllReduce", "1")])
    assert [(e["type"], e["timing"]) for e in events if e["type"] in ("send", "coll")] == [
        ("send", "host"), ("coll", "host")]


def test_under_another_plugin_a_hang_is_inferred_from_the_waits_for_the_device():
    with rig_on_double(NCCL_PROFILER_PLUGIN="none") as rig:
        nccl_parts.await_ready(rig, nccl_parts.start_ranks(rig, rig.new_session("s"), "skips", 2))
        wait_until(lambda: rig.gputrace("s", "cat", "hang").startswith("blocked by: ranks 1\n"))
        assert "unseen nccl" in rig.gputrace("s", "cat", "status")


def test_a_group_larger_than_a_wait_can_list():
    events = []
    with two_ranks(events) as (rig, do):
        do(STICK, "exchange 30")
        waits_become(rig, [("0", "ncclSend", "1")])
        do("release", "sync")
        rig.gputrace("s", "stop")
    assert (len(of_type(events, "send")), len(of_type(events, "recv"))) == (30, 30)


def test_an_operation_belongs_to_the_window_of_its_launch():
    events = []
    with two_ranks(events) as (rig, do):
        rig.gputrace("s", "stop")
        do(STICK, "send 1", RUN)
        rig.gputrace("s", "start")
        do("send 2")
        rig.gputrace("s", "stop")
        do("release", "sync")
        rig.gputrace("s", "start")
        do(STICK, "send 3")
        rig.finish(rig.ranks[0])
    assert [(m["bytes"], m.get("unfinished", False)) for m in of_type(events, "send")] == [
        (2, False), (3, True)]


def test_operations_in_flight_at_a_kill_count_as_lost():
    with two_ranks([]) as (rig, do):
        do(STICK, "exchange 1")
        rig.kill(rig.ranks[0])
        wait_until(lambda: "died" in rig.gputrace("s", "cat", "ranks"))
        assert rig.lost("s") == 2 + 1  # and their kernel


def test_an_aborted_communicator_is_waited_for_no_more():
    with two_ranks([]) as (rig, do):
        do(STICK, "reduce")
        waits_become(rig, [("0", "ncclAllReduce", "1")])
        do("abort")
        waits_become(rig, [])


def test_the_job_runs_on_after_exit():
    with two_ranks([]) as (rig, do):
        do(STICK, "reduce", RUN)
        rig.gputrace("s", "exit")
        for rank in (0, 1):
            assert do("release", "reduce", "sync", rank=rank) == ["done"] * 3
        for job in rig.ranks:
            job.stdin.write(b"destroy\n")
        assert [rig.finish(job) for job in rig.ranks] == ["done\n"] * 2
