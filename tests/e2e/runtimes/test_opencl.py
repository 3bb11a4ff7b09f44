"""OpenCL programs on PoCL."""

import signal
import sys
from collections import Counter

import pytest

from harness import APPS, SOURCE, wait_until

LAUNCHES = APPS / "opencl/launches"
WAYS_IN = {
    "both": [],
    "preload": ["env", "-u", "OPENCL_LAYERS"],
    "layer": ["env", "-u", "LD_PRELOAD"],
}


def ends(events):
    return [event["ts"] + event["dur"] for event in events]


def test_the_window_holds_exactly_what_was_launched_in_it(session):
    job = session.launch(LAUNCHES, "window")
    job.expect("before")
    session.ctl("start")
    job.say()
    job.expect("inside")
    session.ctl("stop")
    assert session.counts("kernels") == {"tick": 100}
    job.finish()
    assert session.counts("kernels") == {"tick": 123}
    assert session.counts("calls") == {
        "clEnqueueNDRangeKernel": 123, "clFinish": 1, "clSetUserEventStatus": 1}
    assert session.status()["lost"] == 0


def test_kernels_have_the_device_s_durations_on_the_host_s_timeline(session):
    own = [int(line) for line in session.record(LAUNCHES, "timing").stdout.split()]
    kernels = session.events("kernel")
    naps, steps = kernels[:20], session.events("range")
    assert [nap["dur"] for nap in naps] == own
    assert {(kernel["api"], kernel["timing"]) for kernel in kernels} == {("opencl", "device")}

    calls = {call["corr"]: call for call in session.events("call") if call.get("corr")}
    slack = 200_000  # for the two clocks' calibration
    for nap, step in zip(naps, steps, strict=True):
        call = calls[nap["corr"]]
        assert (call["name"], call["tid"]) == ("clEnqueueNDRangeKernel", nap["tid"])
        assert call["ts"] - slack <= nap["ts"]
        assert nap["ts"] + nap["dur"] <= step["ts"] + step["dur"] + slack

    assert [(kernel["name"], kernel["grid"], kernel["block"]) for kernel in kernels[20:]] == [
        ("tick", [2, 3, 2], [4, 2, 1]), ("tick", [8, 1, 1], [0, 0, 0]),
        ("tock", [1, 1, 1], [1, 1, 1])]
    assert [(call["name"], call["error"]) for call in session.events("call") if call.get("error")] \
        == [("clEnqueueNDRangeKernel", -53)]


def test_out_of_order_queues_and_two_devices(session):
    job = session.launch(LAUNCHES, "queues", start=True, env={"POCL_DEVICES": "pthread pthread"})
    job.expect("overtaken")
    assert session.counts("kernels") == {"tick": 40}
    job.finish()
    kernels = session.events("kernel")
    assert [(kernel["name"], kernel["device"], kernel["queue"]) for kernel in kernels] == \
        [("tick", 0, 2)] * 40 + [("nap", 0, 2)] + [("tock", 1, 3)] * 7
    assert ends(kernels[:41]) == sorted(ends(kernels[:41]))


def test_threads_that_share_a_queue_keep_its_order(session):
    session.record(LAUNCHES, "threads")
    kernels = session.events("kernel")
    assert list(Counter(kernel["tid"] for kernel in kernels).values()) == [500] * 4
    assert len({kernel["corr"] for kernel in kernels}) == 2000
    assert ends(kernels) == sorted(ends(kernels))


def test_a_launch_that_returns_late_keeps_its_place(session):
    preload = f"LD_PRELOAD=$LD_PRELOAD:{APPS}/opencl/stall.so"
    session.record(*WAYS_IN["preload"], "sh", "-c", f"{preload} exec {LAUNCHES} overtaken")
    assert [kernel["name"] for kernel in session.events("kernel")] == [
        "tick", "tock", "tock", "tick", "tick"]


def test_every_kind_of_copy_and_a_command_buffer(session):
    session.record(APPS / "opencl/copies")
    copies = [(copy["name"].removeprefix("clEnqueue"), copy["kind"], copy["bytes"])
              for copy in session.events("copy")]
    assert copies == [
        ("WriteBuffer", "h2d", 100), ("FillBuffer", "fill", 200), ("CopyBuffer", "d2d", 300),
        ("ReadBuffer", "d2h", 400), ("WriteBufferRect", "h2d", 60), ("CopyBufferRect", "d2d", 60),
        ("ReadBufferRect", "d2h", 60), ("MigrateMemObjects", "h2d", 8192),
        ("MapBuffer", "d2h", 500), ("MapBuffer", "d2h", 600), ("UnmapMemObject", "h2d", 600),
        ("UnmapMemObject", "h2d", 700),
        ("MapBuffer", "d2h", 800), ("MapBuffer", "d2h", 900), ("UnmapMemObject", "h2d", 800),
        ("WriteImage", "h2d", 128), ("FillImage", "fill", 128), ("CopyImage", "d2d", 128),
        ("CopyImageToBuffer", "d2d", 128), ("CopyBufferToImage", "d2d", 128),
        ("ReadImage", "d2h", 128), ("MapImage", "d2h", 128), ("UnmapMemObject", "h2d", 128),
        ("SVMMemcpy", "h2d", 11), ("SVMMemFill", "fill", 12), ("SVMMemcpy", "d2d", 13),
        ("SVMMemcpy", "d2h", 14), ("SVMMap", "d2h", 15), ("SVMUnmap", "h2d", 15),
        *[("clCommandCopyBufferKHR", "d2d", 21), ("clCommandFillBufferKHR", "fill", 24)] * 3,
        ("ReadBuffer", "d2h", 4)]
    assert {row["KIND"]: row["BYTES"] for row in session.table("copies")} == {
        kind: sum(size for _, other, size in copies if other == kind) for _, kind, _ in copies}
    assert [(kernel["name"], kernel["grid"], kernel["timing"], kernel["graph"])
            for kernel in session.events("kernel")] == [("tick", [6, 1, 1], "host", 1)] * 3


