"""Runs the parts of `make test-gpu` on the double."""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE
from rig import Report, Rig, Skipped


@contextlib.contextmanager
def rig_on_double(nccl=None, **env):
    """`nccl` is a folder with another libnccl.so.2 than the toolkit's."""
    with tempfile.TemporaryDirectory(prefix="gputrace-test-") as folder:
        rig = Rig(BUILD, Path(folder), True, time.monotonic() + 1.4 * PATIENCE)
        rig.env.update(env, POCL_CACHE_DIR=str(BUILD / "tests/pocl-cache"))
        if nccl:
            rig.env["LD_LIBRARY_PATH"] = f"{nccl}:{rig.env['LD_LIBRARY_PATH']}"
        try:
            rig.start_daemon()
            yield rig
        except Skipped as reason:
            pytest.skip(str(reason))
        finally:
            print(rig.close())


def check(part, *arguments, **options):
    report = Report(io.StringIO())
    with rig_on_double(**options) as rig:
        part(rig, report, *arguments)
    assert report.passed and not report.failed, report.file.getvalue()
