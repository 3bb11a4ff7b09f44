"""The agent's own threads, memory and descriptors, beside a job's limits and its other tools."""

import os
import re
import shutil

import pytest

from harness import AGENT, APPS, BUILD, SOURCE, wait_until
from numbered import NUMBERED, assert_whole

CRAMPED = APPS / "guest/cramped"
MIB = 1024  # in the KiB of `ulimit` and /proc


def limited(limits, *command):
    return ["bash", "-c", f'ulimit {limits} && exec "$@"', "bash", *command]


def marks(session):
    return len(session.events("mark"))


def growth(session, *arguments):
    """How much larger a figure of the program's is when it is traced."""
    bare = session.node.run([CRAMPED, *arguments], check=False)
    if bare.returncode == 77:
        pytest.skip("only root may lock that much memory")
    return int(session.record(CRAMPED, *arguments).stdout) - int(bare.stdout)


def test_another_tool_s_log_reaches_neither_page_nor_ring(session):
    session.record("sh", "-c", f"LD_PRELOAD=$LD_PRELOAD:{APPS}/guest/logger.so exec {NUMBERED}",
                   input="count 250\ncount 250 3\n")
    assert_whole(session, {"main": 250, "t0": 250, "t1": 250, "t2": 250})
    assert [row["STATE"] for row in session.table("ranks")] == ["exited"]


def test_valgrind_finds_nothing(session):
    done = session.record("valgrind", "-q", "--error-exitcode=9", "--leak-check=full", NUMBERED,
                          input="count 10\ncount 10 2\nnames 2000\nfork 5\n")
    assert done.stderr == ""
    assert_whole(session, {"main": 10, "t0": 10, "t1": 10, "child": 5})


def test_memory_sanitizer_finds_nothing(node, session):
    node.run(["clang", "-fsanitize=memory", "-D_GNU_SOURCE", f"-I{BUILD}/include", "-pthread",
              SOURCE / "tests/apps/numbered.c", "-o", "checked"])
    done = session.record("setarch", "-R", node.dir / "checked",
                          input="count 10\ncount 10 2\nnames 2000\nfork 5\n")
    assert done.stderr == ""
    assert_whole(session, {"main": 10, "t0": 10, "t1": 10, "child": 5})


def test_a_first_mark_fits_a_stack_of_4_kib(session):
    session.record(CRAMPED, "coroutine")
    assert [event["name"] for event in session.events(api="user")] == ["m", "counter", "range"]


def test_marks_of_a_signal_handler_during_the_join_are_accounted_for(session):
    made = sum(int(session.record(CRAMPED, "signals").stdout) for _ in range(5))
    assert len(session.events("mark", name="m")) + session.status()["lost"] == made


def test_the_address_space_is_as_documented(session):
    assert growth(session, "space") < 36 * MIB


@pytest.mark.parametrize("when, most", [("before", 10), ("after", 20)])
def test_mlockall_pins_little(session, when, most):
    assert growth(session, "lock", when) < most * MIB
    assert marks(session) == 1


@pytest.mark.parametrize("limit, threads, allocation",
                         [(1000, 64, 920), (500, 1, 465), (40, 1, 15)])
def test_a_job_keeps_its_address_space(session, limit, threads, allocation):
    job = limited(f"-v {limit * MIB}", CRAMPED, "threads", threads, allocation)
    assert session.node.run(job).stdout == session.record(*job).stdout == "ok\n"
    assert marks(session) == 1 + threads
    assert re.search(r"a ring has \d+ KiB.*ulimit -v", session.read("log"))
    assert session.status()["limited"] == "rings"


@pytest.mark.parametrize("limits, named", [
    ("-f 16384", None), ("-f 2048", "ulimit -f"), ("-d 16384", None), ("-s 64", None),
    ("-n 16", None)])
def test_a_job_is_traced_whole_under_a_limit(session, limits, named):
    session.record(*limited(limits, CRAMPED, "names", 5000))
    assert len({mark["name"] for mark in session.events("mark")}) == 5000
    assert session.status().get("limited") == ("rings" if named else None)
    assert not named or named in session.read("log")


def test_names_beyond_a_small_page_are_spelled_out(session):
    session.ctl("overflow block")
    session.record(*limited("-f 1024", CRAMPED, "names", 20000))
    assert len({mark["name"] for mark in session.events("mark")}) == 20000


@pytest.mark.parametrize("limits", ["-n 16", "-f 1024"])
def test_threads_beyond_a_limit_count_their_events_as_lost(session, limits):
    session.record(*limited(limits, CRAMPED, "threads", 40, 1))
    assert 0 < session.status()["lost"] == 41 - marks(session)
    assert "ulimit" in session.read("log") and session.status()["limited"] == "rings"


def assert_reported_untraced(session, limit):
    wait_until(lambda: re.search(f"cramped.* runs untraced.*{limit}", session.read("log")), "log")
    status = session.status()
    assert (status["processes"], status["limited"]) == (0, "untraced")
    assert "limit" in status["hint"]


def test_a_file_size_that_allows_no_page_is_named(session):
    session.record(*limited("-f 100", CRAMPED, "names", 1))
    assert_reported_untraced(session, "ulimit -f")


def test_a_number_of_threads_that_allows_no_link_is_named(node, session):
    user, prefix = {}, BUILD
    if os.geteuid() == 0:  # root has no such limit, and the checkout may be out of others' reach
        user, prefix = {"user": 47000, "group": 47000}, node.dir / "prefix"
        shutil.copytree(BUILD / "lib", prefix / "lib")
        session.path.chmod(0o777)
    program = shutil.copy(CRAMPED, node.dir)
    node.run(limited("-u 1", program, "names", 1), **user,
             env={"GPUTRACE_SESSION": session.name, "LD_PRELOAD": str(prefix / "lib" / AGENT.name)})
    assert_reported_untraced(session, "ulimit -u")


def kernel_keeps_exit_statuses():
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 16)


@pytest.mark.parametrize("is_reaped", [False, True])
@pytest.mark.parametrize("status", [0, 3])
def test_an_exit_past_libc_is_no_death(session, status, is_reaped):
    """Go ends its processes in this way."""
    job = session.launch(CRAMPED, "ending", status, start=True)
    if is_reaped and kernel_keeps_exit_statuses():
        job.wait()
    wait_until(lambda: session.status()["processes"] and not session.status()["running"], "the end")
    assert [row["STATE"] for row in session.table("ranks")] == ["exited"]
    assert job.wait() == status and marks(session) == 1


def test_an_exec_past_libc_is_no_death(session):
    job = session.launch(CRAMPED, "ending", "exec", start=True)
    wait_until(lambda: session.status()["processes"] and not session.status()["running"], "the end")
    assert session.events("process")[-1]["name"] == "exec"
    job.finish()
