"""Attaching to programs that were started without the agent, and leaving them as they were."""

import array
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from attach_support import ATTACH_APPS, mappings, start, step
from harness import AGENT, BUILD, GPUTRACE, WHOLE, mpirun, proc_status, wait_until

PLUGIN = ATTACH_APPS / "importer-plugin"


def pointers_into_agent(pid, program):
    """How many words of a loaded file's data lead into the agent's code."""
    maps = mappings(pid)
    code = next(m.span for m in maps if m.path == str(AGENT.resolve()) and "x" in m.rights)
    words = array.array("Q")
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for mapping in maps:
            if mapping.path == str(program.resolve()) and "x" not in mapping.rights:
                words.frombytes(os.pread(memory.fileno(), len(mapping.span), mapping.span.start))
    return sum(word in code for word in words)


def thread_names(pid):
    names = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            names.append((task / "comm").read_text().strip())
        except OSError:
            pass  # it has just ended
    return names


def await_no_trace_of_agent(pid):
    wait_until(lambda: not any(name.startswith("gputrace") for name in thread_names(pid)),
               "the agent's threads to end")
    assert not [m for m in mappings(pid) if "memfd:gputrace" in m.path]
    assert not [m for m in mappings(pid) if "x" in m.rights and not m.path]


def waits(session):
    return {(row["RANK"], row["CALL"]) for row in session.table("waits")}


def test_many_cycles_leave_every_result_right(node, session):
    cycles = 200 if WHOLE else 50
    job = start(node, "workload")
    descriptors = len(os.listdir(f"/proc/{job.pid}/fd"))
    session.ctl("start")
    for cycle in range(cycles):
        session.ctl(f"attach {job.pid}")
        step(job, f"inside {cycle}")
        session.ctl("detach")
        step(job, "next")
        if cycle == 10:
            early_mappings = len(mappings(job.pid))
    await_no_trace_of_agent(job.pid)
    assert len(mappings(job.pid)) <= early_mappings + 20
    assert len(os.listdir(f"/proc/{job.pid}/fd")) <= descriptors + 2  # its own epoll comes and goes
    assert re.fullmatch(r"right, with [1-9]\d* signals\n", job.finish())
    assert [mark["name"] for mark in session.events("mark")] == [
        f"inside {cycle}" for cycle in range(cycles)]
    assert {row["STATE"] for row in session.table("ranks")} == {"detached"}
    assert session.status()["lost"] == 0


def test_killing_the_injector_at_any_system_call_leaves_the_job_right(node, session):
    """strace kills gputrace-attach as it makes its first ptrace call, then its second, and on."""
    job = start(node, "workload", env={"TRACER_GETS_KILLED": "1"})
    kills = 0
    while True:
        killer = node.spawn(
            ["strace", "-f", "-o", "/dev/null", "-e", "trace=ptrace", "-e",
             f"inject=ptrace:signal=KILL:when={kills + 1}", "-p", node.daemon.pid],
            stdout=None, stderr=subprocess.PIPE)
        assert "attached" in killer.stderr.readline()
        done = node.gputrace("-s", "s1", "ctl", "attach", job.pid, check=False)
        killer.terminate()
        killer.wait()
        if done.returncode == 0:
            break
        assert "was killed" in done.stderr and not session.table("ranks")
        kills += 1
        step(job, "next")
    assert kills > 30
    assert job.finish().startswith("right")


@pytest.mark.parametrize("linking", ["lazy", "relro", "no-plt", "no-pie"])
def test_imports_are_rebound_and_restored(node, session, linking):
    program = ATTACH_APPS / f"importer-{linking}"
    job = start(node, program.name)

    def rights():
        return [(m.span, m.rights) for m in mappings(job.pid) if m.path == str(program.resolve())]

    rights_before = rights()
    session.ctl("start")
    for calls in (1, 2):  # before and after the loader has bound a lazy import
        session.ctl(f"attach {job.pid}")
        step(job)
        assert pointers_into_agent(job.pid, program) >= 3
        assert rights() == rights_before
        session.ctl(f"detach {job.pid}")
        assert pointers_into_agent(job.pid, program) == 0
        step(job)
        assert session.counts("calls") == {"clFinish": calls, "clFlush": calls}
    assert rights() == rights_before
    job.finish()


def test_libraries_loaded_later_and_forks(node, session):
    job = start(node, "host")
    session.ctl(f"start\nattach {job.pid}")
    assert "uses nothing that gputrace traces" in session.read("log")
    step(job, f"run {PLUGIN}")  # its very first call is seen
    step(job, "unload")
    step(job, f"open {PLUGIN}")  # with no dlsym to give it away
    assert pointers_into_agent(job.pid, PLUGIN)
    step(job, "call")
    step(job, "fork")
    step(job, "next")
    assert session.counts("calls")["clFinish"] == 3
    assert [row["STATE"] for row in session.table("ranks")] == ["running", "exited"]
    assert "unseen" not in session.read("log")
    step(job, "unload")
    session.ctl("detach")
    step(job, f"run {PLUGIN}")
    assert session.counts("calls")["clFinish"] == 3
    job.finish()


