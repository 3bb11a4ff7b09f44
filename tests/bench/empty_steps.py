"""One rank of a job whose steps do almost nothing, so that the cost of tracing shows.

It has as many phases and collectives in a step as fine_tune.py, and prints the least processor time
that a rank has needed for one.
"""

import sys
import time

import torch
import torch.distributed as dist

STEPS, BATCH = 600, 20


def main():
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    marks = []
    for step, batch in enumerate(torch.utils.data.DataLoader(torch.ones(STEPS, 1))):
        model(batch).sum().backward()
        for _ in range(int(sys.argv[1]) - 1):
            dist.all_reduce(batch)
        optimizer.step()
        if not step % BATCH:
            marks.append(time.process_time())
    if not dist.get_rank():
        print("least", min(after - before for before, after in zip(marks, marks[1:])) / BATCH)
    dist.destroy_process_group()


main()
