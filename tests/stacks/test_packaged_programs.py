"""MPI programs and libraries as Debian packages them."""

import re
import sys
from glob import glob
from pathlib import Path

import pytest

from harness import mpirun
from stacks import SYSTEM_LIBRARIES, WHOLE, check_mpi_trace, same_bare_and_traced, selection

pytestmark = pytest.mark.timeout(0)  # each command has its own

INPUTS = Path(__file__).parent / "inputs"
SCALAPACK = SYSTEM_LIBRARIES / "scalapack"
COARRAYS = {file.name: file
            for file in SYSTEM_LIBRARIES.glob("open-coarrays/openmpi/bin/*-tests/*")}


def lines_like(pattern):
    return lambda output, _: sorted(re.findall(pattern, output, re.MULTILINE))


def content_of(file):
    return lambda _, folder: (folder / file).read_bytes()


@pytest.mark.parametrize("script, calls, env", [
    ("petsc_poisson.py", ["MPI_Allreduce", "MPI_Waitall"],
     {"PYTHONPATH": ":".join(glob("/usr/lib/petscdir/petsc*/*-real/lib/python3/dist-packages"))}),
    ("hdf5_rows.py", ["MPI_File_open", "MPI_File_write_at_all"], {}),
    ("fft_round_trip.py", ["MPI_Alltoallw"], {}),
], ids=["PETSc", "HDF5", "FFTW"])
def test_library_from_python(session, script, calls, env):
    assert same_bare_and_traced(session, mpirun(2, sys.executable, INPUTS / script),
                                lines_like(r"^right: .*"), env=env)
    check_mpi_trace(session, 2, *calls)


def test_rmpi(session):
    assert same_bare_and_traced(session, mpirun(2, "Rscript", INPUTS / "sums.R"),
                                lines_like(r"^right: .*")) == ["right: 3 5050"]
    check_mpi_trace(session, 2, "MPI_Allreduce", "MPI_Send")


def test_gromacs(session):
    files = {file.name: file.read_text() for file in INPUTS.glob("water.*")}
    steps = ("gmx solvate -cs spc216 -box 2.5 -o water.gro -p water.top && "
             "gmx grompp -f water.mdp -c water.gro -p water.top && "
             "mpirun.openmpi -n 2 gmx_mpi mdrun -reprod -ntomp 1 -dlb no -notunepme")
    assert same_bare_and_traced(session, ["sh", "-c", steps], content_of("confout.gro"), files)
    check_mpi_trace(session, 2, "MPI_Sendrecv", "MPI_Allreduce")
    assert not {row["KIND"] for row in session.table("alerts")} - {"slowdown", "recovered",
                                                                   "hang", "resumed"}


def test_mumps(session):
    command = ["sh", "-c", "mpirun.openmpi -n 2 $0/dsimpletest <$0/input_simpletest_real",
               "/usr/lib/mumps"]
    solution, = same_bare_and_traced(session, command, lines_like(r"Solution is (.*)"))
    assert list(map(float, solution.split())) == pytest.approx([1, 2, 3, 4, 5])
    check_mpi_trace(session, 2, "MPI_Bcast")


def test_pt_scotch(session):
    ring = "0\n400 800\n0 000\n" + "".join(f"2 {(i - 1) % 400} {(i + 1) % 400}\n"
                                           for i in range(400))
    assert same_bare_and_traced(session, mpirun(2, "dgpart", 4, "ring.grf", "parts", "-Cd"),
                                content_of("parts"), {"ring.grf": ring})
    check_mpi_trace(session, 2, "MPI_Allreduce")


@pytest.mark.parametrize("library, program", [("openmpi", "NPopenmpi"), ("mpich", "NPmpich2")])
@pytest.mark.parametrize("mode", selection(["-a"], ["-a", "-S", "-z"]))
def test_netpipe_checks_each_byte(session, library, program, mode):
    command = [f"mpirun.{library}", "-n", 2, program, "-i", "-n", 3, "-u", 1 << 20, mode]
    assert len(same_bare_and_traced(session, command, lines_like(r"Integrity check passed"))) > 30
    check_mpi_trace(session, 2, "MPI_Barrier")


@pytest.mark.parametrize("library, program", selection(
    [("openmpi", "xzqr")],
    ((file.parent.name.removesuffix("-tests"), file.name)
     for file in SCALAPACK.glob("*-tests/x[sdcz]*"))))
def test_scalapack(session, library, program):
    folder = SCALAPACK / f"{library}-tests"
    assert same_bare_and_traced(
        session, [f"mpirun.{library}", "-n", 4, folder / program],
        lines_like(r"\d+ tests completed.*|\b(?:PASSED|FAILED)\b"),
        {file.name: file.read_text() for file in folder.glob("*.dat")})
    check_mpi_trace(session, 4, "MPI_Comm_split")


@pytest.mark.parametrize("program", selection(
    ["co_sum_test", "syncimages", "teams_subset"],
    # These kill a rank on purpose, so their course varies from run to run.
    (name for name in COARRAYS if not re.search("image_fail|abort", name))))
def test_opencoarrays(session, program):
    assert same_bare_and_traced(session, mpirun(4, COARRAYS[program]),
                                lines_like(r"(?i)test passed")) or WHOLE
    assert sum(session.counts("calls").values()) > 8
