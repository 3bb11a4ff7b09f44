"""A program on another host, seen through relays and a daemon there that are all killed."""

import contextlib
import os
import signal

from books import balance
from harness import Session
from jobs import Program
from machine import LABELS


class Remote(Session):
    """The session as host b has it."""

    def launch(self, *command, **options):
        return super().launch(*command, host="b", **options)


class Relays:
    def __init__(self, hosts, chance, kills):
        self.hosts, self.chance, self.kills = hosts, chance, kills
        hosts.gputrace("new", "s1")
        Session(hosts, "s1").ctl("start")
        self.cluster, self.session = hosts.cluster("--hosts", "a,b")
        self.program = Program(Remote(hosts, "s1"), next(LABELS))

    def emit(self):
        self.program.begin_burst(self.chance)
        self.program.end_burst()

    def step(self):
        self.emit()
        self.session.events()
        self.emit()
        if self.chance.random() < 0.3:
            self.hosts.kill("b", "gputraced")
            self.kills["daemons"] += 1
        for host in "ba":
            for pid in self.hosts.pids(host, "gputrace-relay"):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                    self.kills["relays"] += 1
            self.emit()
        self.cluster.finish(status=1)
        self.cluster, _ = self.hosts.cluster("--hosts", "a,b")
        return "kill_relays"

    def finish(self):
        self.program.numbered.job.finish()
        self.session.ctl("exit")
        self.cluster.finish()
        balance(self.session, self.program.lives)
