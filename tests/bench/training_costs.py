"""What recording costs a real training job, beside torch.profiler."""

import json
import os
import statistics
import time
from pathlib import Path

from harness import BUILD, GPUTRACE, SOURCE, torchrun_options
from measure import family_seconds, fresh_session, judge, show

HERE = Path(__file__).parent
ENV = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
RECORD = "start\nsample 20"  # as `gputrace run torchrun` does
MOST_ROUNDS = 3  # a step takes a second
EMPTY_ROUNDS = 7  # each is a small difference of two noisy times


def python_with_trainer(node):
    if "GPUTRACE_TORCH_PYTHON" in os.environ:
        return os.environ["GPUTRACE_TORCH_PYTHON"]
    folder = BUILD / "tests/bench/torch"
    if not (folder / "ready").exists():
        node.run([SOURCE / "tests/stacks/torch/install.sh", folder], timeout=None)
    node.run([folder / "python/bin/pip", "install", "transformers", "accelerate"], timeout=None)
    return folder / "python/bin/python"


def torchrun(python, script, *arguments):
    return [python, "-m", "torch.distributed.run", *torchrun_options(2), HERE / script, *arguments]


def agent_seconds(node, python, collectives):
    """The processor time that recording adds to a rank's step."""
    def least(*launch):
        job = [*launch, *torchrun(python, "empty_steps.py", collectives, 0)]
        return float(node.run(job, env=ENV).stdout.split("least")[1])

    with fresh_session(node) as session:
        return least(GPUTRACE, "-s", session.name, "launch", "--start") - least()


def share_outside(node, python):
    """Of a processor, for recording and sampling steps of 100 ms, once the symbols are read."""
    with fresh_session(node) as session:
        session.ctl(RECORD)
        job = session.launch(*torchrun(python, "empty_steps.py", 8, 0.1), env=ENV)
        looks = []
        for _ in range(2):
            job.expect("lap")
            looks.append((time.monotonic(), family_seconds(node.daemon.pid)))
        job.finish()
    return (looks[1][1] - looks[0][1]) / (looks[1][0] - looks[0][0])


def training(node, rounds):
    """distilgpt2 under Hugging Face's Trainer on two ranks, with everything recorded and sampled"""
    python, rounds = python_with_trainer(node), min(rounds, MOST_ROUNDS)
    with fresh_session(node) as session:
        job = session.launch(*torchrun(python, "fine_tune.py", rounds),
                             env=ENV | {"SESSION": str(session.path), "RECORD": RECORD})
        times = json.loads(job.expect("times").split(None, 1)[1])
        job.finish()
        steps = rounds * times["steps"]
        stored = sum(path.stat().st_size for path in node.store.rglob("*.blocks")) / steps
        collectives = round(len(session.events("coll", rank=0)) / steps)
    step = show("a step, stopped", times["seconds"]["stopped"], "s")
    longer = {}
    for kind in "recorded", "profiled":
        pairs = zip(times["seconds"][kind], times["seconds"]["stopped"])
        longer[kind] = show(f"longer when {kind}", [100 * (a / b - 1) for a, b in pairs], "%")
    added = [1e6 * agent_seconds(node, python, collectives) for _ in range(EMPTY_ROUNDS)]
    agent = show(f"in a rank, for {collectives} collectives", added, "us a step") / 1e6
    outside = share_outside(node, python)
    judge("of this step", 100 * agent / step, "%", at_most=0.5)
    judge("of a step of 100 ms", 100 * agent / 0.1, "%", at_most=0.5)
    judge("of torch.profiler's cost", 100 * agent / step / longer["profiled"], "times",
          at_most=0.05)
    judge("the daemon and its sampler", 100 * outside, "% of a core")
    profiled = 2 * statistics.median(times["trace_bytes"])
    judge("stored", stored / 1e3, "kB a step")
    judge("torch.profiler's traces", profiled / 1e3, "kB a step")
    judge("of torch.profiler's size", stored / profiled, "times", at_most=0.05)
