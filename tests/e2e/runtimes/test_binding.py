"""Every lookup finds what it would untraced, and every call is either traced or owned up to."""

import bisect
import re
import sys
from collections import Counter

import pytest

from harness import AGENT, BUILD, SOURCE, mpirun
from mpi_jobs import MPI_APPS, each_installed

PRELOAD = BUILD / "lib/libgputrace-preload.so"
# A library that has only this function is followed if it is HIP's, HSA's or CNRT's.
FUNCTIONS = {"MPI_Barrier": "mpi", "PMPI_Bcast_c": "mpi", "clFinish": "opencl", "hipInit": None,
             "hsa_init": None, "cnrtSyncDevice": None, "roctxRangePop": None,
             "cuptiSubscribe": None}
TRACED = "cnrtSyncDevice"

BARRIERS = """
import ctypes, os, sys
mpi = ctypes.CDLL(sys.argv[1], getattr(os, sys.argv[2]))
assert not mpi.MPI_Init(None, None)
world = (ctypes.c_int(0x44000000) if "mpich" in sys.argv[1]
         else ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world")))
for _ in range(3):
    assert not mpi.MPI_Barrier(world)
assert not mpi.MPI_Finalize()
"""


class Parts:
    """Builds tests/apps/binding for one function, and runs it."""

    compiled = {}  # by the command

    def __init__(self, session, function=TRACED):
        self.session, self.function = session, function
        (session.node.dir / "versions").write_text("V1 { global: *; };")
        self.compile("host", "host")

    def compile(self, source, output, *flags):
        shared = ["-shared", "-fPIC"] if output.endswith(".so") else []
        command = ("cc", "-D_GNU_SOURCE", f"-DFUNCTION={self.function}", "-I", SOURCE, *shared,
                   SOURCE / f"tests/apps/binding/{source}.c", "-o", output, "-Wl,--no-as-needed",
                   *flags)
        path = self.session.node.dir / output
        if command not in self.compiled:
            self.session.node.run(command)
            self.compiled[command] = path.read_bytes()
        path.unlink(missing_ok=True)  # the symbolizer may still have it mapped
        path.write_bytes(self.compiled[command])
        path.chmod(0o755)

    def pair(self, name, answer, *flags):
        """NAME.so, and the runtime that it is linked to."""
        self.compile("runtime", f"lib{name}.so", f"-DANSWER={answer}",
                     "-Wl,--version-script=versions", *flags)
        self.compile("plugin", f"{name}.so", f"./lib{name}.so", *flags)

    def run_both(self, line):
        """The output of a shell line, which tracing must not change."""
        bare = self.session.node.run(["sh", "-c", line])
        traced = self.session.record("sh", "-c", line)
        assert (traced.stdout, traced.stderr) == (bare.stdout, bare.stderr)
        return bare.stdout

    def traced_calls(self):
        return self.session.counts("calls").get(self.function, 0)


def gaps(session):
    """`unseen` of `status`, and the reasons in `log`."""
    status = session.status()
    return status.get("unseen"), re.findall(r"unseen: (.*)", session.read("log"))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_is_found_exactly_where_it_would_be(session, function):
    parts = Parts(session, function)
    parts.compile("plugin", "alone.so")
    assert "answers" not in parts.run_both("./host now ./alone.so")
    assert session.table("ranks") == []

    parts.pair("one", 1)
    line = "./host now ./one.so now ./alone.so global ./libone.so"
    output = parts.run_both(line)
    assert f"constructor, versioned: {function} of /libone.so answers 1\n" in output
    assert "constructor, weak: absent" in output and "host, default: absent" in output
    assert f"host, default: {function} of /libone.so answers 1\n" in output
    assert gaps(session)[0] == FUNCTIONS[function]
    assert session.record("sh", "-c", line, env={"GPUTRACE_DISABLE": "1"}).stdout == output


