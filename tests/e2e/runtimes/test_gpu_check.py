"""`make test-gpu` itself, on the double, so that no part that can run here first runs on a GPU."""

import sys

import pytest

import cuda_parts
from gpu_check import check
from harness import BUILD, SOURCE
from scripted import built


def run_check(node, *words, **env):
    built(BUILD / "tests/gpu/known", "nvcc")
    return node.run([sys.executable, "-BS", SOURCE / "tests/gpu/check.py", BUILD, *words],
                    env={"GPUTRACE_CHECK_ROUNDS": "1", **env}, check=False)


@pytest.mark.parametrize("part", [cuda_parts.counts, cuda_parts.windows, cuda_parts.stuck,
                                  cuda_parts.opencl])
def test_part(part):
    check(part)


def test_attach_part():
    check(cuda_parts.attach)


def test_it_counts_skips_apart_and_writes_a_report(bare_node):
    done = run_check(bare_node, "--on-double", "torchrun", "launch_cost")
    assert done.returncode == 0, done.stdout + done.stderr
    report = (bare_node.dir / "gputrace-gpu-report.txt").read_text()
    assert "1 passed, 0 failed, 2 skipped" in report and "cuda: using" in report
    assert [line.split()[0] for line in report.splitlines() if " us " in line] == [
        "bare", "stopped", "kernels-only", "recording"]


def test_a_part_that_fails_does_not_stop_the_next(bare_node):
    done = run_check(bare_node, "--on-double", "counts", "opencl", CUPTI_DOUBLE_REFUSAL="39")
    assert done.returncode == 1
    assert "FAIL  kernels: {}" in done.stdout and "ok    copies: [('h2d'" in done.stdout


def test_it_tells_no_gpu_from_a_failure(bare_node):
    done = run_check(bare_node, "counts", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 77 and "no NVIDIA GPU here" in done.stderr
    driver_that_fails = str(BUILD / "tests/doubles/cupti")
    done = run_check(bare_node, "counts", LD_LIBRARY_PATH=driver_that_fails)
    assert done.returncode == 1 and "the part broke off" in done.stdout
