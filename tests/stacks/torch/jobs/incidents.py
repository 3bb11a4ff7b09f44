"""incidents.py INCIDENT...: trains, with one thing wrong on rank 1 in each attempt."""

import datetime
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])
ATTEMPT = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))
INCIDENT = sys.argv[1 + ATTEMPT] if RANK == 1 else None
STEPS, BAD_STEP = 8, 4


def read_shard():
    print("stuck", flush=True)
    with open("gate", encoding="ascii") as gate:
        gate.read()


def decode():
    time.sleep(0.3)


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        if INCIDENT == "slow_loader":
            decode()
        if INCIDENT == "stuck_loader" and index == BAD_STEP:
            read_shard()
        return torch.ones(8)


def check(step):
    if INCIDENT == "exception" and step == BAD_STEP:
        raise ValueError("the batch is bad")


def add_up(step):
    is_mismatched = sys.argv[1 + ATTEMPT] == "mismatch" and step == BAD_STEP
    work = dist.all_reduce(torch.ones(512 if is_mismatched and RANK else 256), async_op=True)
    if is_mismatched and not RANK:
        signal.pause()  # gloo aborts it while it is in no call
    work.wait()


def await_sampler():
    """It first reads PyTorch's symbols, which on a busy machine may outlast this short job."""
    while "await_sampler" not in Path(os.environ["SESSION"], "profile").read_text():
        time.sleep(0.1)


def main():
    store, rank, size = next(dist.rendezvous("env://"))
    dist.init_process_group("gloo", store=dist.PrefixStore(str(ATTEMPT), store), rank=rank,
                            world_size=size, timeout=datetime.timedelta(minutes=2))
    if INCIDENT == "slow_loader":
        await_sampler()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(Samples(), num_workers=1, multiprocessing_context="fork")
    for step, batch in enumerate(loader):
        check(step)
        model(batch).sum().backward()
        optimizer.step()
        add_up(step)
    dist.destroy_process_group()


main()
