"""A session's folder, its states and its `ctl`."""

import errno
import os
import tarfile
import time

import pytest

from harness import GPUTRACE, errno_of, wait_until
from numbered import NUMBERED, Numbered, assert_whole, sequences

HEADERS = {
    "kernels": "TOTAL_NS PCT CALLS MEAN_NS MIN_NS MAX_NS P99_NS RANKS API NAME",
    "calls": "TOTAL_NS PCT CALLS MEAN_NS MIN_NS MAX_NS P99_NS RANKS API NAME",
    "ranges": "TOTAL_NS PCT CALLS MEAN_NS MIN_NS MAX_NS P99_NS RANKS API NAME",
    "copies": "TOTAL_NS CALLS BYTES BYTES_PER_S API KIND",
    "messages": "SRC DST MESSAGES BYTES",
    "ranks": "RANK HOST PID STATE EVENTS LOST COMMAND",
    "waits": "RANK PID TID AGE_NS CALL ON",
    "comms": "COMM API SIZE COLLECTIVES BYTES RANKS NAME",
    "stragglers": "RANK TIMES_LAST WAIT_CAUSED_NS KERNEL",
    "nodes": "HOST STATE RANKS EVENTS OFFSET_NS ERROR_NS",
}


def test_a_new_session_has_every_file(session):
    for file, header in HEADERS.items():
        assert session.read(file).split("\n")[0].split() == header.split()
    listed = set(os.listdir(session.path))
    assert listed >= {*HEADERS, "ctl", "status", "graph.dot", "events.zst", "follow", "rank",
                      "waits.dot", "hang", "faults", "log", "help", "export"}
    assert all(f"\n  {file} " in session.read("help") for file in listed)
    assert list(session.status())[:6] == ["state", "epoch", "processes", "events", "lost", "bytes"]
    assert abs(session.status()["epoch"] - time.time_ns()) < 600e9
    assert (session.status()["state"], session.events(), session.read("hang")) == \
        ("ready", [], "none\nNo process is traced in this session now.\n")


def test_names_and_the_root(node):
    for name in ("a", "0.b_c-D", "x" * 64):
        node.new_session(name)
    assert sorted(os.listdir(node.root)) == ["0.b_c-D", "a", "x" * 64]
    for name in (".hidden", "-x", "a b", "é", "a\nb"):
        assert errno_of(os.mkdir, node.root / name) == errno.EINVAL
    assert errno_of(os.mkdir, node.root / ("x" * 65)) == errno.ENAMETOOLONG
    assert errno_of(os.mkdir, node.root / "a") == errno.EEXIST
    assert errno_of(os.mkdir, node.root / "a/b") == errno.EPERM
    assert errno_of(open, node.root / "file", "w") == errno.EACCES
    assert errno_of(open, node.root / "a/kernels", "w") == errno.EACCES
    assert errno_of(os.unlink, node.root / "a/kernels") == errno.EPERM


def test_states_and_removal(session):
    for command, state in [("stop", "ready"), ("start", "recording"), ("start", "recording"),
                           ("stop", "stopped"), ("stop", "stopped"), ("start", "recording")]:
        session.ctl(command)
        assert session.status()["state"] == state
    assert errno_of(os.rmdir, session.path) == errno.EBUSY
    session.ctl("exit")
    session.ctl("exit")
    for command in ("start", "mark late", "buffer 1M"):
        assert errno_of(session.ctl, command) == errno.EPERM
    assert "has exited" in session.read("log")
    assert [event["name"] for event in session.events("control", rank=-1)] == \
        ["start", "stop", "start", "exit"]
    with open(session.path / "events.zst", "rb") as still_open:
        os.rmdir(session.path)
        assert session.node.new_session("s1").events() == []
        assert (
            b'"exit"' in session.node.run(["zstdcat"], input=still_open.read(), text=False).stdout
        )
    wait_until(lambda: len(list(session.node.store.glob("s1.*"))) == 1, "the old data to go")


