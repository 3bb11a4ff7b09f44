"""make install, uninstall and deb: the installed product needs nothing of the checkout."""

import os
import shutil
import subprocess

import pytest

from harness import BUILD, GPUTRACE, SOURCE, mpirun, parse_table
from solver import HEAT, HEAT_ENV

# Root keeps its own identity, so that the job's files stay its own.
UNSHARE = ["unshare", "-m" if os.geteuid() == 0 else "-rm"]
needs_namespaces = pytest.mark.skipif(
    subprocess.run([*UNSHARE, "true"], check=False).returncode != 0,
    reason="hiding the checkout needs a mount namespace")

MAIN_JOB = """
    mount -t tmpfs none "$CHECKOUT_BUILD" && mount -t tmpfs none "$CHECKOUT"
    trap 'gputrace shutdown' EXIT
    gputrace -s s1 launch --start "$@" >&2
    gputrace doctor >&2
    gputrace -s s1 export -F perfetto -o out
    gputrace -s s1 cat kernels"""


def make(node, *words, **options):
    # The tests that run beside this one use the build, so nothing in it may be made again.
    return node.run(["make", "-C", SOURCE, "-o", "all", f"B={BUILD}", *words],
                    env={"MAKEFLAGS": "", "HOME": str(node.dir)}, **options)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def check_main_job(node, prefix):
    heat = shutil.copy(HEAT, node.dir)
    # Compiled kernels only save time, and other tests may be writing them.
    node.run(["cp", "-r", HEAT_ENV["POCL_CACHE_DIR"], "cache"], check=False)
    done = node.run([*UNSHARE, "sh", "-ec", MAIN_JOB, "sh", *mpirun(2, heat)], env=HEAT_ENV | {
        "PATH": f"{prefix}/bin:{node.env['PATH']}", "CHECKOUT": str(SOURCE),
        "CHECKOUT_BUILD": str(BUILD), "POCL_CACHE_DIR": str(node.dir / "cache")})
    assert "heat: correct" in done.stderr
    assert f"{prefix}/lib/libgputrace-agent.so" in done.stderr
    assert {row["NAME"]: row["CALLS"] for row in parse_table(done.stdout)}["relax"] == 200
    assert (node.dir / "out/trace.pftrace").stat().st_size


@needs_namespaces
def test_a_home_installation_can_be_moved_and_removed(bare_node):
    advice = make(bare_node, "install", "PREFIX=~/first").stdout.split("To use it: ")[1]
    assert bare_node.run(f"{advice}type -P gputrace").stdout.endswith("/first/bin/gputrace\n")
    prefix = (bare_node.dir / "first").rename(bare_node.dir / "moved")
    check_main_job(bare_node, prefix)

    bare_node.run("cc $(pkg-config --cflags gputrace) -x c - -o marks && ./marks",
                  env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"},
                  input='#include <gputrace.h>\nint main(void) { gputrace_mark("here"); }')
    version = bare_node.run([GPUTRACE, "--version"]).stdout.split()[1]
    assert f"Version: {version}\n" in (prefix / "lib/pkgconfig/gputrace.pc").read_text()
    for program in prefix.glob("bin/*"):
        assert bare_node.run([program, "--version"]).stdout == f"{program.name} {version}\n"
        assert bare_node.run([program, "--help"]).stdout.startswith("usage: ")

    (prefix / "bin/other").touch()
    make(bare_node, "uninstall", f"DESTDIR={bare_node.dir}", "PREFIX=/moved")
    assert files_under(prefix) == {"bin/other"}
    assert "absolute" in make(bare_node, "install", "PREFIX=here", check=False).stderr


def test_each_installation_names_its_own_prefix(bare_node):
    for prefix in ("/one", "/two"):
        make(bare_node, "install", f"DESTDIR={bare_node.dir}", f"PREFIX={prefix}")
        unit = bare_node.dir / prefix[1:] / "lib/systemd/system/gputraced.service"
        assert f'ExecStart="{prefix}/bin/gputraced"' in unit.read_text()


@needs_namespaces
def test_the_debian_package_runs_the_main_job(bare_node):
    make(bare_node, "deb", f"DEB_FOLDER={bare_node.dir}", f"AGAIN=make -o all B={BUILD}")
    package, = bare_node.dir.glob("gputrace_*.deb")
    depends = bare_node.run(["dpkg-deb", "-f", package, "Depends"]).stdout
    assert "libfuse3" in depends and "liburcu" in depends and "mpi" not in depends
    bare_node.run(["dpkg-deb", "-x", package, "unpacked"])
    prefix = bare_node.dir / "unpacked/usr"
    assert {"share/man/man5/gputracefs.5.gz", "share/bash-completion/completions/gputrace",
            "share/gputrace/analyzers/idle-gaps.sh", "libexec/gputrace-top"} < files_under(prefix)
    assert 'ExecStart="/usr/bin/gputraced"' in (
        prefix / "lib/systemd/system/gputraced.service").read_text()
    check_main_job(bare_node, prefix)
