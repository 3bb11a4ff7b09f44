"""Each reason not to attach has its own message, and leaves the target and the session alone."""

import errno
import os
import platform
import shutil
import subprocess

import pytest

from attach_support import ATTACH_APPS, start, step
from harness import (AGENT, BUILD, GPUTRACE, GPUTRACED, Session, errno_of, proc_status, suspend,
                     wait_until)

ALICE, BOB = 61001, 61002
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for users and mounts")


def as_user(uid, gid=None):
    return ["setpriv", f"--reuid={uid}", f"--regid={gid or uid}", "--clear-groups"]


def refusal(node, pid, before=(), command=GPUTRACE):
    shared = node.dir / "shared"
    shared.mkdir(exist_ok=True)
    shared.chmod(0o777)
    done = node.run([*before, command, "attach", "-p", pid], check=False, cwd=shared)
    assert not list(shared.iterdir())
    assert done.returncode == 1, done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert "attach-" not in node.gputrace("ls").stdout
    return done.stderr


@pytest.fixture
def public(bare_node):
    """A copy of the programs that any user can run."""
    folder = bare_node.dir / "public"
    for path in (GPUTRACE, GPUTRACED, AGENT, BUILD / "libexec/gputrace-attach",
                 ATTACH_APPS / "host", ATTACH_APPS / "importer-lazy"):
        place = folder / path.parent.name
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, place)
    return folder


def test_bad_arguments(node):
    for words in (["-p", "0"], ["-p", "-4"], ["-p", "12x"], ["-p", ""], ["-p", "99999999999"]):
        done = node.gputrace("attach", *words, check=False)
        assert done.returncode == 2 and "the PID" in done.stderr
    job = start(node, "host")
    for words, reason in (([], "-p PID"), ([job.pid], "-p PID"),
                          (["-p", job.pid, "-F", "csv"], "perfetto"),
                          (["-p", job.pid, "--for", "5"], "unit"),
                          (["-p", job.pid, "--for", "0s"], "zero")):
        done = node.gputrace("attach", *words, check=False)
        assert done.returncode == 2 and reason in done.stderr
    assert not list(node.root.iterdir())


def test_what_is_no_live_process(node, session):
    absent = 2**22 + 1
    assert f"there is no process {absent}" in refusal(node, absent)
    assert errno_of(session.ctl, f"start\nattach {absent}") == errno.ESRCH
    assert session.status()["state"] == "ready" and "there is no process" in session.read("log")
    assert "the daemon itself" in refusal(node, node.daemon.pid)

    job = start(node, "workload")
    thread = max(os.listdir(f"/proc/{job.pid}/task"), key=lambda tid: tid != str(job.pid))
    assert f"attach to its process, {job.pid}" in refusal(node, thread)
    suspend(job)
    assert f"kill -CONT {job.pid}" in refusal(node, job.pid)
    assert errno_of(session.ctl, f"attach {job.pid}") == errno.EBUSY
    job.kill()
    os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
    assert "has ended" in refusal(node, job.pid)


def test_programs_that_cannot_load_the_agent(node):
    job = start(node, "static")
    assert "statically linked" in refusal(node, job.pid)
    assert job.finish().startswith("right")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the 32-bit program is x86")
def test_a_32_bit_program(node):
    try:
        job = node.spawn([ATTACH_APPS / "32-bit"])
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    assert "32-bit" in refusal(node, job.pid)
    job.finish()


def test_already_traced(node, session):
    job = start(node, "importer-lazy")
    tracer = node.spawn(["strace", "-o", "/dev/null", "-p", job.pid], stderr=subprocess.PIPE)
    assert "attached" in tracer.stderr.readline()
    assert f"already traced by process {tracer.pid} (strace)" in refusal(node, job.pid)
    tracer.terminate()
    tracer.wait()
    session.ctl(f"start\nattach {job.pid}")
    assert "already traced by gputrace" in refusal(node, job.pid)
    step(job)
    assert session.counts("calls")["clFinish"] == 1


