"""`alerts`, `postmortem` and `gputrace wait`, on real jobs that hang, die or are healthy."""

import os
import re
import signal
import subprocess

from harness import (APPS, GPUTRACE, PATIENCE, SOURCE, Session, assert_one_line, mpirun,
                     parse_table, wait_until)
from hosts import Hosts
from mpi_jobs import begin, job as mpi_job, needs
from numbered import NUMBERED, Numbered
from reports import Report, export_report

STUCK = APPS / "hang/stuck"


def line_of(mark):
    """The site of the line of stuck.c that ends in this comment."""
    lines = (SOURCE / "tests/apps/hang/stuck.c").read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith(f"/* {mark} */")]
    return f"stuck.c:{number}"


def rows(session):
    return [(row["KIND"], str(row["RANKS"])) for row in session.table("alerts")]


def waiter(session, *words):
    return session.node.spawn([GPUTRACE, "-s", session.name, "wait", *words])


def test_a_hang_is_told_once_and_outlives_its_job_and_its_daemon(node):
    sizes = {"tag": 2, "lock": 2, "slow": 3}
    tag, lock, slow = sessions = [node.new_session(name) for name in sizes]
    tag.ctl("start\nkeep 64K")
    jobs = {s: s.launch(*mpirun(sizes[s.name], STUCK, s.name)) for s in sessions}
    tail = node.spawn(["tail", "-s", "0.1", "-f", tag.path / "alerts"])
    assert tail.expect("TS").split() == ["TS", "KIND", "RANKS", "SITE", "TEXT"]
    assert tag.read("postmortem") == ""
    begin(node, jobs.values())

    row = waiter(tag, "died,hang").finish()
    assert tail.expect("") + "\n" == row
    assert row.split()[1:4] == ["hang", "0,1", line_of("tag")]
    assert f"with tag 7 ({line_of('sent')}), which nobody has received." in row
    assert waiter(lock, "hang").finish().split()[1:4] == ["hang", "1", line_of("lock")]
    where = f"Rank 1 is in lock_twice ({line_of('lock')}), called from "
    wait_until(lambda: where in lock.read("hang"), "the culprit's stack")
    assert waiter(slow, "hang").finish().split()[1:3] == ["hang", "2"]

    watchdog = waiter(lock, "hang", "--for", "1h")
    node.gputrace("shutdown")
    assert node.daemon.wait(PATIENCE) == 0
    node.start_daemon()
    wait_until(lambda: all(s.read("hang").split("\n")[0] != "none" for s in sessions))
    for session in (tag, lock):
        jobs[session].terminate()
    (node.dir / "end").touch()
    jobs[slow].finish()
    watchdog.finish(1)
    assert rows(slow) == [("hang", "2"), ("resumed", "-")]
    waiter(tag, "died").finish()
    assert rows(tag) == [("hang", "0,1"), ("died", "-")]
    assert waiter(tag, "hang", "--for", "5s").finish() == row

    verdict, stacks = lock.read("postmortem").split("\n\n", 1)
    assert verdict.startswith("blocked by: ranks 1\n")
    assert re.search(r"^ranks 1\b", stacks, re.M) and f"lock_twice ({line_of('lock')})" in stacks
    node.gputrace("-s", "lock", "save", "saved")
    node.gputrace("-s", "opened", "open", "saved")
    for file in ("alerts", "postmortem"):
        assert Session(node, "opened").read(file) == lock.read(file)
    report = Report(export_report(Session(node, "opened")))
    assert "r0 -> r1" in report.data["waits"] and "blocked by: ranks 1" in report.texts["alerts"]
    assert f"lock_twice ({line_of('lock')})\n" in report.texts["hang"]


# HOW: (the row's words, the line that it names, what the process event has)
FAILURES = {
    str(int(signal.SIGSEGV)): ("died of SIGSEGV, after MPI_Barrier", "last call", None),
    "exit 3": ("exited with status 3 without calling MPI_Finalize, after MPI_Barrier",
               "last call", 3),
    "exit 0": ("exited with status 0 without calling MPI_Finalize", "last call", 0),
    "abort": (", in MPI_Abort", "abort", None),
}


