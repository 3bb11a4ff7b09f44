"""Large tables, many ranks and processes, idle sessions, and the limits on memory.

Costs are judged by the bytes that the daemon reads, writes and holds, and never by the clock.
"""

import os
import resource
import shutil
import tarfile
from pathlib import Path

import archive_format
from archive_format import counted, number, signed
from harness import GPUTRACED, Session, assert_one_line, parse_table, proc_status, wait_until
from numbered import NUMBERED, Numbered, assert_whole

MIB = 1 << 20
TABLES = ("ranges", "ranks", "calls", "sites", "comms", "rank/0/ranges")
# A sanitizer keeps what is freed, and reserves terabytes.
IS_SANITIZED = b"san_init" in GPUTRACED.read_bytes()


def daemon_io(node, key):
    lines = Path(f"/proc/{node.daemon.pid}/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)[key])


def daemon_bytes(node, key="RssAnon"):
    return 0 if IS_SANITIZED else 1024 * int(proc_status(node.daemon.pid)[key].split()[0])


def totals_of(session):
    return next(session.node.store.glob(f"{session.name}.*")) / "totals"


def fill(session, names):
    session.ctl("overflow block")
    session.record(NUMBERED, input=f"names {names}\n")


def await_rest(session):
    """Once the totals rest, a table is read from their file."""
    def reads_the_file():
        before = daemon_io(session.node, "rchar")
        session.read("copies")
        return daemon_io(session.node, "rchar") - before >= totals.stat().st_size

    totals = totals_of(session)
    wait_until(lambda: totals.exists() and reads_the_file(), "the totals to rest")


def test_the_drain_goes_on_while_a_checkpoint_is_stuck(session):
    session.ctl("buffer 64K\noverflow block")
    program = Numbered.launch(session)
    program.do("names 10000")
    draft = totals_of(session).with_suffix(".new")
    os.mkfifo(draft)
    session.ctl("keep 64K")
    program.do("count 200000")
    status = session.status()
    assert (status["lost"], status["trimmed"]) == (0, 0) and status["bytes"] > 64 * 1024
    assert len(session.counts("ranges")) == 10000

    with open(os.open(draft.rename(draft.with_suffix(".old")), os.O_NONBLOCK), "rb") as stuck:
        os.set_blocking(stuck.fileno(), True)
        stuck.read()

    def is_trimmed():
        program.do("mark more")
        return session.status()["bytes"] <= 64 * 1024 and totals_of(session).exists()

    wait_until(is_trimmed, "the trim")
    session.node.kill_daemon()
    session.node.start_daemon()
    assert session.counts("ranges") == {f"name {index}": 1 for index in range(10000)}


def test_short_processes_do_not_each_save_the_totals(node, session):
    fill(session, 10000)
    before = daemon_io(node, "wchar")
    session.record(NUMBERED, input="fork 1\n" * 100)
    session.ctl("exit")
    assert session.status()["processes"] == 101
    assert daemon_io(node, "wchar") - before < 20 * totals_of(session).stat().st_size


def test_tar_reads_each_table_a_few_times_however_many_ranks_there_are(node, session):
    ranks = range(40)
    session.ctl("start")
    for rank in ranks:
        session.record(NUMBERED, input=f"names {500 + rank}\n", env={"RANK": str(rank)})
    alone = session.read("rank/7/ranges")
    session.ctl("exit")
    before = daemon_io(node, "rchar")
    node.run(["tar", "cf", "ranks.tar", "-C", session.path, "rank"])
    assert daemon_io(node, "rchar") - before < 4 * len(ranks) * totals_of(session).stat().st_size
    with tarfile.open(node.dir / "ranks.tar") as copy:
        tables = [copy.extractfile(f"rank/{rank}/ranges").read().decode() for rank in ranks]
    assert [len(parse_table(table)) for table in tables] == [500 + rank for rank in ranks]
    assert tables[7] == alone
    assert not any((session.path / "rank" / name).exists() for name in ("40", "07", "-1", "7x"))


def test_a_sweep_sees_what_comes_after_it_began(session):
    programs = [Numbered.launch(session, env={"RANK": str(rank)}) for rank in range(2)]
    for count in (1, 2):
        for program in programs:
            program.do("push a", "pop")
        for rank in (0, 1, 0):
            assert session.counts(f"rank/{rank}/ranges") == {"a": count}


def test_an_idle_session_holds_next_to_nothing_and_wakes_whole(node, session):
    empty = daemon_bytes(node)
    fill(session, 40000)
    session.ctl("stop")
    tables = {name: session.read(name) for name in ("status", "hang", *TABLES)}
    await_rest(session)
    assert {name: session.read(name) for name in tables} == tables
    # They took about twice that, and malloc keeps some for its threads whatever is freed.
    wait_until(lambda: daemon_bytes(node) < empty + 10 * MIB, "the memory to go back")

    fill(session, 2)
    assert sum(session.counts("ranges").values()) == 40002
    session.ctl("exit")
    tables = {name: session.read(name) for name in TABLES}
    node.gputrace("-s", "s1", "save", "saved")
    node.gputrace("-s", "opened", "open", "saved")
    node.kill_daemon()
    node.start_daemon()
    wait_until(lambda: daemon_bytes(node) < empty + 5 * MIB, "a small daemon")
    assert Session(node, "opened").read("ranges") == tables["ranges"]

    totals_of(session).write_bytes(b"damaged")
    assert {name: session.read(name) for name in tables} == tables
    assert "the events are counted again" in session.read("log")


def test_a_user_past_the_limit_on_memory_is_told_and_the_job_runs_on(bare_node):
    bare_node.start_daemon("--user-memory", "4M")
    greedy, other = bare_node.new_session("greedy"), bare_node.new_session("other")
    greedy.ctl("buffer 64K\noverflow block")
    program = Numbered.launch(greedy)
    program.do("names 200000")
    wait_until(lambda: greedy.table("ranks")[0]["STATE"] == "detached", "it to be let go")
    alert, = greedy.table("alerts")
    assert alert["KIND"] == "blind" and "at most 4194304 bytes of tables" in alert["TEXT"]
    assert 5000 < len(greedy.counts("ranges")) < 50000
    program.job.finish()

    greedy.ctl("exit")
    wait_until(lambda: other.record(NUMBERED, input="count 3\n") and other.events("counter"),
               "the exited session's memory to come back")
    assert_whole(other, {"main": 3})
    assert_one_line(bare_node.run([GPUTRACED, "--user-memory", "lots"], check=False), 2, "lots")


def section(index, rows):
    return bytes(7) + number(index) + counted(rows)


def node_list(summaries):
    def record(origin, summary):
        return counted(number(origin) + counted(b"n") + number(4) + bytes(15) + counted(summary)
                       + bytes(2))

    return archive_format.seal(bytes(3) + counted([*map(record, range(1, 9), summaries)]))


def spread_rows(first_ns, last_ns):
    """Rows that differ only in their rank, each with two far-apart durations."""
    return b"".join(b"\0\1r\0" + number(rank) + b"\0\1" + number(ns) * 3 + bytes(3)
                    for rank in range(1, 8000) for ns in {first_ns, last_ns})


def process_rows(command):
    """Only the first spells out its command."""
    return b"".join(number(key) + b"\0\1" + signed(1) + (b"\0" + counted(command) if key == 1
                                                         else b"\1") + b"\1\1" + bytes(5)
                    for key in range(1, 8000))


def empty_blocks():
    raw = bytes(16 * MIB)
    header = dict.fromkeys(archive_format.HEADER_FIELDS, 0) | dict(
        magic=b"GTBK", version=2, raw_size=len(raw), events=1)
    payload = archive_format.compress(raw)
    return b"".join(archive_format.pack_block(header | {"sequence": index}, payload)
                    for index in range(200))


def test_a_small_archive_that_asks_for_much_is_refused(node, session):
    def cap_memory():
        if not IS_SANITIZED:
            resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB))

    session.record(NUMBERED, input="count 3\n")
    node.gputrace("-s", "s1", "save", "saved")
    for file, content in (
            ("nodes", archive_format.seal(bytes(32 * MIB))),
            ("nodes", node_list([section(2, spread_rows(1, 1 << 60))])),
            ("nodes", node_list([section(2, spread_rows(ns, ns)) for ns in (1, 1 << 60)])),
            ("nodes", node_list([section(16, process_rows(b"x" * 65536))])),
            ("blocks", empty_blocks())):
        shutil.copytree(node.dir / "saved", node.dir / "odd", dirs_exist_ok=True)
        (node.dir / "odd" / file).write_bytes(content)
        assert len(content) < 200_000
        done = node.gputrace("-s", "odd", "open", "odd", check=False, preexec_fn=cap_memory)
        assert_one_line(done, 1, "asks for too much memory", f"`{file}`")
    assert os.listdir(node.root) == ["s1"] and daemon_bytes(node, "VmHWM") < 256 * MIB
