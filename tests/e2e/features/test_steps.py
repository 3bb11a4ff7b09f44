"""Steps, windows, `diff` and slowdowns, on a job whose rank 2 turns slow halfway, and on LAMMPS."""

import json
import shutil
import tarfile

import pytest

from harness import APPS, SOURCE, Node, Session, assert_one_line, mpirun, parse_table, wait_until
from hosts import Hosts
from mpi_jobs import MELT

LATE = [APPS / "why/plant", "napping", "allreduce sync late 2 40 20000 150000 8"]
REPORTS = "why causes path efficiency steps stragglers graph.dot metrics".split()


@pytest.fixture(scope="module")
def late():
    with Node() as node:
        node.start_daemon()
        session = Session(node, "late")
        session.summary = node.gputrace("-s", "late", "run", *mpirun(3, *LATE)).stderr
        node.gputrace("-s", "late", "save", "saved")
        yield session


def cat(session, path, **options):
    return session.node.gputrace("-s", session.name, "cat", path, **options)


def test_steps_are_found_and_charged_to_the_slow_rank(late):
    steps = late.table("steps")
    assert [row["STEP"] for row in steps] == list(range(40))
    assert all(a["START_NS"] + a["DUR_NS"] == b["START_NS"] for a, b in zip(steps, steps[1:]))
    assert sum(row["SLOWEST"] == 2 for row in steps[20:]) >= 15
    assert late.table("stragglers")[0]["RANK"] == 2
    assert [line.split()[0] for line in late.read("graph.dot").splitlines()
            if "culprit" in line] == ["r2"]
    assert 'gputrace_steps_total{session="late"} 40\n' in late.read("metrics")
    assert 'kind="load_balance"} 0.' in late.read("metrics")
    assert 0 < late.summary.index("\nslowed by: ranks 2\n") < late.summary.index("HOST CALL")


def test_the_slowdown_is_dated_and_has_its_cause(late):
    alert, = (row for row in late.table("alerts") if row["KIND"] == "slowdown")
    assert alert["RANKS"] == 2 and "plant.c" in alert["SITE"]
    assert alert["TS"] < late.table("steps")[25]["START_NS"]


def test_in_mpi_leaves_out_its_opening_and_closing(late):
    totals = {row["NAME"]: row["TOTAL_NS"] for row in late.table("rank/0/calls")
              if row["API"] == "mpi"}
    line, = (line for line in late.read("metrics").splitlines()
             if line.startswith('gputrace_rank_mpi_seconds_total{session="late",rank="0"'))
    assert int(line.split()[-1].replace(".", "")) == (
        sum(totals.values()) - totals["MPI_Init"] - totals["MPI_Finalize"])


def test_a_window_has_what_begins_in_it(late):
    steps = late.table("steps")
    begin, end = steps[20]["START_NS"], steps[30]["START_NS"]
    inside = [event for event in late.events() if begin <= event["ts"] < end]
    for window in ("step/20-29", f"time/{begin}ns-{end}ns"):
        assert Session(late.node, f"late/{window}").events() == inside
        assert late.counts(f"{window}/calls")["MPI_Allreduce"] == 30
        assert late.counts(f"{window}/rank/1/calls")["MPI_Allreduce"] == 10
        assert [row["STEP"] for row in late.table(f"{window}/steps")] == list(range(20, 30))
        assert cat(late, f"{window}/why").stdout.startswith("slowed by: ranks 2\n")
    assert late.read("last/1h/calls") == late.read("calls")
    assert late.table("step/38-/steps")[-1]["STEP"] == 39
    assert late.table("time/5h-6h/kernels") == Session(late.node, "late/time/5h-6h").events() == []
    assert not {"last", "time", "step"} & {path.name for path in late.path.iterdir()}
    assert {"kernels", "graph.dot", "profile", "events.zst", "why"} < {
        path.name for path in (late.path / "step/7").iterdir()}


@pytest.mark.parametrize("path, reason", [
    ("last/30/why", "a unit"), ("time/2s-1s/why", "end after"), ("step/x/why", "whole number"),
    ("step/40/why", "the steps are 0-39"), ("last/1s/hang", "a window has no")])
def test_a_bad_window_is_refused_with_its_reason(late, path, reason):
    assert_one_line(cat(late, path, check=False), 1, reason)
    with pytest.raises(FileNotFoundError):
        late.read(path)


