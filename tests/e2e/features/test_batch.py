"""`run -o` as the one line of a job on several nodes. tests/stacks has the jobs that end badly."""

import os
import subprocess

import pytest

from batch_jobs import (ROUNDS, booted_slurm, check_whole, clean_slurm, count_events, open_archive,
                        sessions_on_nodes, status, submit)
from harness import GPUTRACE, SOURCE, Session, assert_one_line, parse_table, wait_until
from hosts import Hosts
from mpi_jobs import MPI_APPS, each_library, traffic
from numbered import NUMBERED
from slurm import NODES

FIXTURES = booted_slurm, clean_slurm


@each_library
def test_run_covers_the_hosts_of_any_mpirun_and_leaves_nothing_on_them(library, tmp_path):
    one_each = ["--map-by", "node"] if "openmpi" in library else ["-ppn", "1"]
    with Hosts() as hosts:
        done = hosts.gputrace("run", "-o", "out", f"mpirun.{library}", "-host", "a,b,c", "-n", "3",
                              *one_each,
                              "env", "UCX_TLS=tcp,self", "I_MPI_FABRICS=ofi",  # no shared memory
                              f"ROUNDS_MEETING={tmp_path / 'meeting'}",
                              MPI_APPS / library / "rounds", "7", "-f", "the-program's-own")
        assert "3 ranks" in done.stderr and "totals lack" not in done.stderr, done.stderr
        assert [hosts.on(host, [GPUTRACE, "ls"]).stdout for host in "abc"] == [""] * 3
        hosts.gputrace("-s", "s1", "open", "out/archive")
        session = Session(hosts, "s1")
        assert traffic(session) == {(rank, (rank + 1) % 3): (7, 56) for rank in range(3)}
        assert [row["HOST"] for row in session.table("nodes")] == list("abc")
        assert len({row["HOST"] for row in session.table("ranks")}) == 3
        assert len(session.events("send")) == 21
        assert (hosts.dir / "out/alerts.txt").read_text() == session.read("alerts")
        assert (hosts.dir / "out/why.txt").read_text().startswith(("none", "slowed by", "unknown"))
        assert "still runs" not in (hosts.dir / "out/why.txt").read_text()


def test_run_replaces_an_earlier_archive_and_nothing_else(node):
    def run(count, *options):
        return node.gputrace("run", "-o", "out", *options, "mpirun.openmpi", "-n", "1", NUMBERED,
                             input=f"count {count}\n", check=False)

    assert run(3).returncode == run(5).returncode == 0
    assert_one_line(run(6, "--faults", "absent"), 1, "absent")
    node.gputrace("-s", "s1", "open", "out")
    assert len(Session(node, "s1").events("counter")) == 5
    assert len(Session(node, "default").events("counter")) == 3, "on one host the session stays"
    (node.dir / "out/archive/notes").write_text("mine")
    assert_one_line(run(7), 1, "out/archive is in the way")
    assert (node.dir / "out/archive/notes").exists() and (node.dir / "out/archive/nodes").exists()


