"""Steps a program that runs tests/apps/cuda/script.h's loop."""

import pytest

from harness import APPS, BUILD, wait_until

DOUBLES = BUILD / "tests/doubles/cupti"
CUPTI = DOUBLES / "libcupti-double.so"
ON_DOUBLE = {"GPUTRACE_CUPTI": str(CUPTI)}
UNTIL_RELEASED, NO_TIMES, FAR_TIMES = -1, -2, -3  # in place of a kernel's length


def built(path, needs):
    if not path.exists():
        pytest.skip(f"{path.name} was not built: it needs {needs}")
    return path


def app(runtime):
    return built(APPS / runtime / "scripted", "the CUDA toolkit")


def logged(session, text):
    wait_until(lambda: text in session.read("log"), f"{text!r} in the log")


def do(job, *lines):
    """Runs each line to its end, and returns the last one's result."""
    for line in lines:
        job.say(line)
        result = int(job.expect("= ")[2:])
    return result
