"""A killed daemon, and a damaged store."""

import contextlib
import os
import random
import signal
import struct
from pathlib import Path

import pytest

from harness import GPUTRACED, suspend, wait_until
from numbered import NUMBERED, Numbered, assert_whole, keeper_of, sequences

BLOCK_HEADER_BYTES = 88


def restart(node):
    node.kill_daemon()
    node.start_daemon()


def folder_of(session):
    return next(session.node.store.glob(f"{session.name}.*"))


def record_in_blocks(session, blocks):
    """Stores numbers in blocks of 100, and returns the segment with each such block's offset."""
    program = Numbered.launch(session)
    segment = next(folder_of(session).glob("*.blocks"))
    offsets = []
    for _ in range(blocks):
        offsets.append(segment.stat().st_size)
        suspend(session.node.daemon)
        program.do("count 100")
        session.node.daemon.send_signal(signal.SIGCONT)
        session.status()
    return program, segment, offsets


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def test_states_settings_and_rules_come_back(node):
    sessions = [node.new_session(name) for name in ("ready", "recording", "stopped", "exited")]
    for session, commands in zip(sessions, ("", "start for 1h", "start\nstop", "exit")):
        session.ctl(
            f"trace -mpi\nbuffer 64K\nkeep 200M\ndelay 0 * 5ms count 3\nfail 2 hang\n{commands}"
        )
    sessions[0].path.chmod(0o750)
    sessions[1].record(NUMBERED, input="push r\ncount 5\npop\n")

    def everything():
        return [(session.path.stat().st_mode, session.events(),
                 *map(session.read, ("status", "ctl", "faults", "ranges", "ranks")))
                for session in sessions]

    before = everything()
    restart(node)
    assert everything() == before
    node.gputrace("shutdown")
    node.daemon.wait()
    node.start_daemon()
    assert everything() == before
    assert [session.status()["state"] for session in sessions] == [s.name for s in sessions]


def test_each_event_is_there_once_after_kills_at_any_moment(session):
    chance = random.Random(1)
    program = Numbered.launch(session)
    program.do("spin 2")
    for _ in range(6):
        wanted = session.status()["events"] + chance.randrange(1, 3000)
        wait_until(lambda: session.status()["events"] > wanted, "more events")
        session.ctl(f"buffer {chance.choice((16, 32))}M")
        restart(session.node)
    emitted = program.halt()
    program.job.finish()
    assert_whole(session, emitted)
    assert [event["action"] for event in session.events("process")] == ["join", "leave"]


def test_a_block_that_was_stored_but_not_acknowledged_is_not_doubled(session):
    program = Numbered.launch(session)
    program.do("count 100")
    session.status()
    session.node.kill_daemon()
    # Puts the ring's tail back, as if the daemon had died between the write and that store.
    with open(f"/proc/{program.job.pid}/maps") as maps:
        ring = int(next(line for line in maps if "gputrace-ring" in line).split("-")[0], 16)
    overwrite(f"/proc/{program.job.pid}/mem", ring + 128, struct.pack("Q", 0))
    program.do("count 50")
    session.node.start_daemon()
    assert_whole(session, {"main": 150})


def test_processes_that_end_with_no_daemon_leave_their_events(session):
    node = session.node
    programs = {way: Numbered.launch(session) for way in ("", "kill", "exec")}
    session.status()
    node.kill_daemon()
    for way, program in programs.items():
        program.do("push open", "count 10", "count 5 1")
        if way:
            program.job.say(way)
        program.job.finish(-signal.SIGKILL if way == "kill" else 0)
    node.start_daemon()
    assert sequences(session) == {"main": [*range(10)] * 3, "t0": [*range(5)] * 3}
    ends = [(event["action"], event.get("name")) for event in session.events("process")[3:]]
    assert ends == [("leave", None), ("died", None), ("leave", "exec")]
    assert len(session.events("range", name="open")) == 3 and session.status()["lost"] == 0

    keeper = keeper_of(node)
    node.gputrace("shutdown")
    wait_until(lambda: not Path(f"/proc/{keeper}/exe").exists(), "the keeper to end")
    assert not Path(f"{node.root}.sock.keep").exists()


