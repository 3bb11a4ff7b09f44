"""Jobs under a real Slurm, as an ordinary user: each form of `run`, and each way to end badly."""

import os
import subprocess

import pytest

from batch_jobs import (FAULTY_LINE, ROUNDS, booted_slurm, check_whole, clean_slurm, count_events,
                        open_archive, sessions_on_nodes, status, submit)
from harness import wait_until
from slurm import NODES

FIXTURES = booted_slurm, clean_slurm


def text(slurm, name):
    path = slurm.dir / "out" / name
    return path.read_text() if path.exists() else ""


def check_verdict(slurm):
    """Rank 1 has hung."""
    name = check_whole(slurm, 3, 20)
    hang = slurm.cat(name, "hang")
    assert hang.startswith("blocked by: ranks 1\n") and FAULTY_LINE in hang, hang
    assert FAULTY_LINE in slurm.cat(name, "stacks") and FAULTY_LINE in text(slurm, "postmortem.txt")
    assert [row["RANKS"] for row in slurm.table(name, "alerts") if row["KIND"] == "hang"] == [1]
    assert {row["RANKS"] for row in slurm.table(name, "alerts") if row["KIND"] == "died"} <= {"-"}
    assert FAULTY_LINE in text(slurm, "alerts.txt") and "still runs" not in text(slurm, "why.txt")
    assert not sessions_on_nodes(slurm)


@pytest.mark.parametrize("line", [
    "gputrace run -o out mpirun.openmpi {}",
    "srun gputrace run -o out {}",
    "salloc -N3 -n6 gputrace run -o out srun --export=HOME,PATH,OMPI_MCA_btl,OMPI_MCA_pml {}",
    "gputrace run -o out srun -J test -l --nodes 3 -n6 {}"],
    ids=["mpirun", "inside-srun", "from-salloc", "with-no-allocation"])
def test_each_form_leaves_one_archive(slurm, line):
    line = line.format(f"{ROUNDS} 20")
    if "salloc" in line or "--nodes" in line:
        slurm.run(line)
    else:
        job = slurm.sbatch(line, "--ntasks-per-node=2")
        assert slurm.await_end(job) == "COMPLETED", slurm.output(job)
    check_whole(slurm, 6, 20)
    assert (slurm.dir / "out/trace.pftrace").stat().st_size and not sessions_on_nodes(slurm)
    assert "still runs" not in text(slurm, "why.txt")


def test_a_hung_job_that_runs_out_of_time_names_the_rank_and_the_line(slurm):
    job = submit(slurm, f"gputrace run -o out srun {ROUNDS} 20 hang", "--time=10")
    # Slurm looks at the limits every 30 s, so the verdict must come first.
    wait_until(lambda: " hang " in text(slurm, "alerts.txt"), "the verdict")
    slurm.run(f"scontrol update JobId={job} EndTime=now")
    assert slurm.await_end(job) == "TIMEOUT"
    check_verdict(slurm)


def test_the_nodes_save_themselves_when_the_batch_script_s_children_are_killed(slurm):
    """With proctrack/cgroup, that follows at once on the script's death by SIGTERM."""
    job = submit(slurm, f"gputrace run -o out srun {ROUNDS} 20 hang & echo $! > run.pid; sleep 999")
    wait_until(lambda: " hang " in text(slurm, "alerts.txt"), "the verdict")
    slurm.run(f"kill -KILL $(cat run.pid); scancel {job}")
    assert slurm.await_end(job) == "CANCELLED"
    check_verdict(slurm)


def test_a_crash_is_named_and_ends_the_job(slurm):
    job = slurm.sbatch(f"gputrace run -o out srun -K {ROUNDS} 20 crash")
    assert slurm.await_end(job) == "FAILED"
    name = check_whole(slurm, 3, 20)
    assert [row["RANKS"] for row in slurm.table(name, "alerts") if row["KIND"] == "died"] == [1]
    assert "SIGSEGV" in text(slurm, "alerts.txt") and not sessions_on_nodes(slurm)


