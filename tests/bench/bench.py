"""`make bench`: gputrace beside its peers. docs/performance.md has the method."""

import argparse
import os
import platform
import re
import sys
from pathlib import Path

import cluster_costs
import daemon_costs
import device_costs
import job_costs
import python_costs
import report_costs
import scale_costs
import site_costs
import stack_costs
import step_costs
import why_accuracy
import why_programs
import training_costs
from measure import bench_node

PARTS = {part.__name__: part for part in (
    job_costs.mark, job_costs.mark_from_buffer, job_costs.pingpong, job_costs.idle_call,
    job_costs.launch, job_costs.lammps, job_costs.lammps_long, job_costs.gromacs, job_costs.clpeak,
    job_costs.process_start, job_costs.attach, site_costs.sites, python_costs.python,
    daemon_costs.drain, daemon_costs.views, daemon_costs.control,
    daemon_costs.growth, daemon_costs.exports, report_costs.report, cluster_costs.many_nodes,
    cluster_costs.many_nodes_graph,
    scale_costs.ten_times, scale_costs.large_tables, scale_costs.short_processes,
    stack_costs.stacks_pause, stack_costs.stacks_64_ranks, stack_costs.sampling,
    stack_costs.sampling_bias,
    why_accuracy.why_planted, why_programs.why_programs, why_programs.why_speed,
    why_programs.why_many_nodes,
    step_costs.lammps_why, step_costs.window_growth, step_costs.slowdowns,
    device_costs.devices, training_costs.training, cluster_costs.three_nodes)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("parts", nargs="*", help=" ".join(PARTS))
    options = parser.parse_args()
    for unknown in set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown}; the parts are {' '.join(PARTS)}")

    sys.stdout.reconfigure(line_buffering=True)
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
          f"load {os.getloadavg()[0]:.1f}. Medians of {options.rounds} rounds, then their range.")
    for name in options.parts or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}")
        with bench_node() as node:
            PARTS[name](node, options.rounds)


if __name__ == "__main__":
    main()
