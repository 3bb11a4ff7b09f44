"""The frames of each CPython from conda-forge, against its own tracebacks and against py-spy."""

import errno
import json

import pytest

from harness import BUILD, assert_one_line
from python_frames import (FRAMES_MAX, READER, check_busy, check_parked, check_sites,
                           check_subinterpreter, check_weaving, child_of, park, places)

PYTHONS = BUILD / "tests/stacks/pythons"
PY_SPY = PYTHONS / "py-spy/bin/py-spy"
READ_BY_PY_SPY = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]
VERSIONS = [*READ_BY_PY_SPY, "3.13t", "3.14t"]


def python(version):
    return PYTHONS / version / "bin/python"


@pytest.mark.parametrize("version", VERSIONS)
def test_frames_are_those_of_python_s_own_tracebacks(bare_node, version):
    job, expected = park(bare_node, python(version))
    check_parked(job.pid, expected, has_anchors=version != "3.9")
    job, expected = park(bare_node, python(version), "-Wignore", arguments=["fork"])
    check_parked(child_of(job.pid), expected, has_anchors=version != "3.9")


@pytest.mark.parametrize("version", READ_BY_PY_SPY)
def test_frames_are_py_spy_s(bare_node, version):
    job, expected = park(bare_node, python(version))
    ours = check_parked(job.pid, expected, has_anchors=version != "3.9")
    dump = bare_node.run([PY_SPY, "dump", "--json", "--pid", job.pid]).stdout
    # It shows a frame of the interpreter's before a constructor, which tracebacks leave out.
    theirs = {thread["os_thread_id"]: [[frame["name"], frame["filename"], frame["line"]]
                                       for frame in thread["frames"]
                                       if frame["filename"] != "__init__"][:FRAMES_MAX]
              for thread in json.loads(dump)}
    assert {stack["tid"]: places(stack) for stack in ours.values()} == theirs


@pytest.mark.parametrize("version", VERSIONS)
def test_a_subinterpreter(bare_node, version):
    check_subinterpreter(bare_node, python(version), has_anchors=version != "3.9")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_running_thread_gives_no_impossible_stack(bare_node, version):
    for work in ("calls", "code", "threads"):
        check_busy(bare_node, python(version), work, 2000)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_call_s_site_is_the_user_s_line(session, version):
    check_sites(session, python(version))


@pytest.mark.parametrize("form", ["whole", "stripped"])
@pytest.mark.parametrize("version", VERSIONS)
def test_frames_are_woven_among_the_native_ones(session, version, form):
    program = python(version)
    if form == "stripped":  # beside the other, so that it finds its library
        program = program.with_name("python-stripped")
        session.node.run(["strip", "-o", program, python(version)])
    check_weaving(session, program)


def test_an_older_version_is_refused(bare_node):
    job, _ = park(bare_node, python("3.8"))
    assert_one_line(bare_node.run([READER, job.pid], check=False), errno.ENOTSUP, "older than 3.9")
