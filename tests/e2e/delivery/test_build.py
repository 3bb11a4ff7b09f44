"""What make rebuilds, seen in a copy of the sources with a compiler that only notes its orders."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from harness import SOURCE

# Asked for a file, it writes its arguments there. The makefiles' questions go to the real one.
COMPILER = """#!/bin/sh
for word; do
    [ "$previous" != -o ] || { echo "$*" >"$word"; exit; }
    previous=$word
done
exec cc "$@"
"""
AGENT = "lib/libgputrace-agent.so"
LINKED = {AGENT, "bin/gputrace", "bin/gputraced", "libexec/gputrace-attach",
          "libexec/gputrace-inspect", "libexec/gputrace-keeper", "libexec/gputrace-relay",
          "libexec/gputrace-top", "libexec/gputrace-devices"}


class Checkout:
    def __init__(self, path):
        self.path = path

    def make(self, *words, check=True):
        done = subprocess.run(["make", "-j6", "CC=./compiler", "NM=true", "AR=./archiver", *words],
                              cwd=self.path, env={"PATH": os.environ["PATH"]}, text=True,
                              capture_output=True, check=False)
        assert not check or done.returncode == 0, done.stderr
        return done

    def remade(self, *words):
        """The files that make builds, without `build/`."""
        return set(re.findall(r"target 'build/(.*?)'", self.make("--trace", *words).stdout))

    def order_for(self, file):
        return (self.path / "build" / file).read_text()


@pytest.fixture(scope="module")
def first_build(tmp_path_factory):
    path = tmp_path_factory.mktemp("built") / "gputrace"
    path.mkdir()
    for part in ("Makefile", "rules.mk", ".clang-tidy", "lib", "agent", "fs", "contrib", "tests"):
        subprocess.run(["cp", "-r", SOURCE / part, path], check=True)
    (path / "compiler").write_text(COMPILER)
    (path / "archiver").write_text('#!/bin/sh\necho "$*" >"$2"\n')
    for tool in ("compiler", "archiver"):
        (path / tool).chmod(0o755)
    if left_out := re.findall(r"left out: (?!cuda|nvtx)(.*)", Checkout(path).make().stdout):
        pytest.skip(f"it needs every part that Debian can supply: {left_out}")
    return path


@pytest.fixture
def checkout(first_build, tmp_path):
    """Built once, and then moved."""
    subprocess.run(["cp", "-a", first_build, tmp_path], check=True)
    yield Checkout(tmp_path / "gputrace")
    shutil.rmtree(tmp_path / "gputrace")


def objects_among(files):
    return {file for file in files if file.endswith(".o")}


def test_a_second_make_does_nothing(checkout):
    assert checkout.remade() == set()
    assert checkout.remade(f"B={checkout.path}/build") == set()
    assert checkout.make("-q", f"build/{AGENT}", check=False).returncode == 0
    assert checkout.remade("build/obj/agent/mpi/mpich/comm.strict", "-n") == {
        "obj/agent/mpi/mpich/comm.strict"}


def test_a_runtime_that_comes_or_goes_changes_the_agent(checkout):
    for words, has_mpich in ((["MPICH_FLAGS="], False), ([], True)):
        remade = checkout.remade(*words)
        assert ("/mpich/" in checkout.order_for(AGENT)) == has_mpich
        assert remade & LINKED == {AGENT, "bin/gputrace"}
        told, = objects_among(remade)  # the part of `doctor` that lists the runtimes
        assert (" mpich " in checkout.order_for(told)) == has_mpich
        assert checkout.remade(*words) == set()


def test_the_program_of_a_part_that_is_left_out_is_removed(checkout):
    (checkout.path / "build/libexec/not-ours").touch()
    checkout.make("TOP_LIBS=")
    assert {file.name for file in (checkout.path / "build/libexec").glob("[!.]*")} == {
        "gputrace-attach", "gputrace-devices", "gputrace-inspect", "gputrace-keeper",
        "gputrace-relay", "not-ours"}


def test_a_compiler_setting_rebuilds_the_objects(checkout):
    some = {"obj/lib/base/io.o", "obj/agent/mpi/mpich/comm.o", "obj/fs/daemon/main.o"}
    targets, quoted = [f"build/{file}" for file in some], "CPPFLAGS=-DTEXT='\"a, #b\"'"
    assert checkout.remade("-n", quoted) > some | LINKED
    for setting in "CFLAGS=-O1", "VERSION=9", "CC=././compiler", "SANITIZE=address":
        assert checkout.remade("-n", setting, *targets) == some, setting
    assert checkout.remade() == set(), "a dry run changes nothing"
    assert [checkout.remade(*words, *targets) for words in ([quoted], [quoted], [])] == [
        some, set(), some]


def test_a_linker_setting_links_again(checkout):
    for words in ["LDFLAGS=-Wl,-O1"], [], ["PORTABLE=1"], []:
        remade = checkout.remade(*words)
        assert remade >= LINKED and len(objects_among(remade)) <= 1
        assert not words or checkout.remade(*words) == set()


def test_a_folder_s_flags_rebuild_that_folder(checkout):
    with open(checkout.path / "fs/top/build.mk", "a") as makefile:
        makefile.write("$(B)/obj/fs/top/%: LOCAL_FLAGS += -DNEW\n")
    assert checkout.remade() == {"libexec/gputrace-top"} | {
        f"obj/fs/top/{source.stem}.o" for source in (SOURCE / "fs/top").glob("*.c")}


@pytest.mark.parametrize("folder, product", [("agent/core", AGENT),
                                             ("lib/base", "obj/libcommon.a")])
def test_a_source_that_comes_or_goes(checkout, folder, product):
    source = checkout.path / folder / "extra.c"
    source.touch()
    assert objects_among(checkout.remade()) == {f"obj/{folder}/extra.o"}
    assert "extra.o" in checkout.order_for(product)
    source.unlink()
    assert objects_among(checkout.remade()) == set()
    assert "extra.o" not in checkout.order_for(product)


def test_a_header_rebuilds_its_users_however_the_folder_is_named(checkout):
    checkout.make("CC=cc", "build/obj/lib/base/io.o")
    target = ["-q", "CC=cc", f"B={checkout.path}/build", f"{checkout.path}/build/obj/lib/base/io.o"]
    assert checkout.make(*target, check=False).returncode == 0
    assert checkout.make("-W", "lib/base/io.h", *target, check=False).returncode == 1


def test_every_file_is_made_by_the_shared_rules(checkout):
    trace = checkout.make("-nB", "--trace", "bench-programs", "soak-programs").stdout
    makers = re.findall(r"^(\S+):\d+: .*?target '(build/.*?)'", trace, re.MULTILINE)
    assert len(makers) > 300
    assert [pair for pair in makers if pair[0] != "rules.mk"] == [], "set COMMAND: see rules.mk"
    assert "No rule to make" in checkout.make("build/bin/typo", check=False).stderr


def test_compile_commands(checkout):
    checkout.make("CC=cc", "compile_commands.json")
    entries = json.loads((checkout.path / "compile_commands.json").read_text())
    commands = {entry["file"]: entry["command"] for entry in entries}
    assert {entry["directory"] for entry in entries} == {str(checkout.path.resolve())}
    assert set(commands) > {str(file.relative_to(SOURCE)) for folder in ("lib", "fs/daemon")
                            for file in (SOURCE / folder).rglob("*.c")}
    for file in ("fs/daemon/main.c", "fs/top/main.c"):  # each needs flags of its own
        subprocess.run([*shlex.split(commands[file]), "-fsyntax-only"], cwd=checkout.path,
                       check=True)


def test_ci_refuses_a_part_that_is_left_out(checkout):
    done = checkout.make("-j1", "CI=true", "MPICH_FLAGS=", "test-programs", check=False)
    assert done.returncode != 0 and "Left out: MPICH tracing" in done.stderr


@pytest.mark.parametrize("ci, test, fails", [
    ("true", "def test(): pytest.skip('there is no hipcc')", True),
    ("true", "@pytest.mark.skipif(True, reason='built without mpich')\ndef test(): pass", True),
    ("true", "pytest.importorskip('absent')\ndef test(): pass", True),
    ("true", "def test(): pytest.skip('under this sanitizer: it is too large')", False),
    ("", "def test(): pytest.skip('there is no hipcc')", False),
])
def test_ci_refuses_a_skip_for_a_missing_package(tmp_path, ci, test, fails):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{test}\n")
    done = subprocess.run([sys.executable, "-m", "pytest", "-p", "skips_in_ci"], cwd=tmp_path,
                          env={"CI": ci, "PYTHONPATH": SOURCE / "tests/support",
                               "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
                          capture_output=True, text=True, check=False)
    assert (done.returncode != 0, "CI must run this test" in done.stdout) == (fails, fails)


def test_a_fresh_machine_is_given_every_package_in_one_step():
    def packages(*words):
        show = "packages: ; @echo $(sort $(PACKAGES_build) $(PACKAGES_test) $(PACKAGES_lint))"
        return subprocess.run(["make", "-s", "--eval", show, "packages", *words], cwd=SOURCE,
                              env={"PATH": os.environ["PATH"]}, text=True, capture_output=True,
                              check=True).stdout.split()

    assert "libfuse3-dev" in packages()
    # As if no header and no library were found.
    assert packages("has_header=", "package_libs=") == packages()
