"""Reads `stacks` and `profile`, and asks gdb the same."""

import json
import re
import subprocess
from collections import Counter, namedtuple

from harness import PATIENCE

Stack = namedtuple("Stack", "ranks heading frames")
GDB_SCRIPT = """
import json, os
found = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frames, frame = [], gdb.newest_frame()
    while frame:
        line = frame.find_sal()
        if frame.type() != gdb.TAILCALL_FRAME:  # it infers these, and they are on no stack
            frames.append((frame.name(), line.symtab and
                           f"{os.path.basename(line.symtab.filename)}:{line.line}"))
        frame = frame.older()
    found[thread.name] = frames
print("frames", json.dumps(found))
"""


def parse_stacks(text):
    """The stacks in their order, each with its frames as (function, place)."""
    stacks = []
    for line in text.splitlines():
        if line.startswith("ranks "):
            stacks.append(Stack(line.split()[1], line, []))
        elif line.startswith("  "):
            stacks[-1].frames.append(re.fullmatch(r"  (.*?)(?: \((\S+)\))?", line).groups())
    return stacks


def functions(stack):
    return [function for function, _ in stack.frames]


def parse_profile(text):
    pairs = [line.rsplit(" ", 1) for line in text.splitlines()]
    assert len(dict(pairs)) == len(pairs)
    return Counter({stack: int(count) for stack, count in pairs})


def gdb_frames(pid):
    """By the threads' names."""
    done = subprocess.run(
        ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off",
         "-ex", "set backtrace past-main", "-p", str(pid), "-ex", f"python exec({GDB_SCRIPT!r})"],
        capture_output=True, text=True, check=True, timeout=PATIENCE)
    found = json.loads(re.search(r"(?m)^frames (.*)", done.stdout)[1])
    return {name: [tuple(frame) for frame in frames] for name, frames in found.items()}