def test_jobs_where_nothing_could_be_recorded(node, session):
    job = start(node, "host")
    assert "warning: " in node.gputrace("-s", "s1", "attach", "-p", job.pid).stderr
    step(job, "open libOpenCL.so.1")
    assert "reaches opencl through dlsym" in refusal(node, job.pid)
    step(job)
    job = start(node, "importer-lazy", env={"LD_PRELOAD": str(AGENT), "GPUTRACE_DISABLE": "1"})
    assert "GPUTRACE_DISABLE" in refusal(node, job.pid)
    step(job)


def test_one_bad_rank_leaves_all_of_them_untraced(node, session):
    """The second rank fails only once the agent is in it, after the first has joined."""
    launcher = node.spawn(["sh", "-c", f"""exec 3<&0; RANK=0 {ATTACH_APPS}/importer-lazy <&3 &
        RANK=1 LD_PRELOAD=libOpenCL.so.1 {ATTACH_APPS}/host <&3; wait"""])
    launcher.expect("ok")
    launcher.expect("ok")
    with pytest.raises(OSError):
        session.ctl(f"attach {launcher.pid}")
    assert [row["STATE"] for row in session.table("ranks")] == ["detached"] * 2
    launcher.finish()


def test_a_launcher_with_no_rank_here(node):
    launcher = shutil.copy(ATTACH_APPS / "host", node.dir / "srun")
    job = start(node, launcher.name, folder=node.dir)
    assert "no rank below it on this node" in refusal(node, job.pid)


@needs_root
def test_containers(node, session):
    def start_without(hidden, cover):
        return start(node, "importer-lazy", before=[
            "unshare", "--mount", "sh", "-c", f'mount {cover} {hidden} && exec "$0"'])

    job = start_without(AGENT.parent, "-t tmpfs none")
    assert f"cannot see the agent at {AGENT.resolve()}" in refusal(node, job.pid)
    job = start_without(f"{node.root}.sock", "--bind /dev/null")
    assert "cannot see the daemon's socket" in refusal(node, job.pid)
    job = start_without(AGENT, "--bind /dev/null")
    assert "could not load the agent" in refusal(node, job.pid)
    step(job)

    # A PID means what it does to the caller. Inside, the job has the number of `namesake`.
    namesake = start(node, "importer-lazy")
    job = start(node, "importer-lazy", before=[
        "unshare", "--pid", "--fork", "--kill-child", "sh", "-c",
        f'echo {namesake.pid - 1} > /proc/sys/kernel/ns_last_pid && "$0"; exit'])
    inside = ["nsenter", f"--pid=/proc/{job.pid}/ns/pid_for_children"]
    node.run([*inside, GPUTRACE, "-s", "s1", "ctl", "attach", namesake.pid])
    assert proc_status(namesake.pid)["Threads"] == "1"
    session.ctl("start")
    step(job)
    assert session.counts("calls")["clFinish"] == 1
    node.run([*inside, GPUTRACE, "-s", "s1", "ctl", "detach", namesake.pid])
    assert [row["STATE"] for row in session.table("ranks")] == ["detached"]