def test_no_two_hooks_have_one_name(bare_node):
    """The second would never run. A row is four words, of which the second points to the name."""
    tables = bare_node.run(["readelf", "-SrW", AGENT]).stdout
    start, size = (int(word, 16) for word in
                   re.search(r"gputrace_hooks +\w+ +(\w+) \w+ (\w+)", tables).groups())
    pointers = {int(at, 16): int(to, 16)
                for at, to in re.findall(r"^(\w+) +\w+ \w+_RELATIVE +(\w+)", tables, re.M)}
    file = AGENT.read_bytes()
    names = Counter(file[pointers[at]:file.index(0, pointers[at])]
                    for at in range(start + 8, start + size, 32))
    assert b"kill" in names and [name for name, count in names.items() if count > 1] == []


def test_a_library_s_own_raise_keeps_its_arguments(session):
    session.node.run("cc -w -shared -fPIC -x c - -o own.so",
                     input="int raise(int a, int b, int c, int d) { return a + b + c + d; }")
    script = "import ctypes; print(ctypes.CDLL('./own.so')['raise'](1, 20, 300, 4000))"
    assert session.record(sys.executable, "-c", script).stdout == "4321\n"


@pytest.mark.parametrize("how, flags", [
    ("now", ""), ("lazy", ""), ("deep", ""), ("lazy,deep", ""), ("global", ""),
    ("now", "-fno-plt -Wl,-z,now,-z,relro"), ("now", "-Wl,-z,noseparate-code"),
    ("lazy", "-Wl,--hash-style=sysv")])
def test_every_call_is_traced_however_it_was_bound(session, how, flags):
    parts = Parts(session)
    parts.pair("one", 1, *flags.split())
    output = parts.run_both(f"./host {how} ./one.so")
    assert "constructor, call: answers 1; the pointers are one" in output
    assert parts.traced_calls() == output.count("answers")
    assert gaps(session) == (None, [])


@pytest.mark.parametrize("preload", [AGENT, PRELOAD], ids=["agent", "preload"])
@pytest.mark.parametrize("flags", ["", "-pg", "-fno-pic -no-pie", "-fsanitize=address",
                                   "-fsanitize=thread"], ids=lambda flags: flags.split("=")[-1])
def test_programs_of_every_build_preloaded_by_hand(session, preload, flags):
    parts = Parts(session)
    parts.pair("one", 1)
    session.ctl("start")
    environment = {"GPUTRACE_SESSION": session.name, "LD_PRELOAD": str(preload),
                   "ASAN_OPTIONS": session.node.env.get("ASAN_OPTIONS", "verify_asan_link_order=0")}
    answers = 0
    # With the plugin loaded later, and then linked. -pg exports a symbol only if it is asked for.
    for linked in (["-rdynamic"], ["./one.so", "./libone.so"]):
        parts.compile("host", "host", *flags.split(), *linked)
        command = ["setarch", "-R", "./host", "now", "./one.so"]  # for TSan's fixed addresses
        output = session.node.run(command, env=environment).stdout
        assert output == session.node.run(command).stdout
        answers += output.count("answers")
    if (preload, flags) == (AGENT, "-pg"):  # it starts after the linked plugin's constructor
        assert (parts.traced_calls(), gaps(session)[0]) == (answers - 6, "cnrt")
    else:
        assert (parts.traced_calls(), gaps(session)[0]) == (answers, None)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_caller_keeps_its_own_copy(session, function):
    parts = Parts(session, function)
    parts.pair("one", 1)
    parts.pair("two", 2)
    output = parts.run_both("./host lazy ./one.so lazy ./two.so")
    assert re.findall(r"plugin, call: answers (\d)", output) == ["1", "2"]
    for how, answer in ("now", "1"), ("deep", "2"):
        output = parts.run_both(f"./host global ./libone.so {how} ./two.so")
        assert f"plugin, call: answers {answer}" in output
    if function not in ("roctxRangePop", "cuptiSubscribe"):  # whose hooks serve every copy
        assert any("libtwo.so" in reason for reason in gaps(session)[1])


@pytest.mark.parametrize("order", ["./tool.so:$LD_PRELOAD", "$LD_PRELOAD:./tool.so"])
def test_another_tool_keeps_its_place(session, order):
    parts = Parts(session)
    parts.pair("one", 1)
    parts.compile("tool", "tool.so")
    parts.compile("host", "host", "./libone.so")
    output = parts.run_both(f"LD_PRELOAD={order} ./host now ./one.so")
    assert "host, call: answers 101" in output and "handle: cnrtSyncDevice of /libone.so" in output
    assert parts.traced_calls() == output.count("answers")
    assert gaps(session) == (None, [])