@pytest.mark.parametrize("place", ["handler", "malloc", "spin", f"open {PLUGIN}"],
                         ids=["handler", "malloc", "libc", "loader"])
def test_it_waits_for_a_safe_point(node, session, place):
    job = start(node, "host", env={"HOLD_IN_CONSTRUCTOR": "1"})
    job.say(place)
    job.expect("held")

    def attach_and_let_it_try():
        enough = int(proc_status(job.pid)["voluntary_ctxt_switches"]) + 40
        command = node.spawn([GPUTRACE, "-s", "s1", "ctl", "attach", job.pid])
        wait_until(lambda: int(proc_status(job.pid)["voluntary_ctxt_switches"]) > enough
                   or command.poll() is not None, "many tries")
        assert proc_status(job.pid)["Threads"] == "1" and command.poll() is None
        return command

    attach_and_let_it_try().kill()
    wait_until(lambda: "the attach was interrupted" in session.read("log"))
    command = attach_and_let_it_try()
    if place == "spin":
        job.send_signal(signal.SIGUSR2)
        job.expect("ok")
    else:
        step(job)
    command.finish()
    assert [row["STATE"] for row in session.table("ranks")] == ["running"]
    job.finish()


def test_a_job_that_ends_during_the_attach(node):
    """Its other thread holds the loader's lock, so the agent cannot load."""
    job = start(node, "host", env={"HOLD_IN_CONSTRUCTOR": "1"})
    job.say(f"aside {PLUGIN}")
    job.expect("held")
    command = node.spawn([GPUTRACE, "attach", "-p", job.pid], stderr=subprocess.PIPE)
    wait_until(lambda: proc_status(job.pid)["Threads"] == "3"
               and proc_status(job.pid)["TracerPid"] == "0", "the thread that loads the agent")
    job.kill()
    command.finish(1)
    assert "during the attach" in command.stderr.read()


def test_opencl_that_predates_the_attach(node, session):
    job = node.spawn([ATTACH_APPS / "queue"])
    assert {job.stdout.readline(), job.stdout.readline()} == {"ok\n", "stuck\n"}

    def stuck_call_is_named():
        session.ctl(f"detach\nattach {job.pid}")
        return waits(session) == {(0, "clFinish")}

    session.ctl("start")
    wait_until(stuck_call_is_named)
    assert "was already in clFinish" in session.read("log")
    job.say("open")
    job.expect("counted 1")
    wait_until(lambda: not waits(session), "the call's return to be noticed")
    job.say("launch")
    job.expect("counted 11")
    session.ctl("stop")
    assert [(kernel["name"], kernel["timing"]) for kernel in session.events("kernel")] == [
        ("tick", "host")] * 10
    job.finish()


def test_every_rank_below_a_launcher_even_one_that_is_stuck(node, session):
    job = node.spawn(mpirun(2, "sh", "-c", f"{ATTACH_APPS / 'late'}; exit $?"))
    job.expect("ok")

    def stuck_call_is_named():
        session.ctl(f"detach\nattach {job.pid}")
        return waits(session) == {(1, "MPI_Recv")}

    wait_until(stuck_call_is_named)
    assert "warning" not in session.read("log")
    ranks = [row for row in session.table("ranks") if row["STATE"] == "running"]
    assert sorted((row["RANK"], Path(row["COMMAND"]).name) for row in ranks) == [
        (0, "late"), (1, "late")]
    step(job)
    assert not session.events("send")  # the session was not recording
    session.ctl("start")
    step(job)
    assert [(row["SRC"], row["DST"], row["MESSAGES"]) for row in session.table("messages")] == [
        (0, 1, 1)]

    # Rank 1 is now blocked inside a wrapper.
    wait_until(lambda: [(row["CALL"], row["ON"]) for row in session.table("waits")] == [
        ("MPI_Recv", 0)])
    session.ctl(f"detach {job.pid}")
    for row in ranks:
        await_no_trace_of_agent(row["PID"])
    command = node.spawn([GPUTRACE, "-s", "s1", "attach", "-p", job.pid], stderr=subprocess.PIPE)
    assert "recording process" in command.stderr.readline()
    assert waits(session) == {(1, "MPI_Recv")}
    wait_until(lambda: session.read("hang").startswith("blocked by: ranks 0\n"))
    command.finish()
    assert "blocked by: ranks 0\n" in command.stderr.read()
    session.ctl(f"attach {job.pid}")
    step(job)
    session.ctl("exit")
    step(job)
    job.finish()


