"""Rarer uses of MPI: callbacks, sessions, extensions, spawning, short reads, fatal errors."""

import os
import re
import signal

import pytest

from harness import wait_until
from mpi_jobs import (each_fortran, each_library, each_with_sessions, job, needs, sent_and_received,
                      traffic, waits_of)


def check_whole(session):
    status = session.status()
    assert status["lost"] == 0 and not status.get("unseen")


def messages(session):
    """(source, destination, tag) of each message, on which both sides must agree."""
    sent, received = sent_and_received(session)
    assert sent == received
    return sorted(message[:3] for message in sent.elements())


@each_library
def test_calls_from_callbacks(session, library):
    session.record(*job(library, 2, "callbacks"))
    assert messages(session) == sorted([(0, 1, tag) for tag in range(1, 7)] +
                                       [(rank, rank, tag) for rank in (0, 1) for tag in (7, 8)])
    check_whole(session)


@each_fortran
def test_calls_from_fortran_callbacks(session, library):
    session.record(*job(library, 2, "callbacks-fortran"))
    assert messages(session) == [(0, 1, 1), (0, 1, 2)]


@each_with_sessions
@pytest.mark.parametrize("steps", ["(12)", "(1I2F3)", "I(1)(2)F"])
def test_sessions(session, library, steps):
    session.record(*job(library, 2, "sessions", steps))
    assert messages(session) == [(rank, 1 - rank, int(tag))
                                 for rank in (0, 1) for tag in re.findall(r"\d", steps)]
    assert session.counts("calls")["MPI_Session_finalize"] == 2 * steps.count(")")
    check_whole(session)


@needs("openmpi")
def test_open_mpi_s_persistent_collectives(session):
    session.record(*job("openmpi", 2, "version4"))
    assert [(e["name"], e.get("bytes")) for e in session.events("call", rank=0)[1:3]] == [
        ("MPIX_Allreduce_init", None), ("MPI_Start", 20)]
    check_whole(session)


@needs("openmpi")
def test_a_spawned_job_s_ranks_are_not_taken_for_its_parent_s(session):
    parent = session.launch(*job("openmpi", 1, "spawn"), start=True,
                            env={"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"})
    wait_until(lambda: session.counts("calls").get("MPI_Recv") == 2)
    wait_until(lambda: [call for call, _ in waits_of(session, 0)].count("MPI_Recv") == 1)
    assert not {"any", "0", "1"} & {on for _, on in waits_of(session, 0)}
    (session.node.dir / "answer").touch()
    parent.finish()
    assert traffic(session) == {(0, -1): (3, 16), (1, -1): (1, 8)}
    for name in ("MPI_Barrier", "MPI_Allreduce"):
        first, *others = [(e["comm"], e["seq"]) for e in session.events("coll", name=name)]
        assert others == [first] * 2
    assert "it was spawned" in session.read("log")


@each_library
def test_short_reads_count_what_was_read(session, library):
    # Open MPI 4.1's own MPI-IO never completes a short read. ROMIO also calls MPI itself.
    output = session.record(*job(library, 1, "reads"), env={"OMPI_MCA_io": "^ompio"}).stdout
    calls = session.events("call")
    assert [f"{e['name']} {e['bytes']}" for e in calls if e.get("bytes")] == output.splitlines()
    assert "MPI_File_read_at_all_begin 70" in output
    assert {e["name"] for e in session.events("call", "coll") if "File" not in e["name"]} == {
        "MPI_Init", "MPI_Wait", "MPI_Finalize"}
    check_whole(session)


@each_library
def test_pcontrol_speaks_for_its_own_rank(session, library):
    program = session.launch(*job(library, 2, "pcontrol"))
    program.expect("paused")
    assert session.status()["state"] == "stopped"
    session.ctl("start")
    (session.node.dir / "again").touch()
    program.finish()
    assert messages(session) == [(0, 1, tag) for tag in (1, 3, 5) for _ in range(3)]
    assert [e["name"] for e in session.events("control")] == [
        "start", "pause rank 0", "resume rank 0", "pause rank 0", "pause rank 1", "stop", "start",
        "pause rank 1", "stop", "start", "pause rank 1", "stop", "start"]
    assert session.table("alerts") == []


@each_library
def test_one_killed_rank_is_told_from_those_that_the_launcher_then_kills(session, library):
    program = session.launch(*job(library, 3, "stuck"))
    wait_until(lambda: len(session.table("ranks")) == 3 and waits_of(session, 0) == [
        ("MPI_Waitall", "2")])
    os.kill(session.table("ranks")[1]["PID"], signal.SIGKILL)
    program.wait()
    assert session.node.gputrace("-s", "s1", "wait", "died").stdout.split()[1:3] == ["died", "1"]


def ending(done):
    return done.returncode, re.search(r"rror (?:occurred )?in (\w+)", done.stderr + done.stdout)[1]


@needs("mpich")
@pytest.mark.parametrize("mistake", ["waitall", "testall", "comm", "group"])
def test_a_fatal_error_is_raised_by_the_program_s_own_call(session, mistake):
    # Without a launcher, which may end before it has passed the message on.
    command = job("mpich", 1, "errors", mistake)[-2:]
    bare = ending(session.node.run(command, check=False))
    assert bare[0] != 0
    assert ending(session.record(*command, check=False)) == bare