def test_the_slurm_example_leaves_parts_that_open_in_any_state(slurm):
    script = (SOURCE / "contrib/slurm/trace.sbatch").read_text()
    job = slurm.sbatch(f"set -- {ROUNDS} 50\n{script}", "--ntasks-per-node=1", "--export=PATH,"
                       "OMPI_MCA_btl,OMPI_MCA_pml,OMPI_MCA_mpi_yield_when_idle,HWLOC_COMPONENTS,"
                       "ASAN_OPTIONS,UBSAN_OPTIONS,GPUTRACE_LAUNCH_TIMEOUT,SLURM_CONF")
    assert slurm.await_end(job) == "COMPLETED", slurm.output(job)
    out = slurm.dir / f"gputrace-{job}"
    archive = out / "archive"
    name = check_whole(slurm, 3, 50, archive)
    assert f"session job-{job}: 3 ranks" in slurm.output(job) and not sessions_on_nodes(slurm)
    assert (out / "trace.pftrace").stat().st_size and (out / "alerts.txt").read_text()[:2] == "TS"
    assert "still runs" not in (out / "why.txt").read_text()
    assert not (archive / "blocks").stat().st_size, "no event has passed through the head"
    for number, row in enumerate(slurm.table(name, "nodes")):
        ahead = NODES.index(row["HOST"]) * 100 * 10**9
        assert abs(row["OFFSET_NS"] - ahead) <= row["ERROR_NS"] + 20_000 < 10**9, (number, row)

    # A writer that is killed has the end of its file, and has not yet replaced its manifest.
    with open(archive / "part-n2/blocks", "r+b") as blocks:
        blocks.write(bytes(100))
    manifest = (archive / "part-n2/manifest").read_text()
    done = slurm.gputrace("-s", "damaged", "open", archive, check=False)
    assert done.returncode == 1 and "in part-n2/blocks cannot be read" in done.stderr
    (archive / "part-n2/manifest").write_text(manifest + "unfinished 1\n")
    slurm.run(f"rm {archive}/part-n3/*; mkdir {archive}/part-n4")
    name, said = open_archive(slurm, archive)
    for words in ("node n2 was cut short", "node n3 is missing: its totals", "n4 is missing, and"):
        assert words in said and words in slurm.cat(name, "log"), said
    assert [row["MESSAGES"] for row in slurm.table(name, "messages")] == [50] * 3
    assert status(slurm, name)["stale"] == "n3" and count_events(slurm, name, "lost") == 2

    slurm.run(f"cd {archive}; rm blocks log manifest nodes")
    name, said = open_archive(slurm, archive)
    assert [row["MESSAGES"] for row in slurm.table(name, "messages")] == [50] * 3


def test_cluster_steers_a_launched_job_from_the_login_node(slurm):
    job = submit(slurm, "GPUTRACE_ROOT=/run/scratch/own gputrace -s mine launch "
                        f"srun {ROUNDS} 9 wait; until [ -e done ]; do sleep 0.1; done")
    cluster = slurm.spawn(["gputrace", "cluster", "--job", job], stderr=subprocess.STDOUT)
    cluster.expect(f"gputrace: session job-{job} spans 4 nodes")
    slurm.gputrace("-s", f"job-{job}", "start")
    slurm.run("touch go")
    wait_until(lambda: slurm.cat(f"job-{job}", "ranks").count(" exited ") == 3)
    slurm.run("touch done")
    cluster.finish()
    assert [row["MESSAGES"] for row in slurm.table(f"job-{job}", "messages")] == [9] * 3
    assert count_events(slurm, f"job-{job}", "send") == 27
    for node in NODES:
        slurm.on(node, "GPUTRACE_ROOT=/run/scratch/own gputrace shutdown")


@pytest.mark.parametrize("verb", ["attach", "cluster"])
def test_a_job_that_cannot_be_visited_is_refused(slurm, verb):
    for words, exit_status, reason in ((["12;x"], 2, "not a job's number"),
                                       (["999"], 1, "cannot find Slurm's job 999"),
                                       (["999_1"], 1, "cannot find Slurm's job 999_1")):
        assert_one_line(slurm.gputrace(verb, "--job", *words, check=False), exit_status, reason)


def test_a_part_that_cannot_be_finished_has_the_totals_and_the_newest_events():
    """As one rank of a job on several hosts, whose folder has room for less than half."""
    rank = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2",
            "OMPI_COMM_WORLD_LOCAL_SIZE": "1"}
    steps = "".join(f"count 1\nmark {os.urandom(8000).hex()}\n" for _ in range(400))
    with Hosts() as hosts:
        out = hosts.dir / "out"
        hosts.on("b", f"mkdir {out} && mount -t tmpfs -o size=1500K none {out}")
        hosts.on("b", f"{GPUTRACE} new s1 && {GPUTRACE} -s s1 ctl overflow block")
        hosts.on("b", f"{GPUTRACE} -s s1 ctl buffer 128K")
        done = hosts.on("b", [GPUTRACE, "-s", "s1", "run", "-o", out, NUMBERED], input=steps,
                        env=rank, check=False)
        assert done.returncode == 1 and "part-b: No space left" in done.stderr
        assert "node b was cut short" in hosts.on("b", [GPUTRACE, "-s", "s2", "open", out]).stderr
        values = hosts.on("b", f"{GPUTRACE} -s s2 cat events.zst | zstdcat | "
                               "jq 'select(.type == \"counter\").value'").stdout.split()
        assert values[-10:] == [str(number) for number in range(390, 400)] and "0" not in values
        assert parse_table(hosts.cat("b", "ranks", "s2"))[0]["EVENTS"] == 800
