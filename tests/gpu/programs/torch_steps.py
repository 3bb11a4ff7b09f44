"""One of two ranks under torchrun, which trains with DistributedDataParallel over NCCL."""

import os

import torch
import torch.distributed as distributed

STEPS = 8


def main() -> None:
    # NCCL lets ranks share a GPU only if it takes them to be on different hosts.
    os.environ["NCCL_HOSTID"] = f"host-{os.environ['RANK']}"
    distributed.init_process_group("nccl", device_id=torch.device("cuda", 0))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in torch.utils.data.DataLoader(torch.ones(STEPS, 256)):
        model(batch.cuda()).sum().backward()
        optimizer.step()
    torch.cuda.synchronize()
    distributed.destroy_process_group()


main()
