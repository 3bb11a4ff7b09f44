"""OTF2, on stores of made-up events and on LAMMPS."""

import os
import random
import re
import resource
import signal
from collections import Counter

from export_readers import run
from harness import APPS, BUILD, mpirun
from made_events import (EPOCH_NS, NAME, NESTED, RAW_NAME, UNFINISHED, control, event, export,
                         recv, scripted, send)
from mpi_jobs import MELT
from otf2_reader import Otf2Trace, check_otf2_against_tables, needs_otf2

pytestmark = needs_otf2

START, COMPLETE, CANCEL = range(3)


def exported(folder, events, rest=""):
    return Otf2Trace(export(folder, events, "otf2 " + rest) / "otf2")


def test_every_type(tmp_path):
    trace = exported(tmp_path, [
        control(3, "start"),
        event("call", 20, 10, "cudaLaunchKernel", 77, api="cuda", site="a b/c.cu:7", function="f"),
        event("kernel", 40, 1000, RAW_NAME, 1, 3, 4, 5, 6, 32, 2, 1, 77, api="cuda", site="f+0x1"),
        event("copy", 50, 70, "", 1, 4096, 1, 3, 78, 1, api="cuda"),
        event("range", 30, 9, "other thread", api="user", tid=7),
        send(200, 0, 1, 64, 9),
        recv(150, 250, 1, 0, 64, 9, pid=101, host="beta"),
        event("coll", 300, 50, "MPI_Bcast", 0, 1, 16, 1, 2, api="mpi"),
        event("mark", 400, 0, "here", api="user"),
        event("counter", 410, 0, "loss", 0.25, api="user"),
        event("device", 420, 0, "H100", "", 2, "", "", "", 0, 0, 1501, 0, 0, "", rank=-1, host=""),
        event("sample", 430, 20, "inner", "outer;inner", 2),
        event("fault", 500, 0, "delay 0 1 1ms", 1, 1, 1000000, api="mpi"),
        event("lost", 600, 0, "store full", 12),
        event("range", 10, 690, RAW_NAME, api="user", flags=UNFINISHED),
        event("process", 700, 0, "", 2, "alpha", "./app -v", "MPI_Recv", tid=0)])
    assert [(each.location.group.name, each.location.name, each.name, each.ts, each.dur)
            for each in trace.spans] == [
        ("rank 0", "main thread", NAME, 10, 690),
        ("rank 0", "main thread", "cudaLaunchKernel", 20, 10),
        ("rank 0", "thread 7", "other thread", 30, 9),
        ("rank 0 device 1", "cuda device 1 queue 3", NAME, 40, 1000),
        ("rank 0 device 1", "cuda device 1 queue 3", "copy d2h", 50, 70),
        ("rank 1", "main thread", "MPI_Recv", 150, 100),
        ("rank 0", "main thread", "MPI_Send", 200, 5),
        ("rank 0", "main thread", "MPI_Bcast", 300, 50),
        ("rank 0", "main thread", "here", 400, 0),
        ("rank 0", "thread 101, samples", "inner", 430, 20)]
    whole, launch, _, kernel = trace.spans[:4]
    line = launch.args.pop("SOURCE_CODE_LOCATION")
    assert (line.file, line.line_number) == ("a b/c.cu", 7)
    assert launch.args == dict(site="a b/c.cu:7", function="f", corr=77)
    assert whole.args == dict(unfinished=1)
    assert kernel.args == dict(site="f+0x1", device=1, queue=3, grid_x=4, grid_y=5, grid_z=6,
                               block_x=32, block_y=2, block_z=1, corr=77, timing="device")
    assert kernel.location.group.creating_location_group is launch.location.group
    assert [(each.kind, each.ts, each.rank, each.peer, each.inside)
            for each in trace.of("MpiSend", "MpiRecv", "MpiCollectiveEnd")] == [
        ("MpiSend", 200, 0, 1, "MPI_Send"), ("MpiRecv", 250, 1, 0, "MPI_Recv"),
        ("MpiCollectiveEnd", 350, 0, 1, "MPI_Bcast")]
    [end] = (each.event for each in trace.of("MpiCollectiveEnd"))
    assert (str(end.collective_op), end.size_sent, end.size_received) == (
        "CollectiveOp.BCAST", 0, 16)
    assert [(each.event.member.name, each.event.member.unit, each.event.value)
            for each in trace.of("Metric")] == [("loss", "", 0.25),
                                                ("device 2 clock-mhz", "MHz", 1500)]
    assert [(each._ref, each.group.system_tree_parent.name) for each in trace.definitions.locations
            if each.name == "main thread"] == [(0, "alpha"), (1, "beta")]
    assert trace.definitions.clock_properties.realtime_timestamp == EPOCH_NS + 3
    assert all(text in trace.markers()
               for text in ("start", "rank 0: delay 0 1 1ms", "rank 0: 12 events, store full"))
    assert re.search(r"LOST_EVENTS\n.* 12\n", run("otf2-print", "-I", trace.anchor).stdout)


