"""Interleaved rounds, and how their results are printed."""

import contextlib
import os
import statistics
import time
from pathlib import Path

from harness import Node
from turns import family, rotations


def interleaved(rounds, **contenders):
    """Runs each in turn, starting with another one each round. Gives each one's samples."""
    samples = {name: [] for name in contenders}
    for name in rotations(contenders, rounds):
        samples[name].append(contenders[name]())
    return samples


def repeated(rounds, one_round):
    """Each round gives its figures by name. This gives each name's figures."""
    results = [one_round() for _ in range(rounds)]
    return {name: [result[name] for result in results] for name in results[0]}


def show(label, samples, unit="", at_most=None, at_least=None):
    """Prints the median, the range and the verdict on a target, and returns the median."""
    median = statistics.median(samples)
    spread = f"{min(samples):.4g} to {max(samples):.4g}" if len(samples) > 1 else ""
    verdict = ""
    if at_most is not None:
        verdict = f"{'met' if median <= at_most else 'MISSED'}: at most {at_most:g}"
    if at_least is not None:
        verdict = f"{'met' if median >= at_least else 'MISSED'}: at least {at_least:g}"
    print(f"  {label:<36} {median:9.4g} {unit:<12} {spread:<19} {verdict}".rstrip())
    return median


def judge(label, value, unit="", **target):
    show(label, [value], unit, **target)


def seconds_of(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def cpu_seconds(pid):
    """Of all the process's threads, ended ones too. The number is clock_getcpuclockid's."""
    return time.clock_gettime(~pid << 3 | 2)


def family_seconds(pid):
    """Of the process and all below it. Those that have ended count to the nearest tick."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[13:15]
    seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    for member in family(pid):
        with contextlib.suppress(OSError):
            seconds += cpu_seconds(member)
    return seconds


def megabytes_of(pid, *keys):
    """The sum of these lines of the process's status."""
    fields = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return sum(int(fields[key].split()[0]) for key in keys) * 1024 / 1e6


def private_megabytes(pid):
    """Resident memory apart from the shared rings and pages."""
    return megabytes_of(pid, "RssAnon", "RssFile")


@contextlib.contextmanager
def bench_node():
    """As the tests' node, but with ranks that spin on cores of their own, as a real job's do."""
    with Node() as node:
        node.env.update(
            OMPI_MCA_mpi_yield_when_idle="0", OMPI_MCA_hwloc_base_binding_policy="hwthread"
        )
        node.start_daemon()
        yield node


@contextlib.contextmanager
def fresh_session(node):
    """A session that has lost nothing by the time it is removed."""
    session = node.new_session("bench")
    yield session
    session.ctl("stop")
    assert session.status()["lost"] == 0, session.read("status")
    session.path.rmdir()
