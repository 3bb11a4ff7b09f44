"""The product's shape: ordered parts, no cycle of modules, and folders that are small."""

import graphlib
import posixpath
import re
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]

# Lowest first: a part may include only itself and those before it. A folder that is not named
# belongs to the part that holds it.
PARTS = """
    lib/abi lib/base lib/text lib/ctl lib/client lib/counters lib/nodes lib/store lib/jsonl
    lib/archive lib/steps lib/totals lib/alerts lib/waits lib/mistakes lib/timeline lib/stacks
    lib/analysis lib/views lib/reports lib/export

    fs/daemon/session fs/daemon/ingest/sites
    fs/daemon/ingest/process fs/daemon/ingest fs/daemon/control fs/daemon/cluster
    fs/daemon/watch fs/daemon/files fs/daemon/mount fs/daemon/socket fs/daemon

    fs/keeper
    fs/inspect fs/attach/borrow fs/attach fs/devices fs/relay fs/top fs/cli/common
    fs/cli/job fs/cli/doctor fs/cli

    agent/core/base agent/core/session agent/core/sites agent/core
    agent/hook agent/faults agent/markers agent/timing
    agent/python
    agent/mpi agent/opencl agent/cuda agent/nvtx agent/nccl agent/hip agent/hsa agent/roctx
    agent/cnrt agent/torch agent/attach
""".split()
# A build may leave any runtime out, so none includes another, but for these headers.
RUNTIMES = PARTS[PARTS.index("agent/mpi"):]
SHARED_BY_RUNTIMES = {"agent/cuda/cuda.h": "agent/attach", "agent/cuda/follow.h": "agent/nccl",
                      "agent/cuda/loaded.h": "agent/nccl",
                      "agent/torch/gloo/late.h": "agent/attach"}
# Where other people's headers may be included.
LIBRARY_USERS = {
    "urcu*": ["agent/*"],
    "zstd*": ["lib/*"],
    "sqlite3*": ["lib/export/*"],
    "otf2/*": ["lib/export/otf2/*"],
    "libiberty/*": ["lib/text/demangle.c"],
    "fuse*": ["fs/daemon/*"],
    "elfutils/*": ["fs/inspect/*"],
    "*curses*": ["fs/top/*"],
    "mpi.h": ["agent/mpi/*"],
    "CL/*": ["agent/opencl/*"],
    "cuda*": ["agent/cuda/*", "fs/devices/*"],
    "cupti*": ["agent/cuda/*", "fs/devices/*"],
    "nvtx3/*": ["agent/nvtx/*"],
    "hip/*": ["agent/hip/*"],
    "hsa/*": ["agent/hsa/*"],
}
MOST_FILES_IN_A_FOLDER = 22


def part_of(path):
    return max((part for part in PARTS if path.startswith(part + "/")), key=len, default=None)


def may_include(file, header):
    if header.startswith("<"):
        return all(any(fnmatch(file, user) for user in users)
                   for library, users in LIBRARY_USERS.items() if fnmatch(header[1:-1], library))
    user, owner = part_of(file), part_of(header)
    if not user or not owner:
        return False
    if user.startswith("agent/") and not owner.startswith("agent/"):
        return owner == "lib/abi"
    if owner in RUNTIMES and owner != user:
        return SHARED_BY_RUNTIMES.get(header) == user
    return PARTS.index(owner) <= PARTS.index(user)


def includes_in(root):
    """For each source, what it includes: ours as paths from the root, and others' as <NAME>."""
    return {str(path.relative_to(root)): [
                name.strip('"') for name in re.findall(r'^\s*#\s*include\s*(".*?"|<.*?>)',
                                                       path.read_text(), re.MULTILINE)]
            for top in ("lib", "agent", "fs") for path in sorted((root / top).rglob("*"))
            if path.suffix in (".c", ".h", ".def")}


def breaches(includes):
    return [f"{file} is in no part" for file in includes if not part_of(file)] + [
        f"{file} includes {header}" for file, headers in includes.items() for header in headers
        if not may_include(file, header)]


def cycles(includes):
    """Cycles of modules, where x.c and x.h are one module."""
    users = {}
    for file, headers in includes.items():
        for header in headers:
            user, used = posixpath.splitext(file)[0], posixpath.splitext(header)[0]
            if user != used and not header.startswith("<"):
                users.setdefault(used, []).append(user)
    found = []
    while True:
        try:
            graphlib.TopologicalSorter(users).prepare()
            return found
        except graphlib.CycleError as error:
            cycle = error.args[1]
            found.append(" -> ".join(cycle))
            users[cycle[1]] = [user for user in users[cycle[1]] if user != cycle[0]]


def crowded_folders(files):
    return [f"{folder} has {count} sources"
            for folder, count in Counter(map(posixpath.dirname, files)).items()
            if count > MOST_FILES_IN_A_FOLDER]


@pytest.mark.parametrize("faults", [breaches, cycles, crowded_folders])
def test_the_product_has_no(faults):
    includes = includes_in(SOURCE)
    assert sum(map(len, includes.values())) > 1000
    assert faults(includes) == []


@pytest.mark.parametrize("file, header", [
    ("lib/base/io.c", "lib/text/escape.h"),
    ("lib/export/ctf/ctf.c", "fs/cli/cli.h"),
    ("lib/base/io.c", "<fuse_lowlevel.h>"),
    ("lib/loose.c", "lib/base/io.h"),
    ("fs/daemon/session/session.c", "fs/daemon/files/files.h"),
    ("fs/daemon/main.c", "fs/attach/inject.h"),
    ("fs/cli/main.c", "agent/core/agent.h"),
    ("fs/cli/main.c", "tests/unit/unit.h"),
    ("fs/cli/main.c", "../top/screen.h"),
    ("agent/core/agent.c", "agent/timing/call.h"),
    ("agent/hip/copy.c", "agent/cuda/cuda.h"),
    ("agent/hip/copy.c", "lib/base/buffer.h"),
])
def test_a_breach_is_seen(file, header):
    assert f"{file} includes {header}" in breaches({file: [header]})


def test_a_cycle_is_seen_though_no_header_includes_another(tmp_path):
    (tmp_path / "lib/base").mkdir(parents=True)
    for module, used in ("ab", "bc", "ca", "da"):
        (tmp_path / f"lib/base/{module}.c").write_text(
            f'#include "lib/base/{module}.h"\n#include "lib/base/{used}.h"\n#include <stdio.h>\n')
    cycle, = cycles(includes_in(tmp_path))
    assert "lib/base/c -> lib/base/a" in cycle and set(re.findall(r"/(.)\b", cycle)) == set("abc")


def test_a_crowded_folder_is_seen():
    files = [f"lib/base/{number}.c" for number in range(MOST_FILES_IN_A_FOLDER + 1)]
    assert crowded_folders(files) and not crowded_folders(files[1:])
