"""How writes to `ctl` become commands: in pieces, without newlines, and from two at once."""

import contextlib
import errno
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import errno_of, wait_until

SCRIPT = ("# do not start\r\ntrace -mpi +hsa\r\nbuffer 64K # why\r\nmark restart é😀\r\n"
          "delay 0 1 5ms count 20\r\nfail 10 after 2s hang\r\nkeep 30h\r\nstart\r\nmark end")


def opened(session):
    return open(session.path / "ctl", "wb", buffering=0)


def write_pieces(session, pieces):
    with opened(session) as ctl:
        for piece in pieces:
            assert ctl.write(piece) == len(piece)


def done_so_far(session):
    return [event["name"] for event in session.events() if event["type"] in ("control", "mark")]


def outcome(session):
    assert "refused" not in session.read("log")
    return done_so_far(session), session.read("ctl"), session.read("faults")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("size", [1, 3, 7])
def test_a_script_in_pieces_does_what_it_does_whole(node, encoding, size):
    data = ("\ufeff" * (encoding == "utf-16-be") + SCRIPT).encode(encoding)
    whole, cut = node.new_session("whole"), node.new_session("cut")
    node.gputrace("-s", "whole", "ctl", "-", input=SCRIPT)
    write_pieces(cut, [data[at:at + size] for at in range(0, len(data), size)])
    assert len(done_so_far(whole)) == 8
    assert outcome(cut) == outcome(whole)


@pytest.mark.parametrize("line", ["mark two words", "delay 0 1 5ms count 20", "buffer 64K",
                                  "fail 10 after 2s hang", "trace -mpi +hsa", "start"])
def test_a_line_cut_anywhere_is_one_command(session, line):
    data = f"{line}\n".encode()
    for cut in range(1, len(data)):
        write_pieces(session, [data[:cut], data[cut:]])
        session.ctl("stop")
    assert [name for name in outcome(session)[0] if name != "stop"] == \
        [line.removeprefix("mark ")] * (len(data) - 1)


def test_a_start_takes_its_duration_from_the_next_write(session):
    write_pieces(session, [b"start", b" f", b"or 50m", b"s\n"])
    wait_until(lambda: session.status()["state"] == "stopped", "the time to be up")
    assert outcome(session)[0] == ["start", "start for 50ms", "stop"]


@pytest.mark.parametrize("shell", ["bash", "sh"])
@pytest.mark.parametrize("script", [
    "printf 'mark one two' > ctl",
    "env printf 'mark one two' > ctl",
    "{ printf 'mark one'; env true; printf ' two\\n'; } > ctl",
    "exec 3> ctl; printf 'mark o' >&3; printf 'ne two\\n' >&3",
    "exec 3> ctl; printf 'mark one two' >&3; exec 3>&-",
    "exec 3> ctl; printf 'mark one two' > ctl",
    "echo mark one two | dd bs=2 status=none of=ctl",
])
def test_a_shell_s_line_has_run_when_its_command_ends(session, shell, script):
    done = session.node.run([shell, "-ec", f"cd {session.path}; {script}; zstdcat events.zst"])
    assert done.stdout.count('"one two"') == 1
    assert outcome(session)[0] == ["one two"]


def test_commands_without_newlines_on_a_file_that_stays_open(session):
    with opened(session) as ctl:
        for command in (b"trace -mpi", b"# a note", b"mark a", b"mark b", b"start"):
            ctl.write(command)
        assert done_so_far(session) == ["trace -mpi", "a", "b", "start"]
        ctl.write(b"buffer 64K\0")
        assert "buffer 64K" in session.read("ctl")
        ctl.write(b"stop")
        assert session.status()["state"] == "stopped"
        ctl.write(b"mark last")
        written = time.time_ns() - session.status()["epoch"]
        wait_until(lambda: done_so_far(session)[-1] == "last", "the mark to be given up on")
    session.ctl("mark later")
    last, later = (event["ts"] for event in session.events("mark")[-2:])
    assert last - written < later - last, "the mark is dated by its write"
    assert "refused" not in session.read("log")