@needs_root
def test_a_root_daemon_lends_none_of_its_rights(bare_node, public):
    node, command, apps = bare_node, public / "bin/gputrace", public / "attach"
    node.run([command, "new", "roots"])
    alices = start(node, "importer-lazy", before=as_user(ALICE), folder=apps)
    roots = start(node, "host", folder=apps)
    hidden = start(node, "host", before=as_user(ALICE), folder=apps)
    step(hidden, "hide")

    assert "belongs to another user" in refusal(node, alices.pid, as_user(BOB), command)
    assert "another user, root" in refusal(node, roots.pid, as_user(ALICE), command)
    assert f"runs with group {ALICE}" in refusal(node, alices.pid, as_user(ALICE, BOB), command)
    assert "not dumpable" in refusal(node, hidden.pid, as_user(ALICE), command)
    weak_root = ["setpriv", "--bounding-set=-sys_ptrace"]
    assert "CAP_SYS_PTRACE" in refusal(node, alices.pid, weak_root, command)
    through_mount = node.run([*as_user(BOB), "bash", "-c", f"""cd {node.root} && mkdir bobs &&
        echo attach {alices.pid} > bobs/ctl"""], check=False)
    assert "Operation not permitted" in through_mount.stderr
    assert proc_status(alices.pid)["Threads"] == "1"

    node.run([*as_user(ALICE), command, "new", "alices"])
    for name, user in (("alices", as_user(ALICE)), ("roots", [])):
        session = Session(node, name)
        node.run([*user, "bash", "-c", f"echo attach {alices.pid} > {session.path}/ctl"])
        session.ctl("start")
        step(alices)
        session.ctl("detach")
        assert session.counts("calls")["clFinish"] == 1


@needs_root
def test_a_process_that_root_attached_rejoins_a_new_daemon(bare_node, public):
    node = bare_node
    node.daemon = subprocess.Popen([public / "bin/gputraced", "--foreground"], env=node.env)
    wait_until(lambda: node.gputrace("ls", check=False).returncode == 0, "the daemon")
    session = node.new_session("roots")
    alices = start(node, "importer-lazy", before=as_user(ALICE), folder=public / "attach")
    session.ctl(f"attach {alices.pid}\nstart")
    step(alices)
    node.kill_daemon()
    step(alices)
    node.start_daemon()
    step(alices)
    wait_until(lambda: session.counts("calls")["clFinish"] == 3, "its events")
    assert session.status()["running"] == 1 and "rejoined" in session.read("log")


@needs_root
def test_ptrace_scope_is_named(bare_node, public):
    """A file stands in for Yama's setting, and a missing capability brings the denial."""
    node, command = bare_node, public / "bin/gputrace"
    setting = node.dir / "kernel/yama/ptrace_scope"
    setting.parent.mkdir(parents=True)
    shutil.copytree("/proc/sys/kernel/random", node.dir / "kernel/random")
    node.spawn(["unshare", "--mount", "sh", "-c", f"""
        mount --bind {node.dir}/kernel /proc/sys/kernel &&
        exec {public}/bin/gputraced --foreground --no-mount"""])
    wait_until(lambda: node.gputrace("ls", check=False).returncode == 0, "the daemon")
    job = start(node, "host")
    weak_root = ["setpriv", "--bounding-set=-sys_ptrace"]
    for scope, fix in ((0, "--cap-add SYS_PTRACE"), (1, "sysctl kernel.yama.ptrace_scope=0"),
                       (3, "until a reboot")):
        setting.write_text(f"{scope}\n")
        assert fix in refusal(node, job.pid, weak_root, command)


@needs_root
def test_a_users_own_daemon(bare_node, public):
    node = bare_node
    os.chown(node.dir, ALICE, ALICE)
    node.spawn([*as_user(ALICE), public / "bin/gputraced", "--foreground", "--no-mount"])
    gputrace = [*as_user(ALICE), public / "bin/gputrace"]
    wait_until(lambda: node.run([*gputrace, "ls"], check=False).returncode == 0, "the daemon")
    own = start(node, "importer-lazy", before=as_user(ALICE), folder=public / "attach")
    bobs = start(node, "host", before=as_user(BOB), folder=public / "attach")
    command = node.spawn([*gputrace, "attach", "-p", own.pid], stderr=subprocess.PIPE)
    assert "recording process" in command.stderr.readline()
    step(own)
    command.finish()
    assert "clFinish" in command.stderr.read()
    assert "another user" in node.run([*gputrace, "attach", "-p", bobs.pid], check=False).stderr
