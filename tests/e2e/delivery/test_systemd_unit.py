"""The systemd unit. No test machine runs systemd, so its limits are applied or checked here."""

import os
import re
import shutil
import subprocess

import pytest

from attach_support import ATTACH_APPS, start
from harness import AGENT, BUILD, SOURCE, Session, wait_until

UNIT = (SOURCE / "contrib/systemd/gputraced.service.in").read_text()
USER = 61234
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"),
                                   reason="systemd is not installed")


def setting(name):
    return re.search(rf"^{name}=(.*)", UNIT, re.M)[1].split()


def system_calls(names):
    """With each @group expanded."""
    calls = set()
    for name in names:
        if name.startswith("@"):
            listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name],
                                              text=True)
            calls |= system_calls(re.findall(r"^ +([@\w-]+)$", listing, re.M))
        else:
            calls.add(name)
    return calls


def test_it_makes_no_mount_namespace():
    assert not re.search(r"^(Protect|Private|\w+Paths|Mount|Root|Dynamic|Temporary|Proc)", UNIT,
                         re.M)


@needs_systemd
def test_systemd_accepts_it(bare_node):
    (bare_node.dir / "gputraced.service").write_text(UNIT.replace("@PREFIX@", str(BUILD)))
    done = bare_node.run(["systemd-analyze", "verify", "--man=no", "./gputraced.service"])
    assert "gputraced.service" not in done.stdout + done.stderr


@needs_systemd
@pytest.mark.skipif(os.geteuid() != 0, reason="a system daemon needs root")
def test_a_user_and_root_can_attach_and_export_within_its_limits(bare_node):
    node, prefix = bare_node, bare_node.dir / "usr"
    for folder in "bin", "libexec", AGENT.parent.name:
        shutil.copytree(BUILD / folder, prefix / folder)
    rights = ",".join("+" + name[4:].lower() for name in setting("CapabilityBoundingSet"))
    daemon = node.spawn(["strace", "-f", "-qq", "-c", "-U", "name", "-o", "calls", "setpriv",
                         "--no-new-privs", f"--bounding-set=-all,{rights}",
                         prefix / "bin/gputraced", "--foreground"])
    wait_until(lambda: node.gputrace("ls", check=False).returncode == 0, "the daemon")

    as_user = {"user": USER, "group": USER, "extra_groups": []}
    shutil.copy(ATTACH_APPS / "workload", node.dir)
    job = start(node, "workload", folder=node.dir,
                before=["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"])
    node.run(f"mkdir root/s1; printf 'start\\nattach {job.pid}\\n' > root/s1/ctl", **as_user)
    session = Session(node, "s1")
    assert [row["PID"] for row in session.table("ranks")] == [job.pid]
    node.run("""set -e; cd root/s1; printf 'detach\\nexit\\nexport perfetto,rocpd,ctf\\n' > ctl
        cat kernels events.zst export/trace.db > /dev/null; cd ..; rmdir s1""", **as_user)
    node.run(f"mkdir root/s2; printf 'start\\nattach {job.pid}\\n' > root/s2/ctl")
    assert [row["PID"] for row in Session(node, "s2").table("ranks")] == [job.pid]
    Session(node, "s2").ctl("detach")
    node.gputrace("shutdown")
    daemon.finish()

    used = set(re.findall(r"^\w+$", (node.dir / "calls").read_text(), re.M)) - {"syscall", "total"}
    assert {"mount", "ptrace"} <= used <= system_calls(setting("SystemCallFilter"))
