"""shapes.py SHAPE [slow]: one way to train in parallel. If slow, rank 1 lingers in its model."""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
STEPS, WIDTH = 12, 48


def linger():
    time.sleep(0.1)


def work():
    """Takes as long on every rank, however few processors they share."""
    time.sleep(0.05)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, values):
        values = self.first(values)
        work()
        if RANK == 1 and "slow" in sys.argv:
            linger()
        return self.second(values)


def batch():
    return torch.ones(4, WIDTH)


def train(model, optimizer=None, after_backward=lambda: None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0)
    for _ in range(STEPS):
        model(batch()).sum().backward()
        after_backward()
        optimizer.step()
        optimizer.zero_grad()


def mesh():
    return dist.device_mesh.init_device_mesh("cpu", (SIZE,))


def accumulation():
    model = DistributedDataParallel(Model(), find_unused_parameters=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for _ in range(STEPS):
        with model.no_sync():
            model(batch()).sum().backward()
        model(batch()).sum().backward()
        optimizer.step()


def until_told():
    model, is_told = DistributedDataParallel(Model()), torch.zeros(1)
    while not is_told:
        train(model)
        print("training", flush=True)
        is_told += os.path.exists("enough")
        dist.all_reduce(is_told)
    dist.barrier()
    # Gloo's threads free the last tensors under the GIL, and abort if Python has begun to end.
    os._exit(0)


def by_hand():
    def add_up():
        for pending in [dist.all_reduce(part.grad, async_op=True) for part in model.parameters()]:
            pending.wait()

    model = Model()
    train(model, after_backward=add_up)


def by_futures():
    def add_up():
        torch.futures.wait_all([dist.all_reduce(part.grad, async_op=True).get_future()
                                for part in model.parameters()])

    model = Model()
    train(model, after_backward=add_up)


def gradient_hook():
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

    model = DistributedDataParallel(Model())
    model.register_comm_hook(None, fp16_compress_hook)
    train(model)


def zero():
    from torch.distributed.optim import ZeroRedundancyOptimizer

    model = DistributedDataParallel(Model())
    train(model, ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0))


def fsdp():
    from torch.distributed.fsdp import fully_shard

    model, ranks = Model(), mesh()
    for module in model.first, model.second, model:
        fully_shard(module, mesh=ranks)
    train(model)


def tensor_parallel():
    from torch.distributed.tensor import parallel

    train(parallel.parallelize_module(Model(), mesh(), {"first": parallel.ColwiseParallel(),
                                                        "second": parallel.RowwiseParallel()}))


def pipeline():
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

    model = Model()
    schedule = ScheduleGPipe(PipelineStage(model, RANK, SIZE, torch.device("cpu")), 4,
                             loss_fn=nn.functional.mse_loss)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for _ in range(STEPS):
        schedule.step(*[batch()] * (RANK == 0), target=batch() if RANK == SIZE - 1 else None)
        optimizer.step()


def ring():
    def pass_on():
        for pending in dist.batch_isend_irecv([dist.P2POp(dist.isend, batch(), (RANK + 1) % SIZE),
                                               dist.P2POp(dist.irecv, batch(), (RANK - 1) % SIZE)]):
            pending.wait()

    train(Model(), after_backward=pass_on)


dist.init_process_group("gloo")
globals()[sys.argv[1]]()
dist.barrier()
dist.destroy_process_group()