def test_a_runtime_that_is_unloaded_unused_leaves_nothing_behind(session):
    script = """
import ctypes, _ctypes, sys
for _ in range(60):  # more than there are doors for
    _ctypes.dlclose(ctypes.CDLL("libOpenCL.so.1")._handle)
    assert "libOpenCL" not in open("/proc/self/maps").read()
    ctypes.pythonapi.mmap(None, 1 << 17, 0, 0x22, -1, 0)  # so that it lands elsewhere
assert ctypes.CDLL("libOpenCL.so.1").clFinish(None) == -36
"""
    session.record("env", "-u", "OPENCL_LAYERS", sys.executable, "-c", script)
    assert session.counts("calls") == {"clFinish": 1}
    assert gaps(session) == (None, [])


@pytest.mark.parametrize("line, flags, missed", [
    ("./host namespace ./one.so", [], 6),
    ("LD_LIBRARY_PATH=. ./host namespace one.so", [], 6),
    ("./host silent,namespace ./one.so", [], 6),
    ("./host now ./one.so", ["-nostartfiles"], 2),  # until the constructor's first dlsym
    ("./host silent ./libone.so", ["-nostartfiles"], 0)],
    ids=["dlmopen", "dlmopen-by-name", "silent-dlmopen", "no-startup-code", "never-looked-up"])
def test_only_constructors_are_missed_of_a_library_that_is_found_late(session, line, flags, missed):
    parts = Parts(session)
    parts.pair("one", 1, *flags)
    output = parts.run_both(line)
    assert parts.traced_calls() == output.count("answers") - missed
    unseen, (reason,) = gaps(session)
    assert unseen == "cnrt" and "constructors" in reason


def test_a_gap_is_named_by_the_summary_and_survives_in_an_archive(session):
    node, parts = session.node, Parts(session, "MPI_Barrier")
    parts.pair("one", 1)
    done = node.gputrace("-s", "gap", "run", "./host", "now", "./one.so")
    assert "could not be seen (mpi)" in done.stderr
    node.gputrace("-s", "gap", "save", "kept")
    node.gputrace("-s", "again", "open", "kept")
    assert "\nunseen mpi\n" in node.gputrace("-s", "again", "cat", "status").stdout
    assert "libone.so is not a known MPI" in node.gputrace("-s", "again", "cat", "log").stdout
    row = node.gputrace("-s", "again", "wait", "blind").stdout
    assert "libone.so is not a known MPI" in row and row.split(None, 4)[4] in done.stderr


@each_installed
@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_mpi_through_ctypes(session, library, mode):
    soname = {"openmpi": "libmpi.so.40", "mpich": "libmpich.so.12"}[library]
    session.record(f"mpirun.{library}", "-n", 2, sys.executable, "-c", BARRIERS, soname, mode)
    assert session.counts("calls") == {"MPI_Init": 2, "MPI_Barrier": 6, "MPI_Finalize": 2}
    assert gaps(session) == (None, [])


def test_a_serial_stub_and_the_real_mpi_in_one_process(session):
    Parts(session, "MPI_Init").pair("serial", 7)
    script = f"import ctypes\nassert ctypes.CDLL('./libserial.so').MPI_Init() == 7\n{BARRIERS}"
    session.record(*mpirun(2, sys.executable, "-c", script, "libmpi.so.40", "RTLD_LOCAL"))
    assert session.counts("calls") == {"MPI_Init": 2, "MPI_Barrier": 6, "MPI_Finalize": 2}
    assert gaps(session) == ("mpi", 2 * [
        "mpi: ./libserial.so is not a known MPI library (Open MPI's, MPICH's or MPI 5's ABI)"])


@pytest.mark.skipif(not (MPI_APPS / "mpich").is_dir(), reason="built without mpich")
def test_a_static_mpi_is_owned_up_to(session):
    flags = session.node.run("pkg-config --cflags --libs --static mpich").stdout.split()
    session.node.run(["cc", "-s", "-D_GNU_SOURCE", "-I", SOURCE, SOURCE / "tests/apps/mpi/basic.c",
                      *(flag.replace("-lmpich", "-l:libmpich.a") for flag in flags), "-o", "app"])
    session.record("mpirun.mpich", "-n", 2, "./app")
    unseen, reasons = gaps(session)
    assert unseen == "mpi" and len(reasons) == 2 and "statically" in reasons[0]


