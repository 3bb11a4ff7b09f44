"""A full disk, the flight recorder, and the stated limits."""

import errno
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import Node, Session, errno_of, proc_status, wait_until
from numbered import NUMBERED, Numbered, assert_balanced, sequences


@pytest.fixture
def small_disk():
    """A node whose store is a filesystem of 16 MiB."""
    with Node() as node:
        node.store.mkdir()
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16M,mode=700", "small", node.store],
                          capture_output=True, check=False).returncode:
            pytest.skip("mounting a small tmpfs needs root")
        node.start_daemon()
        yield node
        subprocess.run(["umount", "--lazy", node.store], check=True)


def free_bytes(node):
    disk = os.statvfs(node.store)
    return disk.f_bavail * disk.f_frsize


def fill(node, leaving):
    with open(node.store / "filler", "wb", buffering=0) as filler:
        filler.write(bytes(free_bytes(node) - leaving))
    return node.store / "filler"


def resident_bytes(pid):
    return 1024 * int(proc_status(pid)["RssAnon"].split()[0])


@pytest.mark.parametrize("leaving", [0, 350 * 1024], ids=["by another", "up to the reserve"])
def test_a_full_disk(small_disk, leaving):
    session = small_disk.new_session("s1")
    session.ctl("buffer 16K\noverflow block")
    program = Numbered.launch(session)
    filler = fill(small_disk, leaving)
    program.do("count 100000")
    status = session.status()
    assert status["store"].startswith("full") and status["lost"] > 0
    assert "the store is full" in session.read("log")
    program.do("count 1000")
    assert (session.status()["bytes"], session.status()["lost"]) == (
        status["bytes"],
        status["lost"] + 1000,
    )
    assert free_bytes(small_disk) >= leaving * 0.8

    session.record(NUMBERED, input="count 700 1\n")
    filler.unlink()
    wait_until(lambda: session.status()["store"] == "ok", "the store to recover")
    program.do("count 1000")
    assert_balanced(session, 102700)
    assert sequences(session)["main"][-1000:] == list(range(101000, 102000))


def test_counts_and_state_outlast_a_full_disk_and_its_daemon(small_disk):
    session = small_disk.new_session("s1")
    session.ctl("buffer 16K")
    ending, running = Numbered.launch(session), Numbered.launch(session)
    filler = fill(small_disk, 0)
    ending.do("count 1")
    assert session.status()["store"].startswith("full")
    ending.do("count 4999")
    ending.job.finish()
    running.do("count 3000 1")

    saved = small_disk.gputrace("-s", "s1", "save", "archive")
    assert "is full" in saved.stderr
    small_disk.kill_daemon()
    small_disk.start_daemon()
    running.do("count 1000 1")
    session.ctl("exit")
    before = session.status()
    small_disk.kill_daemon()
    filler.unlink()
    small_disk.start_daemon()
    assert session.status() == before | {"store": "ok"} and before["state"] == "exited"
    assert assert_balanced(session, 9000) > 7000 and "the store is full" in session.read("log")

    small_disk.gputrace("-s", "old", "open", "archive")
    old = Session(small_disk, "old")
    lost = sum(event["count"] for event in old.events("lost"))
    assert len(old.events("counter")) + lost == 8000 and old.status()["lost"] == lost


def test_the_keeper_holds_what_the_reserve_has_no_room_for(small_disk):
    session = small_disk.new_session("s1")
    program = Numbered.launch(session)
    filler = fill(small_disk, 0)
    chance = random.Random(1)
    stored = None
    while stored != (stored := session.status()["bytes"]):
        session.ctl(f"mark {chance.randbytes(10000).hex()}")
    program.do("count 100")
    program.job.finish()
    assert not session.events("process", action="leave")
    small_disk.kill_daemon()
    filler.unlink()
    small_disk.start_daemon()
    assert sequences(session) == {"main": list(range(100))}


def store_at_least(session, size):
    """How well events pack depends on the machine's pace. Returns the program, and their count."""
    session.ctl("overflow block")
    program, emitted = Numbered.launch(session), 0
    while session.status()["bytes"] < size:
        program.do("count 100000")
        emitted += 100000
    return program, emitted


def test_keep_makes_room_on_a_full_disk(small_disk):
    session = small_disk.new_session("s1")
    _, emitted = store_at_least(session, 256 << 10)
    size = session.status()["bytes"]
    fill(small_disk, 0)
    session.ctl(f"keep {size // 3}B")
    assert size // 3 * 7 / 8 <= session.status()["bytes"] <= size // 3
    assert sequences(session)["main"][-1] == emitted - 1 and free_bytes(small_disk) > size // 2


def test_a_deleted_store_is_reported(session):
    program = Numbered.launch(session)
    program.do("count 100")
    session.status()
    shutil.rmtree(session.node.store)
    assert session.status()["store"] == "deleted"
    program.do("count 100")
    program.job.finish()
    assert session.status()["store"] == "deleted" and "has been deleted" in session.read("log")
    session.ctl("stop")
    session.path.rmdir()


def test_a_session_can_be_removed_from_a_full_disk(small_disk):
    session = small_disk.new_session("s1")
    Numbered.launch(session).do("count 1000")
    session.status()
    fill(small_disk, 0)
    assert errno_of(small_disk.new_session, "s2") == errno.ENOSPC
    session.ctl("stop")
    session.path.rmdir()
    wait_until(lambda: free_bytes(small_disk) > 0, "the space")


