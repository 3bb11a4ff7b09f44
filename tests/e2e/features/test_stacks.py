"""`stacks`, `sample` and `profile`, on threads that are hard to unwind and easy to disturb."""

import contextlib
import errno
import os
import re
import shutil
import signal
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from export_readers import query, read_ctf
from harness import (APPS, BUILD, GPUTRACE, GPUTRACED, Session, errno_of, mpirun, proc_status,
                     wait_until)
from hosts import Hosts
from stack_files import functions, gdb_frames, parse_profile, parse_stacks

THREADS = APPS / "stacks/threads"
RANKS = APPS / "stacks/ranks"
# The program's own functions in each thread, innermost first.
OWN = {
    "main": ["answer", "main"],
    "loader": ["load_data", "main"],
    "spinner": ["spin", "inlined", "spinner"],
    "deep": ["spin", "large_frame", "deep_spinner"],
    "sleeper": ["sleep_below", "sleeper"],
    "indirect": ["sleep_below", "indirect_sleeper"],
    "signalled": ["handler", "signalled"],
    "poller": ["poller"],
    "writer": ["writer"],
}
SPINNING = {"spinner", "deep"}


def states(pid):
    return Counter(proc_status(task.name)["State"][0]
                   for task in Path(f"/proc/{pid}/task").iterdir())


def await_blocked(job):
    wait_until(lambda: states(job.pid)["R"] == len(SPINNING), "the other threads to block")


def launch(session, program=THREADS, *arguments, **options):
    job = session.launch(program, *arguments, **options)
    job.expect("disturbances 0")
    await_blocked(job)
    wait_until(lambda: own_functions(session.read("stacks")) == OWN, "every thread's frames")
    return job


def assert_undisturbed(job):
    job.say()
    assert job.expect("disturbances") == "disturbances 0"


def by_thread(text):
    return {re.search(r'(?<=")\w+|(?<=\()main|$', stack.heading)[0]: stack
            for stack in parse_stacks(text)}


def own_frames(frames):
    return [frame for frame in frames if (frame[1] or "").startswith("threads.c:")]


def own_functions(text):
    return {name: [function for function, _ in own_frames(stack.frames)]
            for name, stack in by_thread(text).items()}


def inspectors(node):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (proc_status(process.name)["PPid"] == str(node.daemon.pid)
                    and (process / "cmdline").read_bytes().endswith(b"\0sample\0")):
                found.append(int(process.name))
    return found


def samples_in(session, folded, file="profile"):
    return sum(count for stack, count in parse_profile(session.read(file)).items()
               if folded in stack)


def await_samples(session, count=10):
    """Until every thread has that many more."""
    def counts():
        profile = parse_profile(session.read("profile"))
        return {name: sum(n for stack, n in profile.items()
                          if [word for word in stack.split(";") if word in own] == own[::-1])
                for name, own in OWN.items()}

    before = counts()
    wait_until(lambda: all(n >= before[name] + count for name, n in counts().items()), "samples")


def start_without_perf(node):
    node.daemon = subprocess.Popen([APPS / "stacks/without_perf", GPUTRACED, "--foreground"],
                                   env=node.env)
    wait_until(lambda: node.gputrace("ls", check=False).returncode == 0, "the daemon")
    return node.new_session("s1")


@pytest.mark.parametrize("program", ["threads", "threads_plain"])
def test_frames_are_gdbs_and_no_thread_notices(node, session, program):
    job = launch(session, APPS / "stacks" / program)
    text = session.read("stacks")
    stacks = by_thread(text)
    assert own_functions(text) == OWN and re.findall(r"\[.*?]", text) == ["[signal]"], text
    assert list(stacks)[:2] == ["main", "loader"]
    assert f"(main thread, pid {job.pid} on " in stacks["main"].heading
    assert {name for name, stack in stacks.items() if "running" in stack.heading} == SPINNING
    assert own_functions(node.gputrace("-s", "s1", "cat", "stacks").stdout) == OWN
    assert (session.path / "stacks").stat().st_size == 0
    assert_undisturbed(job)

    await_blocked(job)
    job.send_signal(signal.SIGSTOP)
    wait_until(lambda: set(states(job.pid)) == {"T"}, "the stop")
    assert own_functions(session.read("stacks"))["deep"] == OWN["deep"]
    wait_until(lambda: set(states(job.pid)) == {"T"}, "it to stay stopped")

    if not shutil.which("gdb"):
        pytest.skip("no gdb")
    theirs = gdb_frames(job.pid)
    theirs["main"] = theirs[program]
    for name in OWN.keys() - {"loader"}:
        assert own_frames(stacks[name].frames) == own_frames(theirs[name]), name
        assert len(stacks[name].frames) == len(theirs[name]), (stacks[name], theirs[name])


