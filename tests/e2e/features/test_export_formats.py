"""Perfetto, rocpd and CTF, on stores of made-up events whose every time and field is known."""

import random
import resource
import signal
from collections import Counter

import pytest

from export_readers import PerfettoTrace, ask_trace_processor, query, read_ctf, read_rocpd, run
from harness import BUILD
from made_events import (EPOCH_NS, NAME, NESTED, RAW_NAME, UNFINISHED, control, event, export,
                         recv, scripted, send)
from otf2_reader import needs_otf2


@pytest.fixture(scope="module")
def every_type(tmp_path_factory):
    return export(tmp_path_factory.mktemp("export"), [
        control(0, "start"),
        event("process", 5, 0, "", 0, "alpha", RAW_NAME, "", tid=0),
        event("handle", 6, 0, "queue 3", -2, api="cuda"),
        event("call", 20, 10, "cudaLaunchKernel", 77, api="cuda", site="k.cu:7", function="f"),
        event("kernel", 40, 1000, RAW_NAME, 1, 3, 4, 5, 6, 32, 2, 1, 77, api="cuda",
              site="k.cu:7", function=RAW_NAME),
        event("call", 31, 4, "cudaMemcpyAsync", 78, 2, api="cuda"),
        event("copy", 50, 70, "", 1, 4096, 1, 3, 78, 1, api="cuda"),
        # The same pid and corr on another host.
        event("kernel", 45, 3000, "other", 1, 3, 1, 1, 1, 0, 0, 0, 77, api="cuda", rank=1, pid=101,
              host="beta"),
        send(200, 0, 1, 64, 9),
        event("call", 150, 100, "MPI_Wait", api="mpi", rank=1, pid=101, host="beta"),
        recv(150, 250, 1, 0, 64, 9, flags=NESTED, pid=101, host="beta"),
        event("coll", 300, 50, "MPI_Bcast", 0, 1, 16, 0, 2, api="mpi"),
        event("coll", 360, 5, "MPI_Ireduce", 9, 1, 16, 0, 2, 3, 2, 41, api="mpi"),
        event("request", 370, 0, "MPI_Wait", 41, 1, api="mpi", flags=NESTED),
        event("comm", 380, 0, "rows", 9, 2, 1, "1-0", api="mpi", tid=0),
        event("mark", 400, 0, RAW_NAME, api="user"),
        event("counter", 410, 0, "loss", 0.25, api="user"),
        event("counter", 420, 0, "loss", float("inf"), api="user"),
        event("fault", 500, 0, "delay 0 1 1ms", 1, 1, 1000000, api="mpi"),
        event("lost", 600, 0, "", 12),
        event("range", 10, 690, RAW_NAME, api="user", flags=UNFINISHED),
        event("process", 700, 0, "", 2, "alpha", "./app -v", "MPI_Recv", tid=0),
    ], "perfetto,rocpd,ctf")


def test_perfetto_shows_every_type(every_type):
    trace = PerfettoTrace(every_type / "trace.pftrace")
    shown = [(each.rank, each.track_name, each.name, each.ts, each.dur) for each in trace.slices]
    assert shown == [
        (-1, "commands", "start", 0, 0), (0, "process", "join", 5, 0),
        (0, "handles", "queue 3", 6, 0), (0, "main", NAME, 10, 690),
        (0, "main", "cudaLaunchKernel", 20, 10), (0, "main", "cudaMemcpyAsync", 31, 4),
        (0, "cuda device 1 queue 3", NAME, 40, 1000),
        (1, "cuda device 1 queue 3", "other", 45, 3000),
        (0, "cuda device 1 queue 3", "copy d2h", 50, 70), (1, "main", "MPI_Wait", 150, 100),
        (0, "main", "MPI_Send", 200, 5), (1, "main", "recv", 250, 0),
        (0, "main", "MPI_Bcast", 300, 50), (0, "main", "MPI_Ireduce", 360, 5),
        (0, "main", "request", 370, 0), (0, "communicators", "rows", 380, 0),
        (0, "main", NAME, 400, 0), (0, "NaN and infinity", "loss", 420, 0),
        (0, "faults", "delay 0 1 1ms", 500, 0), (0, "lost events", "lost", 600, 0),
        (0, "process", "died", 700, 0)]
    assert [(start.ts, end.ts) for start, end in trace.arrows] == [(20, 40), (31, 50), (200, 250)]
    assert trace.counters == [("loss", 410, 0.25)]
    assert trace.of("counter")[0].args["value"] == float("inf")
    assert trace.of("kernel")[0].args == dict(
        api="cuda", device=1, queue=3, grid_x=4, grid_y=5, grid_z=6, block_x=32, block_y=2,
        block_z=1, corr=77, timing="device", site="k.cu:7", function=NAME)
    assert trace.of("kernel")[0].track != trace.of("copy")[0].track
    assert trace.of("recv")[0].parent.name == "MPI_Wait"
    assert trace.of("range")[0].args["unfinished"] is True
    assert trace.of("coll")[1].args.items() >= dict(op="max", comm_root=1, request=41).items()
    assert trace.of("comm")[0].args == dict(api="mpi", comm=9, size=2, comm_rank=0, members="1-0")
    assert trace.of("lost")[0].args == {"count": 12}
    assert trace.of("handle")[0].args["value"] == 2**64 - 2
    assert [each.args.get("call") for each in trace.of("process")] == [None, "MPI_Recv"]
    assert {each.process for each in trace.slices} == {
        "gputrace", "rank 0: app on alpha", "rank 1: app on beta"}


