"""What the MPI and fault tests share."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

from harness import APPS

MPI_APPS = APPS / "mpi"
MELT = Path("/usr/share/lammps/examples/melt/in.melt")


def needs(library):
    return pytest.mark.skipif(not (MPI_APPS / library).is_dir(), reason=f"built without {library}")


def for_libraries(names):
    """Runs a test with each. `make test-mpis` names other libraries, and picks these tests."""
    each = pytest.mark.parametrize("library", [pytest.param(name, marks=needs(name))
                                               for name in names])
    return (lambda test: pytest.mark.each_library(each(test))) if names else each


LIBRARIES = os.environ.get("GPUTRACE_MPIS", "openmpi mpich").split()
each_library = for_libraries(LIBRARIES)
# Those on the library path, those with a compiler for Fortran, and those with MPI 4's sessions.
each_installed = for_libraries([name for name in LIBRARIES if name in ("openmpi", "mpich")])
each_fortran = for_libraries([name for name in LIBRARIES if re.fullmatch("mpich|openmpi5?", name)])
each_with_sessions = for_libraries([name for name in LIBRARIES if name != "openmpi"])


def job(library, ranks, program, *arguments):
    return [f"mpirun.{library}", "-n", ranks, MPI_APPS / library / program, *arguments]


def begin(node, jobs):
    """Lets jobs that wait for the file `go` set off together."""
    for job in jobs:
        job.expect("ready")
    (node.dir / "go").touch()


def traffic(session):
    """(messages, bytes) by (source, destination)."""
    return {(row["SRC"], row["DST"]): (row["MESSAGES"], row["BYTES"])
            for row in session.table("messages")}


def waits_of(session, rank):
    return [(row["CALL"], str(row["ON"])) for row in session.table("waits") if row["RANK"] == rank]


def sent_and_received(session):
    """Both sides' accounts, as counts by (source, destination, tag, bytes, communicator)."""
    sent, received = Counter(), Counter()
    for event in session.events("send", "recv"):
        rest = (event["tag"], event["bytes"], event["comm"])
        if event["type"] == "send":
            sent[(event["rank"], event["peer"], *rest)] += 1
        else:
            received[(event["peer"], event["rank"], *rest)] += 1
    return sent, received


def check_messages(session, output):
    """Compares the trace of `messages` with what the program says that it received."""
    told = Counter(tuple(map(int, line.split()[1:])) for line in output.splitlines())
    sent, received = sent_and_received(session)
    assert told.total() == 4 * 147
    assert Counter(message[:4] for message in sent.elements()) == told
    assert sent == received
    return sent
