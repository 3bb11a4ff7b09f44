"""Checks of Python's frames and sites, for any interpreter."""

import ast
import json
import re
import subprocess
from pathlib import Path

from harness import APPS, SOURCE, wait_until
from stack_files import functions, parse_stacks

SCRIPTS = SOURCE / "tests/apps/python"
READER = APPS / "python/frames"
FRAMES_MAX = 512


def read_stacks(pid, rounds=1):
    output = subprocess.check_output([READER, str(pid), str(rounds)], encoding="utf-8")
    return [json.loads(line) for line in output.splitlines()]


def places(stack):
    return [[frame["function"], frame["file"], frame["line"]] for frame in stack["frames"]]


def child_of(pid):
    child, = " ".join(file.read_text()
                      for file in Path(f"/proc/{pid}/task").glob("*/children")).split()
    return int(child)


def park(node, *command, arguments=()):
    """Starts parked.py. Returns the job, and by name each thread's id and frames."""
    job = node.spawn([*command, SCRIPTS / "parked.py", *arguments])
    return job, ast.literal_eval(job.expect("{"))


def check_parked(pid, expected, has_anchors=True):
    """Returns the stacks by the threads' names."""
    def stacks_at_rest():
        stacks = {stack["tid"]: stack for stack in read_stacks(pid)}
        return not any(stack["lacks_inner"] for stack in stacks.values()) and stacks

    by_tid = wait_until(stacks_at_rest)
    stacks = {name: by_tid[tid] for name, (tid, _) in expected.items()}
    assert len(stacks) == len(by_tid) == 12
    for name, (_, frames) in expected.items():
        assert places(stacks[name]) == frames[:FRAMES_MAX], name
        assert stacks[name]["lacks_outer"] == (name == "deep")
    assert [frame["function"] for frame in stacks["installed"]["frames"] if frame["own"]] == [
        "park", "run", "installed"]
    # Each call from native code has its own place on the native stack, where the version tells it.
    anchors = [frame["anchor"] for frame in stacks["through_native_code"]["frames"]
               if frame["entry"]]
    assert len(anchors) >= 3 and (anchors == sorted(set(anchors) - {0}) or not has_anchors)
    return stacks


def check_subinterpreter(node, python, has_anchors=True):
    job = node.spawn([python, SCRIPTS / "nested.py"])
    job.expect("inside")
    wait_until(lambda: not read_stacks(job.pid)[0]["lacks_inner"])
    found = [(function, line) for function, _, line in places(read_stacks(job.pid)[0])]
    inner = [("inside", 4), ("<module>", 5)] if has_anchors else []
    assert found == [*inner, ("outside", 10), ("<module>", 17)]


def is_possible_in_busy(stack):
    """Whether each of busy.py's frames is called by the line of the frame outside it."""
    source = (SCRIPTS / "busy.py").read_text().split("\n")
    frames = places(stack)
    for (function, file, line), outer in zip(frames, frames[1:] + [None]):
        if function.startswith("made") and (file, line) != (function, int(function[4:])):
            return False
        if re.fullmatch("[ab]+", function) and not (
                outer and re.search(rf"\b{function}\(", source[outer[2] - 1])):
            return False
        if not re.fullmatch(r"made\d|.*\.py|<frozen .*>", file):
            return False
    return not frames or frames[-1][0].endswith(("<module>", "_bootstrap"))


def check_busy(node, python, work, rounds):
    job = node.spawn([python, SCRIPTS / "busy.py", work])
    job.expect("busy")
    stacks = read_stacks(job.pid, rounds)
    job.kill()
    # Every walk can be torn in the same way, though that is far rarer than this allows.
    impossible = [places(stack) for stack in stacks if not is_possible_in_busy(stack)]
    assert len(impossible) <= rounds // 200, impossible
    assert any(stack["frames"] for stack in stacks)


def check_sites(session, python):
    session.record(python, SCRIPTS / "marks.py")
    marks = session.events("mark")
    assert len(marks) == 2 * (4 * 50 + 2 * 9 + 1) + 1
    assert [f"{mark['site']} {mark['function']}" for mark in marks] == [
        mark["name"] for mark in marks]


def check_weaving(session, python):
    """Python's frames lie on the right side of the C library's, and the interpreter's are gone."""
    job = session.launch(python, SCRIPTS / "callback.py")
    job.expect("waiting")
    stack = wait_until(lambda: [stack for stack in parse_stacks(session.read("stacks"))
                                if "blocked" in stack.heading])[0]
    job.finish()
    assert [function.split(".")[-1] if "callback.py" in place else "bsearch"
            for function, place in stack.frames
            if "callback.py" in place or "bsearch" in function] == [
        "wait", "<genexpr>", "inner", "bsearch", "search", "outer", "bsearch", "search",
        "<module>"], stack.frames
    assert not [function for function in functions(stack) if "PyEval" in function]
