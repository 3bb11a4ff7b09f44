"""Checks gputrace on a machine with an NVIDIA GPU, and writes a report that can be sent on.

It needs only Python's standard library, and no FUSE, MPI or network.
Exit status: 0 if every check passed, 1 if one failed, 77 if there is no GPU to check on.
"""

import argparse
import ctypes
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Callable, Dict, Optional, Tuple

import cost_parts
import cuda_parts
import device_parts
import framework_parts
import nccl_parts
from rig import Report, Rig, Skipped

Part = Callable[[Rig, Report], None]
NO_GPU = 77
CUDA_ERROR_NO_DEVICE, CUDA_ERROR_STUB_LIBRARY = 100, 34
WHOLE_S = 470
# With the seconds after which each is given up, so that one that hangs leaves time for the rest.
PARTS: Dict[str, Tuple[Part, int]] = {part.__name__: (part, limit) for part, limit in [
    (cuda_parts.counts, 20), (cuda_parts.windows, 20), (cuda_parts.attach, 20),
    (cuda_parts.stuck, 25), (cuda_parts.opencl, 20),
    (device_parts.devices, 25), (device_parts.counters, 30),
    (nccl_parts.nccl, 30), (nccl_parts.nccl_graph, 20), (nccl_parts.nccl_hangs, 140),
    (nccl_parts.nccl_attach, 50),
    (framework_parts.torch_profiler, 60), (framework_parts.torch_compile, 90),
    (framework_parts.torchrun, 45), (framework_parts.torch_phases, 40),
    (framework_parts.jax_profiler, 40),
    (cost_parts.launch_cost, 60), (cost_parts.nccl_cost, 50), (cost_parts.training_cost, 120),
]}


def why_no_gpu() -> Optional[str]:
    """Any other trouble with the driver is a failure, which the parts will show."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return str(error)
    absent = driver.cuInit(0) in (CUDA_ERROR_NO_DEVICE, CUDA_ERROR_STUB_LIBRARY)
    return "the driver finds no device" if absent else None


def describe_machine(build: Path, report: Report) -> None:
    commands = [[str(build / "bin/gputrace"), "--version"],
                ["nvidia-smi", "--format=csv,noheader", "--query-gpu=name,driver_version"],
                [sys.executable, "-c", "import importlib.metadata as m; print(*sorted("
                 "f'{d.name} {d.version}' for d in m.distributions() if d.name in ('torch', 'jax')"
                 " or 'nccl' in d.name or 'cupti' in d.name), sep=', ')"]]
    report.say(f"{platform.platform()}, {os.cpu_count()} cores")
    for command in commands:
        if shutil.which(command[0]):
            report.say(subprocess.run(command, capture_output=True, text=True,
                                      check=False).stdout.strip())


def run_part(part: Part, rig: Rig, report: Report) -> None:
    began, failed = time.monotonic(), report.failed
    report.say(f"\n{part.__name__}: {part.__doc__}")
    try:
        rig.start_daemon()
        part(rig, report)
    except Skipped as reason:
        report.skip(str(reason))
    except Exception as error:  # whatever it was, the other parts must still run
        report.note(False, f"the part broke off: {error!r}")
        report.keep(traceback.format_exc())
    finally:
        logs = rig.close()
    report.keep(logs)
    if report.failed > failed:
        print(logs[-2000:], end="")
    report.say(f"      ({time.monotonic() - began:.0f} s)")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that `make gpu-programs` filled")
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--report", type=Path, default=Path("gputrace-gpu-report.txt"))
    parser.add_argument("--on-double", action="store_true",
                        help="run on the tests' double of the driver, to check the check")
    options = parser.parse_intermixed_args()
    if set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if not (options.build / "tests/gpu/known").exists():
        parser.error(f"{options.build} lacks the programs: run `make gpu-programs`, with nvcc")
    reason = None if options.on_double else why_no_gpu()
    if reason:
        print(f"Nothing was checked, as there is no NVIDIA GPU here: {reason}", file=sys.stderr)
        return NO_GPU
    build, end = options.build.resolve(), time.monotonic() + WHOLE_S
    with options.report.open("w", encoding="utf-8") as file:
        report = Report(file)
        describe_machine(build, report)
        for part, limit in (PARTS[name] for name in options.parts or PARTS):
            deadline = end if options.on_double else min(end, time.monotonic() + limit)
            with tempfile.TemporaryDirectory(prefix="gputrace-gpu-") as folder:
                run_part(part, Rig(build, Path(folder), options.on_double, deadline), report)
        report.say(f"\n{report.passed} passed, {report.failed} failed, {report.skipped} skipped")
    print(f"The report is in {options.report}")
    return 1 if report.failed else 0


if __name__ == "__main__":
    sys.exit(main())
