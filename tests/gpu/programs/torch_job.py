"""PyTorch jobs: torch_job.py MODE. Each prints what it saw, as a line of JSON.

Work that the check counts stands between the NVTX marks `NAME begins` and `NAME ends`.
"""

import contextlib
import json
import statistics
import sys
import time
from typing import Callable, Dict, Iterator, List

import torch

Work = Callable[[], object]
STEPS = 20
RESUMING_S = 1.0  # gputrace takes CUPTI back well within this


@contextlib.contextmanager
def marked(name: str) -> Iterator[None]:
    torch.cuda.synchronize()
    torch.cuda.nvtx.mark(f"{name} begins")
    yield
    torch.cuda.synchronize()
    torch.cuda.nvtx.mark(f"{name} ends")


def repeat(work: Work) -> None:
    for _ in range(STEPS):
        work()
    torch.cuda.synchronize()


def profiled_kernels(work: Work) -> List[float]:
    """The kernels' times in ns, as torch.profiler gives them."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        repeat(work)
    profile.export_chrome_trace("torch.json")
    with open("torch.json", encoding="utf-8") as trace:
        events = json.load(trace)["traceEvents"]
    return [event["dur"] * 1000 for event in events if event.get("cat") == "kernel"]


def products() -> Work:
    matrix = torch.rand(4096, 4096, device="cuda")
    return lambda: torch.relu(matrix @ matrix).sum()


def around_profiler() -> object:
    """The same work before, under and after torch.profiler, twice over."""
    work = products()
    repeat(work)
    profiles = []
    for turn in range(2):
        with marked(f"plain {turn}"):
            repeat(work)
        profiles.append(profiled_kernels(work))
        time.sleep(RESUMING_S)
    with marked("plain 2"):
        repeat(work)
    return profiles


def compiled() -> object:
    """Triton's kernels, replayed from CUDA graphs."""
    matrix = torch.rand(1024, 1024, device="cuda")
    function = torch.compile(lambda x: (torch.sin(x @ x) * 2).sum(0), mode="reduce-overhead",
                             fullgraph=True)
    repeat(lambda: function(matrix))
    with marked("compiled"):
        repeat(lambda: function(matrix))
    return {"result": function(matrix).tolist(),
            "kernels": profiled_kernels(lambda: function(matrix))}


def training_step(width: int, batch: int) -> Work:
    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.rand(batch, 512, width, device="cuda", dtype=torch.bfloat16)

    def step() -> None:
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()

    return step


def step_ns(step: Work) -> float:
    def timed() -> float:
        start = time.perf_counter_ns()
        repeat(step)
        return (time.perf_counter_ns() - start) / STEPS

    return statistics.median(timed() for _ in range(3))


def train() -> object:
    """Times a step that the host bounds and one that the GPU does, for each line of input."""
    steps = {"small": training_step(256, 2), "large": training_step(1024, 32)}
    for order in sys.stdin:
        times: Dict[str, float] = {}
        for name, step in steps.items():
            with torch.profiler.profile() if "profile" in order else contextlib.nullcontext():
                times[name] = step_ns(step)
        print(json.dumps(times), flush=True)
    return None


torch.manual_seed(0)
MODES = {mode.__name__: mode for mode in (around_profiler, compiled, train)}
print(json.dumps(MODES[sys.argv[1]]()))