def test_the_first_to_fail_is_told_from_its_victims(node):
    (node.dir / "go").touch()
    jobs = {how: node.spawn([GPUTRACE, "-s", f"s{number}", "run", *mpirun(3, STUCK, "fails")],
                            env={"HOW": how}, stderr=subprocess.STDOUT)
            for number, how in enumerate(FAILURES)}
    for number, (how, (words, mark, status)) in enumerate(FAILURES.items()):
        printed = jobs[how].stdout.read()
        session = Session(node, f"s{number}")
        rows = [row for row in session.table("alerts") if row["KIND"] == "died"]
        assert len(rows) == 1, printed
        row = rows[0]
        assert (row["RANKS"], row["SITE"]) == (1, line_of(mark)), row
        # An older kernel may have forgotten the signal.
        assert re.search(words.replace(" of SIGSEGV", "( of SIGSEGV)?"), row["TEXT"]), row
        assert re.search(r"After that, \d other rank", row["TEXT"]), row
        assert row["TEXT"] in printed
        assert len(re.findall(r"^Rank \d", session.read("postmortem"), re.M)) == 1 + 3
        end = session.events("process", rank=1)[-1]
        assert (end["role"], end["attempt"]) == ("rank", 0)
        assert status is None or end["status"] == status
        assert not how.isdigit() or end.get("signal", int(how)) == int(how)


def test_a_wrong_root_is_the_likely_mistake(session):
    session.launch(*mpi_job("openmpi", 4, "mistakes", "hang_on_the_root"))
    likely = "Likely a wrong root: in MPI_Bcast, rank 0 names root 1; ranks 1-3 name root 0."
    wait_until(lambda: likely in session.read("hang"))
    assert session.read("hang").startswith("blocked by: ranks 0\n")


@needs("mpich")
def test_run_awaits_the_ranks_that_outlast_their_launcher(node):
    done = node.gputrace("-s", "s1", "run", *mpi_job("mpich", 4, "mistakes", "abort_the_job"),
                         check=False)
    session = Session(node, "s1")
    assert done.returncode
    assert [row["STATE"] for row in session.table("ranks")] == ["died"] * 4
    assert sorted(rows(session)) == [("died", "1"), ("error", "1")]


def test_roles_attempts_and_ranks_that_are_not_seen(node, session):
    env = {"RANK": "1", "WORLD_SIZE": "2", "TORCHELASTIC_RESTART_COUNT": "2"}
    program = Numbered.launch(session, env=env)
    program.do("fork 1")
    assert session.read("hang").startswith("none\nOnly 1 of a job's 2 ranks are seen here.")
    program.job.finish()
    assert [(e["action"], e["role"], e["attempt"], e.get("status"))
            for e in session.events("process")] == [
        ("join", "rank", 2, None), ("join", "helper", 2, None), ("leave", "helper", 2, 0),
        ("leave", "rank", 2, 0)]
    assert_one_line(node.gputrace("-s", "s1", "wait", "died", check=False), 1, "the job has ended")
    assert rows(session) == []

    (node.dir / "go").touch()
    (node.dir / "end").touch()
    node.run(mpirun(1, GPUTRACE, "-s", "s1", "launch", STUCK, "busy", ":", "-n", 1, STUCK, "busy"))
    # A rank that is slow to start holds up the other in MPI_Init.
    assert [row for row in rows(session) if row[0] not in ("hang", "resumed")] == [("blind", "1")]


def test_wait_refuses_mistakes_and_ends_with_the_session(node, session):
    assert_one_line(node.gputrace("wait", check=False), 2, "kind")
    assert_one_line(node.gputrace("wait", "hung", check=False), 2, "'hung'", "slowdown")
    assert_one_line(node.gputrace("wait", "hang", "--for", "10", check=False), 2, "unit")
    waiting = waiter(session, "hang")
    session.ctl("exit")
    assert waiting.finish(1) == ""


def test_the_head_judges_a_job_of_which_each_node_sees_a_part():
    with Hosts() as hosts:
        cluster, session = hosts.cluster("--hosts", "b,c")
        alone = hosts.spawn([GPUTRACE, "-s", "s1", "launch", NUMBERED], host="c")
        alone.say("pop\nsegv")
        wait_until(lambda: rows(session), "the death")
        job = session.launch("mpirun.openmpi", "--host", "a,b,c", APPS / "cluster/laps")
        job.expect("ready")
        job.say("-1")
        assert waiter(session, "hang").finish().split()[1:3] == ["hang", "1,2"]
        assert re.search(r"^ranks .*2", session.read("postmortem"), re.M)

        os.kill(hosts.pids("c", "laps")[0], signal.SIGKILL)
        job.wait(PATIENCE)
        wait_until(lambda: not session.status()["running"], "the job's end")
        session.ctl("exit")
        cluster.finish()
        assert rows(session) == [("died", "0"), ("hang", "1,2"), ("died", "2")]
        # A node that sees only a part of the job may tell of the hang too, but blames nobody.
        assert {row["RANKS"] for row in parse_table(hosts.cat("b", "alerts"))} <= {"-"}