def test_rocpd_holds_every_type(every_type):
    database = every_type / "trace.db"
    rows = {row["start"]: row for row in read_rocpd(database) if row["start"] != 150}

    def has(ts, **wanted):
        assert {key: rows[ts][key] for key in wanted} == wanted

    assert len(rows) == 20
    has(40, name=NAME, duration=1000, rank=0, pid=101, tid=101, agent_type_index=1, queue="Queue 3",
        grid_x=128, grid_y=10, grid_z=6, workgroup_x=32, workgroup_y=2, workgroup_z=1,
        stack_id=rows[20]["stack_id"], corr_id=77, category="KERNEL_DISPATCH")
    has(45, rank=1, pid=101, grid_x=1, workgroup_x=0)
    assert len({rows[ts]["stack_id"] for ts in (40, 45, 50, 300)}) == 4
    has(50, name="MEMORY_COPY_DEVICE_TO_HOST", size=4096, src_agent_type="GPU", dst_device="host",
        src_device="cuda device 1", dst_agent_type="CPU", stack_id=rows[31]["stack_id"],
        args=dict(type="copy", api="cuda", timing="host"))
    has(20, line_info='{"file":"k.cu","line":7,"function":"f"}',
        parent_stack_id=rows[10]["stack_id"],
        args=dict(type="call", api="cuda", corr=77, site="k.cu:7", function="f"))
    has(200, category="MPI_API", args=dict(type="send", api="mpi", peer=1, tag=9, bytes=64, comm=0))
    has(10, name=NAME, end=700, args=dict(type="range", api="user", unfinished=True))
    has(380, name="rows", args=dict(type="comm", api="mpi", comm=9, size=2, comm_rank=0,
                                    members="1-0"))
    has(600, category="GPUTRACE_LOST", args=dict(type="lost", count=12))
    assert rows[5]["args"]["command"] == NAME
    assert rows[6]["args"]["value"] == "0xfffffffffffffffe"
    assert query(database, "SELECT extdata ->> 'message' AS m FROM samples WHERE timestamp = 400"
                 ) == [{"m": NAME}]
    assert query(database, "SELECT name FROM regions WHERE start = 150") == [{"name": "MPI_Wait"}]
    assert query(database, "SELECT * FROM top_kernels") == [
        dict(name="other", total_calls=1, total_duration=3, average=3, percentage=75),
        dict(name=NAME, total_calls=1, total_duration=1, average=1, percentage=25)]
    assert query(database, "SELECT name, timestamp, value FROM samples JOIN rocpd_pmc_event "
                 "USING (event_id)") == [dict(name="loss", timestamp=410, value=0.25),
                                         dict(name="loss", timestamp=420, value=float("inf"))]
    assert query(database, "SELECT hostname AS h FROM processes WHERE rank = 1") == [{"h": "beta"}]
    assert [tuple(row.values()) for row in query(
        database, "SELECT a.name, type, value FROM regions r JOIN region_args a USING (id) "
        "WHERE start IN (20, 200) AND a.name IN ('site', 'bytes')")] == [
        ("site", "string", "k.cu:7"), ("bytes", "int64_t", "64")]
    views = query(database, "SELECT name FROM sqlite_master WHERE type = 'view'")
    query(database, "".join(f"SELECT * FROM {each['name']} LIMIT 0;" for each in views))


