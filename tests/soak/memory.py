"""Whether the processes that last a whole soak stay the same size."""

import collections
import statistics

from harness import proc_status

# Ended processes are listed, and logged, up to limits that a soak does not reach.
SLACK_KIB, SLACK_SHARE = 512, 0.05


class Memory:
    def __init__(self, pids):
        self.pids = pids
        self.samples = collections.defaultdict(list)

    def sample(self):
        for name, pid in self.pids.items():
            self.samples[name].append(int(proc_status(pid)["RssAnon"].split()[0]))

    def check(self):
        """Compares the two eighths at the ends of the last half."""
        grown = []
        for name, samples in self.samples.items():
            half, eighth = len(samples) // 2, max(1, len(samples) // 8)
            before = statistics.median(samples[half:half + eighth])
            after = statistics.median(samples[-eighth:])
            print(f"{name}: {before:.0f} KiB halfway, and {after:.0f} KiB at the end")
            if after > before * (1 + SLACK_SHARE) + SLACK_KIB:
                grown.append(name)
        assert not grown, f"memory has grown: {grown}"
