"""A pytest plugin: with CI=true, a test that skips for want of a package or a part fails."""

import os
import re

import pytest

# What installing cannot mend: a sanitizer's limits, and the machine's rights and hardware.
EXCUSES = re.compile(r"sanitizer|\broot\b|namespace|32-bit program|machine has an? .*GPU")


def refuse_skip(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not EXCUSES.search(reason):
            report.outcome, report.longrepr = "failed", f"CI must run this test. {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    refuse_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    refuse_skip((yield).get_result())
