"""`make PORTABLE=1`, linked from this build's objects and run from another place."""

import re
import shutil

import pytest

from harness import BUILD, SOURCE
from scripted import ON_DOUBLE, app

C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so|ld-linux|linux-vdso")
PROGRAMS = ["bin/gputrace", "bin/gputraced", "lib/libgputrace-agent.so", "libexec/gputrace-attach",
            "libexec/gputrace-inspect", "libexec/gputrace-keeper", "libexec/gputrace-relay",
            "libexec/gputrace-top", "libexec/gputrace-devices"]


@pytest.fixture
def prefix(bare_node):
    if re.search(r"lib[a-z]*san\.so", bare_node.run(["ldd", BUILD / "bin/gputraced"]).stdout):
        pytest.skip("a build with sanitizers is not portable")
    build = bare_node.dir / "build"
    shutil.copytree(BUILD / "obj", build / "obj", ignore=shutil.ignore_patterns("tests"))
    bare_node.run(["make", "-C", SOURCE, "-j2", "PORTABLE=1", f"B={build}"], env={"MAKEFLAGS": ""})
    return build.rename(bare_node.dir / "moved")


def test_needs_only_the_c_library_and_works_without_a_mount(bare_node, prefix):
    def gputrace(*words, **options):
        return bare_node.run([prefix / "bin/gputrace", *words], **options).stdout

    for program in filter(lambda name: (BUILD / name).exists(), PROGRAMS):
        libraries = bare_node.run(["ldd", prefix / program]).stdout.splitlines()
        assert libraries
        assert [line for line in libraries
                if not C_LIBRARY.search(line) and f"=> {prefix}/" not in line] == [], program
    bare_node.run([prefix / "bin/gputraced", "--no-mount"])
    gputrace("launch", "--start", app("cuda"), input="launch 1 2 1000\nsync\n", env=ON_DOUBLE)
    assert "stencil" in gputrace("cat", "kernels")
    gputrace("export", "-F", "rocpd", "-o", "out")
    assert (bare_node.dir / "out/trace.db").read_bytes().startswith(b"SQLite format 3")
