"""What the tests of attach share."""

from collections import namedtuple
from pathlib import Path

from harness import APPS

ATTACH_APPS = APPS / "attach"
Mapping = namedtuple("Mapping", "span rights path")


def start(node, name, before=(), env=None, folder=ATTACH_APPS):
    """Starts a program of tests/apps/attach. OpenCL's loader finds no platform, and so is fast."""
    no_platforms = node.dir / "no-platforms"
    no_platforms.mkdir(exist_ok=True)
    job = node.spawn([*before, folder / name],
                     env={"OCL_ICD_VENDORS": str(no_platforms), **(env or {})})
    job.expect("ok")
    return job


def step(job, line=""):
    job.say(line)
    assert job.stdout.readline() == "ok\n"


def mappings(pid):
    rows = (line.split(None, 5) for line in Path(f"/proc/{pid}/maps").read_text().splitlines())
    return [Mapping(range(*(int(end, 16) for end in row[0].split("-"))), row[1], "".join(row[5:]))
            for row in rows]
