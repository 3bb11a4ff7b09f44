"""HIP, on the double in tests/doubles/hip and on the real library without a device."""

import ctypes.util
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import AGENT, APPS, PATIENCE, suspend, wait_until

SCENARIOS = APPS / "hip/scenarios"
SCALE = "void scale<float>(float*, int)"
MS = 1_000_000
CLOCK_ERROR = MS  # calls are stamped by the cycle counter, device work by the system's clock
RELEASES = pytest.mark.parametrize("release", [{"DOUBLE_HIP_VERSION": "50200000"},
                                               {"DOUBLE_HIP_VERSION": "70000000"}],
                                   ids=["rocm5", "rocm7"])
NO_DEVICE = {"ROCR_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}

pytestmark = pytest.mark.skipif(not SCENARIOS.exists(), reason="HIP's headers are not installed")
needs_hipcc = pytest.mark.skipif(not (APPS / "hip/compiled").exists(), reason="there is no hipcc")


def end(event):
    return event["ts"] + event["dur"]


def calls_by_corr(session):
    return {call["corr"]: call for call in session.events("call") if "corr" in call}


def test_every_launch_entry_point(session):
    session.record(SCENARIOS, "launches")
    calls, kernels = calls_by_corr(session), session.events("kernel")
    assert Counter((calls[k["corr"]]["name"], k["name"], k["device"]) for k in kernels) == Counter(
        [(call, SCALE, 0) for call in (
            "hipLaunchKernel", "hipLaunchKernel_spt", "hipLaunchCooperativeKernel",
            "hipLaunchCooperativeKernel_spt", "hipExtLaunchKernel", "hipLaunchKernelExC",
            "hipLaunchByPtr")]
        + [(call, "from_module", 0) for call in (
            "hipModuleLaunchKernel", "hipModuleLaunchCooperativeKernel",
            "hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel", "hipDrvLaunchKernelEx")]
        + [(call, "plain", device) for device in (0, 1) for call in (
            "hipLaunchCooperativeKernelMultiDevice", "hipExtLaunchMultiKernelMultiDevice")])
    for kernel in kernels:
        assert (kernel["api"], kernel["timing"]) == ("hip", "device")
        assert (kernel["grid"], kernel["block"]) == ([2, 3, 4], [8, 4, 2])
        assert kernel["tid"] == calls[kernel["corr"]]["tid"]
    queues = {calls[k["corr"]]["name"]: k["queue"] for k in kernels}
    assert queues["hipLaunchKernelExC"] == 0
    assert 0 != queues["hipLaunchKernel"] != queues["hipLaunchKernel_spt"] != 0
    # Neither the agent's own calls nor the runtime's calls to itself are the program's.
    counts = session.counts("calls")
    assert counts["hipLaunchKernel"] == 1 and counts["hipSetDevice"] == 2
    assert not [name for name in counts if name.startswith("hipEvent")]


@RELEASES
def test_copies(session, release):
    session.record(SCENARIOS, "copies", env=release)
    copies, calls = session.events("copy", api="hip", timing="device"), calls_by_corr(session)
    assert sorted((copy["bytes"], copy["kind"]) for copy in copies) == [
        (101, "h2d"), (102, "d2d"), (103, "d2h"), (104, "h2d"), (105, "h2h"), (106, "d2d"),
        (107, "d2h"), (108, "d2d"), (109, "h2d"), (110, "d2h"), (112, "h2d"), (113, "fill"),
        (116, "fill")]
    assert all(calls[copy["corr"]]["bytes"] == copy["bytes"] for copy in copies)
    assert {row["KIND"]: row["BYTES"] for row in session.table("copies")}["fill"] == 229


def test_copies_described_by_a_struct(session):
    session.record(SCENARIOS, "described_copies")
    assert [(copy["bytes"], copy["kind"]) for copy in session.events("copy")] == [
        (117, "d2h"), (120, "h2d")]


def test_device_times_lie_between_the_launch_and_the_wait(session):
    session.record(SCENARIOS, "sleepers")
    calls, kernels = calls_by_corr(session), session.events("kernel", timing="device")
    wait, = session.events("call", name="hipDeviceSynchronize")
    assert sorted(Counter(kernel["queue"] for kernel in kernels).values()) == [4, 4]
    ends = {}
    for kernel in kernels:
        assert kernel["dur"] >= 3 * MS
        assert calls[kernel["corr"]]["ts"] - CLOCK_ERROR <= kernel["ts"]
        assert ends.get(kernel["queue"], kernel["ts"]) <= kernel["ts"]
        assert end(kernel) <= end(wait) + CLOCK_ERROR
        ends[kernel["queue"]] = end(kernel)


def test_live_data_and_waits_while_a_kernel_runs(session):
    def waits_in(call):
        wait_until(lambda: [(row["CALL"], row["ON"]) for row in session.table("waits")]
                   == [(call, f"kernel:{SCALE}")], call)

    job = session.launch(SCENARIOS, "held", start=True)
    job.expect("launched")
    waits_in("hipStreamSynchronize")
    assert wait_until(lambda: session.counts("kernels")) == {"plain": 1}
    job.say()
    waits_in("hipEventSynchronize")
    job.say()
    waits_in("hipStreamQuery")
    session.ctl("stop")
    assert session.counts("kernels") == {"plain": 1, SCALE: 2}
    job.say()
    job.expect("done")
    wait_until(lambda: session.counts("kernels")[SCALE] == 3, "the kernel from before the stop")
    assert session.table("waits") == []
    job.finish()


def test_events_are_pooled_and_unused_while_not_recording(session):
    def markers_after_a_round():
        job.say()
        return int(job.expect("markers").split()[1])

    job = session.launch(SCENARIOS, "rounds")
    job.expect("ready")
    assert markers_after_a_round() == 0
    session.ctl("trace -hip\nstart")
    assert markers_after_a_round() == 0
    session.ctl("trace +hip -calls")
    for done in range(1, 5):
        # One more than two for each kernel is kept as a reference.
        assert 0 < markers_after_a_round() <= 41
        session.ctl("stop")
        assert session.counts("kernels") == {"plain": 20 * done}
        session.ctl("start")
    assert session.counts("calls") == {}
    session.ctl("exit")
    assert markers_after_a_round() <= 41
    job.finish()
    assert session.counts("kernels") == {"plain": 80}


def test_threads_that_share_a_stream_and_destroy_their_own(session):
    session.record(SCENARIOS, "threads")
    kernels = session.events("kernel", timing="device")
    assert Counter((k["name"], k["device"]) for k in kernels) == {
        (SCALE, 0): 500, (SCALE, 1): 500, ("plain", 0): 1000}
    assert len({kernel["corr"] for kernel in kernels}) == 2000
    assert len({kernel["queue"] for kernel in kernels}) == 41
    shared = sorted((k["ts"], end(k)) for k in kernels if k["name"] == "plain")
    assert all(before[1] <= after[0] for before, after in zip(shared, shared[1:]))


def test_a_capture_holds_no_markers_and_its_replays_are_timed(session):
    session.record(SCENARIOS, "graph")
    assert session.counts("kernels") == {"(graph)": 3, "plain": 1}
    assert session.events("copy") == []
    for replay in session.events("kernel", name="(graph)"):
        assert (replay["graph"], replay["timing"]) == (1, "device") and replay["dur"] >= 3 * MS


@RELEASES
def test_errors_reach_the_program_unchanged(session, release):
    bare = session.node.run([SCENARIOS, "errors"], env=release).stdout
    assert "no groups: result 9, last error 9, errno 18" in bare
    assert session.record(SCENARIOS, "errors", env=release).stdout == bare
    assert [call["error"] for call in session.events("call") if "error" in call] == [
        9, 98, 400, 1, 1]
    assert session.counts("kernels") == {"plain": 2}


@RELEASES
def test_a_runtime_out_of_events_gives_host_times(session, release):
    bare = session.node.run([SCENARIOS, "errors"], env=release).stdout
    starved = release | {"DOUBLE_MARKER_LIMIT": "1"}
    traced = session.record(SCENARIOS, "errors", env=starved).stdout
    assert traced == bare
    assert [kernel["timing"] for kernel in session.events("kernel")] == ["host", "host"]
    assert "refused a timing marker with error 2" in session.read("log")


def test_a_fault_and_a_reset(session):
    job = session.launch(SCENARIOS, "fault", start=True)
    job.expect("launched")
    job.finish()
    assert session.counts("kernels") == {SCALE: 2, "plain": 1}
    assert [kernel["timing"] for kernel in session.events("kernel")][1:] == ["host", "device"]
    assert "the device gave no time" in session.read("log")


def test_a_full_pool_neither_waits_nor_loses(session):
    session.ctl("overflow block\ntrace -calls")
    job = session.launch(SCENARIOS, "flood", start=True)
    job.expect("launched")
    job.finish()
    assert Counter(kernel["timing"] for kernel in session.events("kernel")) == {
        "device": 16384, "host": 16}
    assert "more than 16384" in session.read("log")


def test_work_unfinished_at_exit_counts_as_lost(session):
    assert session.launch(SCENARIOS, "abandoned", start=True).wait() == 0
    assert session.counts("kernels") == {"plain": 1}
    assert session.status()["lost"] == 2
    assert "unfinished when the program exited" in session.read("log")


@pytest.mark.parametrize("ending, status, collects", [
    ("exits_abruptly", 0, True), ("execs", 0, True), ("dies", -signal.SIGKILL, False),
    ("exits_in_the_runtime", signal.SIGSEGV, False)])
def test_no_ending_hangs_or_loses_work_in_silence(session, ending, status, collects):
    assert session.launch(SCENARIOS, "abandoned", ending, start=True).wait(PATIENCE) == status
    wait_until(lambda: "were not collected" in session.read("log"), "the loss")
    recorded = session.counts("kernels").get("plain", 0)
    assert recorded + session.status()["lost"] == 3
    assert recorded == 1 or not collects


def test_an_exit_waits_for_a_stopped_daemon_under_overflow_block(session):
    session.ctl("overflow block\nbuffer 64K")
    job = session.launch(SCENARIOS, "flood", start=True)
    job.expect("launched")
    suspend(session.node.daemon)
    job.say()
    with pytest.raises(subprocess.TimeoutExpired):
        job.wait(6)  # twice what the agent grants a worker that is stuck
    session.node.daemon.send_signal(signal.SIGCONT)
    job.finish()
    assert (sum(session.counts("kernels").values()), session.status()["lost"]) == (16400, 0)


def test_work_unfinished_at_the_sessions_exit_counts_as_lost(session):
    job = session.launch(SCENARIOS, "held", start=True)
    job.expect("launched")
    wait_until(lambda: session.counts("kernels"), "the first kernel")
    session.ctl("exit")
    assert session.status()["lost"] == 1
    assert "unfinished when tracing ended" in session.read("log")
    assert "done" in job.finish()


def test_a_fork_and_a_reused_handle(session):
    session.record(SCENARIOS, "forks", "reloads")
    assert [kernel["name"] for kernel in session.events("kernel")] == [
        "plain", "old", 'new "\n\ufffd']
    assert session.status()["lost"] == 0
    assert len(session.table("ranks")) == 1


def test_long_names_are_demangled_whole_and_stay_distinct(session):
    session.record(SCENARIOS, "long_names")
    expected = {f"void kernel<{'x' * 20000}>({argument})": count
                for argument, count in (("int", 1), ("long", 2))}
    assert session.counts("kernels") == expected
    assert Counter(kernel["name"] for kernel in session.events("kernel")) == expected


def test_a_kernel_delay_applies(session):
    session.ctl("delay kernel pla* 20ms")
    session.record(SCENARIOS, "forks")
    created, = session.events("fault")
    assert created["delay"] == 20 * MS
    assert session.events("kernel")[0]["ts"] >= created["ts"] + 20 * MS - CLOCK_ERROR


@needs_hipcc
def test_a_program_from_hipcc(session):
    session.record(APPS / "hip/compiled-on-double")
    assert Counter((k["name"], *k["grid"], *k["block"]) for k in session.events("kernel")) == {
        ("void physics::advance<float, 2>(float*)", 4, 2, 1, 64, 1, 1): 3,
        ("unmangled", 1, 1, 1, 64, 1, 1): 2}


@needs_hipcc
def test_the_real_library_gives_the_same_errors_and_exit_status(session):
    program = APPS / "hip/compiled"
    bare = session.node.run([program], env=NO_DEVICE, check=False)
    assert bare.returncode in (100, 101), "no device, or an invalid one"
    for more in ({}, {"GPUTRACE_DISABLE": "1"}):
        traced = session.record(program, env=NO_DEVICE | more, check=False)
        assert (traced.returncode, traced.stdout, traced.stderr) == (
            bare.returncode, bare.stdout, bare.stderr)
    assert session.counts("calls")["hipLaunchKernel"] >= 1
    assert {call.get("error") for call in session.events("call")} == {bare.returncode}
    assert session.events("kernel", "copy") == []


@pytest.mark.parametrize("library, prefixes, least", [("amdhip64", ("hip", "_Z24hip"), 120),
                                                      ("hsa-runtime64", ("hsa_",), 30)])
def test_each_hook_passes_the_real_librarys_refusal_on(session, library, prefixes, least):
    soname = ctypes.util.find_library(library)
    if not soname:
        pytest.skip(f"it needs lib{library}")
    if Path("/dev/kfd").exists():
        pytest.skip("this machine has an AMD GPU")
    hooked = re.findall(r" hook_(\w+)$", session.node.run(["nm", AGENT]).stdout, re.M)
    command = [APPS / "probes/call_each", soname, *(e for e in hooked if e.startswith(prefixes))]
    bare = session.node.run(command).stdout
    session.ctl("trace -hip -hsa\ntrace +" + prefixes[0].strip("_"))
    assert session.record(*command).stdout == bare
    assert len(session.events("call")) == bare.count("status 0") >= least


def test_an_attach_learns_the_names_that_were_registered_before_it(session):
    job = session.node.spawn([SCENARIOS, "rounds"])
    job.expect("ready")
    session.ctl("start")
    for attaches in (1, 2):
        session.ctl(f"attach {job.pid}")
        job.say()
        job.expect("markers")
        session.ctl("detach")
        job.say()
        job.expect("markers")
        assert len(session.events("kernel", name="plain", timing="device")) == 20 * attaches
    job.finish()