@pytest.mark.parametrize("text, code", [(b"nonsense", errno.EINVAL), (b"detach 1", errno.ESRCH),
                                        (b"strat\nmark a", errno.EINVAL),
                                        (b"\xff\xfe\x00\xdca\x00", errno.EINVAL)])
def test_what_is_sure_to_be_refused_fails_its_write(session, text, code):
    with opened(session) as ctl:
        assert errno_of(ctl.write, text) == code
        ctl.write(b"mark next\n")
    assert done_so_far(session) == ["next"]


@pytest.mark.parametrize("text, reason", [(b"start\nbuffer 1", "line 2: 'buffer 1'"),
                                          ("mark ab".encode("utf-16")[:-1], "not text")])
def test_a_bad_last_line_fails_the_close_and_changes_nothing(session, text, reason):
    (session.node.dir / "script").write_bytes(text)
    done = session.node.run(["sh", "-c", f"cat script > {session.path}/ctl"], check=False)
    assert done.returncode and "Invalid argument" in done.stderr
    assert reason in session.read("log") and done_so_far(session) == []


def test_a_line_left_by_a_killed_writer_still_runs(session):
    with opened(session) as ctl:
        subprocess.run(["sh", "-c", "printf 'mark left'; kill -9 $$"], stdout=ctl)
    wait_until(lambda: done_so_far(session) == ["left"], "the mark")


def test_a_stream_may_be_long_but_a_write_or_a_line_may_not(session):
    marks = [f"{number} {'x' * 200}" for number in range(1500)]
    data = "".join(f"mark {mark}\n" for mark in marks).encode()
    assert errno_of(session.ctl, data) == errno.E2BIG  # which the kernel splits
    with opened(session) as ctl:
        ctl.write(b"mark " + b"x" * 30000)
        assert errno_of(ctl.write, b"x" * 30000) == errno.E2BIG
    write_pieces(session, [data[at:at + 4096] for at in range(0, len(data), 4096)])
    assert done_so_far(session) == marks


def test_no_pieces_harm_the_daemon_or_the_next_writer(session):
    chance = random.Random(5)
    pieces = [b"start", b"mark", b" ", b"for", b" 5m", b"#", b"\n", b"\r", b"\0", b"\x1a", b"\xff",
              b"\xfe", b"\xff\xfe", b"\xef\xbb", b"\xbf", b"\x00\xd8", b"a\0", b"buffer 4", b"K"]
    for _ in range(100):
        with contextlib.suppress(OSError), opened(session) as ctl:
            for piece in chance.choices(pieces, k=8):
                with contextlib.suppress(OSError):
                    ctl.write(piece)
    session.ctl(b"mark sound")
    assert "sound" in done_so_far(session)


def test_two_writers_cannot_pass_the_limit_of_rules(session):
    def write(rank):
        return session.node.gputrace("-s", "s1", "ctl", "-", input=f"delay {rank} 0 1ms\n" * 200,
                                     check=False)

    for _ in range(3):
        with ThreadPoolExecutor() as pool:
            refusals = [done.stderr for done in pool.map(write, (1, 2)) if done.returncode]
        assert len(refusals) == 1 and "at most 256 rules" in refusals[0]
        assert session.read("faults").count("1ms") == 200
        session.ctl("delay 3 0 1ms\n" * 56)
        assert errno_of(session.ctl, "fail 1") == errno.E2BIG
        session.ctl("heal")


def test_a_write_that_fails_halfway_gives_its_rules_room_back(session):
    folder = next(session.node.store.glob("s1.*"))
    (folder / "export").touch()
    assert errno_of(session.ctl, "export rocpd\n" + "fail 1\n" * 256) == errno.ENOTDIR
    os.unlink(folder / "export")
    session.ctl("fail 1\n" * 256)
