"""Reading the frames of the system's Python. tests/stacks has the other versions."""

import errno
import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import APPS, assert_one_line
from python_frames import READER, check_busy, check_parked, check_subinterpreter, child_of, park

EMBEDDER, STATIC_EMBEDDER = APPS / "python/embedder", APPS / "python/static-embedder"


@pytest.mark.parametrize("program", [sys.executable, EMBEDDER, STATIC_EMBEDDER],
                         ids=lambda program: Path(program).name)
def test_frames_are_those_of_python_s_own_tracebacks(bare_node, program):
    job, expected = park(bare_node, program)
    check_parked(job.pid, expected)


def test_the_child_of_a_thread(bare_node):
    job, expected = park(bare_node, sys.executable, arguments=["fork"])
    check_parked(child_of(job.pid), expected)


def test_another_pid_namespace(bare_node):
    unshare = ["unshare", *(["-r"] if os.geteuid() else []), "--pid", "--fork", "--kill-child"]
    if bare_node.run([*unshare, "true"], check=False).returncode:
        pytest.skip("PID namespaces cannot be made here")
    job, expected = park(bare_node, *unshare, sys.executable)
    assert expected["main"][0] == 1
    check_parked(child_of(job.pid), expected)
    job.finish()


def test_a_library_that_has_been_deleted(bare_node):
    library, = (line.split()[2] for line in bare_node.run(["ldd", EMBEDDER]).stdout.splitlines()
                if "libpython" in line)
    copy = shutil.copy(library, bare_node.dir)
    job, expected = park(bare_node, "env", f"LD_LIBRARY_PATH={bare_node.dir}", EMBEDDER)
    os.unlink(copy)
    assert f"{copy} (deleted)" in Path(f"/proc/{job.pid}/maps").read_text()
    check_parked(job.pid, expected)


def test_a_subinterpreter(bare_node):
    check_subinterpreter(bare_node, sys.executable)


@pytest.mark.parametrize("work", ["calls", "code", "threads"])
def test_a_running_thread_gives_no_impossible_stack(bare_node, work):
    check_busy(bare_node, sys.executable, work, 2000)


def test_a_program_without_python_is_told_from_one_that_cannot_be_read(bare_node):
    cat = bare_node.spawn(["cat"])
    cat.say("ready")
    cat.expect("ready")
    assert_one_line(bare_node.run([READER, cat.pid], check=False), errno.ENOENT, "no Python")

    bare_node.run(["strip", "-o", "stripped", STATIC_EMBEDDER])
    job, _ = park(bare_node, bare_node.dir / "stripped")
    assert_one_line(bare_node.run([READER, job.pid], check=False), errno.ENOTSUP,
                    "stripped is stripped of the symbols of its Python")