@pytest.mark.parametrize("scene, status, lost", [
    ("no-finish", 0, 0), ("released", 0, 0), ("forks", 0, 0), ("unfinished", 0, 3),
    ("abrupt", 0, 0), ("killed", -signal.SIGKILL, 1)])
def test_completed_kernels_outlast_the_program(session, scene, status, lost):
    assert session.record(LAUNCHES, scene, check=False).returncode == status
    wait_until(lambda: session.table("ranks")[0]["STATE"] != "running", "its end")
    assert session.counts("kernels") == {"tick": 25}
    assert (session.status()["lost"], len(session.table("ranks"))) == (lost, 1)
    assert ("count as lost" in session.read("log")) == bool(lost)


def test_kernels_arrive_while_the_program_makes_no_call(session):
    session.launch(LAUNCHES, "idle", start=True).expect("idle")
    wait_until(lambda: session.counts("kernels") == {"tick": 25}, "the kernels")


def test_the_program_runs_on_after_exit(session):
    job = session.launch(LAUNCHES, "window", start=True)
    job.expect("before")
    session.ctl("exit")
    job.finish()
    assert (session.counts("kernels"), session.status()["lost"]) == ({}, 11)


def test_the_program_sees_the_same_properties_references_and_errors(node, session):
    mirror = APPS / "opencl/mirror"
    alone = node.run([mirror]).stdout
    assert "CL_PROFILING_COMMAND_END, sizeof(stamp), &stamp, NULL) = -7" in alone
    assert session.record(mirror).stdout == alone
    assert session.record(*WAYS_IN["preload"], mirror).stdout == alone
    assert session.record(mirror, env={"GPUTRACE_DISABLE": "1"}).stdout == alone
    assert Counter(kernel["timing"] for kernel in session.events("kernel")) == {"device": 2 * 8}


@pytest.mark.parametrize("way", WAYS_IN)
def test_each_way_in_counts_once_though_handles_are_reused(session, way):
    session.record(*WAYS_IN[way], LAUNCHES, "reuse")
    assert session.counts("kernels") == {"tick": 20, "tock": 10}
    assert session.counts("calls")["clEnqueueNDRangeKernel"] == 30
    assert len({kernel["queue"] for kernel in session.events("kernel")}) == 30


def test_a_program_that_uses_dlsym_joins_only_on_real_use(session):
    session.record(APPS / "opencl/by_dlsym", "look")
    assert session.table("ranks") == []
    session.record(APPS / "opencl/by_dlsym")
    assert session.counts("kernels") == {"nap": 17}
    assert session.counts("calls")["clEnqueueTask"] == 17


def test_a_spin_on_an_event_folds_into_one_call(session):
    session.record(LAUNCHES, "polls")
    assert [call["repeat"] for call in session.events("call", name="clGetEventInfo")] == [5000]


def test_trace_chooses_between_kernels_and_calls(session):
    session.ctl("trace -calls")
    session.record(LAUNCHES, "no-finish")
    session.ctl("trace +calls -opencl")
    session.record(LAUNCHES, "no-finish")
    assert (session.counts("kernels"), session.counts("calls")) == ({"tick": 25}, {})


def test_the_launch_callback_and_name_lookup(session):
    lines = session.launch(LAUNCHES, "callback").finish().splitlines()
    assert lines[:3] == [
        "opencl tick 5 1 tick", "opencl tock 1 1 tock", "opencl (native kernel) 1 1 -"]
    assert sorted(lines[3:]) == ["nap", "tick", "tock"]


def test_a_million_launches_leave_memory_flat(session):
    session.ctl("overflow block")
    done = session.record(LAUNCHES, "million", env={"POCL_DEVICES": "basic"})
    early_kib, late_kib = map(int, done.stdout.split())
    assert late_kib - early_kib < 512
    assert session.counts("kernels") == {"tick": 1_000_000}


def test_pyopencl(session):
    session.record(sys.executable, SOURCE / "tests/apps/opencl/arrays.py",
                   env={"PYOPENCL_NO_CACHE": "1"})
    assert session.counts("kernels") == {"twice": 5}
    assert {row["KIND"]: row["BYTES"] for row in session.table("copies")} == {
        "h2d": 256, "d2h": 256}


def test_clpeak_agrees_with_pocl_s_own_trace(node, session):
    log = node.dir / "pocl.log"
    session.record("clpeak", "--kernel-latency",
                   env={"POCL_TRACING": "text", "POCL_TRACING_OPT": str(log)})
    own = Counter(line.rsplit("name=", 1)[1].strip() for line in log.read_text().splitlines()
                  if "ndrange_kernel" in line and "complete" in line)
    assert own["global_bandwidth_v1_local_offset"] > 1000
    assert session.counts("kernels") == own
