"""Several hosts on one machine, made of private namespaces and joined by a bridge."""

import functools
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from harness import GPUTRACE, Node, Session, parse_table, wait_until

SUBNET = "10.77.0"
# Seconds that each host's monotonic clock is ahead. The first is the head.
CLOCKS = {"a": 3, "b": 10, "c": 1}


@functools.cache
def namespaces_problem():
    probe = subprocess.run(["unshare", "--net", "--uts", "--mount", "--time", "--pid", "--fork",
                            "ip", "link", "add", "probe", "type", "veth"],
                           capture_output=True, text=True, check=False)
    return probe.returncode and f"namespaces are not allowed here: {probe.stderr.strip()}"


class Hosts(Node):
    """
    The head, which is a Node whose commands run on host `a`, and the other hosts. Each of those
    sees a folder of its own at the head's path, and has its own processes.
    """

    def __init__(self):
        super().__init__()
        self.holders = {}
        self.entries = {}
        self.env.update(OMPI_MCA_btl="self,tcp", OMPI_MCA_oob_tcp_if_include=f"{SUBNET}.0/24",
                        OMPI_MCA_btl_tcp_if_include=f"{SUBNET}.0/24",
                        OMPI_MCA_plm_rsh_agent=str(self.dir / "rsh"),
                        OMPI_MCA_plm_rsh_no_tree_spawn="1",
                        PRTE_MCA_plm_ssh_agent=str(self.dir / "rsh"),
                        # In /tmp, other tests' hosts of the same name and pids would meet.
                        PRTE_MCA_prte_tmpdir_base=str(self.dir),
                        HYDRA_LAUNCHER="rsh", HYDRA_LAUNCHER_EXEC=str(self.dir / "rsh"),
                        HYDRA_IFACE="eth0", I_MPI_HYDRA_IFACE="eth0", I_MPI_HYDRA_BOOTSTRAP="rsh",
                        I_MPI_HYDRA_BOOTSTRAP_EXEC=str(self.dir / "rsh"))

    def __enter__(self):
        if namespaces_problem():
            self.__exit__()
            pytest.skip(namespaces_problem())
        for number, host in enumerate(CLOCKS, 1):
            self._make(host, f"{SUBNET}.{number}/24")
        self._write_rsh()
        return self

    def __exit__(self, *failure):
        try:
            super().__exit__(*failure)
        finally:
            for holder in self.holders.values():
                holder.stdin.close()
                holder.wait()

    def _make(self, host, address):
        is_head = not self.holders
        own = [] if is_head else ["--mount", "--pid", "--mount-proc"]
        holder = self.holders[host] = subprocess.Popen(
            ["unshare", "--net", "--uts", "--time", f"--monotonic={CLOCKS[host]}", *own, "--fork",
             "sh", "-c", "echo; read -r _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        holder.stdout.readline()
        pid = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().strip()
        self.entries[host] = ["nsenter", "-t", pid, "-n", "-u", "-T", *own[:2]]
        if is_head:
            setup = "ip link add eth0 type bridge"
        else:
            self.run(f"ip link add to-{host} type veth peer name eth0 netns {pid} && "
                     f"ip link set to-{host} master eth0 up")
            (self.dir / host).mkdir()
            # The copies of other tests' mounts would keep those alive.
            setup = f"umount -alc -t fuse.gputrace; mount --bind {self.dir / host} {self.dir}"
        self.on(host, f"{setup} && hostname {host} && ip address add {address} dev eth0 && "
                      "ip link set eth0 up && ip link set lo up")

    def _write_rsh(self):
        """Like ssh, it passes on none of the caller's environment."""
        kept = " ".join(shlex.quote(f"{key}={self.env[key]}")
                        for key in ("PATH", "HOME", "HWLOC_COMPONENTS", "POCL_CACHE_DIR",
                                    "ASAN_OPTIONS", "UBSAN_OPTIONS") if key in self.env)
        cases = "".join(f'{host}|{SUBNET}.{number}) enter="{" ".join(entry)}";;\n'
                        for number, (host, entry) in enumerate(self.entries.items(), 1))
        script = (f'#!/bin/sh\ncase $1 in\n{cases}*) echo "no host $1" >&2; exit 255;;\nesac\n'
                  f'shift\nexec env -i {kept} $enter sh -c "$*"\n')
        # Open MPI wants to find it on every host.
        for host in self.entries:
            self.on(host, f"cat > {self.dir}/rsh && chmod +x {self.dir}/rsh", input=script)

    def _inside(self, host, command):
        if isinstance(command, str):
            command = ["bash", "-o", "pipefail", "-c", command]
        return [*self.entries.get(host, []), *command]

    def on(self, host, command, **options):
        return super().run(self._inside(host, command), **options)

    def run(self, command, **options):
        return self.on("a", command, **options)

    def spawn(self, command, host="a", **options):
        return super().spawn(self._inside(host, command), **options)

    def cat(self, host, file, session="s1"):
        """A file as the host's own daemon shows it."""
        return self.on(host, [GPUTRACE, "-s", session, "cat", file]).stdout

    def table(self, host, file):
        return parse_table(self.cat(host, file))

    def set_link(self, host, state):
        self.run(["ip", "link", "set", f"to-{host}", state])

    def pids(self, host, program):
        """The processes of that name which run on one of these hosts."""
        network = os.readlink(f"/proc/{self.entries[host][2]}/ns/net")
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (os.readlink(process / "ns/net") == network
                        and (process / "exe").resolve().name == program):
                    found.append(int(process.name))
            except OSError:
                pass
        return found

    def kill(self, host, program):
        [pid] = self.pids(host, program)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: pid not in self.pids(host, program), f"the end of {program}")

    def cluster(self, *options, **spawn_options):
        """Starts `gputrace cluster`, and returns it and the session once every node has joined."""
        job = self.spawn([GPUTRACE, "-s", "s1", "cluster", *options], stderr=subprocess.STDOUT,
                         **spawn_options)
        said = []
        while not (line := job.stdout.readline()).startswith("gputrace: session s1 spans"):
            said.append(line)
            assert line, "".join(said)
        return job, Session(self, "s1")
