"""What `report.html` costs to make and to open."""

from browser import Browser
from measure import cpu_seconds, judge, show
from reports import DAY, MARKUP, MINUTE, MOST_BYTES, export_report, made_session

# ranks, steps, seconds, and the name of a job that has too much of everything
JOBS = {"4 ranks, a minute": (4, 20000, MINUTE), "4 ranks, a day": (4, 20000, DAY),
        "8,192 ranks, a minute": (8192, 10, MINUTE), "8,192 ranks, a day": (8192, 10, DAY),
        "128 ranks, long names": (128, 300, MINUTE, MARKUP + "<" * 200)}


def report(node, rounds):
    """`export html` of made-up jobs, and chromium until it has painted every chart"""
    with Browser() as browser:
        for name, job in JOBS.items():
            session = made_session(node, "made", *job)
            print(f"  {name}: {session.status()['events']:,} events")
            before = cpu_seconds(node.daemon.pid)
            path = export_report(session)
            judge("making it", cpu_seconds(node.daemon.pid) - before, "s of CPU")
            judge("its size", path.stat().st_size / 1e6, "MB", at_most=MOST_BYTES / 1e6)
            before = browser.busy_seconds()
            show("opening it", [browser.open(path) for _ in range(rounds)], "s", at_most=2)
            judge("the page's process", (browser.busy_seconds() - before) / rounds, "s of CPU")
            session.path.rmdir()
