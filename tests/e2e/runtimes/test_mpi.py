"""MPI programs whose calls and messages are known."""

import re
import sys
from collections import Counter
from pathlib import Path

import pytest

from harness import AGENT, SOURCE, mpirun, wait_until
from mpi_jobs import (MELT, MPI_APPS, check_messages, each_fortran, each_library, job,
                      sent_and_received, traffic, waits_of)

BASIC_TRAFFIC = {(0, 1): (6, 68), (1, 0): (1, 8)}
BASIC_CALLS = {"MPI_Init": 2, "MPI_Send": 5, "MPI_Recv": 5, "MPI_Comm_split": 2, "MPI_Irecv": 2,
               "MPI_Isend": 2, "MPI_Waitall": 2, "MPI_Allreduce": 2, "MPI_Comm_free": 2,
               "MPI_Finalize": 2}


def check_basic(session, calls=BASIC_CALLS):
    assert traffic(session) == BASIC_TRAFFIC
    assert session.counts("calls") == calls
    sent, received = sent_and_received(session)
    assert sent == received


@each_fortran
@pytest.mark.parametrize("program", ["basic", "basic-mpif", "basic-use_mpi", "basic-use_f08"])
def test_c_and_fortran_give_the_same_counts(session, library, program):
    session.record(*job(library, 2, program))
    check_basic(session)
    assert session.status()["hint"].startswith("the job has called MPI, which is traced")


def test_mpi4py(session):
    session.record(*mpirun(2, sys.executable, SOURCE / "tests/apps/mpi/basic.py"))
    calls = dict(BASIC_CALLS)
    calls["MPI_Init_thread"] = calls.pop("MPI_Init")
    check_basic(session, calls)


@each_library
def test_plugin_loaded_with_rtld_local(session, library):
    session.record(f"mpirun.{library}", "-n", 2, MPI_APPS / "host", MPI_APPS / library / "basic.so")
    check_basic(session)


@each_library
def test_mpi_init_was_never_seen(session, library):
    session.record(*job(library, 2, "basic", "unseen"))
    check_basic(session, {name: count for name, count in BASIC_CALLS.items() if name != "MPI_Init"})
    assert "MPI was running before the tracing began" in session.read("log")


@each_library
@pytest.mark.parametrize("order", [1, -1], ids=["tool-last", "tool-first"])
def test_another_pmpi_tool_sees_every_call(session, library, order):
    preload = ":".join(map(str, [AGENT, MPI_APPS / library / "tool.so"][::order]))
    output = session.record(f"mpirun.{library}", "-n", 2, "env", f"LD_PRELOAD={preload}",
                            MPI_APPS / library / "basic").stdout
    assert sorted(output.splitlines()) == ["tool 0: 5 sends, 0 receives, 1 waits",
                                           "tool 1: 0 sends, 5 receives, 1 waits"]
    check_basic(session)


def test_unknown_mpi_and_no_mpi_are_unharmed(session):
    output = session.record(MPI_APPS / "host", MPI_APPS / "stranger.so").stdout
    assert output == "init 1 1\nsend text 4 1111222233334444 -5 6 5555666677778888\n"
    wait_until(lambda: "stranger.so is not a known MPI library" in session.read("log"))
    assert session.counts("calls") == {}
    assert session.record(MPI_APPS / "weak").stdout == "serial\n"


@each_library
def test_every_way_to_pass_a_message(session, library):
    output = session.record(*job(library, 4, "messages")).stdout
    sent = check_messages(session, output)
    # The world, six of all ranks, two rows, an intercommunicator, two halves and four selves.
    assert len({message[4] for message in sent}) == 1 + 6 + 2 + 1 + 2 + 4

    calls = session.events("call", rank=0)
    assert [call["repeat"] for call in calls if call["name"] == "MPI_Iprobe"] == [1000]
    assert [call["name"] for call in calls if "error" in call] == ["MPI_Ssend"] + 2 * ["MPI_Send"]
    assert session.counts("calls")["MPI_Iprobe"] == 4000
    assert session.status()["lost"] == 0


@each_library
def test_errors_reach_the_program_unchanged(session, library):
    bare = session.node.run(job(library, 1, "errors")).stdout
    assert bare.count(" 1 handled") >= 9  # Open MPI 5 passes over one
    assert session.record(*job(library, 1, "errors")).stdout == bare
    # MPICH 5 tells the program that its Wait or Waitany of the truncated one has succeeded.
    assert [(e["tag"], e["bytes"]) for e in session.events("recv")
            if e["tag"] or "way 0: class 0" not in bare] == [(1, 16)] * 10