@pytest.mark.parametrize("text, code, reason", [
    ("strat", errno.EINVAL, "unknown command 'strat'"),
    ("start for 5", errno.EINVAL, "unit"),
    ("start\nbuffer 1\n", errno.EINVAL, "line 2: 'buffer 1'"),
    ("trace -mpi\ntrace +vulkan", errno.EINVAL, "+vulkan"),
    ("start\nexit\nstart", errno.EPERM, "line 3"),
    ("start\ndetach 1", errno.ESRCH, "no such process"),
    ("mark " + "x" * 40000, errno.E2BIG, "at most 32K"),
    ("delay 0 1 1ms\n" * 257, errno.E2BIG, "at most 256 rules"),
], ids=lambda value: str(value)[:20])
def test_a_bad_command_changes_nothing(session, text, code, reason):
    before = session.read("ctl"), session.read("status"), session.read("faults")
    assert errno_of(session.ctl, text) == code
    assert reason in session.read("log").splitlines()[-1]
    assert (session.read("ctl"), session.read("status"), session.read("faults")) == before


def test_echo_fails(session):
    done = session.node.run(f"echo nonsense > {session.path}/ctl", check=False)
    assert done.returncode == 1 and "Invalid argument" in done.stderr


@pytest.mark.parametrize("script", [
    b"trace -mpi +hsa\nbuffer 64K\noverflow block\nkeep 30s\nmark Phase #1\nstart\n",
    b"\xef\xbb\xbf# set up\r\n\r\n  TRACE  -MPI +hsa \r\nBuffer 64k\r\noverflow\tBLOCK # why\r\n"
    b"keep 30 s\r\nmark Phase #1\r\nStart",
    "trace -mpi +hsa\r\nbuffer 64K\r\noverflow block\r\nkeep 30s\r\nmark Phase #1\r\nstart\r\n"
    .encode("utf-16"),
], ids=["clean", "notepad", "powershell"])
def test_scripts_as_people_save_them(node, script):
    mounted, piped = node.new_session("mounted"), node.new_session("piped")
    mounted.ctl(script)
    node.gputrace("-s", "piped", "ctl", "-", input=script, text=False)
    for session in (mounted, piped):
        assert session.read("ctl") == (
            "trace -mpi +opencl +cuda +nccl +hip +hsa +cnrt +nvtx +roctx +user +gloo +torch "
            "+calls\nbuffer 64K\noverflow block\nkeep 30s\n")
        assert [event["name"] for event in session.events("mark")] == ["Phase #1"]
        assert session.status()["state"] == "recording"
    copy = node.new_session("copy")
    copy.ctl(mounted.read("ctl"))
    assert copy.read("ctl") == mounted.read("ctl")


def test_only_the_window_is_recorded(session):
    program = Numbered.launch(session, start=False)
    program.do("count 10")
    session.ctl("start")
    program.do("count 5")
    session.ctl("trace -user")
    program.do("count 5")
    session.ctl("trace +user\nstop")
    program.do("count 5", "start", "count 2", "stop", "count 3")
    assert session.status()["state"] == "stopped"
    session.ctl("start\nexit")
    program.do("count 5")
    assert sequences(session) == {"main": [10, 11, 12, 13, 14, 25, 26]}
    assert [row["STATE"] for row in session.table("ranks")] == ["detached"]
    program.job.finish()


def test_start_for_stops_by_itself(session):
    session.ctl("start for 30ms")
    wait_until(lambda: session.status()["state"] == "stopped", "the stop")
    start, stop = session.events("control")
    assert stop["name"] == "stop" and stop["ts"] - start["ts"] > 29e6
    session.ctl("start for 1h\nstop\nstart for 1h\nstart")
    assert session.status()["state"] == "recording"


