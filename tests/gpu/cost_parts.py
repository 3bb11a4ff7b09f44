"""What tracing costs. These parts give figures, and fail only if events are lost."""

import json
import os
import shutil
import statistics
from typing import Dict, List

from framework_parts import need, torch_job
from nccl_parts import await_ready, start_ranks
from rig import Report, Rig

ROUNDS = int(os.environ.get("GPUTRACE_CHECK_ROUNDS", "5"))
SESSIONS = {"stopped": [], "kernels-only": ["trace -calls", "start"], "recording": ["start"]}


def launchers(rig: Rig) -> Dict[str, List[str]]:
    return {"bare": [], **{name: rig.new_session(name, *settings)
                           for name, settings in SESSIONS.items()}}


def nsight_systems(rig: Rig, report: Report) -> Dict[str, List[str]]:
    if rig.on_double or not shutil.which("nsys"):
        report.skip("Nsight Systems: there is no nsys on the path")
        return {}
    return {"nsys": ["nsys", "profile", "--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none",
                     "--force-overwrite=true", "--output=nsys"]}


def compare(report: Report, what: str, rounds: List[Dict[str, float]]) -> None:
    """Each ratio is taken within a round."""
    report.say(f"      {what}, as the median and range of {len(rounds)} interleaved rounds:")
    for name in rounds[0]:
        added = [each[name] / each["bare"] - 1 for each in rounds]
        report.say(f"        {name:15}{statistics.median(r[name] for r in rounds) / 1e3:10.2f} us"
                   f" {statistics.median(added):+8.1%} ({min(added):+.1%} to {max(added):+.1%})")


def launch_cost(rig: Rig, report: Report) -> None:
    """The cost of a launch"""
    ways = {**launchers(rig), **nsight_systems(rig, report)}

    def launch_ns(launch: List[str]) -> float:
        output = rig.run(*launch, rig.program("known"))
        return float(json.loads(output[output.index("{"):].splitlines()[0])["launch_ns"])

    compare(report, "an empty kernel", [{name: launch_ns(launch) for name, launch in ways.items()}
                                        for _ in range(ROUNDS)])
    report.equal("events lost", rig.lost("recording"), 0)


def nccl_cost(rig: Rig, report: Report) -> None:
    """The cost of an NCCL call"""
    def call_ns(launch: List[str]) -> float:
        ranks = start_ranks(rig, launch, "timed", 2)
        times = [float(line.split()[1]) for line in await_ready(rig, ranks)]
        for rank in ranks:
            rig.finish(rank)
        return statistics.mean(times)

    ways = launchers(rig)
    del ways["kernels-only"]
    compare(report, "the host's time in ncclAllReduce",
            [{name: call_ns(launch) for name, launch in ways.items()}
             for _ in range(min(ROUNDS, 3))])
    report.equal("events lost", rig.lost("recording"), 0)


def training_cost(rig: Rig, report: Report) -> None:
    """The cost of a training step. The jobs stay alive, and take turns"""
    need(rig, "torch")
    ways = {**launchers(rig), "torch.profiler": [], **nsight_systems(rig, report)}
    jobs = {name: rig.start(*launch, *torch_job("train")) for name, launch in ways.items()}

    def one_round() -> Dict[str, Dict[str, float]]:
        return {name: json.loads(rig.ask(job, "profile" if name == "torch.profiler" else "time"))
                for name, job in jobs.items()}

    rounds = [one_round() for _ in range(ROUNDS)]
    for model, what in (("small", "a step that the host bounds"),
                        ("large", "a step that the GPU bounds")):
        compare(report, what, [{name: each[name][model] for name in each} for each in rounds])
    rig.finish(jobs["recording"])
    report.equal("events lost", rig.lost("recording"), 0)