def test_without_perf_running_threads_are_paused_unnoticed(bare_node):
    session = start_without_perf(bare_node)
    job = launch(session)
    doctor = bare_node.run([APPS / "stacks/without_perf", GPUTRACE, "doctor"], check=False)
    assert re.search(r"(?m)^warn +stacks ", doctor.stdout)
    session.ctl("sample 500")
    await_samples(session, 50)
    for inspector in inspectors(bare_node):
        os.kill(inspector, signal.SIGKILL)
    wait_until(lambda: samples_in(session, "[missed: no sampler ran]"), "the gap")
    await_samples(session)
    assert "are being missed: gputrace-inspect has ended" in session.read("log")
    session.ctl("sample off")
    assert_undisturbed(job)
    assert not inspectors(bare_node) and states(job.pid)["R"] >= len(SPINNING)


def test_a_process_that_another_tracer_holds_is_read_as_far_as_it_can_be(bare_node):
    if not shutil.which("strace"):
        pytest.skip("no strace")
    session = start_without_perf(bare_node)
    job = launch(session)
    tracer = bare_node.spawn(["strace", "-f", "-o", os.devnull, "-p", job.pid],
                             stderr=subprocess.STDOUT)
    tracer.expect("strace: Process")
    wait_until(lambda: "as a debugger or another tracer has it" in session.read("stacks")
               and own_functions(session.read("stacks"))["main"] == OWN["main"], "the reason")
    assert "(2 threads; not read, see below)" in session.read("stacks") and tracer.poll() is None
    tracer.kill()


