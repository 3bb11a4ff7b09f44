"""Two ranks use what a tracer could break, and each prints what came of it as JSON."""

import gc
import hashlib
import io
import json
import os

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset

STEPS = 6


def communicate(rank):
    pair = dist.new_group([0, 1], group_desc="pair")
    values = torch.full((100,), rank + 1.0)
    dist.all_reduce(values, dist.ReduceOp.MAX, pair)
    dist.broadcast(values.double(), 1, pair)
    dist.reduce(values.long(), 1, dist.ReduceOp.MIN, pair)
    dist.all_gather([torch.empty(100), torch.empty(100)], values, pair)
    dist.all_to_all_single(torch.empty(100), values, group=pair)
    dist.barrier(pair)
    if rank == 0:
        dist.send(values[:25], 1, pair, tag=7)
        dist.recv(values[:50], group=pair, tag=8)
    else:
        dist.recv(values[:25], 0, pair, tag=7)
        dist.isend(values[:50], 0, pair, tag=8).wait()
    dist.all_reduce(values, group=pair, async_op=True).wait()
    return values


def fail_in_backward():
    weights = torch.ones(1, requires_grad=True)
    loss = (weights * weights).sum()
    loss.backward()
    try:
        loss.backward()
    except RuntimeError as error:
        return str(error)


def compiled(values):
    dist.all_reduce(values)
    return values.sin()


def train(model, workers):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = TensorDataset(torch.randn(STEPS // 2 * 4, 8))
    for batch, in DataLoader(data, 4, num_workers=1, multiprocessing_context=workers):
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    results = [communicate(dist.get_rank())]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    train(model, "spawn" if dist.get_rank() else "fork")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        train(model, "fork")
    error = fail_in_backward()
    gc.collect()
    results += [torch.compile(compiled, backend="eager", fullgraph=True)(torch.randn(5))]
    torch.save(model.state_dict(), io.BytesIO())
    digest = hashlib.sha256()
    for tensor in [*results, *model.parameters()]:
        digest.update(tensor.detach().numpy().tobytes())
    os.write(1, json.dumps({
        "rank": dist.get_rank(), "digest": digest.hexdigest(), "error": error,
        "profile": {event.key: event.count for event in profile.key_averages()},
    }).encode() + b"\n")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
