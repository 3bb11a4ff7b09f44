"""Sites through each runtime's bindings and launch stubs, and the `sites` table."""

import re
from collections import Counter

import nccl_parts
import pytest

from gpu_check import rig_on_double
from harness import APPS, SOURCE, Session, mpirun, parse_table, wait_until
from mpi_jobs import each_fortran, job, needs
from scripted import ON_DOUBLE, built
from sites import (SITES, assert_lines_make_calls, assert_work_has_its_launch, lines_of, marked,
                   sites_of)

MPI_TYPES = ("call", "send", "recv", "coll", "request")
each_level = pytest.mark.parametrize("flags", ["-O0-g", "-O2-g"])


@each_fortran
@pytest.mark.parametrize("binding", ["mpif", "use_mpi", "use_f08"])
def test_fortran(session, library, binding):
    session.record(*job(library, 2, f"basic-{binding}"))
    events = session.events(*MPI_TYPES)
    calls = {found[1]: number for number, line in lines_of(SOURCE / "tests/apps/mpi/basic.F90")
             if (found := re.search(r"call (MPI_\w+)", line)) and found[1] != "MPI_Comm_rank"}
    lines = {name: {number} for name, number in calls.items()}
    lines["MPI_Recv"].add(calls["MPI_Recv"] + 1)  # a statement has its first line or its last
    for name in ("MPI_Init", "MPI_Comm_free", "MPI_Finalize") if binding != "mpif" else ():
        lines[name].add(2)  # gfortran 12 gives some generic calls the line of `program`
    found = sites_of(events)
    assert found.keys() == lines.keys()
    for name, site in found.items():
        assert site in {(f"basic.F90:{number}", "basic") for number in lines[name]}, name


@needs("openmpi")
@each_level
def test_cxx_bindings_templates_and_jumps(session, flags):
    session.record(*mpirun(2, APPS / f"sites/exchange{flags}"))
    assert sites_of(session.events(*MPI_TYPES)) == marked(SITES / "exchange.cpp")


@needs("openmpi")
def test_a_stopped_session_knows_where_ranks_wait_and_the_table_splits_the_calls(session):
    node = session.node
    sites = {name: site for name, (site, _) in marked(SITES / "exchange.cpp").items()}
    command = mpirun(2, APPS / "sites/exchange-O2-g")
    stuck = session.launch(*command)
    wait_until(lambda: all(sites[name] in session.read("hang")
                           for name in ("MPI_Wait", "MPI_Irecv", "MPI_Bcast")), "their sites")
    stuck.finish()

    session.record(*command)
    session.ctl("stop")
    events = session.events(*MPI_TYPES)
    calls = [event for event in events if not event.get("nested")]
    table = session.table("sites")
    assert list(table[0]) == "TOTAL_NS PCT CALLS MEAN_NS MAX_NS BYTES RANKS SITE NAME".split()
    assert {row["NAME"]: row["SITE"] for row in table} == sites
    assert table == sorted(table, key=lambda row: -row["TOTAL_NS"])
    for row in table:
        its = [call for call in calls if call["name"] == row["NAME"]]
        assert (row["CALLS"], row["TOTAL_NS"], row["MAX_NS"], row["RANKS"]) == (
            len(its), sum(call["dur"] for call in its), max(call["dur"] for call in its),
            len({call["rank"] for call in its}))
    assert {row["NAME"]: row["BYTES"] for row in table if row["BYTES"]} == {
        "MPI_Sendrecv_replace": 2 * 3 * 2 * 32, "MPI_Bcast": 2 * 2 * 4, "MPI_Send": 4,
        "MPI_Wait": 4}
    assert {row["NAME"]: row["CALLS"] for row in session.table("rank/1/sites")} == Counter(
        call["name"] for call in calls if call["rank"] == 1)
    assert {event.get("site") for event in session.events("comm") if event["comm"]
            and event["size"] == 2} == {sites["MPI_Comm_split"]}
    node.gputrace("-s", session.name, "save", "whole")
    node.gputrace("-s", "opened", "open", "whole")
    assert Session(node, "opened").read("sites") == session.read("sites")


def test_the_first_format_has_its_calls_at_no_site(node):
    node.gputrace("-s", "old", "open", SOURCE / "tests/archives/format-1/archive")
    calls, sites = (parse_table(node.gputrace("-s", "old", "cat", file).stdout)
                    for file in ("calls", "sites"))
    columns = ("NAME", "TOTAL_NS", "CALLS", "MAX_NS", "RANKS")
    assert calls and {row["SITE"] for row in sites} == {"-"}
    assert [[row[key] for key in columns] for row in sites] == [
        [row[key] for key in columns] for row in calls]


@each_level
def test_opencl_hpp(session, flags):
    session.record(built(APPS / f"sites/queue{flags}", "opencl.hpp"))
    wanted = marked(SITES / "queue.cpp")
    assert sites_of(event for event in session.events("call") if event["name"] in wanted) == wanted
    assert all(call["site"].startswith("queue.cpp:") for call in session.events("call")
               if call["name"].startswith("clCreate"))
    assert_work_has_its_launch(session.events())


@pytest.mark.parametrize("flags", ["-O0-g", "-O2-g", "-O2"])
def test_nvcc_stubs_and_nvtx(session, flags):
    session.record(built(APPS / f"sites/launches{flags}", "the CUDA toolkit"), env=ON_DOUBLE)
    events = session.events()
    wanted = marked(SITES / "launches.cu")
    named = [event | {"name": name} for event in events for name in wanted
             if re.search(rf"(^| ){name}\b", event.get("name", "")) and "api" in event]
    found = sites_of(named)
    if flags.endswith("-g"):
        assert found == wanted
    else:
        assert len({site for site, _ in found.values()}) == len(wanted)
        assert {name: site.split("+")[0] for name, (site, _) in found.items()} == {
            name: function for name, (_, function) in wanted.items()}
    assert_work_has_its_launch(events)


def test_hipcc_stubs(session):
    session.record(built(APPS / "hip/compiled-on-double", "hipcc"))
    source = SOURCE / "tests/apps/hip/compiled.cpp"
    assert {kernel["site"] for kernel in session.events("kernel")} == {
        f"compiled.cpp:{number}" for number, line in lines_of(source)
        if "<<<" in line or "hipLaunchKernel" in line}
    assert_work_has_its_launch(session.events())


@pytest.mark.parametrize("linked", ["scenarios", "static"])
def test_cnrt(session, linked):
    session.record(APPS / "cnrt" / linked, "kernels", "copies")
    assert_lines_make_calls(session.events("call"), SOURCE / "tests/apps/cnrt/scenarios.c")
    assert_work_has_its_launch(session.events())


def test_roctx(session):
    session.record(APPS / "hip/roctx")
    lines = dict(lines_of(SOURCE / "tests/apps/hip/roctx.c"))
    events = session.events(api="roctx")
    assert events and all(
        ("roctxMarkA" if event["type"] == "mark" else "roctxRange")
        in lines[int(event["site"].removeprefix("roctx.c:"))] for event in events)


def test_nccl_operations_have_their_own_calls_also_in_a_group():
    with rig_on_double() as rig:
        events = nccl_parts.record(rig, "healthy", 4)
    operations = [event for event in events if event["type"] in ("coll", "send", "recv")]
    assert {"ncclSend", "ncclRecv", "ncclAllReduce"} <= {event["name"] for event in operations}
    assert_lines_make_calls(operations, SOURCE / "tests/gpu/programs/ranks.cu")
