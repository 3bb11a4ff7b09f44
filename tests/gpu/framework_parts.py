"""PyTorch and JAX, where this Python has them."""

import importlib.util
import json
import socket
import sys
from collections import Counter
from typing import Dict, List

from nccl_parts import OVER_LOOPBACK
from rig import SCRIPTS, Event, Report, Rig, Skipped, of_type

USES_GPU = {"torch": "torch.cuda.is_available()", "jax": "jax.default_backend() == 'gpu'"}
WORKS: Dict[str, bool] = {}


def need(rig: Rig, package: str) -> None:
    if package not in WORKS:
        probe = f"import {package}; print({USES_GPU[package]})"
        WORKS[package] = (not rig.on_double and importlib.util.find_spec(package) is not None
                          and rig.run(sys.executable, "-c", probe).strip() == "True")
    if not WORKS[package]:
        raise Skipped(f"{sys.executable} has no {package} that can use a GPU")


def torch_job(mode: str) -> List[str]:
    return [sys.executable, str(SCRIPTS / "torch_job.py"), mode]


def marked_kernels(events: List[Event], name: str) -> List[int]:
    """The times of the kernels that ran between two marks, by their own clock."""
    marks = {mark["name"]: mark["ts"] for mark in of_type(events, "mark")}
    return [kernel["dur"] for kernel in of_type(events, "kernel")
            if marks[f"{name} begins"] < kernel["ts"] < marks[f"{name} ends"]]


def torch_profiler(rig: Rig, report: Report) -> None:
    """PyTorch before, under and after torch.profiler"""
    need(rig, "torch")
    expected = json.loads(rig.run(*torch_job("around_profiler")))[0]
    events: List[Event] = []
    with rig.recording("s", events) as launch:
        profiles = json.loads(rig.run(*launch, *torch_job("around_profiler")))
    seen = {f"gputrace after {turn} profiles": marked_kernels(events, f"plain {turn}")
            for turn in range(3)}
    seen.update({f"profile {turn + 1}": kernels for turn, kernels in enumerate(profiles)})
    for name, kernels in seen.items():
        report.equal(f"{name}: kernels", len(kernels), len(expected))
        report.close(f"{name}: their time, against an untraced profile", sum(kernels),
                     sum(expected), 0.15)
    report.note(rig.lost("s") >= 2 * len(expected),
                f"lost, for the {2 * len(expected)} kernels under the profiler: {rig.lost('s')}")


def torch_compile(rig: Rig, report: Report) -> None:
    """torch.compile, with Triton's kernels in CUDA graphs"""
    need(rig, "torch")
    events: List[Event] = []
    with rig.recording("s", events) as launch:
        traced = json.loads(rig.run(*launch, *torch_job("compiled")))
    bare = json.loads(rig.run(*torch_job("compiled")))
    report.note(traced["result"] == bare["result"], "the result is the same, bit for bit")
    report.equal("kernels, against torch.profiler", len(marked_kernels(events, "compiled")),
                 len(bare["kernels"]))
    report.note(any("triton" in k["name"] and "graph" in k for k in of_type(events, "kernel")),
                "Triton's kernels are named, inside their graphs")


def two_ranks(script: str) -> List[str]:
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2",
            "--master_addr=127.0.0.1", f"--master_port={port}", str(SCRIPTS / script)]


def torch_phases(rig: Rig, report: Report) -> None:
    """The phases, sites and group of a training job on NCCL"""
    need(rig, "torch")
    events: List[Event] = []
    with rig.recording("s", events) as launch:
        rig.run(*launch, *two_ranks("torch_steps.py"), env=OVER_LOOPBACK)
    phases = [event for event in of_type(events, "range") if event["api"] == "torch"]
    counts = Counter(phase["name"] for phase in phases
                     if phase.get("site", "").startswith("torch_steps.py:"))
    for name, count in ("forward", 16), ("backward", 16), ("optimizer", 16), ("data", 18):
        report.equal(f"ranges `{name}` with the script's lines", counts[name], count)
    report.equal("steps", len(rig.gputrace("s", "cat", "steps").splitlines()) - 1, 8)
    names = {comm["name"] for comm in of_type(events, "comm") if comm["api"] == "nccl"}
    report.note("default_pg" in names, f"NCCL's communicators are named {sorted(names)}")
    report.equal("events lost", rig.lost("s"), 0)


def torchrun(rig: Rig, report: Report) -> None:
    """Two ranks under torchrun, healthy and then hung"""
    need(rig, "torch")
    events: List[Event] = []
    with rig.recording("s", events) as launch:
        output = rig.run(*launch, *two_ranks("torch_ranks.py"), rig.command, env=OVER_LOOPBACK)
    reductions = [coll for coll in of_type(events, "coll") if coll["bytes"] == 4 << 20]
    kernels = {(k["pid"], k["ts"], k["dur"]) for k in of_type(events, "kernel")}
    report.equal("all-reduces by rank", dict(Counter(c["rank"] for c in reductions)),
                 {0: 11, 1: 11})
    report.equal("all-reduces with their kernels' times",
                 sum((c["pid"], c["ts"], c["dur"]) in kernels for c in reductions), 22)
    report.note("blocked by: ranks 1" in output.splitlines(), f"hang: {output.strip()}")
    report.equal("events lost", rig.lost("s"), 0)


def jax_profiler(rig: Rig, report: Report) -> None:
    """JAX before, under and after its own profiler"""
    need(rig, "jax")
    job = [sys.executable, str(SCRIPTS / "jax_job.py")]
    modest = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    profiled = int(rig.run(*rig.new_session("s", "start"), *job, env=modest))
    report.equal("kernels that JAX's profiler saw", profiled, 20)
    counts = rig.kernel_counts("s")
    report.equal("kernels before it, and after",
                 sorted(count for name, count in counts.items() if "sine" in name), [20, 20])
    report.note(rig.lost("s") > 0, f"lost, for the gap: {rig.lost('s')}")