@each_library
def test_collectives_one_sided_and_files(session, library):
    session.record(*job(library, 3, "collectives"))
    falling = [12, 8, 4]  # by world rank, which the communicator reverses
    expected = {
        "Barrier": 0, "Bcast": 20, "Reduce": 24, "Allreduce": 28, "Scan": 8, "Exscan": 12,
        "Reduce_scatter_block": 24, "Reduce_scatter": 24, "Gather": 16, "Scatter": 8,
        "Gatherv": falling, "Scatterv": falling, "Allgather": 12, "Allgatherv": falling,
        "Alltoall": 48, "Alltoallv": 24, "Alltoallw": 24, "Neighbor_allgather": 12,
        "Neighbor_allgatherv": 8, "Neighbor_alltoall": 24, "Neighbor_alltoallv": 16,
        "Neighbor_alltoallw": 16}
    rooted = {"Bcast", "Reduce", "Gather", "Scatter", "Gatherv", "Scatterv"}
    events = session.events("coll", "call")
    places = []
    for rank in range(3):
        *within, across, _ = [e for e in events if e["rank"] == rank and e["type"] == "coll"]
        assert [(e["name"], e["bytes"], e["root"]) for e in within] == [
            (f"MPI_{form}", size[rank] if size is falling else size, 2 if name in rooted else -1)
            for name, size in expected.items() for form in (name, "I" + name.lower())]
        assert (across["bytes"], across["root"]) == ((36, 1) if rank else (0, -1))
        places.append([(e["comm"], e["seq"]) for e in [*within, across]])
        assert {e["name"]: e["bytes"] for e in events
                if e["rank"] == rank and e["type"] == "call" and e.get("bytes")} == {
            "MPI_Put": 20, "MPI_Get": 24, "MPI_Accumulate": 28, "MPI_Fetch_and_op": 4,
            "MPI_File_write_at_all": 256, "MPI_File_read_at": 40, "MPI_File_iread_at": 44}
    assert places[0] == places[1] == places[2]
    assert [seq for _, seq in places[0]] == [*range(1, 35), *range(1, 11), 1]
    assert traffic(session) == {}


@pytest.mark.skipif(not (MPI_APPS / "mpich").is_dir(), reason="built without mpich")
def test_the_calls_of_mpi_4(session):
    session.record(*job("mpich", 2, "version4"))
    sent, received = sent_and_received(session)
    assert sent == received == {(rank, 1 - rank, tag, 4 * tag, 0): 1
                                for rank in (0, 1) for tag in (1, 2, 6)}
    assert [(e["name"], e["bytes"]) for e in session.events("coll", "call", rank=0)
            if e.get("bytes")] == [("MPI_Alltoallv_c", 24), ("MPI_Start", 20)]


@each_library
def test_thread_multiple(session, library):
    session.record(*job(library, 2, "threads"))
    sent, received = sent_and_received(session)
    assert sent == received
    assert set(sent.values()) == {200}
    assert len({message[4] for message in sent}) == 12
    assert traffic(session) == {(0, 1): (2400, 24000), (1, 0): (2400, 24000)}


@each_library
def test_waits_name_only_what_is_missing(session, library):
    stuck = session.launch(*job(library, 3, "stuck"))
    for step, wait in [("waitall", ("MPI_Waitall", "2")), ("testall", ("MPI_Testall", "2")),
                       ("any", ("MPI_Recv", "any")), ("ssend", ("MPI_Ssend", "2")),
                       ("barrier", ("MPI_Barrier", "2")),
                       ("group", ("MPI_Comm_create_group", "2")),
                       ("fence", ("MPI_Win_fence", "2")),
                       ("ordered", ("MPI_File_write_ordered", "2")),
                       ("free", ("MPI_Win_free", "2"))]:
        wait_until(lambda: waits_of(session, 0) == [wait], wait)
        if step == "any":
            session.ctl("start")
        (session.node.dir / step).touch()
    stuck.finish()
    # The receive that was under way at `start` counts, and nothing before it.
    assert Counter(e["rank"] for e in session.events("recv")) == {0: 1, 2: 1}
    assert traffic(session) == {(2, 0): (1, 4), (0, 2): (1, 4)}


def check_against_monitoring(session, *command):
    """Open MPI counts each pair's messages itself, and writes them on `E` lines."""
    settings = {"pml": "ob1,monitoring", "pml_monitoring_enable": 2,
                "pml_monitoring_enable_output": 3, "pml_monitoring_filename": "seen",
                # It takes the persistent sends of its own linear Alltoall for the program's.
                "coll_tuned_use_dynamic_rules": 1, "coll_tuned_alltoall_algorithm": "pairwise"}
    session.record(*mpirun(4, *command),
                   env={f"OMPI_MCA_{key}": str(value) for key, value in settings.items()})
    text = "".join(file.read_text() for file in session.node.dir.glob("seen.*.prof"))
    rows = re.findall(r"^E\t(\d+)\t(\d+)\t(\d+) bytes\t(\d+) msgs", text, re.MULTILINE)
    assert len(rows) >= 8
    assert traffic(session) == {(int(source), int(dest)): (int(count), int(size))
                                for source, dest, size, count in rows}
    assert session.status()["lost"] == 0
    assert not {row["KIND"] for row in session.table("alerts")} - {"slowdown", "recovered",
                                                                   "hang", "resumed"}


def test_lammps_agrees_with_open_mpi(session):
    (session.node.dir / "in.melt").write_text(re.sub(r"run\s+250", "run 50", MELT.read_text()))
    check_against_monitoring(session, "lmp", "-in", "in.melt", "-log", "none")


def test_hpcc_agrees_with_open_mpi(session):
    example = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    (session.node.dir / "hpccinf.txt").write_text(re.sub(r"\d+ +Ns", "100 Ns", example))
    check_against_monitoring(session, "hpcc")
    assert "Success=1" in (session.node.dir / "hpccoutf.txt").read_text()
