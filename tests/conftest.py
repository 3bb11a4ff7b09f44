"""Fixtures for every test, and the closing line that counts them."""

import signal

import pytest

from harness import Node

pytest_plugins = ["skips_in_ci"]
pytest.register_assert_rewrite("stacks")


@pytest.fixture
def node():
    """A daemon with a real mount, in a private root."""
    with Node() as started:
        started.start_daemon()
        yield started


@pytest.fixture
def bare_node():
    """A private root where no daemon runs yet."""
    with Node() as made:
        yield made


@pytest.fixture
def session(node):
    """A new session, in state `ready`."""
    return node.new_session("s1")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """A timeout that makes a write to the mount fail can get lost with that error, and pass."""
    report = (yield).get_result()
    timer_runs = signal.getitimer(signal.ITIMER_REAL)[0] > 0
    if call.when == "setup":
        item.has_timer = timer_runs
    elif call.when == "call" and report.passed and item.has_timer and not timer_runs:
        report.outcome, report.longrepr = "failed", "it ran into the timeout"


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput"):
        return

    def count(*outcomes):
        return sum(len(reporter.stats.get(outcome, [])) for outcome in outcomes)

    print(f"{count('passed')} passed, {count('failed', 'error')} failed, "
          f"{count('skipped')} skipped")
