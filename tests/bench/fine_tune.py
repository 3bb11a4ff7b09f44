"""One rank's part in fine-tuning distilgpt2 with Hugging Face's Trainer: fine_tune.py ROUNDS.

A shared machine's speed drifts by more than gputrace costs. So each round has a few steps of each
kind, in turns, and rank 0 prints their times as JSON.
"""

import gc
import json
import os
import sys
import time
from pathlib import Path

import torch
import transformers

KINDS = ["stopped", "recorded", "profiled"]
STEPS, WARM_UP, TOKENS = 3, 2, 16
MODEL = "distilbert/distilgpt2"
TEXT = Path("/usr/share/common-licenses/GPL-3")


def await_samples():
    """A sampler first reads PyTorch's symbols, which a job pays for once and not in each turn."""
    profile = Path(os.environ["SESSION"], "profile")
    before = profile.read_text()
    while profile.read_text() == before:
        time.sleep(0.2)


def ctl(line):
    if os.environ["RANK"] == "0":
        Path(os.environ["SESSION"], "ctl").write_text(line)


class Turns(transformers.TrainerCallback):
    def __init__(self, rounds):
        self.kinds = [KINDS[(turn + turn // len(KINDS)) % len(KINDS)]
                      for turn in range(rounds * len(KINDS))]
        self.seconds = {kind: [] for kind in KINDS}
        self.trace_bytes = []
        self.profiler = self.began = None

    def begin(self, kind):
        if kind == "recorded":
            ctl(os.environ["RECORD"])
            await_samples()
        torch.distributed.barrier()
        self.began = time.perf_counter()
        if kind == "profiled":
            self.profiler = torch.profiler.profile()
            self.profiler.start()

    def end(self, kind):
        # The job stands still while its profile is gathered and written, so that counts.
        if kind == "profiled":
            trace = Path(f"trace{os.environ['RANK']}.json")
            self.profiler.stop()
            self.profiler.export_chrome_trace(str(trace))
            self.trace_bytes.append(trace.stat().st_size / STEPS)
        self.seconds[kind].append((time.perf_counter() - self.began) / STEPS)
        if kind == "recorded":
            ctl("sample off\nstop")
        self.profiler = None
        gc.collect()

    def on_step_end(self, _args, state, _control, **_more):
        turn, step = divmod(state.global_step - WARM_UP, STEPS)
        if not step and turn > 0:
            self.end(self.kinds[turn - 1])
        if not step and 0 <= turn < len(self.kinds):
            self.begin(self.kinds[turn])


def main():
    turns = Turns(int(sys.argv[1]))
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT.read_text()[:3000])["input_ids"]
    rows = [tokens[at:at + TOKENS] for at in range(0, len(tokens) - TOKENS, TOKENS)]
    trainer = transformers.Trainer(
        model=transformers.AutoModelForCausalLM.from_pretrained(MODEL),
        args=transformers.TrainingArguments(
            "model", use_cpu=True, ddp_backend="gloo", per_device_train_batch_size=1,
            max_steps=WARM_UP + STEPS * len(turns.kinds), save_strategy="no", report_to="none",
            disable_tqdm=True, ddp_find_unused_parameters=False),
        train_dataset=[{"input_ids": row, "labels": row} for row in rows], callbacks=[turns])
    trainer.train()
    if os.environ["RANK"] == "0":
        print("times", json.dumps({"seconds": turns.seconds, "trace_bytes": turns.trace_bytes,
                                   "steps": STEPS}))


main()
