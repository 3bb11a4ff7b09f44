"""What each part of the check works with: a private daemon, the programs, and the report."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Optional, TextIO

Event = Dict[str, Any]
Environment = Optional[Dict[str, str]]
SCRIPTS = Path(__file__).resolve().parent / "programs"


class Skipped(Exception):
    """This machine lacks what a part needs."""


class Report:
    """Lines for the terminal and for the file that a user can send."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.passed = self.failed = self.skipped = 0

    def say(self, text: str) -> None:
        print(text, flush=True)
        self.keep(text)

    def keep(self, text: str) -> None:
        print(text, file=self.file, flush=True)

    def note(self, passed: bool, text: str) -> None:
        self.passed += passed
        self.failed += not passed
        self.say(f"{'ok  ' if passed else 'FAIL'}  {text}")

    def skip(self, reason: str) -> None:
        self.skipped += 1
        self.say(f"skip  {reason}")

    def equal(self, what: str, traced: object, expected: object) -> None:
        self.note(traced == expected,
                  f"{what}: {traced}" + ("" if traced == expected else f", not {expected}"))

    def close(self, what: str, traced: float, expected: float, tolerance: float) -> None:
        self.note(abs(traced - expected) <= tolerance * expected,
                  f"{what}: {traced / 1e6:.3f} ms against {expected / 1e6:.3f} ms")


def wheels() -> List[Path]:
    """A machine that has only PyTorch has CUPTI and NCCL in these folders."""
    return [library.parent for place in sys.path for name in ("libcupti.so.*", "libnccl.so.2")
            for library in Path(place).glob(f"nvidia/*/lib/{name}")]


class Rig:
    """A daemon without a mount, in a private folder. Nothing waits beyond `deadline`."""

    def __init__(self, build: Path, folder: Path, on_double: bool, deadline: float) -> None:
        self.build, self.folder, self.on_double, self.deadline = build, folder, on_double, deadline
        self.command = str(build / "bin/gputrace")
        self.env = dict(os.environ, GPUTRACE_ROOT=str(folder / "root"),
                        GPUTRACE_STORE=str(folder / "store"))
        doubles = build / "tests/doubles/cupti"
        if on_double:
            self.env["GPUTRACE_CUPTI"] = str(doubles / "libcupti-double.so")
        self.env["LD_LIBRARY_PATH"] = ":".join(filter(None, [
            self.env.get("LD_LIBRARY_PATH"), *map(str, [doubles] if on_double else wheels())]))
        self.started: List["subprocess.Popen[bytes]"] = []
        self.daemon: Optional["subprocess.Popen[bytes]"] = None

    def time_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError("its time ran out")
        return left

    def program(self, name: str) -> str:
        path = self.build / "tests/gpu" / (f"{name}-on-double" if self.on_double else name)
        if not path.exists():
            raise Skipped(f"{path} was not built")
        return str(path)

    def start(self, *command: str, env: Environment = None) -> "subprocess.Popen[bytes]":
        process = subprocess.Popen(command, env={**self.env, **(env or {})}, cwd=self.folder,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                                   start_new_session=True)
        self.started.append(process)
        return process

    def finish(self, process: "subprocess.Popen[bytes]") -> str:
        """Closes its input, and returns the rest of its output once it has succeeded."""
        output = process.communicate(timeout=self.time_left())[0].decode(errors="replace")
        if process.returncode:
            raise RuntimeError(f"{process.args!r} ended with {process.returncode}: {output}")
        return output

    def run(self, *command: str, env: Environment = None) -> str:
        return self.finish(self.start(*command, env=env))

    def ask(self, process: "subprocess.Popen[bytes]", order: Optional[str] = None) -> str:
        """Gives a program a line, and returns the next line that it prints."""
        assert process.stdin and process.stdout
        if order is not None:
            process.stdin.write(f"{order}\n".encode())
        while not select.select([process.stdout], [], [], self.time_left())[0]:
            pass
        line = process.stdout.readline().decode()
        if not line:
            raise RuntimeError(f"{process.args!r} ended with {process.wait()}")
        return line.strip()

    def until(self, condition: Callable[[], object], patience_s: float) -> bool:
        """Whether the condition came true. The double may share busy cores, so it gets longer."""
        give_up = time.monotonic() + patience_s * (10 if self.on_double else 1)
        while not condition():
            if time.monotonic() > give_up:
                return False
            time.sleep(0.05)
        return True

    def kill(self, process: "subprocess.Popen[bytes]") -> None:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def start_daemon(self) -> None:
        self.daemon = self.start(str(self.build / "bin/gputraced"), "--no-mount", "--foreground")
        self.until(lambda: not subprocess.run([self.command, "ls"], env=self.env, check=False,
                                              capture_output=True).returncode, 10)

    def gputrace(self, session: str, *words: str) -> str:
        return self.run(self.command, "-s", session, *words)

    def new_session(self, session: str, *settings: str) -> List[str]:
        """Returns the words that launch a program in it."""
        self.gputrace(session, "new")
        for setting in settings:
            self.gputrace(session, "ctl", setting)
        return [self.command, "-s", session, "launch"]

    def table(self, session: str, name: str) -> List[Dict[str, str]]:
        header, *rows = self.gputrace(session, "cat", name).splitlines()
        columns = header.split()
        return [dict(zip(columns, row.split(None, len(columns) - 1))) for row in rows]

    def kernel_counts(self, session: str) -> Dict[str, int]:
        return {row["NAME"]: int(row["CALLS"]) for row in self.table(session, "kernels")}

    def lost(self, session: str) -> int:
        lines = self.gputrace(session, "cat", "status").splitlines()
        return int(dict(line.split(" ", 1) for line in lines)["lost"])

    @contextlib.contextmanager
    def recording(self, session: str, events: List[Event]) -> Iterator[List[str]]:
        """As new_session, and fills `events` at the end. `follow` gives them without zstd."""
        launch = self.new_session(session, "start")
        path = self.folder / f"{session}.jsonl"
        with path.open("wb") as lines:
            reader = subprocess.Popen([self.command, "-s", session, "cat", "follow"], env=self.env,
                                      stdout=lines, start_new_session=True)
        self.started.append(reader)
        self.until(lambda: self.gputrace(session, "ctl", "mark is anyone following")
                   or path.stat().st_size, 10)
        yield launch
        self.gputrace(session, "exit")
        reader.wait(self.time_left())
        events += map(json.loads, path.read_bytes().splitlines())

    def close(self) -> str:
        """Ends all that it started, and returns the sessions' logs."""
        for process in reversed(self.started):
            self.kill(process)
        return "".join(f"{log.parent.stem}: {line}\n" for log in self.folder.glob("store/*/log")
                       for line in log.read_text(errors="replace").splitlines())


def of_type(events: List[Event], kind: str) -> List[Event]:
    return [event for event in events if event["type"] == kind]
