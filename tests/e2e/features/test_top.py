"""`gputrace top` in tmux, and the summary that `run` prints."""

import os
import re
import shlex
import signal

import pytest

from harness import APPS, GPUTRACE, mpirun, wait_until
from numbered import Numbered
from nvml import Gpus
from solver import HEAT, HEAT_ENV, launch_solver

TIME = r"[\d.]+ [num]?s"


class Terminal:
    """A tmux server of its own, which runs one command and then prints its exit status."""

    def __init__(self, node, *command):
        self.node = node
        self.shown = ""
        line = shlex.join(map(str, command)) + "; echo status $?; read line"
        self.tmux("new-session", "-d", "-x", 120, "-y", 24, "sh", "-c", line)

    def tmux(self, *words):
        return self.node.run(["tmux", "-S", "tmux", "-f", "/dev/null", *words],
                             env={"LC_ALL": "C.UTF-8"}).stdout

    def shows(self, *patterns):
        def has_all():
            self.shown = self.tmux("capture-pane", "-p")
            return all(re.search(pattern, self.shown, re.M) for pattern in patterns)

        try:
            wait_until(has_all, patterns, timeout=60)
        except AssertionError as error:
            raise AssertionError(f"{error} in:\n{self.shown}") from None

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def press(self, key):
        self.tmux("send-keys", key)


@pytest.fixture
def top(node, session):
    terminal = Terminal(node, GPUTRACE, "-s", session.name, "top", "-d", "50ms")
    yield terminal
    terminal.tmux("kill-server")


def test_top_shows_alerts(session, top):
    Numbered.launch(session).job.say("segv")
    top.shows(r"^alert 1: died.*: Rank 0 \(pid \d+ on \S+\) died")


def test_top_shows_devices_and_counters(bare_node):
    bare_node.env.update(Gpus(bare_node.dir / "gpus", 1).env)
    bare_node.start_daemon()
    bare_node.new_session("s1").record(APPS / "counted", input="counter loss 0.25\n")
    terminal = Terminal(bare_node, GPUTRACE, "-s", "s1", "top", "-d", "50ms")
    try:
        terminal.shows(r" 1980 +351.25 +61 none +0 NVIDIA Double$", r"0.25 +1 process +loss$")
    finally:
        terminal.tmux("kill-server")


def test_top_follows_a_job(node, session, top):
    top.shows(r"^s1 ready  0 lost", "^hang: none", "^nothing joined")
    launch_solver(session, 2)
    session.ctl("start")
    top.shows(r"^s1 recording .* 2 ranks", rf"^last {TIME}: [1-9]\S* messages/s, \S+ \w*B/s",
              rf"^ *{TIME} +\d+% +\S+ +{TIME} relax$", r"^ +1 \S+ +\d+% +\d+% +\d+% [#=.]{20} ")

    # Nothing is recent once a rank is frozen, and the other waits in a call that has not ended.
    frozen = session.table("ranks")[1]["PID"]
    os.kill(frozen, signal.SIGSTOP)
    try:
        top.shows("^hang: blocked by: ranks 1", "^no kernel finished", " 0 messages/s",
                  rf"^ +0 \S+ +0% +(9\d|100)% .* MPI_\w+ {TIME}$", r"^ +1 \S+ +0% ")
        top.press("t")
        top.shows("^in total:", " relax$")

        top.resize(30, 8)
        top.shows(r"^ RANK DEVICE  MPI REST   LOST\n +0 .*\n +TIME SHARE KERNEL\n.*\nq quit")
        top.press("Down")
        top.shows(r"LOST\n +1 ")
        top.resize(2, 2)
        top.shows(r"\As1\nin\n\Z")
        top.resize(100, 24)
        top.shows(r"^ RANK HOST .* NOW IN\n +0 .*\n +1 ")
    finally:
        os.kill(frozen, signal.SIGCONT)

    node.gputrace("shutdown")
    top.shows("^not updating: ", " relax$")
    top.press("q")
    top.shows("^status 0$")


def test_top_lists_what_a_job_without_kernels_does(session, top):
    session.record(*mpirun(2, APPS / "why/plant", "chain none none 0 20 100 0 64"))
    top.shows(r"^s1 recording", r"^in total: [1-9]\d* messages",
              rf"^ *{TIME} +\d+% +\d+ +{TIME} MPI_Recv$",
              r"CALL$(?s:.*)KERNEL\n.*no GPU runtime")


def test_top_lists_kernels_and_copies_without_calls(session, top):
    session.ctl("trace -calls -mpi -user")
    session.record(*mpirun(1, HEAT), env=HEAT_ENV)
    assert session.table("calls") == []
    top.shows(rf"^ *{TIME} +\d+% +100 +{TIME} relax$", r"COPY\n.* d2h$", r"^ +0 \S+ +\d+% +0% ")


def test_top_refuses_what_it_cannot_show(node, session):
    for words, status, reason in ((["-s", "s1"], 1, "needs a terminal"), (["-s", "s2"], 1, "s2"),
                                  (["-d", "5"], 2, "not a duration"), (["s1"], 2, "with -s")):
        done = node.gputrace("top", *words, check=False)
        assert (done.returncode, reason in done.stderr) == (status, True), done.stderr


def test_only_top_needs_ncurses(bare_node):
    assert "curses" not in bare_node.run(["ldd", GPUTRACE]).stdout


def test_the_summary_has_readable_units(node):
    summary = node.gputrace("run", *mpirun(2, HEAT), env=HEAT_ENV).stderr
    for pattern in (r"^gputrace: session default: 2 ranks, \S+ events, 0 lost$",
                    r"^In MPI: \d+% of the time", r"^Messages: 200, 202 KiB$",
                    rf"^ *{TIME} +[\d.]+% +200 +{TIME}  relax$", rf" 200 +{TIME}  exchange$",
                    r"  d2h: \S+ \w*B at \S+ \w*B/s$"):
        assert re.search(pattern, summary, re.M), summary
    assert "No kernels: nothing joined" in node.gputrace("run", "true").stderr