def test_lammps_shows_its_messages_and_computes_the_same(node):
    """LAMMPS reads its script from a pipe, so the attach is sure to come in mid-run."""
    setup = """units lj\nlattice fcc 0.8442\nregion box block 0 5 0 5 0 5\ncreate_box 1 box
        create_atoms 1 box\nmass 1 1.0\nvelocity all create 3.0 87287\npair_style lj/cut 2.5
        pair_coeff 1 1 1.0 1.0\nfix 1 all nve\nthermo 10\nthermo_modify flush yes\n"""
    lammps = mpirun(2, "lmp", "-log", "none")

    def thermodynamics(lines):
        return [line for line in lines if re.fullmatch(r"\s*\d+(\s+-?[\d.e+-]+){5}\s*", line)]

    job = node.spawn(lammps)
    job.say(setup + "run 200")
    lines = [job.stdout.readline()]
    while not thermodynamics(lines[-1:]):
        lines.append(job.stdout.readline())
        assert lines[-1]
    command = node.spawn([GPUTRACE, "-s", "md", "attach", "-p", job.pid, "-F", "perfetto,ctf"],
                         stderr=subprocess.PIPE)
    while "recording process" not in (line := command.stderr.readline()):
        assert line
    job.say("run 100")
    while not lines[-1].lstrip().startswith("300 "):
        lines.append(job.stdout.readline())
        assert lines[-1]
    job.say("run 200")
    command.say()
    command.finish()
    lines += job.finish().splitlines(keepends=True)

    alone = node.run(lammps, input=setup + "run 200\nrun 100\nrun 200\n").stdout
    assert thermodynamics(lines) == thermodynamics(alone.splitlines(keepends=True))
    assert len(thermodynamics(lines)) == 53
    pairs = re.findall(r"^ *(\d) +(\d) +(\d+)", (node.root / "md/messages").read_text(), re.M)
    assert {src + dst for src, dst, count in pairs if int(count) >= 100} == {"01", "10"}
    assert "MPI_Send" in command.stderr.read()
    assert (node.dir / "gputrace-output/trace.pftrace").stat().st_size > 0
    assert (node.dir / "gputrace-output/ctf/metadata").exists()


def test_several_processes_at_once(node, session):
    jobs = [start(node, "workload") for _ in range(3)]
    first, second, third = pids = [job.pid for job in jobs]
    refused = node.gputrace("-s", "s1", "attach", "-p", first, "-p", 2**31 - 1, check=False)
    assert refused.returncode == 1 and not session.table("ranks")
    command = node.spawn([GPUTRACE, "-s", "s1", "attach", "-p", first, "-p", f"{second},{third}",
                          "-p", first], stderr=subprocess.PIPE)
    assert f"recording processes {first},{second},{third} " in command.stderr.readline()
    for job in jobs:
        step(job, "seen")
    jobs[0].finish()
    step(jobs[1], "seen")
    command.finish()
    marks = sorted(session.events("mark"), key=lambda mark: mark["ts"])  # rings have no order
    assert [mark["pid"] for mark in marks] == [*pids, second]
    assert {row["PID"]: row["STATE"] for row in session.table("ranks")} == {
        first: "exited", second: "detached", third: "detached"}


def test_the_command_ends_in_each_way_and_never_reuses_a_session(bare_node):
    node = bare_node
    job = start(node, "workload")

    def begin(*options):
        command = node.spawn([GPUTRACE, "attach", "-p", job.pid, *options], stderr=subprocess.PIPE)
        assert "recording process" in command.stderr.readline()
        step(job, "seen")
        return command

    command = begin("-o", "by-enter")
    command.say()
    assert command.wait() == 0
    command = begin("-o", "by-signal", "--for", "1h")
    command.stdin.close()
    step(job, "seen")
    assert command.poll() is None
    command.send_signal(signal.SIGINT)
    assert command.wait() == 0
    begin("-o", "by-end-of-input").finish()
    assert "1 rank" in node.gputrace("attach", "-p", job.pid, "--for", "50ms").stderr
    await_no_trace_of_agent(job.pid)
    command = begin("-o", "by-job")
    assert job.finish().startswith("right")
    assert command.wait() == 0 and "has ended" in command.stderr.read()

    for folder in ("by-enter", "by-signal", "by-end-of-input", "by-job"):
        assert b"seen" in (node.dir / folder / "trace.pftrace").read_bytes()
    assert (node.dir / "gputrace-output/trace.pftrace").exists()
    sessions = list(node.root.iterdir())
    assert len(sessions) == 5
    for path in sessions:
        assert re.fullmatch(rf"attach-{job.pid}-\d{{8}}-\d{{6}}(\.\d)?", path.name)
        assert "state exited" in (path / "status").read_text()


def test_a_launched_job_can_be_taken_up_after_its_session_has_exited(node, session):
    job = session.launch(ATTACH_APPS / "importer-lazy", start=True)
    job.expect("ok")
    step(job)
    session.ctl("exit")
    second = node.new_session("s2")
    second.ctl(f"start\nattach {job.pid}")
    step(job)
    assert session.counts("calls") == second.counts("calls") == {"clFinish": 1, "clFlush": 1}
    job.finish()


def test_what_is_loaded_into_a_target_can_be(node):
    stub = node.run(["readelf", "-SW", BUILD / "obj/fs/attach/stub.o"]).stdout
    assert " attach_stub " in stub and ".relaattach_stub" not in stub
    # glibc keeps at least this much static TLS for libraries that come late.
    tls = re.search(r"TLS(?: +\S+){4} +(\S+)", node.run(["readelf", "-lW", AGENT]).stdout)
    assert int(tls[1], 16) <= 512
