"""torchrun, but its ranks are forked once PyTorch is imported, which saves much time."""

import sys

import torch._dynamo  # noqa: F401
from torch.distributed import run

run.main(["--start-method=fork", "--run-path", *sys.argv[1:]])
