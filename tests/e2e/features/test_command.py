"""The command and the daemon, as programs."""

import os
import shutil
import signal

import pytest

from harness import AGENT, BUILD, GPUTRACE, GPUTRACED, Session, assert_one_line, parse_table
from numbered import NUMBERED, Numbered, assert_whole


def test_everything_works_without_a_mount(bare_node):
    bare_node.start_daemon("--no-mount")
    gputrace = bare_node.gputrace
    gputrace("new", "-s", "s1")
    gputrace("--session=s1", "start")
    gputrace("launch", "--session", "s1", NUMBERED, input="push r\npop\n")
    gputrace("ctl", "trace", "-mpi", env={"GPUTRACE_SESSION": "s1"})
    assert_one_line(gputrace("-s", "s1", "rm", check=False), 1, "is recording")
    gputrace("stop", "-s", "s1")
    assert not bare_node.root.exists()
    assert parse_table(gputrace("cat", "rank/0/ranges", "-s", "s1").stdout)[0]["NAME"] == "r"
    assert bare_node.run(
        f"{GPUTRACE} -s s1 cat events.zst | zstdcat | jq -r .type"
    ).stdout.split() == ["control", "process", "range", "process", "control", "control"]
    assert gputrace("ls").stdout == "s1\n"
    assert gputrace("-s", "s1", "ls", "rank").stdout == "0/\n"
    assert parse_table(gputrace("ls", "-l").stdout)[0]["STATE"] == "stopped"
    gputrace("-s", "s1", "exit")
    gputrace("rm", "s1")
    assert gputrace("ls").stdout == ""


@pytest.mark.parametrize("words, status, reason", [
    ("frobnicate", 2, "not a verb"),
    ("launch", 2, "program to run is missing"),
    ("launch --bogus true", 2, "--bogus"),
    ("-s", 2, "needs a value"),
    ("-s ../x new", 2, "not a session name"),
    ("stop now", 2, "'now'"),
    ("-s s1 new", 1, "exists already"),
    ("-s s2 start", 1, "no session 's2'"),
    ("start", 1, "-s names one"),
    ("-s s1 start for ever", 1, "'ever'"),
    ("-s s1 cat kernel", 1, "no 'kernel'"),
    ("-s s1 cat export/../settings", 1, "no '..'"),
    ("-s s1 cat rank", 1, "a folder"),
    ("-s s2 launch --start ./absent", 127, "./absent"),
    ("-s s2 run absent-program", 127, "no such program"),
    ("-s s2 launch /etc/passwd", 126, "Permission denied"),
    ("-s s2 run -F flame true", 2, "perfetto"),
    ("-s s2 run -o /proc/none true", 1, "/proc/none: No such file"),
])
def test_a_mistake_gets_one_line(session, words, status, reason):
    assert_one_line(session.node.gputrace(*words.split(), check=False), status, reason)
    assert os.listdir(session.node.root) == ["s1"]


def test_help_and_version(bare_node):
    for program in (GPUTRACE, GPUTRACED):
        assert bare_node.run([program, "--help"]).stdout.startswith(f"usage: {program.name} ")
        assert bare_node.run([program, "--version"]).stdout.startswith(f"{program.name} 0.")
    assert "--faults FILE" in bare_node.gputrace("launch", "--help").stdout
    assert bare_node.gputrace("help", "rm").stdout == bare_node.gputrace("rm", "--help").stdout
    assert bare_node.gputrace(check=False).returncode == 2
    assert_one_line(bare_node.run([GPUTRACED, "--root"], check=False), 2, "--root")


@pytest.mark.parametrize("verb", ["launch", "run"])
def test_the_status_and_signals_are_the_programs(node, verb):
    assert node.gputrace(verb, "sh", "-c", "exit 7", check=False).returncode == 7
    assert node.gputrace(verb, NUMBERED, input="segv\n", check=False).returncode == -signal.SIGSEGV
    program = Numbered(node.spawn([GPUTRACE, verb, NUMBERED]))
    program.do("count 1")
    program.job.terminate()
    assert program.job.wait() == -signal.SIGTERM


def test_run_never_mixes_two_runs(bare_node):
    first = bare_node.gputrace("run", NUMBERED, input="push first\npop\n")
    second = bare_node.gputrace("run", NUMBERED, input="push second\npop\n")
    assert first.stdout == "done\ndone\n" and "first" in first.stderr
    assert "second" in second.stderr and "first" not in second.stderr
    default, other = (Session(bare_node, name) for name in sorted(os.listdir(bare_node.root)))
    assert (default.counts("ranges"), other.counts("ranges")) == ({"first": 1}, {"second": 1})
    assert default.status()["state"] == "exited"
    assert_one_line(bare_node.gputrace("launch", "true"), 0, "untraced", "has exited", "rm")


def test_64_racing_ranks_get_one_daemon(bare_node):
    done = bare_node.run(f"for rank in $(seq 0 63); do echo count 3 | RANK=$rank {GPUTRACE} -s s1 "
                         f"launch --start {NUMBERED} & done; wait")
    session = Session(bare_node, "s1")
    assert done.stderr == ""
    assert [(row["RANK"], row["EVENTS"]) for row in session.table("ranks")] == \
        [(rank, 3) for rank in range(64)]
    assert len(session.events("control")) == 1
    assert_one_line(bare_node.run([GPUTRACED], check=False), 1, "already serves")


def test_a_stale_mount(session):
    node = session.node
    node.kill_daemon()
    assert_one_line(
        node.gputrace("-s", "s1", "cat", "status", check=False), 1, "stale", "gputraced"
    )
    session.record(NUMBERED, input="count 2\n")
    assert_whole(session, {"main": 2})


def test_a_failed_mount_is_said_once(bare_node):
    bare_node.root.write_text("a file is in the way")
    assert_one_line(bare_node.gputrace("launch", "true"), 0, "cannot mount", "gputrace cat")
    assert bare_node.gputrace("launch", "true").stderr == ""
    assert bare_node.gputrace("cat", "status").stdout.startswith("state ready")


def test_two_daemons_never_share_a_store(node):
    done = node.run([GPUTRACED, "--root", node.dir / "other"], check=False)
    assert_one_line(done, 1, "another daemon uses the store")


def test_preloading_by_hand(node):
    by_hand = {"LD_PRELOAD": str(AGENT), "GPUTRACE_SESSION": "s1"}
    node.run([NUMBERED], input="count 1\n", env=by_hand | {"GPUTRACE_DISABLE": "1"})
    node.run(["sh", "-c", "ls | cat"], env=by_hand)
    node.run([NUMBERED], input="start\ncount 1\n")
    assert os.listdir(node.root) == []
    node.run([NUMBERED], input="start\ncount 4\n", env=by_hand)
    assert_whole(Session(node, "s1"), {"main": 4})
    node.gputrace("shutdown")
    alone = node.run([NUMBERED], input="start\ncount 4\n", env=by_hand)
    assert (alone.stdout, alone.stderr) == ("done\ndone\n", "")


def test_a_prefix_with_a_space_and_a_long_root(bare_node):
    prefix = bare_node.dir / "my tools"
    for folder in ("bin", "lib"):
        shutil.copytree(BUILD / folder, prefix / folder)
    bare_node.root = bare_node.dir / ("deep" * 30) / "root"
    bare_node.env["GPUTRACE_ROOT"] = str(bare_node.root)
    bare_node.run([prefix / "bin/gputrace", "launch", "--start", NUMBERED], input="count 2\n")
    assert_whole(Session(bare_node, "default"), {"main": 2})
