"""Drives gputrace as a user does: through its command and its mounted files."""

import contextlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUTRACE_BUILD", SOURCE / "build"))
GPUTRACE = BUILD / "bin/gputrace"
GPUTRACED = BUILD / "bin/gputraced"
AGENT = BUILD / "lib/libgputrace-agent.so"
APPS = BUILD / "tests/apps"
WHOLE = bool(os.environ.get("GPUTRACE_WHOLE_SUITES"))  # the long forms of tests
PATIENCE = 120  # seconds; only a failing test waits this long

MPI_SCRATCH = "OMPI_MCA_orte_tmpdir_base"
OPEN_MPI_ENV = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    # Probing for fabrics and GPUs would take most of each job's time.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HWLOC_COMPONENTS": "-opencl,-gl",
}


def mpirun(ranks, *command):
    return ["mpirun.openmpi", "-n", str(ranks), *command]


def torchrun_options(ranks):
    """For one node, over loopback. The port is below those that other sockets get by chance."""
    with socket.socket() as unused:
        port = next(port for port in random.sample(range(20000, 32768), 100)
                    if not errno_of(unused.bind, ("127.0.0.1", port)))
    return [f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={port}"]


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Returns the first true value of condition()."""
    began = time.monotonic()
    while True:
        value = condition()
        if value:
            return value
        waited = time.monotonic() - began
        assert waited < timeout, f"gave up waiting for {what}"
        time.sleep(min(0.01 + waited / 10, 0.2))  # asking takes the processor from what is awaited


def suspend(process):
    """Returns once all threads of this child have stopped. Till then, some may work on."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def proc_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}


def errno_of(action, *arguments):
    """The errno with which the action fails; None if it does not."""
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return None


def assert_one_line(done, status, *words):
    assert done.returncode == status and done.stderr.count("\n") == 1, done.stderr
    assert all(str(word) in done.stderr for word in words), done.stderr


def parse_table(text):
    """Rows as dicts by column name, with numbers as numbers. The last column is free text."""
    def cell(word):
        for number in (int, float):
            try:
                return number(word)
            except ValueError:
                pass
        return word

    header, *rows = text.rstrip("\n").split("\n")
    columns = header.split()
    return [dict(zip(columns, map(cell, row.split(None, len(columns) - 1)), strict=True))
            for row in rows]


class Job(subprocess.Popen):
    """A process that a test steps through its standard input and output."""

    def say(self, line=""):
        self.stdin.write(line + "\n")
        self.stdin.flush()

    def expect(self, prefix):
        """Reads up to a line that starts with `prefix`, and returns that line."""
        for line in self.stdout:
            if line.startswith(prefix):
                return line.rstrip("\n")
        raise AssertionError(f"{self.args} ended with {self.wait()} before it said {prefix!r}")

    def finish(self, status=0):
        """Closes its input, waits, checks the exit status and returns the rest of its output."""
        self.stdin.close()
        output = self.stdout.read()
        assert self.wait(PATIENCE) == status, output
        return output


class Node:
    """A private root and store. Leaving it ends the processes that it started."""

    def __init__(self):
        self.dir = Path(tempfile.mkdtemp(prefix="gputrace-test-"))
        self.dir.chmod(0o755)
        self.root = self.dir / "root"
        self.store = self.dir / "store"
        self.daemon = None
        self.jobs = []
        self.env = {key: value for key, value in os.environ.items()
                    if not key.startswith("GPUTRACE_")}
        self.env.update(OPEN_MPI_ENV, GPUTRACE_ROOT=str(self.root), GPUTRACE_STORE=str(self.store),
                        GPUTRACE_LAUNCH_TIMEOUT=f"{PATIENCE}s",
                        POCL_CACHE_DIR=str(BUILD / "tests/pocl-cache"),
                        **{MPI_SCRATCH: str(self.dir)})

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._end_jobs()
        if self.daemon and self.daemon.poll() is None:
            self.daemon.send_signal(signal.SIGCONT)
        self.gputrace("shutdown", check=False)
        status = self.daemon.wait(PATIENCE) if self.daemon else 0
        subprocess.run(["fusermount3", "-uzq", self.root], check=False)
        shutil.rmtree(self.dir, ignore_errors=True)
        assert status == 0, f"the daemon ended with {status}"

    def _end_jobs(self):
        # SIGTERM first, so that a launcher takes its ranks with it. mpirun can deadlock over that.
        for signals in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
            running = [job for job in self.jobs if job.poll() is None]
            for job in running:
                for number in signals:
                    os.killpg(job.pid, number)
            deadline = time.monotonic() + 10
            for job in running:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    job.wait(max(0, deadline - time.monotonic()))

    def start_daemon(self, *options):
        self.daemon = subprocess.Popen([GPUTRACED, "--foreground", *options], env=self.env)
        wait_until(lambda: self.daemon.poll() is not None
                   or self.gputrace("ls", check=False).returncode == 0, "the daemon")
        assert self.daemon.poll() is None, "the daemon did not start"

    def kill_daemon(self):
        self.daemon.kill()
        self.daemon.wait()
        self.daemon = None

    def run(self, command, env=None, check=True, **options):
        """Runs a command, or a bash line, to its end in this node's environment."""
        if isinstance(command, str):
            command = ["bash", "-o", "pipefail", "-c", command]
        options = {"cwd": self.dir, "text": True, "timeout": PATIENCE, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run([str(word) for word in command], env=self.env | (env or {}),
                              capture_output=True, check=False, **options)
        assert not check or done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done

    def spawn(self, command, env=None, **options):
        options = {"cwd": self.dir, "text": True, "stdin": subprocess.PIPE,
                   "stdout": subprocess.PIPE, "start_new_session": True, **options}
        words, env = [str(word) for word in command], self.env | (env or {})
        # Two of Open MPI's launchers that start together can fail over making the same folder.
        if "mpirun.openmpi" in words and env.get(MPI_SCRATCH) == str(self.dir):
            env[MPI_SCRATCH] = tempfile.mkdtemp(prefix=".mpi", dir=self.dir)
            os.chmod(env[MPI_SCRATCH], 0o1777)
        job = Job(words, env=env, **options)
        self.jobs.append(job)
        return job

    def gputrace(self, *words, **options):
        return self.run([GPUTRACE, *words], **options)

    def new_session(self, name):
        (self.root / name).mkdir()
        return Session(self, name)


class Session:
    def __init__(self, node, name):
        self.node = node
        self.name = name
        self.path = node.root / name

    def ctl(self, text):
        """Writes to `ctl`; a refusal raises OSError."""
        with open(self.path / "ctl", "wb", buffering=0) as ctl:
            ctl.write(text if isinstance(text, bytes) else text.encode() + b"\n")

    def read(self, file):
        return (self.path / file).read_bytes().decode()

    def table(self, file):
        return parse_table(self.read(file))

    def counts(self, file):
        """CALLS by NAME, of `kernels`, `calls` or `ranges`."""
        return {row["NAME"]: row["CALLS"] for row in self.table(file)}

    def status(self):
        pairs = (line.split(" ", 1) for line in self.read("status").splitlines())
        return {key: int(value) if value.isdigit() else value for key, value in pairs}

    def events(self, *types, **wanted):
        """The events of `events.zst`, read by zstdcat, that have one of `types` and these keys."""
        lines = self.node.run(["zstdcat", self.path / "events.zst"], text=False).stdout
        starts = tuple(f'{{"type":"{name}",'.encode() for name in types) or b""
        events = (json.loads(line) for line in lines.splitlines() if line.startswith(starts))
        return [event for event in events
                if all(event.get(key) == value for key, value in wanted.items())]

    def launch(self, *command, start=False, **options):
        """Starts a traced job in the background."""
        return self.node.spawn([GPUTRACE, "-s", self.name, "launch",
                                *(["--start"] if start else []), *command], **options)

    def record(self, *command, **options):
        """Records a job from its first call to its end. The session is left recording."""
        return self.node.gputrace("-s", self.name, "launch", "--start", *command, **options)
