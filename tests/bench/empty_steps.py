"""empty_steps.py COLLECTIVES PAUSE: a rank whose steps do almost nothing, so that tracing shows.

It has as many phases in a step as fine_tune.py, and prints the least processor time that it has
needed for one. With a pause in each step, it also says `lap` twice.
"""

import os
import sys
import time

import torch
import torch.distributed as dist

COLLECTIVES, PAUSE = int(sys.argv[1]), float(sys.argv[2])
STEPS, BATCH = 120 if PAUSE else 600, 20


def main():
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    marks = []
    for step, batch in enumerate(torch.utils.data.DataLoader(torch.ones(STEPS, 1))):
        model(batch).sum().backward()
        for _ in range(COLLECTIVES - 1):
            dist.all_reduce(batch)
        optimizer.step()
        if PAUSE:
            time.sleep(PAUSE)
            if step in (BATCH, STEPS - BATCH) and not dist.get_rank():
                print("lap", flush=True)
        if not step % BATCH:
            marks.append(time.process_time())
    if not dist.get_rank():
        print("least", min(after - before for before, after in zip(marks, marks[1:])) / BATCH)
    sys.stdout.flush()
    dist.barrier()
    # Gloo's threads free the last tensors under the GIL, and abort if Python has begun to end.
    os._exit(0)


main()