def test_an_empty_store_exports(tmp_path):
    assert exported(tmp_path, []).spans == []


def test_requests_end_only_if_they_began(tmp_path):
    def mpi(kind, ts, dur, name, *fields, **more):
        return event(kind, ts, dur, "MPI_" + name, *fields, api="mpi", **more)

    def step(ts, name, request, action):
        return [mpi("call", ts, 5, name), mpi("request", ts + 5, 0, name, request, action,
                                              flags=NESTED)]

    def received(ts, request):
        return [mpi("call", ts, 5, "Wait"),
                mpi("recv", ts, 5, "Wait", 1, 0, 8, 0, 0, request, flags=NESTED)]

    trace = exported(tmp_path, [
        *received(0, 90), *step(10, "Wait", 91, COMPLETE),
        mpi("send", 20, 5, "Isend", 1, 0, 8, 0, 0, 1), *step(30, "Wait", 1, COMPLETE),
        mpi("call", 40, 5, "Irecv", 0, 0, 0, 0, 0, 2), *received(50, 2),
        mpi("call", 60, 5, "Irecv", 0, 0, 0, 0, 0, 3), *step(70, "Wait", 3, CANCEL),
        mpi("call", 80, 5, "Recv_init", 0, 0, 0, 0, 0, 4),
        *step(90, "Start", 4, START), *received(100, 4),
        *step(110, "Start", 4, START), *received(120, 4),
        mpi("coll", 130, 5, "Ibarrier", 0, 1, 0, -1, 2, 0, 0, 5), *step(140, "Test", 5, COMPLETE),
        mpi("call", 150, 5, "File_iread", 0, 0, 0, 0, 0, 6), *step(160, "Wait", 6, COMPLETE)])
    assert [(each.kind, each.inside[4:]) for each in trace.records] == [
        ("MpiRecv", "Wait"), ("MpiIsend", "Isend"), ("MpiIsendComplete", "Wait"),
        ("MpiIrecvRequest", "Irecv"), ("MpiIrecv", "Wait"),
        ("MpiIrecvRequest", "Irecv"), ("MpiRequestCancelled", "Wait"),
        *[("MpiIrecvRequest", "Start"), ("MpiIrecv", "Wait")] * 2,
        ("NonBlockingCollectiveRequest", "Ibarrier"), ("NonBlockingCollectiveComplete", "Test")]
    assert not trace.open_requests


def test_a_request_outlives_the_forgetting_of_others(tmp_path):
    def posted_and_received(request, ts, end):
        return [event("call", ts, 1, "MPI_Irecv", 0, 0, 0, 0, 0, request, api="mpi"),
                event("recv", end, 1, "MPI_Wait", 0, 0, 8, 0, 0, request, api="mpi")]

    out = export(tmp_path, posted_and_received(1, 0, 10**6) + [
        each for i in range(2, 10001) for each in posted_and_received(i, 4 * i, 4 * i + 2)], "otf2")
    assert run("otf2-print", out / "otf2/traces.otf2").stdout.count("\nMPI_IRECV ") == 10000


