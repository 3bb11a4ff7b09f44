"""The relays and `doctor` under each launcher: any mpirun, and srun."""

import re
import signal
import subprocess

import pytest

from harness import GPUTRACE, wait_until
from hosts import CLOCKS, Hosts
from mpi_jobs import each_library
from numbered import NUMBERED
from slurm import NODES, Slurm

EVENTS = 30_000  # many lines' worth


def script(path, text):
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)
    return path


@each_library
def test_cluster_takes_whichever_mpirun_is_first(library):
    with Hosts() as hosts:
        script(hosts.dir / "mpirun", f'exec mpirun.{library} "$@"')
        path = {"PATH": f"{hosts.dir}:{hosts.env['PATH']}"}
        cluster, session = hosts.cluster("--hosts", "10.77.0.1,b", "--", "-host", "c", env=path)
        session.ctl("overflow block\nstart")
        hosts.on("b", [GPUTRACE, "-s", "s1", "launch", NUMBERED], input=f"count {EVENTS}\n")
        assert hosts.run(f"zstdcat {session.path}/events.zst | grep -c '\"counter\"'"
                         ).stdout == f"{EVENTS}\n"
        rows = session.table("nodes")
        assert [row["HOST"] for row in rows] == list("abc")
        for row in rows:
            truth = (CLOCKS[row["HOST"]] - CLOCKS["a"]) * 10**9
            assert abs(row["OFFSET_NS"] - truth) <= row["ERROR_NS"] + 20_000, row
        assert "gputrace" not in "".join(hosts.on(host, "ss -Hlptuw").stdout for host in "abc")

        hosts.kill("c", "gputrace-relay")
        assert session.status()["stale"] == "c"
        session.ctl("mark the others go on")
        cluster.send_signal(signal.SIGINT)
        assert "1 node is stale" in cluster.finish(status=1)
        wait_until(lambda: not hosts.pids("b", "gputrace-relay"), "the relay's end")

        done = hosts.gputrace("cluster", "--hosts", "b,10.77.0.2", env=path, check=False)
        assert done.returncode == 1 and "two of the relays are on b" in done.stderr


def test_fewer_nodes_than_were_asked_for_is_an_error(node):
    def cluster(launcher):
        done = node.gputrace("cluster", "--hosts", "192.0.2.1", check=False,
                             env={"GPUTRACE_MPIRUN": str(script(node.dir / "mpirun", launcher))})
        assert done.returncode == 1 and "spans" not in done.stderr
        return done.stderr

    # Neither reaches for the host: one runs the relay here, and the other runs nothing.
    assert "the relay for 192.0.2.1 on this node instead" in cluster('shift 6; exec "$@"')
    said = cluster("echo no slots are free")
    assert "no slots are free\n" in said and "no relay came up on 192.0.2.1" in said


def test_a_launcher_may_label_lines_and_add_its_own():
    with Hosts() as hosts:
        chatty = script(hosts.dir / "chatty", f"""echo Welcome
            {hosts.dir}/rsh "$2" "${{@:7}}" | LC_ALL=C sed -u 's/^/[0] /; s/$/\\r/'""")
        (hosts.dir / "nodes").write_text("a\na\nb\nb\n")
        _, session = hosts.cluster(env={"GPUTRACE_MPIRUN": str(chatty), "PBS_NODEFILE": "nodes"})
        session.ctl("start")
        hosts.on("b", [GPUTRACE, "-s", "s1", "launch", NUMBERED], input="count 5000\n")
        assert [event["value"] for event in session.events("counter")] == list(range(5000))


@pytest.fixture(scope="module")
def allocation():
    """A Slurm cluster, and a job that holds all its processors."""
    with Slurm(grace=3) as slurm:
        job = slurm.sbatch("srun sleep 1000", "--exclusive")
        wait_until(lambda: slurm.run(f"squeue -h -j {job} -o %T").stdout == "RUNNING\n")
        yield slurm, job


def test_srun_carries_the_relays_and_doctor(allocation):
    slurm, job = allocation
    # Two steps for three nodes. The options of the job's own srun must not reach them.
    env = {"SLURM_JOB_ID": str(job), "GPUTRACE_LAUNCHERS": "2", "SLURM_NTASKS_PER_NODE": "4",
           "SLURM_STDOUTMODE": "out.%t", "SLURM_CPUS_PER_TASK": "64"}
    cluster = slurm.spawn(["gputrace", "-s", "s1", "cluster"], env=env, stderr=subprocess.STDOUT)
    assert cluster.expect("gputrace: ") == "gputrace: session s1 spans 4 nodes"
    slurm.gputrace("-s", "s1", "ctl", "-", input="overflow block\nstart\n")
    for host in NODES:
        slurm.on(host, ["gputrace", "-s", "s1", "launch", slurm.build / "tests/apps/numbered"],
                 input=f"count {EVENTS}\n")
    slurm.gputrace("-s", "s1", "exit")
    assert cluster.finish() == ""
    assert slurm.run("gputrace -s s1 cat events.zst | zstdcat | grep -c '\"counter\"'"
                     ).stdout == f"{3 * EVENTS}\n"
    assert [row["HOST"] for row in slurm.table("s1", "nodes")] == ["login", *NODES]

    done = slurm.gputrace("cluster", "--hosts", "n1,n9", env=env, check=False)
    assert done.returncode == 1 and "no relay came up on n9" in done.stderr

    slurm.as_root("n2", "mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama && "
                        "echo 2 > /proc/sys/kernel/yama/ptrace_scope")
    slurm.as_root("n3", f"mount -t tmpfs none {slurm.build}")
    done = slurm.gputrace("doctor", "--job", job, env={"GPUTRACE_STORE": f"{slurm.dir}/all/x"},
                          check=False)
    assert done.returncode == 1
    for finding in (r"ok +nodes +srun reaches 2 of 3", r"ok +agent +on n1,n2: ",
                    r"warn slurm .* only 3 s .*\n +fix: have an administrator set KillWait",
                    r"warn attach +on n2: .*\n +fix: .*ptrace_scope=0",
                    r"FAIL shared +on n1,n2: GPUTRACE_STORE is one folder",
                    r"FAIL nodes +on n3: .*No such file.*\n +fix: install gputrace at the same"):
        assert re.search(f"^{finding}", done.stdout, re.M), done.stdout
    each = slurm.run(f"srun --jobid {job} --overlap -N 2 -n 2 -w n1,n2 gputrace doctor").stdout
    assert each.count("ok   agent") == 2 and "reaches" not in each
    assert not list(slurm.dir.glob(".gputrace-probe*"))
    assert "cannot find Slurm's job 99" in slurm.gputrace("doctor", "--job", 99, check=False).stdout
