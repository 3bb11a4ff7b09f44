"""Whatever is wrong with gputrace, `launch` and `run` run the job, and say why it is untraced."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess

import pytest

from harness import BUILD, GPUTRACE, assert_one_line, suspend
from numbered import NUMBERED, Numbered, assert_whole

BRIEFLY = {"GPUTRACE_LAUNCH_TIMEOUT": "200ms"}
JOB = ["sh", "-c", 'echo "ran with [$GPUTRACE_SESSION$GPUTRACE_FAULTS]"; exit 7']
each_verb = pytest.mark.parametrize("verb", ["launch", "run"])


def assert_runs_untraced(node, words, *reasons, env=None, gputrace=GPUTRACE):
    done = node.run([gputrace, *words, *JOB], env=env, check=False)
    assert done.stdout == "ran with []\n"
    assert_one_line(done, 7, "runs untraced", *reasons)


def copy_installation(prefix):
    for folder in ("bin", "lib"):
        shutil.copytree(BUILD / folder, prefix / folder)
    return prefix / "bin/gputrace"


def test_a_suspended_daemon(node):
    suspend(node.daemon)
    assert_runs_untraced(node, ["launch"], "did not answer in 4s",
                         env={"GPUTRACE_LAUNCH_TIMEOUT": ""})
    assert_runs_untraced(node, ["run", "--faults", "/dev/null"], "no faults injected", env=BRIEFLY)


@each_verb
@pytest.mark.parametrize("variable, value, reason", [
    ("GPUTRACE_STORE", "/proc/nowhere", "/proc/nowhere"),
    ("GPUTRACE_ROOT", "/proc/nowhere/root", "/proc/nowhere"),
    ("GPUTRACE_ROOT", "/long" * 1000, "too long"),
], ids=["store", "root", "long root"])
def test_no_place_for_a_daemon(bare_node, verb, variable, value, reason):
    assert_runs_untraced(bare_node, [verb], reason, variable, env={variable: value})


@each_verb
def test_a_session_that_has_exited(session, verb):
    session.ctl("exit")
    assert_runs_untraced(session.node, ["-s", "s1", verb], "has exited")


@pytest.mark.parametrize("lost", ["bin/gputraced", "lib/libgputrace-agent.so"])
def test_a_broken_installation(bare_node, lost):
    gputrace = copy_installation(bare_node.dir / "prefix")
    (bare_node.dir / "prefix" / lost).unlink()
    assert_runs_untraced(bare_node, ["launch"], lost, gputrace=gputrace)


def test_a_daemon_that_hangs_as_it_starts_keeps_none_of_the_jobs_pipes(bare_node):
    gputrace = copy_installation(bare_node.dir / "prefix")
    daemon = gputrace.with_name("gputraced")
    daemon.unlink()
    daemon.write_text(f"#!/bin/sh\nwhile [ -e {bare_node.dir} ]; do sleep 0.1; done\n")
    daemon.chmod(0o755)
    assert_runs_untraced(bare_node, ["launch"], "did not answer", env=BRIEFLY, gputrace=gputrace)


def pass_on(client, node, until):
    """Relays a client's request and its answer, or returns False if the request is `until`."""
    request = client.recv(1 << 16)
    if until in request:
        return False
    with client, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as daemon:
        daemon.connect(f"{node.root}.sock")
        if request:
            daemon.send(request)
            while answer := daemon.recv(1 << 17):
                with contextlib.suppress(OSError):
                    client.send(answer)
    return True


@pytest.mark.parametrize("request_word, hangs_up, session, line", [
    (b"ensure", True, "", "untraced: the daemon ended before it had answered"),
    (b"start", True, "", "untraced: the daemon ended before it had answered"),
    (b"start", False, "default", "traced, but may not be recorded from its start"),
])
def test_a_daemon_that_fails_halfway(node, request_word, hangs_up, session, line):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(node.dir / "between.sock"))
        listener.listen()
        job = node.spawn([GPUTRACE, "launch", "--start", *JOB], stderr=subprocess.PIPE, env={
            "GPUTRACE_ROOT": str(node.dir / "between"), "GPUTRACE_LAUNCH_TIMEOUT": "8s"})
        while pass_on(client := listener.accept()[0], node, request_word):
            pass
        with client:
            if hangs_up:
                client.close()
            assert job.finish(7) == f"ran with [{session}]\n"
    said, = job.stderr
    assert line in said


def test_a_line_that_cannot_be_written(bare_node):
    reader, writer = os.pipe()
    os.close(reader)
    job = bare_node.spawn([GPUTRACE, "launch", *JOB], stderr=writer,
                          env={"GPUTRACE_STORE": "/proc/nowhere"})
    os.close(writer)
    assert job.finish(7) == "ran with []\n"


@pytest.mark.parametrize("is_suspended", [False, True])
@pytest.mark.parametrize("setting", ["--block-signal=CHLD", "--ignore-signal=CHLD,PIPE"])
def test_the_job_inherits_nothing_from_the_wait(node, setting, is_suspended):
    look = ["grep", "-E", "^(Sig(Pnd|Blk|Ign)|ShdPnd)|^[0-9]", "/proc/self/status",
            "/proc/thread-self/children", "-s"]
    if is_suspended:
        suspend(node.daemon)
    bare, launched = (node.run(["env", setting, *words, *look], check=False,
                               env=BRIEFLY if is_suspended else {}).stdout
                      for words in ([], [GPUTRACE, "launch"]))
    assert "SigBlk" in bare and launched == bare


def test_a_suspended_job_in_the_session_does_not_keep_another_from_being_traced(session):
    first = Numbered(session.launch(NUMBERED))
    first.do("pop")
    suspend(first.job)
    assert session.record(NUMBERED, input="count 2\n").stderr == ""
    first.job.send_signal(signal.SIGCONT)
    assert_whole(session, {"main": 2})


def test_run_ends_though_the_daemon_is_suspended_meanwhile(node):
    job = node.spawn([GPUTRACE, "run", "sh", "-c", "echo $GPUTRACE_SESSION; read line; exit 7"],
                     env={"GPUTRACE_LAUNCH_TIMEOUT": "8s"})
    job.expect("default")
    suspend(node.daemon)
    job.finish(7)


def test_a_bad_timeout_is_a_mistake(bare_node):
    done = bare_node.gputrace("launch", *JOB, env={"GPUTRACE_LAUNCH_TIMEOUT": "soon"}, check=False)
    assert done.stdout == ""
    assert_one_line(done, 2, "GPUTRACE_LAUNCH_TIMEOUT", "'soon'")


@pytest.mark.parametrize("later_fields", ["", "90s,", "90s,unknown,"])
def test_a_node_takes_the_word_of_any_releases_head(session, later_fields):
    word = f",,,%231%0astart%0a,{later_fields}"
    done = session.node.gputrace("-s", "s1", "launch", f"--from-head={word}", "printenv",
                                 "GPUTRACE_LAUNCH_TIMEOUT", check=False,
                                 env={"GPUTRACE_LAUNCH_TIMEOUT": ""})
    assert done.stdout == later_fields[:3] + "\n"
    assert (done.stderr, session.status()["state"]) == ("", "recording")