def test_rocpd_has_what_rocms_reader_asks_for(every_type):
    database = every_type / "trace.db"
    processes = query(database, "SELECT * FROM rocpd_info_process")
    assert len({each["guid"] for each in processes}) == 3
    assert [(each["id"], each["pid"], each["environment"]) for each in processes[1:]] == [
        (101, 101, '{"MPI_RANK":"0"}'), (2**22 + 1, 101, '{"MPI_RANK":"1"}')]
    for guid in (each["guid"] for each in processes):
        suffix = "_" + guid.replace("-", "_")
        assert {row["tag"]: row["value"] for row in query(
            database, f"SELECT * FROM rocpd_metadata{suffix} WHERE tag NOT LIKE 'gputrace%'")
        } == dict(schema_version="3.0.0", schema_version_major="3", schema_version_minor="0",
                  schema_version_patch="0", guid=guid, uuid=suffix)
    tables = query(database, f"SELECT name, sql FROM sqlite_master WHERE name LIKE '%{suffix}'"
                   " AND type = 'table'")
    assert len(tables) == 20 and sum(each["sql"].count(" CHECK (") for each in tables) == 6
    assert [row["from"] for row in query(
        database, f"PRAGMA foreign_key_list(rocpd_memory_copy{suffix})")][:4] == [
        "event_id", "region_name_id", "queue_id", "stream_id"]
    # Its summary counts the rows of each category that begins with an API's name.
    assert [tuple(row.values()) for row in query(
        database, "SELECT rank, name FROM regions_and_samples WHERE category LIKE 'MPI%' "
        "ORDER BY start")] == [
        (1, "MPI_Wait"), (0, "MPI_Send"), (0, "MPI_Bcast"), (0, "MPI_Ireduce")]
    [wait, message] = query(database, "SELECT * FROM regions_and_samples WHERE start = 150")
    assert (message["name"], message["parent_stack_id"]) == ("recv", wait["stack_id"])


