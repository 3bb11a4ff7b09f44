"""The test suites of mpi4py and pyopencl, on their wheels from PyPI."""

import re
from collections import Counter

import pytest

from harness import BUILD
from stacks import PYPI, SYSTEM_LIBRARIES, WHOLE, same_bare_and_traced, selection

pytestmark = pytest.mark.timeout(0)  # each command has its own

PYTHON = PYPI / "bin/python"
MPI4PY, PYOPENCL = PYPI / "mpi4py/test", PYPI / "pyopencl/test"
LIBRARIES = {"openmpi": "libmpi.so.40", "mpich": "libmpi.so.12"}
INTO_RANK_S_LOG = ["sh", "-c", 'exec "$@" 2>rank$OMPI_COMM_WORLD_RANK$PMI_RANK', "sh"]

QUICK_MPI4PY = ("test_attributes test_cco_nb_vec test_cco_obj test_comm test_comm_inter "
                "test_errhandler test_exceptions test_grequest test_p2p_obj test_p2p_obj_matched "
                "test_request test_threads test_win")
QUICK_PYOPENCL = "test_wrapper.py test_enqueue_copy.py"


def unittest_outcomes(_, folder):
    """By rank and test. A test that has printed something has no outcome on its line."""
    return {(log.name, test): outcome for log in folder.glob("rank*")
            for test, outcome in re.findall(r"^test\w* \((\S+)\).*?(ok|FAIL|ERROR|skipped|$)",
                                            log.read_text(errors="replace"), re.MULTILINE)}


def pytest_outcomes(output, _):
    return dict(re.findall(r"^\S*?(test_\w+\.py::.*?) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)",
                           re.sub(r"0x[0-9a-f]+", "", output), re.MULTILINE))


@pytest.mark.parametrize("modules", selection([QUICK_MPI4PY],
                                              (file.stem for file in MPI4PY.glob("test_*.py"))),
                         ids=lambda modules: "selection" if " " in modules else modules)
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("ranks", selection([2], [1, 2]), ids="{}ranks".format)
def test_mpi4py(session, record_property, ranks, library, modules):
    # The wheel wants MPICH by its own name, which Debian has changed.
    (session.node.dir / "libmpi.so.12").symlink_to(SYSTEM_LIBRARIES / "libmpich.so.12")
    env = {"MPI4PY_LIBMPI": LIBRARIES[library], "LD_LIBRARY_PATH": str(session.node.dir)}
    outcomes = same_bare_and_traced(
        session, [f"mpirun.{library}", "-n", ranks, *INTO_RANK_S_LOG, PYTHON, MPI4PY / "main.py",
                  "-v", *modules.split()], unittest_outcomes, env=env)
    counts = Counter(outcome for (log, _), outcome in outcomes.items() if log == "rank0")
    record_property("outcomes", dict(counts))
    assert session.counts("calls")["MPI_Init_thread"] >= ranks
    assert WHOLE or (counts["ok"] > 400 and session.table("messages"))


@pytest.mark.parametrize("files", selection([QUICK_PYOPENCL],
                                            (file.name for file in PYOPENCL.glob("test_*.py"))),
                         ids=lambda files: "selection" if " " in files else files)
def test_pyopencl(session, record_property, files):
    outcomes = same_bare_and_traced(
        session, [PYTHON, "-m", "pytest", "-v", "-c", "/dev/null", "-p", "no:cacheprovider",
                  *(PYOPENCL / file for file in files.split())], pytest_outcomes,
        env={"PYOPENCL_TEST": "portable", "XDG_CACHE_HOME": str(BUILD / "tests/stacks/cache")})
    counts = Counter(outcomes.values())
    record_property("outcomes", dict(counts))
    assert counts["PASSED"] > (0 if WHOLE else 30)
    assert session.table("kernels") or session.table("copies")
