"""One user's stuck or greedy session takes nothing from the others."""

import concurrent.futures
import contextlib
import errno
import os

import pytest

from harness import AGENT, GPUTRACED, errno_of, wait_until
from numbered import NUMBERED

MOUNT_REQUESTS_PER_USER = 512
OTHER_USER = {"user": 47001, "group": 47001, "extra_groups": []}


@contextlib.contextmanager
def stalled_disk(session):
    """Until it is left, whatever writes to the session's log waits, with the session's lock."""
    folder = next(session.node.store.glob(f"{session.name}.*"))
    (folder / "log").unlink()
    os.mkfifo(folder / "log")
    try:
        yield folder
    finally:
        session.log_reader = open(folder / "log", "r+b", buffering=0)  # stays open for latecomers
        (folder / "log").unlink(missing_ok=True)


@contextlib.contextmanager
def stuck(session):
    with stalled_disk(session) as folder:
        command = session.node.spawn(["bash", "-c", f"echo buffer 64K > {session.path}/ctl"])
        wait_until(lambda: "buffer 64K" in (folder / "settings").read_text(), "the command")
        yield
    command.finish()


def test_a_stuck_session_holds_up_no_other(session):
    node = session.node
    with stuck(session):
        assert "is busy" in node.gputrace("rm", "s1", check=False).stderr
        assert "s1" in node.run(["ls", "-l", node.root]).stdout
        other = node.new_session("s2")
        other.ctl("start")
        assert other.status()["state"] == "recording"
    session.path.rmdir()


def test_a_removal_that_has_to_wait_frees_the_root(session):
    with stalled_disk(session) as folder:
        session.node.run(["rmdir", session.path])
        assert session.node.new_session("s1").status()["state"] == "ready"
    wait_until(lambda: not folder.exists(), "the folder to go")


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
def test_waiting_requests_leave_workers_for_other_users(session):
    node = session.node
    reads = []

    def read():
        try:
            return session.status()["state"]
        except OSError as error:
            return errno.errorcode[error.errno]

    def errno_of_open_file():
        reads.append(pool.submit(read))  # in place of any that was refused early
        return errno_of(os.pread, opened.fileno(), 1, 0)

    count = MOUNT_REQUESTS_PER_USER + 8
    with (open(session.path / "status") as opened,
          concurrent.futures.ThreadPoolExecutor(count) as pool, stuck(session)):
        reads += [pool.submit(read) for _ in range(count)]
        wait_until(lambda: any(read.done() for read in reads), "a refusal")
        assert wait_until(errno_of_open_file, "a refused read") == errno.EDQUOT
        theirs = node.run(f"mkdir {node.root}/s2 && cat {node.root}/s2/status", **OTHER_USER)
        assert "state ready" in theirs.stdout
    assert {read.result() for read in reads} == {"ready", "EDQUOT"}
    assert session.status()["state"] == "ready"
    assert "a user may have at most 512 at once" in session.read("log")


def test_the_daemons_own_log_is_bounded(bare_node):
    bare_node.store.mkdir(mode=0o700)
    log = bare_node.store / "daemon.log"
    log.write_bytes(bytes(2 << 20))
    bare_node.run([GPUTRACED])
    bare_node.run([NUMBERED], input="pop\n",
                  env={"GPUTRACE_SESSION": "?", "LD_PRELOAD": str(AGENT)})
    assert "was refused" in log.read_text() and log.stat().st_size < 4096
