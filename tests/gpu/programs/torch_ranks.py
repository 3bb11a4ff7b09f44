"""One of two ranks under torchrun: torch_ranks.py GPUTRACE-COMMAND.

After ten all-reduces, rank 1 stays out of another until `hang` has a verdict, and prints that.
"""

import os
import subprocess
import sys
import time

import torch
import torch.distributed as distributed

PATIENCE_S = 15


def await_verdict(command: str) -> str:
    deadline = time.monotonic() + PATIENCE_S
    while True:
        verdict = subprocess.check_output([command, "cat", "hang"], text=True)
        if not verdict.startswith("none") or time.monotonic() > deadline:
            return verdict
        time.sleep(0.2)


def main() -> None:
    rank = int(os.environ["RANK"])
    # NCCL lets ranks share a GPU only if it takes them to be on different hosts.
    os.environ["NCCL_HOSTID"] = f"host-{rank}"
    distributed.init_process_group("nccl", device_id=torch.device("cuda", 0))
    values = torch.ones(1 << 20, device="cuda")
    for _ in range(10):
        distributed.all_reduce(values)
    torch.cuda.synchronize()
    if rank == 1:
        print(await_verdict(sys.argv[1]), flush=True)
    distributed.all_reduce(values)
    assert values.eq(2 ** 11).all()
    distributed.destroy_process_group()


main()
