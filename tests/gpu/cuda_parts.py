"""CUDA and OpenCL programs whose work is known."""

import json
from collections import Counter
from typing import Dict, List

from rig import Event, Report, Rig, Skipped, of_type

TINY = "tiny(long)"
NO_DEVICE = 77


def counts(rig: Rig, report: Report) -> None:
    """Kernels, graphs, copies and ranges, against the program's counts and CUDA's events"""
    events: List[Event] = []
    with rig.recording("known", events) as launch:
        known = json.loads(rig.run(*launch, rig.program("known")))
    kernels = of_type(events, "kernel")
    spins = sorted((k for k in kernels if k["name"] == "spin(long)"), key=lambda k: k["ts"])
    calls = {call["corr"]: call for call in of_type(events, "call") if "corr" in call}
    joined = [(kernel, calls[kernel["corr"]]) for kernel in kernels if kernel["corr"] in calls]
    copies: Dict[str, int] = Counter()
    for copy in of_type(events, "copy"):
        copies[copy["kind"]] += copy["bytes"]

    report.equal("kernels", dict(Counter(k["name"] for k in kernels)), known["kernels"])
    report.equal("kernels with device times", sum(k["timing"] == "device" for k in kernels),
                 sum(known["kernels"].values()))
    report.equal("kernels joined to their calls", len(joined), sum(known["kernels"].values()))
    lead = max((call["ts"] - kernel["ts"] for kernel, call in joined), default=0)
    report.note(lead < 1e6, f"the soonest kernel began {-lead / 1e3:.1f} us after its call")
    report.equal("graph replays", len({k["corr"] for k in kernels if k.get("graph")}),
                 known["replays"])
    report.equal("geometry", {(*k["grid"], *k["block"]) for k in spins}, {(2, 3, 1, 32, 1, 2)})
    report.equal("bytes copied", dict(copies),
                 dict.fromkeys(("fill", "h2d", "d2d", "d2h"), known["copy_bytes"]))
    report.equal("NVTX ranges", [event["name"] for event in of_type(events, "range")], ["known"])
    report.equal("events lost", rig.lost("known"), 0)
    timed = spins[-1]["ts"] + spins[-1]["dur"] - spins[1]["ts"] if len(spins) > 1 else 0
    report.close("time from first to last kernel, against CUDA events", timed, known["spins_ns"],
                 0.05)


def windows(rig: Rig, report: Report) -> None:
    """`start` and `stop`, and a daemon that is killed and started again"""
    job = rig.start(*rig.new_session("s"), rig.program("stepped"))
    for _ in range(10):
        rig.ask(job, "7")
        rig.gputrace("s", "start")
        rig.ask(job, "100")
        rig.gputrace("s", "stop")
    report.equal("kernels of ten windows", rig.kernel_counts("s"), {TINY: 1000})
    rig.gputrace("s", "start")
    rig.ask(job, "100")
    assert rig.daemon
    rig.kill(rig.daemon)
    rig.ask(job, "100")
    rig.start_daemon()
    rig.ask(job, "100")
    rig.until(lambda: rig.kernel_counts("s") == {TINY: 1300}, 10)
    report.equal("kernels across the restart", rig.kernel_counts("s"), {TINY: 1300})
    rig.finish(job)
    report.equal("events lost", rig.lost("s"), 0)


def attach(rig: Rig, report: Report) -> None:
    """Attaching to a running program, and detaching, five times"""
    job = rig.start(rig.program("stepped"))
    rig.new_session("s", "start")
    for _ in range(5):
        rig.ask(job, "7")
        rig.gputrace("s", "ctl", f"attach {job.pid}")
        rig.ask(job, "100")
        rig.gputrace("s", "ctl", "detach")
    rig.ask(job, "7")
    rig.finish(job)
    report.equal("kernels while attached", rig.kernel_counts("s"), {TINY: 500})
    report.equal("events lost", rig.lost("s"), 0)


def stuck(rig: Rig, report: Report) -> None:
    """A kernel that does not end"""
    job = rig.start(*rig.new_session("s", "start"), rig.program("stepped"))
    rig.ask(job, "1")
    assert job.stdin
    job.stdin.write(b"-1\n")

    def waits() -> List[str]:
        return [f"{row['CALL']} {row['ON']}" for row in rig.table("s", "waits")]

    expected = [f"cudaDeviceSynchronize kernel:{TINY}"]
    rig.until(lambda: waits() == expected, 5)
    report.equal("waits", waits(), expected)
    rig.gputrace("s", "stop")
    rig.kill(job)
    rig.until(lambda: rig.table("s", "ranks")[0]["STATE"] == "died", 10)
    report.equal("kernels recorded or counted as lost, after a kill",
                 sum(rig.kernel_counts("s").values()) + rig.lost("s"), 5)


def opencl(rig: Rig, report: Report) -> None:
    """The GPU's OpenCL, against the program's own events"""
    command = [str(rig.build / "tests/gpu/opencl"), *(["any"] if rig.on_double else [])]
    try:
        bare = rig.start(*command)
    except FileNotFoundError as error:
        raise Skipped(f"{command[0]} was not built") from error
    if bare.wait(rig.time_left()) in (NO_DEVICE, 127):
        raise Skipped("there is no OpenCL loader, or it lists no GPU")
    events: List[Event] = []
    with rig.recording("s", events) as launch:
        known = json.loads(rig.run(*launch, *command))
    kernels = of_type(events, "kernel")
    report.equal("kernels", dict(Counter((k["api"], k["name"], k["timing"]) for k in kernels)),
                 {("opencl", "churn", "device"): known["kernels"]})
    report.close("their time", sum(k["dur"] for k in kernels), known["kernels_ns"], 0.01)
    report.equal("copies", [(c["kind"], c["bytes"]) for c in of_type(events, "copy")],
                 [("h2d", known["copy_bytes"])])
    report.equal("events lost", rig.lost("s"), 0)
