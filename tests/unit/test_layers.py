"""Each folder includes only what docs/architecture.md allows it."""

import re
from fnmatch import fnmatch

import pytest

from harness import SOURCE

# A header that matches the key may be included only from these places, besides its own folder.
USERS = {
    "agent/core/*": ["agent/*"],
    "agent/hook/*": ["agent/*"],
    "agent/markers/*": ["agent/*"],
    "agent/timing/*": ["agent/*"],
    "agent/faults/faults.h": ["agent/*"],
    "agent/cuda/cuda.h": ["agent/attach/*"],
    "agent/cuda/follow.h": ["agent/nccl/*"],
    "agent/cuda/loaded.h": ["agent/nccl/*"],
    "fs/inspect/*": ["fs/attach/*"],
    "lib/*": ["lib/*", "fs/*"],
}
LIBRARY_USERS = {
    "urcu*": ["agent/*"],
    "zstd*": ["lib/*"],
    "sqlite3*": ["lib/export/*"],
    "libiberty/*": ["lib/text/demangle.c"],
    "fuse*": ["fs/daemon/*"],
    "elfutils/*": ["fs/inspect/*"],
    "*curses*": ["fs/top/*"],
    "mpi.h": ["agent/mpi/*", "fs/relay/*"],
    "CL/*": ["agent/opencl/*"],
    "cuda*": ["agent/cuda/*"],
    "cupti*": ["agent/cuda/*"],
    "nvtx3/*": ["agent/nvtx/*"],
    "hip/*": ["agent/hip/*"],
    "hsa/*": ["agent/hsa/*"],
}


def folder(path):
    return path.split("/")[:2]


def matches(path, patterns):
    return any(fnmatch(path, pattern) for pattern in patterns)


def may_include(file, header):
    if header.startswith("<"):
        return all(matches(file, users) for library, users in LIBRARY_USERS.items()
                   if fnmatch(header.strip("<>"), library))
    header = header.strip('"')
    if folder(file) == folder(header):
        return True
    if file.startswith("agent/") and header.startswith("lib/"):
        return header.startswith("lib/abi/")
    if file.startswith("agent/core/") and not header.startswith("agent/markers/"):
        return False
    return any(fnmatch(header, owned) and matches(file, users) for owned, users in USERS.items())


def test_the_product_keeps_to_the_rules():
    includes = [(str(path.relative_to(SOURCE)), header)
                for top in ("lib", "agent", "fs") for path in (SOURCE / top).rglob("*")
                if path.suffix in (".c", ".h", ".def")
                for header in re.findall(r'^#\s*include (["<]\S+)', path.read_text(), re.M)]
    assert len(includes) > 1000
    assert [pair for pair in includes if not may_include(*pair)] == []


@pytest.mark.parametrize("file, header", [
    ("agent/core/emit.c", '"agent/timing/call.h"'),
    ("agent/hip/copy.c", '"agent/attach/hooks.h"'),
    ("agent/hip/copy.c", '"lib/base/buffer.h"'),
    ("lib/base/io.c", '"fs/cli/common/cli.h"'),
    ("lib/base/io.c", "<fuse_lowlevel.h>"),
    ("fs/cli/run.c", '"fs/daemon/session/session.h"'),
    ("fs/cli/run.c", '"tests/unit/unit.h"'),
])
def test_a_breach_is_seen(file, header):
    assert not may_include(file, header)
