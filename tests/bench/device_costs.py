"""What the daemon pays for reading devices and counters."""

import time
from pathlib import Path

from harness import APPS, Node
from measure import cpu_seconds, show
from nvml import Gpus
from scripted import do

SECONDS = 10


def children(pid):
    return [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()
            if "gputrace-devices" in Path(f"/proc/{child}/cmdline").read_text()]


def devices(_, rounds):
    """Percent of a core, beside one idle process, with 8 GPUs on the double of NVML"""
    with Node() as plain, Node() as gpus, Node() as counting:
        gpus.env.update(Gpus(gpus.dir / "gpus", 8).env)
        for node in plain, gpus, counting:
            node.start_daemon()
            session = node.new_session("s1")
            do(session.launch(APPS / "counted", start=True), "join")
            assert len(session.table("devices")) == (8 if node is gpus else 1)
        session.ctl("count task-clock page-faults context-switches cpu-migrations")
        pids = [plain.daemon.pid, gpus.daemon.pid, *children(gpus.daemon.pid), counting.daemon.pid]
        samples = []
        for _ in range(rounds):
            before = [cpu_seconds(pid) for pid in pids]
            time.sleep(SECONDS)
            samples.append([100 * (cpu_seconds(pid) - then) / SECONDS
                            for pid, then in zip(pids, before)])
    show("the daemon without devices", [row[0] for row in samples], "%")
    show("added by devices", [row[1] - row[0] for row in samples], "%", at_most=0.1)
    show("gputrace-devices", [row[2] for row in samples], "%")
    show("added by 4 counters every 100 ms", [row[3] - row[0] for row in samples], "%")