@pytest.mark.parametrize("clock", ["counter", "monotonic"])
def test_times_are_on_the_wall_clock(bare_node, clock):
    bare_node.env["GPUTRACE_CLOCK"] = clock
    bare_node.start_daemon()
    session = bare_node.new_session("s1")
    program = Numbered.launch(session)
    bounds = [time.time_ns()]
    for command in ("push r", "mark m", "pop"):
        program.do(command)
        bounds.append(time.time_ns())
    epoch, slack = session.status()["epoch"], 5e6
    mark, span = session.events("mark", "range")
    for index, moment in enumerate((span["ts"], mark["ts"], span["ts"] + span["dur"])):
        assert bounds[index] - slack < epoch + moment < bounds[index + 1] + slack
    assert span["ts"] < mark["ts"] < span["ts"] + span["dur"]


def test_each_open_is_one_snapshot_and_events_only_grow(session):
    program = Numbered.launch(session)
    program.do("count 20000", "push r", "pop")
    with open(session.path / "ranges") as ranges, open(session.path / "events.zst", "rb") as events:
        program.do("count 20000", "push r", "pop")
        assert session.counts("ranges") == {"r": 2}
        later = (session.path / "events.zst").read_bytes()
        assert ranges.read().splitlines()[1].split()[2] == "1"
        earlier = events.read()
    assert later.startswith(earlier) and len(later) > len(earlier)
    assert_whole(session, {"main": 40000})


def test_a_stopped_session_copies_whole(session):
    session.record(NUMBERED, input="count 50000\npush r\npop\n")
    session.ctl("stop")
    node = session.node
    node.run(f"tar -C {node.root} -cf all.tar s1 && cp {session.path}/events.zst copied.zst")
    with tarfile.open(node.dir / "all.tar") as archive:
        for file in (*HEADERS, "status", "graph.dot", "waits.dot", "events.zst", "rank/0/ranges"):
            content = (session.path / file).read_bytes()
            assert archive.extractfile(f"s1/{file}").read() == content
            assert node.gputrace("-s", "s1", "cat", file, text=False).stdout == content
    assert (node.dir / "copied.zst").read_bytes() == (session.path / "events.zst").read_bytes()


def test_rank_folders(session):
    for rank, name in ((0, "zero"), (12, "twelve")):
        session.record(NUMBERED, input=f"push {name}\npop\n", env={"RANK": str(rank)})
    assert os.listdir(session.path / "rank") == ["0", "12"]
    assert os.listdir(session.path / "rank/12") == [
        "kernels", "calls", "ranges", "copies", "sites", "profile"]
    assert session.counts("rank/12/ranges") == {"twelve": 1}
    assert session.counts("ranges") == {"zero": 1, "twelve": 1}
    assert not (session.path / "rank/1").exists() and not (session.path / "rank/012").exists()


def test_names_stay_text(session):
    name = r'a"b\x5c\x0a\x1b[2J\xff\xc2\x9b é'
    session.record(NUMBERED, input=f"push {name}\npop\n")
    assert session.events("range")[0]["name"] == 'a"b\\\n\x1b[2J\ufffd\x9b é'
    assert list(session.counts("ranges")) == [r'a"b\\\n\x1b[2J\xff\xc2\x9b é']
    with pytest.raises(OSError):
        session.ctl("\x1b[2J")
    for file in ("log", "ranges", "graph.dot", "metrics", "ranks"):
        assert not set(session.read(file)) & set("\x1b\x9b")
    assert (
        b"\x1b" not in session.node.run(["zstdcat", session.path / "events.zst"], text=False).stdout
    )


def test_status_explains_empty_kernels(session):
    assert session.status()["hint"].startswith("nothing joined")
    session.node.run([GPUTRACE, "-s", "s1", "launch", NUMBERED], input="count 1\n")
    assert session.status()["hint"].startswith("nothing was started")
    session.ctl("start")
    assert session.status()["hint"].startswith("nothing was started while a process ran")
    session.record(NUMBERED, input="count 1\n")
    assert session.status()["hint"].startswith("no supported runtime")
