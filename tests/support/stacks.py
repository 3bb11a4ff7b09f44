"""Running other people's programs twice, bare and traced, for tests/stacks/."""

import os
import subprocess
import sysconfig
from collections import Counter
from pathlib import Path

import pytest

from harness import BUILD, GPUTRACE, PATIENCE, WHOLE

PYPI = BUILD / "tests/stacks/pypi"
SYSTEM_LIBRARIES = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")
TIMEOUT = int(os.environ.get("GPUTRACE_SUITE_TIMEOUT", 1800 if WHOLE else PATIENCE))
# Open MPI's windows need pt2pt, which Debian turns off, and its spawned jobs need TCP.
ENV = {"OMPI_MCA_osc": "sm,pt2pt", "OMPI_MCA_btl": "self,vader,tcp",
       "OMPI_MCA_btl_tcp_if_include": "lo", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def selection(quick, whole):
    return sorted(whole) if WHOLE else quick


def last_words(folder):
    return "".join(file.read_text(errors="replace")[-3000:]
                   for file in [folder / "output", *folder.glob("rank?")])


def same_bare_and_traced(session, command, result, files=None, env=None):
    """
    Runs a command twice, each time in a new folder that holds `files` (name: text). The exit status
    and result(output, folder) must be the same, and the latter is returned. Some parts of a whole
    suite fail even bare, so only the selection must succeed.
    """
    def run(name, *launch):
        folder = session.node.dir / name
        folder.mkdir()
        for file, text in (files or {}).items():
            (folder / file).write_text(text)
        with open(folder / "output", "w+", errors="replace") as output:
            status = session.node.spawn([*launch, *command], cwd=folder, env=ENV | (env or {}),
                                        stdin=subprocess.DEVNULL, stdout=output,
                                        stderr=subprocess.STDOUT).wait(TIMEOUT)
            output.seek(0)
            return status, output.read(), folder

    try:
        bare_status, *bare = run("bare")
    except subprocess.TimeoutExpired:
        assert WHOLE, "even bare, it does not end"
        pytest.skip(f"even bare, it does not end in {TIMEOUT} s")
    assert bare_status == 0 or WHOLE, last_words(bare[1])
    session.ctl("overflow block")
    status, *traced = run("traced", GPUTRACE, "-s", session.name, "launch", "--start")
    assert status == bare_status, last_words(traced[1])
    if status and WHOLE and not result(*bare):
        pytest.skip(f"it gives no result, and status {status}, both bare and traced")
    assert result(*traced) == result(*bare)
    assert session.status()["lost"] == 0
    return result(*bare)


def check_mpi_trace(session, ranks, *calls):
    """Every rank ended well, `calls` were seen, and each message that was sent was received."""
    assert [(row["RANK"], row["STATE"]) for row in session.table("ranks") if row["EVENTS"]] == [
        (rank, "exited") for rank in range(ranks)], session.read("log")
    assert set(session.counts("calls")) >= set(calls)
    assert "unseen" not in session.status(), session.read("log")
    ends = session.node.run(f"zstdcat {session.path}/events.zst | "
                            """{ grep -E '"type":"(send|recv)"' || true; } | """
                            "jq -r '[.type, .rank, .peer, .tag, .bytes] | @tsv'", timeout=TIMEOUT)
    unmatched = Counter()
    for kind, rank, peer, *rest in map(str.split, ends.stdout.splitlines()):
        sends = kind == "send"
        unmatched[(rank, peer, *rest) if sends else (peer, rank, *rest)] += 1 if sends else -1
    assert {message: count for message, count in unmatched.items() if count} == {}
