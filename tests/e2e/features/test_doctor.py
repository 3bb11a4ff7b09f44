"""`gputrace doctor`, on a healthy machine and with one thing broken at a time."""

import re
import shutil
import subprocess

import pytest

from harness import AGENT, GPUTRACE


def findings(done):
    """By subject: the level, and the text with its fix. Every warning must have a fix."""
    found = {subject: (level, text) for level, subject, text
             in re.findall(r"^(\S+) +(\S+) +(.*(?:\n +fix: .*)?)", done.stdout, re.M)}
    levels = [level for level, _ in found.values()]
    assert done.returncode == ("FAIL" in levels), done.stdout + done.stderr
    assert all("fix: " in text for level, text in found.values() if level in ("warn", "FAIL"))
    return found


def doctor(node, program=GPUTRACE, **env):
    return findings(node.run([program, "doctor"], env=env, check=False))


def test_a_healthy_machine(node):
    found = doctor(node)
    for subject in "agent", "daemon", "mount", "openmpi", "opencl":
        assert found[subject][0] == "ok", found[subject]
    assert f"pid {node.daemon.pid} serves {node.root}" in found["daemon"][1]
    assert str(node.store) in found["store"][1]
    assert {"attach", "mpich", "cuda", "nccl", "hip", "hsa", "cnrt"} < set(found)


def test_it_starts_nothing(bare_node):
    assert "none runs yet" in doctor(bare_node)["daemon"][1]
    assert not list(bare_node.dir.iterdir())


def test_a_daemon_without_a_mount_and_a_dead_one(bare_node):
    bare_node.start_daemon("--no-mount")
    assert "--no-mount" in doctor(bare_node)["mount"][1]
    bare_node.kill_daemon()
    assert "has died" in doctor(bare_node)["daemon"][1]


def test_a_broken_installation_and_broken_runtimes(bare_node):
    folder = bare_node.dir
    for name in "bin", "lib", "empty":
        (folder / name).mkdir()
    (folder / "lib" / AGENT.name).write_text("not a library")
    bare_node.run("cc -shared -fPIC -x c - -o lib/libcuda.so.1", input="int cuInit;")
    bare_node.run("cc -shared -fPIC -x c - -o lib/crash.so",
                  input="__attribute__((constructor)) void crash(void) { __builtin_trap(); }")
    found = doctor(bare_node, shutil.copy(GPUTRACE, folder / "bin"),
                   OCL_ICD_VENDORS=str(folder / "empty"), LD_LIBRARY_PATH=str(folder / "lib"),
                   GPUTRACE_CUPTI="/missing", LIBCNRT_NAME="lib/crash.so",
                   GPUTRACE_STORE=f"lib/{AGENT.name}/store")
    assert [found[subject][0] for subject in ("agent", "daemon", "store")] == ["FAIL"] * 3
    assert [found[subject][0] for subject in ("attach", "opencl", "cuda", "cnrt")] == ["warn"] * 4
    assert "no platform" in found["opencl"][1]
    assert "crashed" in found["cnrt"][1]


@pytest.mark.skipif(subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0,
                    reason="user and mount namespaces are not allowed here")
def test_no_fuse_a_full_store_and_no_ptrace(bare_node):
    script = """mkdir store && mount -t tmpfs -o size=64k none store
        head -c 64k /dev/zero > store/filler
        mount -t tmpfs none /dev
        mount -t tmpfs none /proc/sys/kernel
        mkdir /proc/sys/kernel/yama && echo 3 > /proc/sys/kernel/yama/ptrace_scope
        exec "$0" doctor"""
    found = findings(bare_node.run(["unshare", "-rm", "sh", "-ec", script, GPUTRACE], check=False))
    assert "cannot open /dev/fuse" in found["fuse"][1]
    assert found["store"][0] == "FAIL" and "room for only 0 B" in found["store"][1]
    assert "ptrace_scope is 3" in found["attach"][1]