def test_without_the_keeper_such_an_end_is_reported(session):
    program = Numbered.launch(session)
    session.node.kill_daemon()
    os.kill(keeper_of(session.node), signal.SIGKILL)
    program.do("count 10")
    program.job.finish()
    session.node.start_daemon()
    assert "did not come back" in session.read("log")
    assert session.events("process")[-1]["name"] == "unseen"


@pytest.mark.parametrize("has_keeper", [True, False])
def test_rings_that_never_reached_the_daemon(session, has_keeper):
    program = Numbered.launch(session)
    keeper = keeper_of(session.node)
    suspend(session.node.daemon)
    if not has_keeper:
        os.kill(keeper, signal.SIGKILL)
    # Each thread's ring is a message, and a socket that nobody reads takes only so many.
    program.do("crowd 1000")
    wait_until(lambda: not has_keeper or len(os.listdir(f"/proc/{keeper}/fd")) > 1000, "the keeper")
    program.job.kill()
    program.job.wait()
    session.node.daemon.send_signal(signal.SIGCONT)
    assert (len(session.events("mark")) == 1000) == has_keeper
    assert ("never reached the daemon" in session.read("log")) != has_keeper
    assert len(session.events("process", action="died", name=None if has_keeper else "unseen")) == 1


def test_after_a_reboot_a_pid_is_a_strangers(session):
    node = session.node
    if node.run("unshare --mount true", check=False).returncode:
        pytest.skip("mount namespaces are not allowed here")
    program = Numbered.launch(session)
    suspend(program.job)
    node.gputrace("shutdown")
    node.daemon.wait()
    node.run(["unshare", "--mount", "bash", "-c", "echo another > boot && "
              f"mount --bind boot /proc/sys/kernel/random/boot_id && {GPUTRACED} --no-mount"])
    assert "\nrunning 0\n" in node.gputrace("-s", "s1", "cat", "status").stdout


def test_a_torn_block_costs_itself_alone(session):
    program, segment, offsets = record_in_blocks(session, 3)
    session.node.kill_daemon()
    program.job.finish()
    with open(segment, "r+b") as file:
        file.truncate(offsets[2] + BLOCK_HEADER_BYTES + 5)
    session.node.start_daemon()
    assert sequences(session) == {"main": list(range(200))}
    assert "torn block" in session.read("log")


@pytest.mark.parametrize("place", [9, BLOCK_HEADER_BYTES + 20], ids=["header", "payload"])
def test_a_corrupt_block_costs_itself_alone(session, place):
    _, segment, offsets = record_in_blocks(session, 3)
    overwrite(segment, offsets[1] + place, b"\xa5\x5a\xa5")
    for _ in range(2):
        assert sequences(session) == {"main": [*range(100), *range(200, 300)]}
        assert [(e["name"], e["count"]) for e in session.events("lost")] == [("damaged", 100)]
        assert session.status()["damaged"] == 100 and "damaged" in session.read("log")
        restart(session.node)


@pytest.mark.parametrize("file", ["totals", "settings"])
def test_a_corrupt_side_file_loses_no_event(session, file):
    session.record(NUMBERED, input="push r\ncount 9\npop\n")
    session.ctl("exit")
    ranges = session.read("ranges")
    session.node.kill_daemon()
    overwrite(folder_of(session) / file, 30, b"rot")
    session.node.start_daemon()
    assert_whole(session, {"main": 9})
    assert session.read("ranges") == ranges and f"{file} cannot be read" in session.read("log")


def test_a_removed_session_stays_removed(node):
    held_open, half_deleted = node.new_session("held"), node.new_session("half")
    reader = os.open(held_open.path / "events.zst", os.O_RDONLY)
    folder = folder_of(half_deleted)
    held_open.path.rmdir()
    assert folder_of(held_open).exists()
    node.kill_daemon()
    with contextlib.suppress(OSError):
        os.close(reader)
    (folder / "settings").unlink()
    folder.rename(f"{folder}-removed")
    node.start_daemon()
    assert os.listdir(node.root) == [] and os.listdir(node.store) == ["lock"]