def test_a_folder_that_a_node_cannot_see_is_filled_through_the_head(slurm):
    slurm.run("mkdir -p hidden")
    slurm.as_root("n3", "mount -t tmpfs -o ro none hidden")
    job = slurm.sbatch(f"gputrace run -o hidden/out srun {ROUNDS} 20")
    assert slurm.await_end(job) == "COMPLETED" and "node n3 cannot write" in slurm.output(job)
    check_whole(slurm, 3, 20, "hidden/out/archive")
    assert not sessions_on_nodes(slurm)


def test_a_visitor_sees_a_job_of_run_and_a_lost_node_costs_only_its_own_part(slurm):
    job = submit(slurm, f"gputrace run -o out srun {ROUNDS} 20 wait")
    visitor = slurm.spawn(["gputrace", "-s", "look", "cluster", "--job", job],
                          stderr=subprocess.STDOUT)
    visitor.expect("gputrace: session look spans 4 nodes")
    assert status(slurm, "look")["state"] == "recording"
    assert [row["MESSAGES"] for row in slurm.table("look", "messages")] == [20] * 3
    slurm.kill_users_processes("n3")
    slurm.run(f"scancel {job}")
    slurm.await_end(job)
    name, said = open_archive(slurm)
    assert "the part of node n3 is missing" in said and status(slurm, name)["stale"] == "n3"
    assert count_events(slurm, name, "send") == 40


@pytest.mark.parametrize("launcher", ["srun", "mpirun.openmpi -N 1"])
def test_attach_gives_the_verdict_on_a_job_that_knows_nothing_of_gputrace(slurm, launcher):
    job = submit(slurm, f"{launcher} {ROUNDS} 1 hang")
    done = slurm.gputrace("attach", "--job", job, "-o", "out")
    hang, stacks = done.stdout.split("\nranks ", 1)
    assert hang.startswith("blocked by: ranks 1\n") and FAULTY_LINE in hang, done.stdout
    assert FAULTY_LINE in stacks and "attached to 3 ranks" in done.stderr
    name, _ = open_archive(slurm)
    assert slurm.cat(name, "hang").startswith("blocked by: ranks 1\n")
    assert [row["HOST"] for row in slurm.table(name, "ranks")] == list(NODES)
    assert not sessions_on_nodes(slurm)
    slurm.run("touch go")
    assert slurm.await_end(job) == "COMPLETED"


def test_a_job_that_is_cancelled_as_soon_as_it_is_stuck_keeps_its_verdict(slurm):
    job = submit(slurm, f"exec gputrace run -o out srun {ROUNDS} 20 hang")
    # `alerts` waits for the watcher's next look, which then has the verdict too.
    wait_until(lambda: slurm.on("n1", f"gputrace -s job-{job} cat hang alerts").stdout.startswith(
        "blocked by"), "the verdict")
    slurm.run(f"scancel {job}")
    assert slurm.await_end(job) == "CANCELLED"
    name = check_whole(slurm, 3, 20)
    assert slurm.cat(name, "hang").startswith("blocked by: ranks 1\n")
    assert not sessions_on_nodes(slurm)


def test_srun_torchrun_leaves_one_archive(slurm):
    python = os.environ.get("GPUTRACE_TORCH_PYTHON", ".build/tests/stacks/torch/python/bin/python")
    (slurm.dir / "sums.py").write_text("import torch, torch.distributed as dist\n"
                                       "dist.init_process_group('gloo')\n"
                                       "for _ in range(5):\n"
                                       "    dist.all_reduce(torch.ones(4))\n"
                                       "dist.destroy_process_group()\n")
    job = slurm.sbatch(f"gputrace run -o out srun sh -c 'exec {python} -m torch.distributed.run "
                       "--nnodes=2 --node-rank=$SLURM_NODEID --master-addr=n1 sums.py'",
                       "--nodes=2", env={"GLOO_SOCKET_IFNAME": "eth0", "OMP_NUM_THREADS": "1"})
    assert slurm.await_end(job) == "COMPLETED"
    name, _ = open_archive(slurm)
    assert {(row["RANK"], row["HOST"]) for row in slurm.table(name, "ranks")} == {
        (0, "n1"), (1, "n2")}
    assert count_events(slurm, name, "coll") == 10 and not sessions_on_nodes(slurm)