def test_samples_cover_every_tick_and_outlive_the_daemon(node, session):
    session.ctl("sample 200")
    job = launch(session)
    await_samples(session, 100)  # long enough for batches to begin
    assert session.read("ctl").endswith("\nsample 200\n")
    session.ctl("stop")
    paused = session.read("profile")
    assert paused == session.read("rank/0/profile")
    assert not inspectors(node)

    events = session.events("sample")
    assert sum(event["count"] for event in events) == parse_profile(paused).total()
    threads = defaultdict(list)
    for event in events:
        assert event["dur"] == event["count"] * 5_000_000 and event["pid"] == job.pid
        threads[event["tid"]].append(event)
    assert len({event["tid"] for event in events if "function" in event}) == len(OWN)
    for runs in threads.values():
        assert all(a["ts"] + a["dur"] == b["ts"] for a, b in zip(runs, runs[1:])), runs
    spins = [event for event in events if event["stack"].endswith(";spinner;inlined;spin")]
    assert {(event["name"], event["function"], event["site"][:10], event["state"])
            for event in spins} == {("spin", "spin", "threads.c:", "running")}
    *_, loader = (event for event in events if "load_data" in event["stack"])
    assert (loader["state"], loader["helper"]) == ("blocked", loader["tid"])

    middle = events[len(events) // 2]["ts"] // 10**6
    early, late = (parse_profile(session.read(f"time/{part}/profile"))
                   for part in (f"0s-{middle}ms", f"{middle}ms-1h"))
    assert early and late and early + late == parse_profile(paused)

    session.ctl("export rocpd,ctf,perfetto")
    assert query(session.path / "export/trace.db", "SELECT count(*) n FROM samples WHERE "
                 "category = 'GPUTRACE_SAMPLE'") == [{"n": len(events)}]
    assert sum(event["type"] == "sample"
               for event in read_ctf(session.path / "export/ctf")) == len(events)
    assert b"spinner;inlined;spin" in (session.path / "export/trace.pftrace").read_bytes()

    session.ctl("start")
    await_samples(session)
    node.kill_daemon()
    node.start_daemon()
    await_samples(session)
    assert samples_in(session, "[missed: no sampler ran]")
    session.ctl("sample 1000 for 100ms")
    wait_until(lambda: session.read("ctl").endswith("\nsample off\n"), "its end")
    assert_undisturbed(job)

    node.gputrace("-s", "s1", "save", "saved")
    job.finish()
    node.gputrace("-s", "saved", "open", "saved")
    saved = Session(node, "saved")
    assert own_functions(saved.read("stacks")) == OWN
    assert (saved.path / "stacks").stat().st_size == len(saved.read("stacks"))
    assert saved.read("profile") == session.read("profile")
    wait_until(lambda: session.read("stacks") == "No traced process is running.\n", "the end")


@pytest.mark.parametrize("line", ["sample 0", "sample 1001", "sample fast", "sample for",
                                  "sample off for 1s", "sample 10 ranks", "sample 10 20"])
def test_a_bad_sample_command_is_refused(session, line):
    assert errno_of(session.ctl, line) == errno.EINVAL
    assert "usage: sample [RATE]" in session.read("log") and "sample" not in session.read("ctl")


def await_merged(session, others):
    def merged():
        stacks = parse_stacks(session.read("stacks"))
        return (len(stacks) > 1 and "await_input" in functions(stacks[0])
                and "exchange" in functions(stacks[1]) and stacks[1].ranks == others and stacks)

    rare, common, *rest = wait_until(merged, "the others to share a stack")
    assert rare.ranks == "1"
    assert functions(common)[functions(common).index("exchange") - 1].endswith("MPI_Barrier")
    assert not [stack for stack in rest if "main thread" in stack.heading]
    assert "gputrace" not in str([stack.frames for stack in (rare, common, *rest)])


@pytest.mark.skipif(not RANKS.exists(), reason="built without Open MPI")
def test_an_attached_jobs_ranks_are_merged_and_the_rarest_comes_first(node, session):
    job = node.spawn(mpirun(4, RANKS))
    job.expect("ready")
    session.ctl(f"attach {job.pid}")
    await_merged(session, "0,2-3")
    session.ctl("SAMPLE 100 Hz ranks 1-2")
    wait_until(lambda: samples_in(session, "main;await_input")
               and samples_in(session, "main;exchange", "rank/2/profile"), "samples")
    assert not samples_in(session, "await_input", "rank/2/profile")
    assert {event["rank"] for event in session.events("sample")} == {1, 2}
    (node.dir / "go").touch()
    job.finish()


@pytest.mark.skipif(not RANKS.exists(), reason="built without Open MPI")
def test_a_head_has_the_stacks_and_samples_of_all_nodes():
    with Hosts() as hosts:
        _, session = hosts.cluster("--hosts", "b,c")
        session.ctl("sample")
        session.launch("mpirun.openmpi", "--host", "a,b,c", RANKS).expect("ready")
        await_merged(session, "0,2")
        wait_until(lambda: samples_in(session, "main;await_input", "rank/1/profile")
                   and samples_in(session, "main;exchange", "rank/2/profile"), "samples")
        session.ctl("sample off")
        assert hosts.cat("c", "ctl").endswith("\nsample off\n")
        hosts.gputrace("-s", "s1", "save", "saved")
        hosts.gputrace("-s", "saved", "open", "saved")
        saved = Session(hosts, "saved")
        assert re.search(r"(?m)^ranks 1 \(main thread, pid \d+ on b;", saved.read("stacks"))
        assert saved.read("profile") == session.read("profile")
        hosts.kill("c", "gputraced")
        assert "The stacks of node c are missing" in session.read("stacks")


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
def test_a_user_reads_with_their_own_rights_and_is_told_what_is_forbidden(node):
    prefix = node.dir / "prefix"  # the checkout may be out of their reach
    for folder in ("bin", "lib"):
        shutil.copytree(BUILD / folder, prefix / folder)
    program = shutil.copy(THREADS, prefix / "bin")
    user = {"user": 47001, "group": 47001, "extra_groups": []}

    def start(name, *arguments):
        gputrace = [prefix / "bin/gputrace", "-s", name]
        job = node.spawn([*gputrace, "launch", "--start", program, *arguments], **user)
        job.expect("disturbances 0")
        return job, lambda: node.run([*gputrace, "cat", "stacks"], **user).stdout

    job, read = start("open")
    os.unlink(program)  # as when it is built again
    wait_until(lambda: own_functions(read()) == OWN, "the stacks")
    job.finish()
    shutil.copy(THREADS, program)
    _, read = start("closed", "undumpable")
    text = read()
    assert "Rank 0: the process is not dumpable" in text and "PR_SET_DUMPABLE" in text
    assert by_thread(text)["main"].frames == [("[in range setup]", None)]
    session = Session(node, "closed")
    wait_until(lambda: own_functions(session.read("stacks")) == OWN, "root's reading")
    session.ctl("sample")
    wait_until(lambda: samples_in(session, "[missed: see log]"), "missed samples")
    assert "rank 0 is not sampled in full: the process is not dumpable" in session.read("log")