def test_a_runtime_that_preloads_itself(session):
    Parts(session).compile("ticks", "ticks", "-lOpenCL")
    assert session.record("oclgrind", "./ticks").stdout == "5\n"
    assert session.counts("kernels") == {"tick": 5}
    assert gaps(session) == (None, [])


def test_a_child_with_another_c_library_runs(session):
    node = session.node
    (node.dir / "helper.c").write_text('int puts(const char *); int main() { puts("hello"); }')
    node.run(["musl-gcc", "helper.c", "-o", "helper"])
    spawn = "import os; os.system('./helper'); os.posix_spawn('./helper', ['h'], os.environ)"
    line = f'./helper && {sys.executable} -c "{spawn}; os.wait()" && exec ./helper'
    done = session.record("sh", "-c", line)
    assert (done.stdout, done.stderr) == ("hello\n" * 4, "")


@pytest.mark.parametrize("compiler, reason", [
    ("musl-gcc", "uses musl"), ("cc -static", "is statically linked"), ("cc", None)])
def test_a_program_that_the_agent_cannot_enter_is_named(session, compiler, reason):
    session.node.run(f"echo 'int main() {{}}' | {compiler} -x c - -o app")
    session.record("env", "./app")
    assert gaps(session)[1] == ([f"./app {reason}, so its own calls cannot be traced"] if reason
                                else [])


def test_a_child_whose_glibc_is_too_old_for_the_agent_runs(session):
    """The same as an agent that needs a newer glibc than there is."""
    node = session.node
    (node.dir / PRELOAD.name).write_bytes(PRELOAD.read_bytes())
    (node.dir / AGENT.name).write_bytes(AGENT.read_bytes().replace(b"GLIBC_2.17", b"GLIBC_9.99"))
    parts = Parts(session)
    assert node.run("./host", env={"LD_PRELOAD": f"./{AGENT.name}"}, check=False).returncode
    done = node.run("./host", env={"LD_PRELOAD": f"./{PRELOAD.name}"})
    assert (done.stdout, done.stderr) == (parts.run_both("./host"), "")
    assert not re.search("NEEDED|VERNEED", node.run(["readelf", "-d", PRELOAD]).stdout)


def test_the_job_keeps_its_reserve_of_static_tls(session):
    Parts(session)
    (session.node.dir / "tls.c").write_text("""__thread char room[SIZE];
        char *get(void) { return room; }""")

    def loads(size):
        session.node.run(f"cc -shared -fPIC -ftls-model=initial-exec -DSIZE={size} tls.c -o tls.so")
        return session.node.run("./host now ./tls.so", check=False).returncode == 0

    largest = 64 * (bisect.bisect(range(1, 128), False, key=lambda n: not loads(64 * n)))
    assert 0 < largest < 64 * 127 and loads(largest)
    session.record("./host", "now", "./tls.so")


def test_the_program_s_arguments_reach_the_c_library_and_later_constructors(session):
    (session.node.dir / "late.c").write_text("""#include <err.h>
        __attribute__((constructor)) void f(int count, char **words) { warnx("%s", words[2]); }""")
    session.node.run("cc -shared -fPIC late.c -o late.so")
    Parts(session)
    assert session.record("./host", "now", "./late.so").stderr == "host: ./late.so\n"
    session.node.run("echo 'int main() { return errno; }' | cc -include errno.h -x c - -o app")
    session.record("./app", env={"LD_LIBRARY_PATH": "/nowhere"})


def test_an_attach_sees_later_constructors_and_lookups(session):
    parts = Parts(session)
    parts.pair("one", 1)
    script = f"import ctypes; input('ok\\n'); ctypes.CDLL('./one.so').{TRACED}()"
    job = session.node.spawn([sys.executable, "-c", script])
    job.expect("ok")
    session.ctl(f"start\nattach {job.pid}")
    job.say()
    assert job.finish().count("answers") + 1 == parts.traced_calls() > 1
