"""The alerts for a program's mistakes, from real MPI libraries. test_mistakes.c has the logic."""

import re

import pytest

from harness import SOURCE, wait_until
from hosts import Hosts
from mpi_jobs import MPI_APPS, each_library, job, needs

KINDS = ("mismatch", "unreceived", "leak", "unsafe", "error")
PROGRAM = (SOURCE / "tests/apps/mpi/mistakes.c").read_text()


def marked(*scenarios):
    """(kind, ranks, site) of each line of these functions that a comment marks."""
    rows, function = [], None
    for number, line in enumerate(PROGRAM.splitlines(), 1):
        if start := re.match(r"\w.* (\w+)\(", line):
            function = start[1]
        mark = re.search(r"/\* (\w+) ([\d,]+) \*/$", line)
        if mark and function in scenarios:
            rows.append((mark[1], mark[2], f"mistakes.c:{number}"))
    assert rows
    return sorted(rows)


def found(session):
    return sorted((row["KIND"], str(row["RANKS"]), row["SITE"].split("/")[-1])
                  for row in session.table("alerts") if row["KIND"] in KINDS)


def await_rows(session, expected):
    wait_until(lambda: len(found(session)) >= len(expected), "the alerts")
    assert found(session) == expected


@each_library
def test_each_mistake_is_named_once_and_what_is_legal_never(session, library):
    session.record(*job(library, 4, "mistakes", "be_legal", "make_survivable_mistakes"))
    await_rows(session, marked("make_survivable_mistakes"))
    assert sorted(event["name"] for event in session.events("request", action="leak")) == [
        "MPI_Irecv", "MPI_Isend"]


@each_library
@pytest.mark.parametrize("scenarios, words", [
    (["have_an_error_returned", "abort_the_job"], ["MPI_ERR_RANK from MPI_Send.", "with code 7"]),
    (["fail_in_a_call_that_is_not_traced"], ["MPI_ERR_COUNT from MPI_Type_contiguous, which"]),
])
def test_errors(session, library, scenarios, words):
    session.record(*job(library, 4, "mistakes", *scenarios), check=False)
    await_rows(session, marked(*scenarios))
    assert all(part in session.read("alerts") for part in words)


@needs("openmpi")
def test_a_mismatch_that_hangs(session):
    session.launch(*job("openmpi", 4, "mistakes", "hang_on_the_root"), start=True)
    await_rows(session, marked("hang_on_the_root"))


@needs("openmpi")
def test_a_head_finds_what_no_node_can():
    with Hosts() as hosts:
        cluster, session = hosts.cluster("--hosts", "b,c")
        session.record("mpirun.openmpi", "--host", "a:1,b:1,c:2", MPI_APPS / "openmpi/mistakes",
                       "be_legal", "make_survivable_mistakes")
        await_rows(session, marked("make_survivable_mistakes"))
        session.ctl("exit")
        cluster.finish()
