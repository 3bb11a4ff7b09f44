"""The `follow` file, and following the `log`."""

import json
import os
import select
import signal
import subprocess

import pytest

from harness import GPUTRACE, PATIENCE, proc_status, wait_until
from numbered import Numbered, assert_whole


def open_follow(session, flags=0):
    return os.open(session.path / "follow", os.O_RDONLY | flags)


def start_cat(session, **options):
    """A reader whose cursor is set before this returns."""
    follow = open_follow(session)
    cat = session.node.spawn(["cat"], stdin=follow, **options)
    os.close(follow)
    return cat


def is_blocked(job):
    status = proc_status(job.pid)
    return status["Name"] == "cat" and status["State"].startswith("S")


def without_readings(events):
    """How many readings of the run queue there are depends on the machine's pace."""
    return [event for event in events if event["type"] != "runqueue"]


def test_each_reader_starts_at_its_open_and_ends_at_exit(session):
    program = Numbered.launch(session)
    program.do("mark before")
    first = start_cat(session)
    program.do("mark one")
    assert json.loads(first.stdout.readline())["name"] == "one"
    second = start_cat(session)
    program.do("count 30000")
    session.ctl("exit")
    followed = without_readings(map(json.loads, first.stdout))
    assert without_readings(map(json.loads, second.stdout)) == followed
    assert followed == without_readings(session.events())[-len(followed):]
    assert len(followed) == 30002 and first.wait() == second.wait() == 0
    assert session.read("follow") == ""


@pytest.mark.parametrize("reader", ["head -2 follow", "{ read -r a; read -r b; } < follow; "
                                    'echo "$a"; echo "$b"'])
def test_a_reader_that_wants_only_some_lines(session, reader):
    job = session.node.spawn(["bash", "-ec", reader], cwd=session.path, stderr=subprocess.STDOUT)
    program = Numbered.launch(session)
    wait_until(lambda: program.do("count 100") or job.poll() is not None, "the reader")
    first, second = map(json.loads, job.finish().splitlines())
    events = session.events()
    assert events[events.index(first) + 1] == second


def test_tail_follows_the_log(session):
    session.ctl("start")
    tail = session.node.spawn(["tail", "-f", "-s", "0.01", "-n", "1", session.path / "log"],
                              stderr=subprocess.STDOUT)
    assert tail.stdout.readline().endswith(" start\n")
    for command in ("buffer 64K", "stop", "keep 1G"):
        session.ctl(command)
        assert tail.stdout.readline().endswith(f" {command}\n")


def test_over_the_socket(session):
    reader = session.node.spawn([GPUTRACE, "-s", "s1", "cat", "follow"])

    def has_heard():
        session.ctl("mark hello")
        return select.select([reader.stdout], [], [], 0.05)[0]

    wait_until(has_heard, "the reader")
    session.ctl("exit")
    assert [json.loads(line)["name"] for line in reader.stdout][-2:] == ["hello", "exit"]
    assert reader.wait() == 0


def test_poll_and_nonblocking_reads(session):
    follow = open_follow(session, os.O_NONBLOCK)
    with select.epoll() as poller:
        poller.register(follow, select.EPOLLIN)
        for name in ("first", "second"):
            assert poller.poll(0) == []
            with pytest.raises(BlockingIOError):
                os.read(follow, 100)
            session.node.spawn([GPUTRACE, "-s", "s1", "ctl", "mark", name])
            assert poller.poll(PATIENCE) == [(follow, select.EPOLLIN)]
            assert json.loads(os.read(follow, 7) + os.read(follow, 4096))["name"] == name
        os.rmdir(session.path)
        assert poller.poll(PATIENCE) and b"exit" in os.read(follow, 4096)
        assert os.read(follow, 4096) == b""
    os.close(follow)


def test_ctrl_c_ends_a_blocked_reader(session):
    cat = start_cat(session, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: is_blocked(cat), "cat to block")
    cat.send_signal(signal.SIGINT)
    assert cat.wait(PATIENCE) == -signal.SIGINT


def test_200_readers_hold_no_thread_and_delay_nobody(session):
    node = session.node
    program = Numbered.launch(session)
    outputs = [node.dir / f"out{index}" for index in range(200)]
    readers = []
    for output in outputs:
        with open(output, "w") as file:
            readers.append(start_cat(session, stdout=file))
    wait_until(lambda: all(map(is_blocked, readers)), "the readers to block")
    wait_until(lambda: len(os.listdir(f"/proc/{node.daemon.pid}/task")) < 20, "idle workers to end")

    never_read, unread_pipe = open_follow(session), start_cat(session)
    stopped, vanished = readers[:10], readers[10:20]
    for reader in stopped:
        reader.send_signal(signal.SIGSTOP)
    for reader in vanished:
        reader.kill()
    program.do("count 2000")
    session.ctl("exit")
    assert [reader.wait(PATIENCE) for reader in readers[20:]] == [0] * 180
    assert_whole(session, {"main": 2000})

    for reader in stopped:
        reader.send_signal(signal.SIGCONT)
        assert reader.wait(PATIENCE) == 0
    with open(never_read) as late:
        whole = late.read()
    assert whole.count('"counter"') == 2000 and unread_pipe.stdout.read() == whole
    assert all(output.read_text() == whole for output in outputs[:10] + outputs[20:])