def test_listing_makes_no_report_and_a_copy_is_whole(late):
    node = late.node
    node.gputrace("-s", "copy", "open", "saved")
    opened = Session(node, "copy")
    assert node.run(["ls", "-l", opened.path / "why"]).stdout.split()[4] == "0"
    node.run(["tar", "-cf", "copy.tar", "-C", node.root, "copy"])
    with tarfile.open(node.dir / "copy.tar") as copied:
        for file in REPORTS:
            assert (copied.extractfile(f"copy/{file}").read().decode().replace("copy", "late")
                    == late.read(file).replace("copy", "late") != ""), file


def test_a_name_counts_the_steps_again_and_outlives_the_daemon(node, late):
    node.gputrace("-s", "named", "open", late.node.dir / "saved")
    named = Session(node, "named")
    named.ctl("step MPI_Barr*")
    barriers = named.counts("rank/0/calls")["MPI_Barrier"]
    node.gputrace("shutdown")
    node.start_daemon()
    assert len(named.table("steps")) == barriers and "step MPI_Barr*\n" in named.read("ctl")
    named.ctl("step nothing")
    assert_one_line(cat(named, "step/0/calls", check=False), 1, "'nothing'")
    named.ctl("step auto")
    assert named.read("steps") == late.read("steps")


def test_diff_compares_by_the_step(late):
    node = late.node
    slower = node.gputrace("diff", "saved/step/1-19", "late/step/20-39", "--fail-over", "20",
                           check=False)
    assert_one_line(slower, 1, "slower")
    total, *rows = parse_table(slower.stdout)
    assert total["KIND"] == "total"
    assert total["B_NS"] == pytest.approx(
        sum(row["DUR_NS"] for row in late.table("step/20-39/steps")) / 20, abs=1)
    assert {row["NAME"] for row in rows[:2]} == {"MPI_Allreduce", "outside the traced calls"}
    shutil.copytree(node.dir / "saved", node.dir / "results/archive")  # as `run -o` leaves it
    same = node.gputrace("diff", late.path, "results", "--fail-over", "0").stdout
    assert {row["CHANGE_NS"] for row in parse_table(same)} == {0}
    assert "diff-" not in node.gputrace("ls").stdout
    assert_one_line(node.gputrace("diff", "late", "no/such", check=False), 1, "neither")
    assert node.gputrace("diff", "late", "late", "--fail-over", "x", check=False).returncode == 2


def test_a_released_archive_has_windows(node):
    node.gputrace("-s", "old", "open", SOURCE / "tests/archives/format-1/archive")
    old = Session(node, "old")
    assert old.read("last/1h/kernels") == old.read("kernels") and old.table("steps")


def test_early_steps_of_a_long_run_are_found_again_in_the_store(session):
    script = MELT.read_text().replace("0 10 0 10 0 10", "0 4 0 4 0 4").replace("250", "4200")
    session.record(*mpirun(2, "lmp", "-log", "none"), input=script)
    steps = session.table("steps")
    assert [row["STEP"] for row in steps] == list(range(4201)), "its set-up, and then its steps"
    for number in (41, 42, 4199):
        row, = session.table(f"step/{number}/steps")
        assert (row["START_NS"], row["DUR_NS"]) == (steps[number]["START_NS"],
                                                    steps[number]["DUR_NS"])


def test_a_head_reads_a_window_without_taking_in_the_run():
    with Hosts() as hosts:
        cluster, session = hosts.cluster("--hosts", "b,c")
        session.record("mpirun.openmpi", "--host", "b,a,c", *LATE)
        unfetched = session.status()["unfetched"]
        assert len(session.table("steps")) == 40
        assert session.counts("step/25-34/calls")["MPI_Allreduce"] in range(28, 33)
        assert session.read("step/25-34/why").startswith("slowed by: ranks 2\n")
        lines = hosts.run(["zstdcat", session.path / "last/5s/events.zst"]).stdout.splitlines()
        assert {json.loads(line)["rank"] for line in lines} >= {0, 1, 2}
        assert wait_until(lambda: [row["RANKS"] for row in session.table("alerts")
                                   if row["KIND"] == "slowdown"], "the alert") == [2]
        assert session.status()["unfetched"] == unfetched > 0
        session.ctl("step MPI_Barrier")
        assert 0 < len(session.table("steps")) < 5
        session.ctl("exit")
        cluster.finish()
