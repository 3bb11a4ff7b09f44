"""One daemon with its sessions and jobs, and the things that may happen to them."""

import contextlib
import errno
import itertools
import signal
import subprocess
import time

from books import balance, balance_trimmed
from harness import GPUTRACE, GPUTRACED, PATIENCE
from jobs import MpiJob, Program

PROGRAMS_AT_ONCE = 5
# `roomy` loses nothing while the disk has room. `tight` must count what its rings drop.
BUFFERS = {"roomy": ("8M", "16M"), "tight": ("4K", "8K", "16K"), "kept": ("8M", "16M")}
KEEPS = ("64K", "128K", "1M", "1s")
READ_FILES = ("why", "stacks", "hang", "profile", "last/1s/ranges", "graph.dot")
LABELS = (f"n{number}" for number in itertools.count())


class Machine:
    def __init__(self, node, chance, kills):
        self.node, self.chance, self.kills = node, chance, kills
        node.start_daemon()
        self.sessions = {name: node.new_session(name) for name in BUFFERS}
        self.lives = {session: [] for session in self.sessions.values()}
        self.programs, self.mpi, self.reader = [], None, None
        self.filler = node.store / "filler"
        for name, session in self.sessions.items():
            session.ctl(f"buffer {BUFFERS[name][0]}\nstart")
        self.change_keep()
        self.steps = {self.emit: 30, self.end_program: 40, self.read: 1, self.resize: 2,
                      self.pause_daemon: 1, self.begin_reader: 1, self.sample: 1,
                      self.change_keep: 1, self.turn_mpi: 1}

    def fill_up(self):
        while len(self.programs) < PROGRAMS_AT_ONCE:
            self.programs.append(Program(self.chance.choice(list(self.lives)), next(LABELS)))

    def step(self):
        self.fill_up()
        step, = self.chance.choices(list(self.steps), self.steps.values())
        step()
        return step.__name__

    @contextlib.contextmanager
    def bursts(self):
        """The body runs while the programs emit, or while the daemon drains that."""
        busy = self.chance.sample(self.programs, 2)
        for program in busy:
            program.begin_burst(self.chance)
        time.sleep(self.chance.expovariate(2000))
        yield
        for program in busy:
            program.end_burst()

    def emit(self):
        with self.bursts():
            pass

    def read(self):
        for session in self.lives:
            session.status()

    def resize(self):
        name = self.chance.choice(list(BUFFERS))
        with self.bursts():
            self.sessions[name].ctl(f"buffer {self.chance.choice(BUFFERS[name])}")

    def change_keep(self):
        self.sessions["kept"].ctl(f"keep {self.chance.choice(KEEPS)}")

    def sample(self):
        self.sessions["roomy"].ctl("sample 50 for 300ms")

    def begin_reader(self):
        if self.reader and self.reader.poll() is None:
            return
        self.end_reader()
        self.reader = self.node.spawn(
            [GPUTRACE, "-s", self.chance.choice(list(BUFFERS)), "cat",
             self.chance.choice(READ_FILES)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def end_reader(self, may_fail=False):
        if self.reader:
            _, errors = self.reader.communicate(timeout=PATIENCE)
            assert may_fail or self.reader.returncode == 0, (self.reader.args, errors)
        self.reader = None

    def end(self, victim):
        victim.end(self.chance)
        for life in victim.lives:
            life.may_lose = victim.session.name == "tight" or self.filler.exists()
            life.had_daemon = self.node.daemon is not None
        self.kills[victim.kind] += victim.lives[0].action == "died"
        self.lives[victim.session] += victim.lives
        if victim is self.mpi:
            self.mpi = None
        else:
            self.programs.remove(victim)

    def end_program(self):
        self.end(self.chance.choice(self.programs))

    def turn_mpi(self):
        if self.mpi:
            self.end(self.mpi)
        else:
            self.mpi = MpiJob(self.sessions["roomy"], next(LABELS))

    def pause_daemon(self):
        self.node.daemon.send_signal(signal.SIGSTOP)
        for _ in range(3):
            self.emit()
        self.node.daemon.send_signal(signal.SIGCONT)

    def kill_daemon(self):
        with self.bursts():
            self.node.kill_daemon()
        self.kills["daemons"] += 1
        for _ in range(self.chance.randrange(3)):
            self.emit()
        for _ in range(self.chance.randrange(3)):
            self.end_program()
        if self.mpi and self.chance.random() < 0.05:
            self.end(self.mpi)
        if self.chance.random() < 0.3:  # and the next one, as it recovers or the agents rejoin
            self.node.daemon = subprocess.Popen([GPUTRACED, "--foreground"], env=self.node.env)
            time.sleep(2 ** self.chance.uniform(-9, -2))
            self.node.kill_daemon()
            self.kills["daemons"] += 1
        self.end_reader(may_fail=True)
        self.node.start_daemon()
        if self.chance.random() < 0.3:  # the agents have had no time to come back
            self.end_program()

    def fill_disk(self):
        """For a few steps, which may kill the daemon too."""
        self.end_reader()
        self.read()
        with open(self.filler, "wb", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC
        for _ in range(self.chance.randrange(1, 4)):
            self.emit()
            self.chance.choice((self.end_program, self.kill_daemon))()
            self.fill_up()
        self.emit()
        assert any([session.status()["store"].startswith("full") for session in self.lives])
        self.filler.unlink()
        self.read()

    def finish(self):
        self.end_reader()
        for victim in filter(None, [self.mpi, *self.programs]):
            self.end(victim)
        for session, lives in self.lives.items():
            session.status()
            session.ctl("exit")
            (balance_trimmed if session.name == "kept" else balance)(session, lives)
