"""The frames and sites of the system's Python. tests/stacks has the other versions."""

import errno
import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import APPS, SOURCE, assert_one_line, mpirun, wait_until
from python_frames import (READER, SCRIPTS, check_busy, check_parked, check_sites,
                           check_subinterpreter, check_weaving, child_of, park)
from stack_files import parse_stacks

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


@pytest.mark.parametrize("program", [sys.executable, EMBEDDER], ids=["program", "library"])
def test_frames_are_woven_among_the_native_ones(session, program):
    check_weaving(session, program)


@pytest.mark.parametrize("program", [sys.executable, EMBEDDER], ids=["program", "library"])
def test_a_call_s_site_is_the_user_s_line(session, program):
    check_sites(session, program)


def test_pyopencl_s_kernels_and_copies_have_their_lines(session):
    session.record(sys.executable, SOURCE / "tests/apps/opencl/arrays.py",
                   env={"PYOPENCL_NO_CACHE": "1"})
    assert [event["site"] for event in session.events("kernel", "copy")] == [
        "arrays.py:12", *["arrays.py:14"] * 5, "arrays.py:15"]


def test_an_mpi4py_job_that_hangs_for_a_loader(session):
    def script_frames():
        return [(stack.ranks, "helper" in stack.heading, frames)
                for stack in parse_stacks(session.read("stacks"))
                if (frames := [frame for frame in stack.frames if "stuck.py" in str(frame[1])])]

    job = session.launch(*mpirun(2, sys.executable, SCRIPTS / "stuck.py"), start=True)
    job.expect("reading")
    wait_until(lambda: "in MPI_Allreduce (stuck.py:25) for rank 1" in session.read("hang"))
    outer = [("Trainer.step", "stuck.py:24"), ("<module>", "stuck.py:37")]
    wait_until(lambda: script_frames() == [
        ("0", False, [("Trainer.step", "stuck.py:25"), ("<module>", "stuck.py:37")]),
        ("1", False, [("Trainer.next_batch", "stuck.py:20"), *outer]),
        ("1", True, [("read_shard", "stuck.py:13"), ("Trainer.next_batch", "stuck.py:19"), *outer]),
    ], "the stacks of both ranks and the loader")
    assert {(row["NAME"], row["SITE"]) for row in session.table("sites")} >= {
        ("MPI_Init_thread", "stuck.py:7"), ("MPI_Isend", "stuck.py:29"),
        ("MPI_Bcast", "stuck.py:32"), ("MPI_Allreduce", "stuck.py:25")}