@pytest.mark.parametrize("ranks, guids", [(3, 3), (73, 1)])
def test_rocpd_joins_by_id_alone_however_many_the_processes(tmp_path, ranks, guids):
    database = export(tmp_path, [event("range", 5, 5, "same", rank=rank, host=f"h{rank % 2}")
                                 for rank in range(ranks)], "rocpd") / "trace.db"
    assert len(read_rocpd(database)) == ranks
    assert query(database, """
        SELECT count(*) AS n, count(DISTINCT r.guid) AS guids FROM rocpd_region r
        JOIN rocpd_string s ON s.id = r.name_id JOIN rocpd_info_node n ON n.id = r.nid
        JOIN rocpd_info_thread t ON t.id = r.tid""") == [dict(n=ranks, guids=guids)]
    assert query(database, "SELECT hostname AS host, count(*) AS n FROM regions r JOIN "
                 "rocpd_info_node n ON n.id = r.nid GROUP BY r.nid") == [
        dict(host="h0", n=ranks // 2 + 1), dict(host="h1", n=ranks // 2)]
    assert len(query(database, "SELECT * FROM rocpd_metadata WHERE tag LIKE '%warning'")) == (
        guids == 1)


def test_devices_and_counters_are_graphs_pmc_rows_and_a_stream(tmp_path):
    def device(ts, number, power_mw, throttle):
        return event("device", ts, 0, "H100", "alpha", number, "", "", "0", 0, 0, 0, power_mw + 1,
                     0, throttle, rank=-1, tid=0)

    out = export(tmp_path, [
        device(10, 0, 1500, "none"), device(20, 1, 2500, "power"),
        event("counter", 30, 0, "cycles", 7.0, 2, 5, tid=0), event("counter", 40, 0, "cycles", 8.0),
        event("runqueue", 50, 0, "", 101, 40, 30, 9, "", tid=0)], "perfetto,rocpd,ctf")
    counters, marks = ask_trace_processor(
        out / "trace.pftrace",
        "SELECT name, ts, value, unit FROM counter JOIN counter_track t ON t.id = track_id",
        "SELECT t.name, ts, extract_arg(arg_set_id, 'debug.throttle') FROM slice "
        "JOIN track t ON t.id = track_id")
    assert counters == [("device 0 power-w", 10, 1.5, "W"), ("device 1 power-w", 20, 2.5, "W"),
                        ("device 1 cycles", 30, 7, None), ("cycles", 40, 8, None),
                        ("run-queue-ns", 50, 9, "ns")]
    assert marks == [("throttling", 20, "power")]
    assert len(read_rocpd(out / "trace.db")) == 5
    assert [tuple(row.values()) for row in query(out / "trace.db", """
        SELECT c.name, timestamp, value, units, a.type, type_index FROM samples
        JOIN rocpd_pmc_event USING (event_id) JOIN rocpd_info_pmc c ON c.id = pmc_id
        JOIN rocpd_info_agent a ON a.id = agent_id ORDER BY timestamp""")] == [
        ("power-w", 10, 1.5, "W", "GPU", 0), ("power-w", 20, 2.5, "W", "GPU", 1),
        ("cycles", 30, 7, "", "GPU", 1), ("cycles", 40, 8, "", "CPU", 0),
        ("run-queue-ns", 50, 9, "ns", "CPU", 0)]
    assert sorted(path.name for path in (out / "ctf").iterdir()) == ["counters", "metadata"]
    assert [each["type"] for each in read_ctf(out / "ctf")] == [
        "device", "device", "counter", "counter", "runqueue"]


def test_perfetto_orders_ranks_whatever_their_pids(tmp_path):
    ranks = [10, 2, 0, 9]
    trace = PerfettoTrace(export(tmp_path, [event("mark", i, 0, "m", rank=rank, pid=200 + i)
                                            for i, rank in enumerate(ranks)], "perfetto")
                          / "trace.pftrace")
    assert trace.tracks[0].process_ordering == trace.tracks[0].PROCESS_ORDERING_EXPLICIT
    places = sorted((each.sibling_order_rank, each.process.process_name)
                    for each in trace.tracks.values() if each.HasField("process"))
    assert places == [(i + 1, f"rank {rank:02}: app on alpha")
                      for i, rank in enumerate(sorted(ranks))]


def test_ctf_holds_every_type(every_type):
    folder = every_type / "ctf"
    events = read_ctf(folder, discarded=12)
    at = {each["unix_ns"] - EPOCH_NS: each for each in events}
    assert len(events) == 22 and len({each["type"] for each in events}) == 16
    assert sorted(path.name for path in folder.iterdir()) == [
        "annotations", "counters", "device", "handles", "host_cuda", "host_mpi", "metadata",
        "session"]
    assert at[40] == dict(
        type="kernel", unix_ns=EPOCH_NS + 40, rank=0, pid=101, tid=101, process=1, name=NAME,
        api="cuda", dur=1000, unfinished=0, device=1, queue=3, grid=[4, 5, 6], block=[32, 2, 1],
        corr=77, timing="device", graph=0, function_type=0, site="k.cu:7", function=NAME)
    assert [(at[ts]["op"], at[ts]["comm_root"]) for ts in (300, 360)] == [("-", -1), ("max", 1)]
    assert (at[370]["action"], at[380]["members"]) == ("complete", "1-0")
    assert (at[50]["kind"], at[410]["value"], at[6]["value"]) == ("d2h", 0.25, 2**64 - 2)
    assert (at[10]["unfinished"], at[5]["command"], at[700]["action"]) == (1, NAME, "died")


def test_an_empty_store_exports(tmp_path):
    out = export(tmp_path, [], "perfetto,rocpd,ctf last 1s")
    assert read_ctf(out / "ctf") == read_rocpd(out / "trace.db") == []
    assert query(out / "trace.db", "SELECT * FROM top_kernels") == []
    assert PerfettoTrace(out / "trace.pftrace").slices == []


def test_spans_that_cross_or_nest_too_deeply_keep_their_times(tmp_path):
    chance = random.Random(1)
    spans = [(chance.choice(("range", "kernel")), f"s{i}", chance.randrange(60),
              chance.randrange(12)) for i in range(400)]
    spans += [("range", f"deep{i}", 1000 + i, 1000 - 2 * i) for i in range(300)]
    out = export(tmp_path, [event(kind, ts, dur, name, api="cuda")
                            for kind, name, ts, dur in spans], "perfetto")
    trace = PerfettoTrace(out / "trace.pftrace")
    shown = [(each.type, each.name, each.ts, each.dur) for each in trace.slices]
    assert sorted(shown) == sorted(spans)
    assert all(each.parent is None for each in trace.of("kernel"))


def inits(*ranks):
    return [event("call", 1, 1, "MPI_Init", api="mpi", rank=rank) for rank in ranks]


# Each case has events, the rest of the command, and arrows from a send's start to a receive's end.
ARROW_CASES = {
    "channels": (inits(0, 1, 2) + [
        send(10, 0, 1, tag=1), send(20, 0, 1, tag=2), send(30, 0, 1, tag=1, comm=5),
        send(40, 0, 1, tag=1), send(15, 2, 1, tag=1), recv(5, 50, 1, 0, tag=1, comm=5),
        recv(51, 60, 1, 0, tag=2), recv(61, 70, 1, 0, tag=1), recv(71, 80, 1, 2, tag=1),
        recv(81, 90, 1, 0, tag=1)], "", [(30, 50), (20, 60), (10, 70), (15, 80), (40, 90)]),
    "untraced peer": ([send(10, 0, 7), recv(20, 30, 0, 7), send(40, 0, -1)], "", []),
    "to itself": ([send(10, 0, 0), recv(20, 30, 0, 0)], "", [(10, 30)]),
    "in flight at the start": ([send(10, 0, 1), recv(20, 25, 1, 0), recv(30, 35, 1, 0),
                                send(40, 0, 1), recv(50, 55, 1, 0)], "", [(10, 35), (40, 55)]),
    "paused": (inits(0, 1) + [send(10, 0, 1), control(20, "stop"), control(30, "start"),
                              send(40, 0, 1), recv(50, 55, 1, 0)], "", [(40, 55)]),
    "receive lost": (inits(0, 1) + [send(10, 0, 1), event("lost", 20, 0, "", 1, rank=1),
                                    send(30, 0, 1), recv(40, 45, 1, 0)], "", [(30, 45)]),
    "clocks disagree": (inits(0, 1) + [recv(5, 9, 1, 0), send(10, 0, 1), send(20, 0, 1),
                                       recv(21, 30, 1, 0)], "", [(20, 30)]),
    "sizes differ": ([send(10, 0, 1, size=4), recv(20, 30, 1, 0, size=8)], "", []),
    "window": (inits(0, 1) + [send(10, 0, 1), send(30, 0, 1), recv(40, 45, 1, 0),
                              recv(50, 55, 1, 0)], "from 20ns", [(30, 55)]),
    "window, never idle": (inits(0, 1) + [send(10, 0, 1), send(30, 0, 1), recv(40, 45, 1, 0),
                                          send(50, 0, 1), recv(60, 65, 1, 0), recv(80, 85, 1, 0)],
                           "from 20ns to 70ns", [(30, 65)]),
    "graph": ([event("call", 10, 5, "cudaGraphLaunch", 4, api="cuda")]
              + [event("kernel", ts, 5, "k", *[1] * 8, 4, 0, 9, api="cuda") for ts in (20, 30)],
              "", [(10, 20), (20, 30)]),
}


@pytest.mark.parametrize("case", ARROW_CASES)
def test_arrows(tmp_path, case):
    events, rest, wanted = ARROW_CASES[case]
    trace = PerfettoTrace(export(tmp_path, events, "perfetto " + rest) / "trace.pftrace")
    assert [(start.ts, end.ts) for start, end in trace.arrows] == wanted


def test_it_says_when_too_many_messages_are_in_flight_for_arrows(tmp_path):
    out = export(tmp_path, [send(10, 0, 0)] * (2**18 + 1), "perfetto")
    assert b"too many messages in flight" in (out / "trace.pftrace").read_bytes()


@pytest.mark.parametrize("rest, wanted", [
    ("from 150ns to 300ns", "long b c"), ("to 110ns", "long a"), ("from 5us", "stop"),
    ("last 110ns", "long c d stop"), ("last 10ns to 205ns", "long b"), ("ranks 1,3-4", "b d stop"),
    ("ranks 0 last 1ns", "long stop"), ("ranks 9", "stop")])
def test_a_window_and_ranks_choose_whole_events(tmp_path, rest, wanted):
    out = export(tmp_path, [
        event("range", 100, 10, "a"), "block", event("range", 200, 10, "b", rank=1), "block",
        event("range", 400, 10, "d", rank=3), event("range", 300, 10, "c", rank=2), "block",
        event("range", 50, 300, "long"), "block", control(9000, "stop")], "ctf " + rest)
    events = read_ctf(out / "ctf")
    assert [each["name"] for each in events] == wanted.split()
    assert all(each["dur"] == 300 for each in events if each["name"] == "long")


def test_what_is_read_only_to_pair_messages_stays_out_of_the_results(tmp_path):
    out = export(tmp_path, inits(0, 1) + [send(10, 0, 1), recv(16, 18, 1, 0, flags=NESTED),
                                          send(19, 0, 1), recv(40, 45, 1, 0)],
                 "perfetto,rocpd,ctf from 30ns")
    assert [each["unix_ns"] - EPOCH_NS for each in read_ctf(out / "ctf")] == [40]
    assert [row["start"] for row in read_rocpd(out / "trace.db")] == [40]
    assert [each.ts for each in PerfettoTrace(out / "trace.pftrace").slices] == [40]


def test_events_before_the_epoch_keep_their_unix_time(tmp_path):
    out = export(tmp_path, [event("mark", -2 * 10**9, 0, "early"), event("mark", 5, 0, "late")],
                 "ctf,rocpd")
    wanted = [EPOCH_NS - 2 * 10**9, EPOCH_NS + 5]
    assert [each["unix_ns"] for each in read_ctf(out / "ctf")] == wanted
    sql = "SELECT timestamp + value AS ns FROM samples, rocpd_metadata WHERE tag LIKE '%epoch%'"
    assert [row["ns"] for row in query(out / "trace.db", sql)] == wanted


def test_a_damaged_block_shows_as_lost_events(tmp_path):
    export(tmp_path, [event("mark", 1, 0, "a"), event("mark", 2, 0, "b"), "block",
                      event("mark", 3, 0, "c")], "rocpd")
    [segment] = (tmp_path / "store").iterdir()
    data = bytearray(segment.read_bytes())
    data[100] ^= 1
    segment.write_bytes(data)
    events = read_ctf(export(tmp_path, [], "ctf from 0ns") / "ctf", discarded=2)
    assert [each["name"] for each in events] == ["damaged", "c"]


def test_more_events_than_are_sorted_in_memory(tmp_path):
    run(BUILD / "tests/bench/export_bench", tmp_path, 280000, "ctf", "rocpd")
    # babeltrace2 refuses a stream whose time goes back.
    counted = run("babeltrace2", tmp_path / "ctf/ctf", "-c", "sink.utils.counter", "-p", "step=+0")
    assert " 280000 Event messages" in counted.stdout and counted.stderr == ""
    rows = query(tmp_path / "rocpd/trace.db", "SELECT rank, count(DISTINCT corr_id) AS launches "
                 "FROM kernels GROUP BY rank")
    assert Counter(row["launches"] for row in rows) == {7000: 8}


MANY = [event("mark", ts, 0, "m" * 40) for ts in range(20000)]


@needs_otf2
def test_progress_rises_to_the_end_and_can_cancel(tmp_path):
    done = scripted(tmp_path / "whole", MANY, "perfetto,rocpd,ctf,otf2")
    steps = list(map(int, done.stdout.split()))
    assert steps == sorted(steps) and len(set(steps)) >= 7 and steps[-1] == 1000
    done = scripted(tmp_path / "cut", MANY, "rocpd", "500")
    assert done.returncode == 1 and "cancelled" in done.stderr


@pytest.mark.parametrize("name, result", [("perfetto", "trace.pftrace"), ("rocpd", "trace.db"),
                                          ("ctf", "ctf"),
                                          pytest.param("otf2", "otf2", marks=needs_otf2)])
def test_a_failed_write_fails_the_export(tmp_path, name, result):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200000, 200000))

    done = scripted(tmp_path, MANY, name, preexec_fn=limit_files)
    assert done.returncode == 1 and f"cannot make {result}: File too large" in done.stderr