def test_peers_are_found_in_their_communicators(tmp_path):
    trace = exported(tmp_path, [
        event("comm", 90, 0, RAW_NAME, 9, 4, 3, "5-1:2,0", api="mpi", rank=1, tid=0),
        send(10, 1, 5, comm=9), send(20, 1, 2), send(30, 1, 3, comm=8), send(40, 1, -1, comm=7),
        event("coll", 50, 5, "MPI_Barrier", 0, 1, 0, -1, 7, api="mpi", rank=3),
        event("send", 60, 5, "ncclSend", 3, 0, 8, 6, 1, api="nccl", rank=1),
        event("recv", 60, 9, "ncclRecv", 1, 0, 8, 6, 2, api="nccl", rank=3)])
    assert trace.members() == {NAME: [5, 3, 1, 0], "MPI_COMM_WORLD": list(range(7)),
                               "mpi comm 8": [1, 3], "mpi comm 7": [1, -1], "nccl comm 6": [3, 1]}
    assert [(each.event.receiver, each.peer) for each in trace.of("MpiSend")] == [
        (0, 5), (2, 2), (1, 3), (1, -1), (0, 3)]


def test_spans_that_cross_or_nest_too_deeply_keep_their_times(tmp_path):
    chance = random.Random(1)
    spans = [(chance.choice(("range", "kernel", "call")), f"s{i}", chance.randrange(60),
              chance.randrange(12)) for i in range(200)]
    spans += [("range", f"deep{i}", 1000 + i, 1000 - 2 * i) for i in range(205)]
    trace = exported(tmp_path, [event(kind, ts, dur, name, api="cuda")
                                for kind, name, ts, dur in spans])
    assert sorted((each.name, each.ts, each.dur) for each in trace.spans) == sorted(
        each[1:] for each in spans)


def test_more_events_than_are_sorted_in_memory(tmp_path):
    run(BUILD / "tests/bench/export_bench", tmp_path, 160000, "otf2")
    anchor = tmp_path / "otf2/otf2/traces.otf2"
    assert run("otf2-print", "-Werror", "--silent", anchor).stderr == ""
    counts = re.findall(r"# Events: (\d+)", run("otf2-print", "-G", anchor).stdout)
    # A rank's step has 9 spans, 2 messages, a collective's beginning and end, and a counter.
    assert sum(map(int, counts)) == 16000 * (9 * 2 + 2 + 2 + 1)


def test_a_write_that_fails_amid_a_file_does_not_crash_the_library(tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    # Its buffer for a file holds 4 MiB. It is abandoned, which is a leak.
    done = scripted(tmp_path, [control(ts, "x" * 30000) for ts in range(200)], "otf2",
                    preexec_fn=limit_files, env=os.environ | {"LSAN_OPTIONS": "detect_leaks=0"})
    assert done.returncode == 1 and "cannot make otf2: File too large" in done.stderr


def test_nor_does_the_last_write_and_no_open_file_keeps_its_space(tmp_path):
    done = run("env", "-C", tmp_path, "LSAN_OPTIONS=detect_leaks=0", APPS / "export/last_write")
    assert done.stdout == "File too large\n" * 2
    assert (tmp_path / "amid/traces/0.evt").stat().st_size == 0


def test_lammps_counts_what_the_tables_count(session):
    (session.node.dir / "in.melt").write_text(re.sub(r"run\s+250", "run 10", MELT.read_text()))
    session.record(*mpirun(4, "lmp", "-in", "in.melt", "-log", "none"))
    session.ctl("exit\nexport otf2")
    trace = Otf2Trace(session.path / "export/otf2")
    check_otf2_against_tables(session, trace)
    assert trace.members()["MPI_COMM_WORLD"] == [0, 1, 2, 3] and not trace.open_requests
    assert Counter(each.inside for each in trace.of("MpiIrecv")).keys() == {"MPI_Wait"}