def test_keep_size(session):
    session.ctl("keep 64K\nbuffer 64K\noverflow block")
    program = Numbered.launch(session)
    program.do("push named once", "count 1000")
    with open(session.path / "events.zst", "rb") as reader, open(
        session.path / "follow"
    ) as follower:
        emitted = 1000
        while session.status()["trimmed"] < 2000:
            program.do("count 15000")
            emitted += 15000
            assert session.status()["bytes"] <= 64 * 1024
        early = session.node.run(["zstdcat"], input=reader.read(), text=False).stdout
        assert early.count(b'"counter"') == 1000
        program.do("pop")
        session.ctl("exit")
        assert '"name":"trimmed"' in follower.read()
    kept = sequences(session)["main"]
    assert kept == list(range(kept[0], emitted)) and kept[0] > 1000 and len(kept) > 1000
    assert session.events("range")[0]["name"] == "named once"
    status = session.status()
    assert status["trimmed"] + len(session.events()) == status["events"]
    wait_until(lambda: sum(file.stat().st_size for file in session.node.store.glob("*/*.blocks"))
               == status["bytes"], "the trimmed files to go")
    session.node.kill_daemon()
    session.node.start_daemon()
    assert session.status() == status and session.table("ranks")[0]["EVENTS"] == emitted + 1


def test_a_late_keep_size_leaves_the_newest_seven_eighths(session):
    program, emitted = store_at_least(session, 256 << 10)
    program.job.finish()
    for limit in (session.status()["bytes"] * 9 // 10, 200 << 10, 64 << 10):
        session.ctl(f"keep {limit}B")
        assert limit * 7 / 8 <= session.status()["bytes"] <= limit
    kept = sequences(session)["main"]
    assert kept == list(range(kept[0], emitted))
    session.record(NUMBERED, input="count 100000\n")
    assert 56 << 10 <= session.status()["bytes"] <= 64 << 10


def test_a_late_keep_duration_leaves_all_of_that(session):
    program = Numbered.launch(session)
    program.do("spin 1")

    def times():
        return [event["ts"] for event in session.events("counter")]
    wait_until(lambda: (seen := times()) and seen[-1] - seen[0] > 400e6, "a recording")
    program.halt()
    before = times()
    session.ctl("keep 100ms")
    after = times()
    assert after == before[-len(after):] and len(after) < len(before)
    assert before[-len(after) - 1] < before[-1] - 100e6


def test_keep_duration(session):
    session.ctl("keep 200ms")
    program = Numbered.launch(session)
    program.do("spin 1")
    wait_until(lambda: session.status()["trimmed"] > 1000, "a trim")
    emitted = program.halt()["t0"]
    program.job.finish()
    kept = sequences(session)["t0"]
    assert kept == list(range(kept[0], emitted)) and kept[0] > 0
    assert session.table("ranks")[0]["EVENTS"] == emitted


def test_names_without_end_take_no_more_memory(session):
    session.ctl("overflow block")
    program = Numbered.launch(session)

    def memory_after(names):
        program.do(f"names {names}")
        session.status()
        return resident_bytes(program.job.pid), resident_bytes(session.node.daemon.pid)
    before, after = memory_after(200_000), memory_after(500_000)
    assert after[0] - before[0] < 1 << 20
    assert after[1] - before[1] < 4 << 20 or "libasan" in Path(
        f"/proc/{session.node.daemon.pid}/maps").read_text()
    program.do("push checkpoint", "pop", "push name 700000", f"mark {'x' * 300}")
    program.job.kill()
    program.job.wait()
    counts = session.counts("ranges")
    assert sum(counts.values()) == 700_002 and counts["name 100000"] == counts["checkpoint"] == 1
    assert counts["name #"] > 500_000 and session.status()["names_refused"] == 0
    assert "with # for each number" in session.read("log")

    session.ctl("keep 64K")
    wait_until(lambda: session.status()["trimmed"], "the trim")
    *_, numbered, plain, unfinished = session.events("range")
    assert [event["name"] for event in (numbered, plain, unfinished)] == [
        "name 699999", "checkpoint", "name 700000"]
    assert "numbered" in numbered["site"] and session.events("mark")[0]["name"] == "x" * 300


def test_a_name_beyond_the_limit_is_cut(session):
    session.record(NUMBERED, input=f"mark {'x' * 60000}\nmark {'y' * 100000}\n")
    whole, cut = (event["name"] for event in session.events("mark"))
    assert whole == "x" * 60000 and 65000 < len(cut) <= 65536


def test_sessions_and_open_files_per_user(node):
    for index in range(1024):
        node.new_session(f"s{index}")
    refused = node.gputrace("new", "one-more", check=False)
    assert refused.returncode == 1 and "at most 1024 sessions" in refused.stderr
    (node.root / "s1").rmdir()
    node.new_session("one-more")

    opened = []
    with pytest.raises(OSError) as refusal:
        while len(opened) < 1000:
            opened.append(os.open(node.root / "s0/events.zst", os.O_RDONLY))
    for descriptor in opened:
        os.close(descriptor)
    assert refusal.value.errno == errno.EDQUOT and len(opened) > 200
    wait_until(lambda: "close some" in node.gputrace("-s", "s0", "cat", "log", check=False).stdout)
