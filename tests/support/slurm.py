"""A real Slurm cluster on one machine: a login node and three others, made of namespaces."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE, Node, parse_table, wait_until
from hosts import namespaces_problem

NODES = ("n1", "n2", "n3")
ADDRESSES = {host: f"10.78.0.{number}" for number, host in enumerate(("login", *NODES), 1)}
UID = 4242
# Where the user's daemon goes on a node without XDG_RUNTIME_DIR. Each node mounts its own there.
PRIVATE_FOLDER = f"/tmp/gputrace-{UID}"

SETTINGS = """
ClusterName=namespaces
SlurmctldHost=login
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation={etc}/state
SlurmctldLogFile={etc}/controller.log
SlurmdLogFile={etc}/%n.log
SlurmdSpoolDir=/run/slurmd
TmpFS=/run/scratch
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=pmix
KillWait={grace}
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
NodeName={nodes} CPUs=4
PartitionName=batch Nodes=ALL Default=YES
"""


class Slurm(Node):
    """
    A Node whose commands run on the login node, as an ordinary user who has no ssh. `dir` is that
    user's home, which all nodes share. `build` is the build folder as they see it, and its programs
    are in PATH. `grace` is the seconds between Slurm's SIGTERM and its SIGKILL.
    """

    def __init__(self, grace=60):
        super().__init__()
        self.grace = grace
        self.build = self.dir / ".build"
        self.etc = self.dir / ".slurm"
        self.first_process = None
        self.entries = {}
        for name in ("GPUTRACE_ROOT", "GPUTRACE_STORE", "XDG_STATE_HOME", "POCL_CACHE_DIR",
                     "OMPI_MCA_oob_tcp_if_include", "OMPI_MCA_orte_tmpdir_base"):
            self.env.pop(name, None)
        self.env.update(SLURM_CONF=str(self.etc / "slurm.conf"), HOME=str(self.dir), USER="user",
                        XDG_RUNTIME_DIR=f"/run/user/{UID}", TMPDIR="/run/scratch",
                        OMPI_MCA_btl="self,tcp", PATH=f"{self.build}/bin:{self.env['PATH']}")

    def __enter__(self):
        try:
            if namespaces_problem():
                pytest.skip(namespaces_problem())
            self._configure()
            self._boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *failure):
        if self.first_process:
            # The kernel then ends all else in its namespace.
            self.first_process.stdin.close()
            for job in self.jobs:
                job.wait()
            self.first_process.wait()
        subprocess.run(["rm", "-rf", "--one-file-system", self.dir], check=True)

    def _configure(self):
        for folder in (self.build, self.etc, self.etc / "state", Path(PRIVATE_FOLDER)):
            folder.mkdir(exist_ok=True)
        os.chown(self.dir, UID, UID)
        files = {
            "slurm.conf": SETTINGS.format(etc=self.etc, grace=self.grace, nodes=",".join(NODES)),
            "cgroup.conf": "CgroupPlugin=cgroup/v1\n",  # no cgroup is used, but one must be named
            "hosts": "127.0.0.1 localhost\n"
                     + "".join(f"{address} {host}\n" for host, address in ADDRESSES.items()),
            "passwd": f"root:x:0:0::/root:/bin/sh\nuser:x:{UID}:{UID}::{self.dir}:/bin/sh\n"}
        for name, text in files.items():
            (self.etc / name).write_text(text)

    def _hold(self, host, command):
        """Makes a node's namespaces, which last until the returned process's input ends."""
        holder = subprocess.Popen([*command, "--net", "--uts", "--mount", "--fork", "bash", "-c",
                                   "echo; read -r _"],
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        holder.stdout.readline()
        pid = holder.pid
        while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            pid = children[0]
        self.entries[host] = ["nsenter", "--target", str(pid), "--all", f"--wdns={self.dir}"]
        return holder

    def _set_up(self, host, more):
        self.as_root(host, f"""set -e
            hostname {host}
            for folder in /run /dev/shm; do mount -t tmpfs -o mode=1777 own $folder; done
            mount -t tmpfs -o mode=700,uid={UID} own {PRIVATE_FOLDER}
            mkdir /run/slurmd; mkdir -m 1777 /run/scratch
            {more}
            ip address add {ADDRESSES[host]}/24 dev eth0; ip link set eth0 up; ip link set lo up""")

    def _boot(self):
        self.first_process = self._hold("login", ["unshare", "--pid", "--mount-proc"])
        # The copies of other tests' mounts would keep those alive.
        self._set_up("login", f"""umount -alc -t fuse.gputrace; mount --bind {BUILD} {self.build}
            for file in hosts passwd; do mount --bind {self.etc}/$file /etc/$file; done
            install -d -m 700 -o {UID} /run/user/{UID}; ip link add eth0 type bridge""")
        self.as_root("login", "slurmctld")
        for number, host in enumerate(NODES, 1):
            self.jobs.append(self._hold(host, [*self.entries["login"], "unshare", "--time",
                                               f"--monotonic={100 * number}"]))
            # Process 1 is the login node's.
            self._set_up(host, f"""ip link add eth0 type veth peer name to-{host} netns 1
                nsenter --target 1 --net ip link set to-{host} master eth0 up""")
            self.as_root(host, "slurmd")
        wait_until(lambda: self.run("sinfo -h -t idle -o %D").stdout == f"{len(NODES)}\n", "nodes")

    def _inside(self, host, command, as_user=True):
        if isinstance(command, str):
            command = ["bash", "-o", "pipefail", "-c", command]
        user = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"] if as_user else []
        return [*self.entries[host], *user, *command]

    def as_root(self, host, command, **options):
        return super().run(self._inside(host, command, as_user=False), **options)

    def on(self, host, command, **options):
        """For the test to look at a node."""
        return super().run(self._inside(host, command), **options)

    def run(self, command, **options):
        return self.on("login", command, **options)

    def spawn(self, command, **options):
        return super().spawn(self._inside("login", command), **options)

    def gputrace(self, *words, **options):
        return self.run(["gputrace", *words], **options)

    def cat(self, session, file):
        return self.gputrace("-s", session, "cat", file).stdout

    def table(self, session, file):
        return parse_table(self.cat(session, file))

    def sbatch(self, script, *options, **run_options):
        """Submits a script of bash for all nodes, and returns the job's number."""
        return int(self.run(["sbatch", "--parsable", f"--nodes={len(NODES)}", *options],
                            input=f"#!/bin/bash\n{script}\n", **run_options).stdout)

    def output(self, job):
        path = self.dir / f"slurm-{job}.out"
        return path.read_text() if path.exists() else ""

    def await_end(self, job):
        """Returns the job's state, such as COMPLETED, once it has left its nodes."""
        states = shlex.quote("^(PENDING|RUNNING|COMPLETING)$")
        return self.run(f"while squeue -h -t all -j {job} -o %T | grep -qE {states}; do sleep 0.2; "
                        f"done; squeue -h -t all -j {job} -o %T", timeout=PATIENCE).stdout.strip()

    def kill_users_processes(self, host):
        """As a failure of the node would. Only this cluster's processes are in that namespace."""
        self.as_root(host, f"""for process in /proc/[0-9]*; do
            [ $process/ns/net -ef /proc/self/ns/net ] && [ $(stat -c %u $process) = {UID} ] &&
                victims+=" ${{process#/proc/}}"; done; kill -KILL $victims; true""")
