"""A PyTorch of which almost nothing is known. tests/stacks/torch has a real one."""

import pytest

from harness import wait_until
from numbered import Numbered

JOB = """import atexit, ctypes, faulthandler, gc, os, pickle, sys
def load():
    raise KeyError('shard')
def kill():
    os.kill(os.getpid(), 9)
def crash():
    faulthandler.enable(); ctypes.string_at(0)
def collect():
    gc.collect()
def unguarded():
    ctypes.string_at(0)
def interrupt():
    raise KeyboardInterrupt
def catch():
    try: load()
    except KeyError: sys.exit(1)
def leave():
    assert pickle.loads(pickle.dumps(sys.exit)) is sys.exit
    sys.exit(code=0)
sys.exit = lambda code, real=sys.exit: real(code)
ctypes.CDLL('./libtorch_cpu.so')._ZN4c10d7BackendC2Eii()
globals()[sys.argv[1]]()
"""


ANNOTATING = """import ctypes, sys
torch, name = ctypes.CDLL('./libtorch_cpu.so'), ctypes.byref(ctypes.c_char_p(b'Optimizer.step#SGD'))
print('done', flush=True)
for line in sys.stdin:
    if 'begin' in line:
        torch['%s'](name, name), torch['%s'](name)
    if 'end' in line:
        torch['%s'](name)
    print('done', flush=True)
"""
ANNOTATION = ("_ZN5torch8autograd8profiler25record_function_enter_newERKSsRKSt8optionalISsE",
              "_ZN2at14RecordFunctionC1ENS_11RecordScopeE", "_ZN2at14RecordFunction3endEv")


def make_library(node, *functions):
    """With an import of gputrace.h's, as `attach` refuses a process that imports nothing traced."""
    node.run("cc -shared -fPIC -x c - -o libtorch_cpu.so", input="""
        __attribute__((weak)) void gputrace_agent_mark(void);
        void *_ZTVN4c10d16ProcessGroupGlooE = gputrace_agent_mark;
        """ + "".join(f"void {name}(void) {{}}" for name in functions))


def record(session, function):
    (session.node.dir / "job.py").write_text(JOB)
    make_library(session.node, "_ZN4c10d7BackendC2Eii")
    return session.record("/usr/bin/python3", "job.py", function, check=False)


def test_what_is_not_known_is_owned_up_to_and_the_rest_is_traced(session):
    assert record(session, "collect").returncode == 0
    assert session.events("range", api="torch", name="gc", site="job.py:9", function="collect")
    blind = " ".join(row["TEXT"] for row in session.table("alerts") if row["KIND"] == "blind")
    for hidden in "gloo's collectives", "backward", "forward, optimizer and data", "checkpoint":
        assert hidden in blind


@pytest.mark.parametrize("function, line, words", [
    ("load", 3, "KeyError: 'shard'"), ("kill", 5, "died"), ("crash", 7, "SIGSEGV"),
    ("unguarded", 11, "SIGSEGV"), ("catch", 3, "KeyError: 'shard'")])
def test_died_has_the_line_that_failed(session, function, line, words):
    assert record(session, function).returncode != 0
    died, = wait_until(lambda: [row for row in session.table("alerts") if row["KIND"] == "died"])
    assert died["SITE"] == f"job.py:{line}"
    assert f"in {function.replace('catch', 'load')} (job.py:{line})" in died["TEXT"]
    assert words in died["TEXT"]


def test_ctrl_c_is_no_exception_of_the_rank_s(session):
    assert record(session, "interrupt").returncode != 0
    died, = wait_until(lambda: [row for row in session.table("alerts") if row["KIND"] == "died"])
    assert "KeyboardInterrupt" not in died["TEXT"] and "job.py" not in died["TEXT"]


def test_sys_exit_works_as_untraced(session):
    done = record(session, "leave")
    assert (done.returncode, done.stderr, session.table("alerts")[-1]["KIND"]) == (0, "", "blind")


def test_attach_again_sees_a_phase_that_ended_unseen(node, session):
    def is_recorded():
        program.do("begin end")
        return session.events("range", name="optimizer", unfinished=None)

    make_library(node, *ANNOTATION)
    program = Numbered(node.spawn(["/usr/bin/python3", "-c", ANNOTATING % ANNOTATION]))
    program.job.expect("done")
    session.ctl(f"attach {program.job.pid}")
    program.do("begin")
    session.ctl("detach")
    program.do("end")
    session.ctl(f"attach {program.job.pid}\nstart")
    wait_until(is_recorded, "the phase")
