"""CUDA on the doubles of the driver and CUPTI, whose buffers the real CUPTI reads."""

from collections import Counter

import pytest

from harness import AGENT, APPS, BUILD, Node, wait_until
from scripted import CUPTI, FAR_TIMES, NO_TIMES, ON_DOUBLE, UNTIL_RELEASED, app, built, do, logged

KNOWN = BUILD / "tests/gpu/known"
SCALE = "scale(float*, int)"


def started(session, recording=True, env=None):
    job = session.launch(app("cuda"), start=recording, env=ON_DOUBLE | (env or {}))
    assert do(job, "init") == job.pid
    return job


def install_double(session, folder):
    """Under the soname that the real library behind it does not have."""
    needs = session.node.run(["ldd", built(CUPTI, "the CUDA toolkit")]).stdout
    link = session.node.dir / folder / f"libcupti.so.{12 if 'libcupti.so.13' in needs else 13}"
    link.parent.mkdir(parents=True)
    link.symlink_to(CUPTI)
    return link


def kernels_reach(session, counts):
    wait_until(lambda: session.counts("kernels") == counts, f"kernels {counts}")


@pytest.fixture(scope="module")
def tour():
    """One job that does everything once, and exits without synchronising its last kernel."""
    with Node() as node:
        node.start_daemon()
        session = node.new_session("tour")
        job = started(session)
        do(job, "launch 0 300 2000", "launch 1 1 5000 driver", "launch 1 1 5000 driver-ex",
           "launch 1 1 5000 ex")
        session.other_tid = do(job, "thread 1 1 7000")
        assert do(job, "launch 1 1 1 huge") == 1
        do(job, "graph 4", "copies", "sync", f"launch 1 1 {UNTIL_RELEASED}")
        assert do(job, "query 50") == 600
        assert do(job, "fork 5") == 5
        job.finish()
        session.ctl("stop")
        session.pid = job.pid
        yield session


def test_kernels_have_device_times_and_geometry(tour):
    assert tour.counts("kernels") == {SCALE: 300, "stencil": 5, "reduce": 8}
    assert {(k["api"], k["dur"], k["device"], k["queue"], *k["grid"], *k["block"], k["timing"])
            for k in tour.events("kernel", name=SCALE)} == {
        ("cuda", 2000, 3, 21, 2, 3, 4, 32, 2, 1, "device")}
    assert tour.status()["lost"] == 0
    assert [row["PID"] for row in tour.table("ranks")] == [tour.pid]


def test_device_work_joins_its_call(tour):
    calls = {call["corr"]: call for call in tour.events("call") if "corr" in call}
    for work in tour.events("kernel", "copy"):
        call = calls[work["corr"]]
        assert work["tid"] == call["tid"]
        assert call["ts"] - 1e6 < work["ts"] < call["ts"] + 60e9
    assert [k["tid"] for k in tour.events("kernel", dur=7000)] == [tour.other_tid]
    assert [calls[k["corr"]]["name"] for k in tour.events("kernel", dur=5000)] == [
        "cuLaunchKernel", "cuLaunchKernelEx", "cudaLaunchKernelExC"]


def test_only_outer_calls_count(tour):
    calls = tour.counts("calls")
    assert calls["cudaLaunchKernel"] == 305
    assert calls["cuLaunchKernel"] == 1
    assert calls["cudaMemcpy"] == 4
    assert not {"cudaGetLastError", "cudaGetErrorName"} & set(calls)
    assert [call["name"] for call in tour.events("call", error=1)] == ["cudaLaunchKernel"]


def test_empty_polls_are_folded(tour):
    assert tour.counts("calls")["cudaStreamQuery"] == 50
    assert len(tour.events("call", name="cudaStreamQuery")) < 50


def test_kernels_inside_graphs(tour):
    replays = Counter((k["graph"], k["corr"]) for k in tour.events("kernel", name="reduce"))
    assert replays == {(5, call["corr"]): 2 for call in tour.events(name="cudaGraphLaunch")}


def test_copies_and_fills(tour):
    assert sorted((c["bytes"], c["kind"], c["device"], c["queue"], c["dur"])
                  for c in tour.events("copy")) == [
        (size, kind, 3, 7, 1000) for size, kind in [
            (100, "h2d"), (200, "d2h"), (300, "d2d"), (400, "h2h"), (600, "fill"),
            (5 << 30, "d2d")]]


def test_a_kernel_that_outlives_its_process_is_unfinished(tour):
    assert [(k["name"], k["timing"]) for k in tour.events("kernel", unfinished=True)] == [
        ("stencil", "host")]


def test_nothing_is_enabled_while_stopped(session):
    job = started(session, recording=False)
    for cycle in (1, 2):
        assert do(job, "cupti double_enabled_kinds") == 0
        assert do(job, "cupti double_launches_reported") == 0
        do(job, "launch 2 5 1000", "sync")
        session.ctl("start")
        do(job, "launch 1 3 1000", "sync")
        session.ctl("stop")
        assert session.counts("kernels") == {"stencil": 3 * cycle}
    session.ctl("trace -calls\nstart")
    do(job, "launch 1 1 1000", "sync")
    session.ctl("trace -cuda")
    do(job, "launch 2 1 1000", "sync")
    session.ctl("exit")
    wait_until(lambda: do(job, "cupti double_has_subscriber") == 0, "CUPTI to be let go")
    assert do(job, "launch 2 1 1000", "sync") == 0
    job.finish()
    assert session.counts("kernels") == {"stencil": 7}
    assert session.counts("calls") == {"cudaLaunchKernel": 6, "cudaDeviceSynchronize": 2}
    assert session.status()["lost"] == 0


def test_work_begun_before_stop_still_arrives(session):
    job = started(session)
    do(job, "stick")
    wait_until(lambda: [row for row in session.table("waits") if row["ON"] == "kernel:stencil"])
    session.ctl("stop")
    do(job, "release 1")
    kernels_reach(session, {"stencil": 1})
    assert session.counts("calls")["cudaDeviceSynchronize"] == 1
    wait_until(lambda: do(job, "cupti double_launches_reported") == 0, "callbacks to go off")


def test_a_kernel_keeps_its_thread_while_ids_run_ahead(session):
    job = started(session)
    tid = do(job, f"thread 1 1 {UNTIL_RELEASED}")
    do(job, "query 65500", "launch 2 50 1000", "release", "sync")
    session.ctl("stop")
    assert [kernel["tid"] for kernel in session.events("kernel", name="stencil")] == [tid]


def test_threads_launch_while_the_session_starts_and_stops(session):
    job = started(session)
    do(job, "crowd")
    for cycle in range(1, 6):
        wait_until(lambda: session.counts("kernels").get("stencil", 0) >= 100 * cycle)
        session.ctl("stop")
        session.ctl("start")
    do(job, "disperse", "sync")
    job.finish()
    kernels = session.events("kernel")
    assert len({kernel["corr"] for kernel in kernels}) == len(kernels)
    assert session.status()["lost"] == 0


def test_a_busy_device_does_not_hold_back_finished_kernels(session):
    job = started(session)
    do(job, "launch 0 8 30000000", f"launch 1 1 {UNTIL_RELEASED}")
    kernels_reach(session, {SCALE: 8})


@pytest.mark.parametrize("recording, stream, call, on", [
    (False, "", "cudaDeviceSynchronize", "-"),
    (True, "21", "cudaStreamSynchronize", "kernel:stencil"),
    (True, "22", "cudaStreamSynchronize", "-"),
])
def test_a_synchronisation_is_a_wait(session, recording, stream, call, on):
    job = started(session, recording)
    do(job, f"stick {stream}")
    wait_until(lambda: [(row["CALL"], row["ON"]) for row in session.table("waits")] == [(call, on)])
    do(job, "release 1")
    assert session.table("waits") == []


def test_drops_and_missing_times_are_reported(session):
    job = started(session)
    do(job, "cupti double_drop 7", "launch 1 10 1000", f"launch 2 1 {NO_TIMES}", "sync")
    job.finish()
    session.ctl("stop")
    assert session.counts("kernels") == {"stencil": 3, "reduce": 1}
    assert session.status()["lost"] == 7
    [untimed] = session.events("kernel", timing="host")
    assert untimed["name"] == "reduce" and "unfinished" not in untimed


def test_kernels_that_cupti_holds_at_a_kill_count_as_lost(session):
    job = started(session)
    do(job, "launch 2 4 1000", "beside", "sync")
    kernels_reach(session, {"reduce": 5})
    do(job, f"launch 1 1 {UNTIL_RELEASED}", "launch 1 2 1000")
    job.kill()
    logged(session, "died")
    assert [(e["name"], e["count"]) for e in session.events("lost")] == [("uncollected", 3)]


def test_records_that_another_client_takes_are_lost_aloud(session):
    job = started(session)
    do(job, "launch 1 2 1000", "cupti double_steal", "launch 1 9 1000", "sync")
    logged(session, "another profiler in the process may have taken them")
    job.finish()
    session.ctl("stop")
    assert (session.counts("kernels"), session.status()["lost"]) == ({"stencil": 2}, 9)


def resumes(session, job):
    wait_until(lambda: do(job, "cupti double_enabled_kinds") == 4, "tracing to resume")
    session.ctl("stop\nstart")  # which returns only once the agent's worker has finished that
    logged(session, "cuda: traced again")


def test_takes_turns_with_a_profiler_that_stays(session):
    """As torch.profiler does. It subscribes and sets its clock once, and counts on both later."""
    job = started(session)
    do(job, "launch 0 3 1000", "sync", "profile subscribe", "profile clock", "profile buffers")
    for turn in (1, 2):
        do(job, "profile enable")
        do(job, "launch 2 4 1000000", "sync", "profile disable")
        resumes(session, job)
        do(job, "launch 1 5 1000000", "sync")
        assert do(job, "profile flush") == 4 * turn
        kernels_reach(session, {SCALE: 3, "stencil": 5 * turn})
    job.finish()
    calls = {call["corr"]: call for call in session.events("call", name="cudaLaunchKernel")}
    assert len(calls) == 3 + 2 * (4 + 5)
    for kernel in session.events("kernel", name="stencil"):
        assert kernel["timing"] == "device" and 0.5e6 < kernel["dur"] < 2e6
        assert kernel["ts"] > calls[kernel["corr"]]["ts"] - 50e6
    assert session.status()["lost"] == 8
    assert "cuda" in session.status()["unseen"]


@pytest.mark.parametrize("begin, end", [("subscribe", "unsubscribe"), ("subscribe-v2", "finalize")])
@pytest.mark.parametrize("comes_first", [False, True])
def test_takes_turns_with_a_profiler_that_leaves(session, begin, end, comes_first):
    """As JAX's does."""
    job = session.launch(app("cuda"), start=True, env=ON_DOUBLE)
    if not comes_first:
        do(job, "init", "launch 0 3 1000", "sync", f"launch 1 1 {UNTIL_RELEASED}")
    assert do(job, f"profile {begin}") == 0
    do(job, *([] if comes_first else ["release", "sync"]), "profile buffers", "profile enable")
    session.ctl("stop\nstart")
    assert do(job, "launch 2 4 1000", "sync", "profile disable", "profile flush") == 4
    logged(session, "needs CUPTI for itself")
    do(job, f"profile {end}")
    resumes(session, job)
    do(job, "launch 0 2 1000", "sync")
    job.finish()
    assert session.counts("kernels") == ({SCALE: 2} if comes_first else {SCALE: 5, "stencil": 1})
    assert session.status()["lost"] > 0


def test_each_subscriber_gets_its_own_callbacks(session):
    job = started(session)
    assert do(job, "profile subscribe") == 0
    assert do(job, "profile subscribe") == 39  # CUPTI's refusal of a second subscriber
    assert do(job, "launch 1 2 1000 driver", "profile heard") == 0
    do(job, "profile listen 1", "launch 1 3 1000 driver")
    session.ctl("stop")
    assert do(job, "launch 1 4 1000 driver", "profile heard") == 2 * (3 + 4)
    session.ctl("start")
    assert do(job, "profile listen 0", "launch 1 5 1000 driver", "profile heard") == 2 * (3 + 4)
    assert do(job, "profile unsubscribe", "launch 1 6 1000 driver") == 0
    assert session.counts("calls")["cuLaunchKernel"] == 2 + 3 + 5 + 6


def test_a_profiler_s_last_kernel_is_left_to_it(session):
    job = started(session)
    do(job, "profile buffers", "profile enable", f"launch 2 1 {UNTIL_RELEASED}")
    do(job, "profile disable", "launch 1 1 1000", "release", "sync")
    resumes(session, job)
    assert do(job, "profile flush") == 1


def test_the_session_s_exit_leaves_a_profiler_alone(session):
    job = started(session)
    do(job, "profile subscribe", "profile buffers", "profile enable")
    session.ctl("exit")
    assert do(job, "launch 2 2 1000", "sync", "cupti double_has_subscriber") == 1
    assert do(job, "profile flush") == 2


def test_impossible_times_enter_no_total(session):
    job = started(session)
    do(job, "launch 1 1 1000", f"launch 1 1 {FAR_TIMES}", "sync")
    job.finish()
    assert [(row["CALLS"], row["TOTAL_NS"]) for row in session.table("kernels")] == [(2, 1000)]
    assert len(session.events("kernel", timing="host")) == 1
    logged(session, "impossible times")


def test_a_backlog_behind_a_long_kernel_takes_few_buffers(session):
    job = started(session)
    do(job, "launch 1 1 50000000", "sync")
    kernels_reach(session, {"stencil": 1})
    do(job, f"launch 1 1 {UNTIL_RELEASED}", "launch 2 10000 100")
    assert do(job, "cupti double_most_buffers") < 50
    do(job, "release", "sync")
    kernels_reach(session, {"stencil": 2, "reduce": 10000})


@pytest.mark.parametrize("is_copy, call", [(0, "cudaFreeHost"), (1, "cudaMemcpyAsync")])
def test_other_calls_that_wait_for_the_device(session, is_copy, call):
    job = started(session, recording=False)
    do(job, f"block {is_copy}")
    wait_until(lambda: [row["CALL"] for row in session.table("waits")] == [call])


def test_a_client_of_the_real_cupti_gets_its_own_answers(session):
    client = built(APPS / "cuda/client", "the CUDA toolkit")
    traced = session.record(client)
    assert traced.stdout == session.node.run([client]).stdout
    assert f"it calls {AGENT}\n" in traced.stderr


def test_a_fatal_error_in_cupti_leaves_the_job_running(session):
    job = started(session)
    do(job, f"launch 1 1 {UNTIL_RELEASED}")
    session.ctl("stop")
    do(job, "cupti double_fail", "release")
    logged(session, "fatal error")
    session.ctl("start")
    assert do(job, "launch 1 1 1000", "sync") == 0
    job.finish()
    assert session.status()["lost"] == 1


@pytest.mark.parametrize("env, reason", [
    ({"CUPTI_DOUBLE_REFUSAL": "39"}, "another profiler or a debugger holds CUPTI"),
    ({"CUPTI_DOUBLE_REFUSAL": "15"}, "CUPTI_ERROR_NOT_INITIALIZED"),
    ({"GPUTRACE_CUPTI": "/missing/libcupti.so"}, "cannot load GPUTRACE_CUPTI: /missing"),
    ({"GPUTRACE_CUPTI": "libm.so.6"}, "libm.so.6 is not CUPTI 12 or later"),
    # The real library, which finds no device behind the double.
    ({"GPUTRACE_CUPTI": ""}, "for lack of a usable CUPTI"),
])
def test_backs_off_and_says_why(session, env, reason):
    job = started(session, env=env)
    assert do(job, "launch 1 2 1000", "sync") == 0
    job.finish()
    logged(session, reason)
    assert session.events("kernel", "call") == []


def test_prefers_the_cupti_that_the_process_has(session):
    job = session.launch(app("cuda"), start=True, env={"GPUTRACE_CUPTI": "/missing/libcupti.so"})
    do(job, "cupti double_has_subscriber", "init", "launch 1 2 1000", "sync")
    kernels_reach(session, {"stencil": 2})


def test_finds_cupti_in_a_toolkit(session):
    link = install_double(session, "toolkit/extras/CUPTI/lib64")
    job = started(session, env={"GPUTRACE_CUPTI": "", "CUDA_HOME": str(link.parents[3])})
    do(job, "launch 1 2 1000", "sync")
    kernels_reach(session, {"stencil": 2})


def test_prefers_the_cupti_that_python_would_import(session):
    link = install_double(session, "site-packages/nvidia/cuda_cupti/lib")
    packages = link.parents[3]
    (packages / "empty.c").touch()
    session.node.run(["cc", "-shared", "-o", packages / "module.so", packages / "empty.c"])
    job = session.launch(app("cuda"), start=True)
    assert do(job, f"load {packages}/module.so") == 1
    do(job, "init")
    logged(session, f"cuda: using {link}")


def test_launch_names_the_agent_unless_the_user_has_chosen(session):
    variables = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH", "NCCL_PROFILER_PLUGIN"]
    plain = session.record("printenv", *variables)
    assert (plain.stdout.split(), plain.stderr) == ([str(AGENT)] * 3, "")
    for chosen in variables:
        done = session.record("printenv", *variables, env={chosen: "none"})
        assert done.stdout.split() == ["none" if name == chosen else str(AGENT)
                                       for name in variables]
        assert [name for name in variables if name in done.stderr] == [chosen]


def test_a_subscriber_needs_no_session(session):
    job = started(session)
    session.ctl("exit")
    wait_until(lambda: do(job, "cupti double_has_subscriber") == 0, "CUPTI to be let go")
    do(job, "subscribe 1")
    job.say("launch 1 1 1000")
    assert job.finish() == "seen cuda stencil stencil 0x15 2,3,4 32,2,1\n= 0\n"


def test_subscribers_hear_of_each_launch_once(session):
    job = started(session, recording=False)
    assert do(job, "subscribe 1") > 0
    for way in ("runtime", "ex", "driver", "driver-ex"):
        job.say(f"launch 0 1 1000 {way}")
        assert job.stdout.readline() == "seen cuda _Z5scalePfi _Z5scalePfi 0x15 2,3,4 32,2,1\n"
        assert job.stdout.readline() == "= 0\n"
    assert do(job, "subscribe 0") == 0
    job.say("launch 0 1 1000")
    assert job.finish() == "= 0\n"


def test_delay_kernel(session):
    job = started(session)
    session.ctl("delay kernel sten* 30ms")
    do(job, "launch 2 1 1000", "launch 1 2 1000", "sync")
    session.ctl("stop")
    starts = sorted(kernel["ts"] for kernel in session.events("kernel"))
    assert [later - earlier >= 29e6 for earlier, later in zip(starts, starts[1:])] == [True, True]
    assert len(session.events("fault")) == 2


def test_attach_turns_cupti_on_late(session):
    job = session.node.spawn([app("cuda")], env=ON_DOUBLE)
    do(job, "init")
    session.ctl("start")
    for cycle in (1, 2):
        do(job, "launch 2 1 1000", "sync")
        session.ctl(f"attach {job.pid}")
        assert do(job, "cupti double_enabled_kinds") == 4
        do(job, "launch 1 3 1000", "sync")
        session.ctl("detach")
        assert session.counts("kernels") == {"stencil": 3 * cycle}
        wait_until(lambda: do(job, "cupti double_has_subscriber") == 0, "CUPTI to be let go")
    job.finish()


def test_attach_leaves_a_profiler_that_came_meanwhile_working(session):
    job = session.node.spawn([app("cuda")], env=ON_DOUBLE)
    do(job, "init")
    session.ctl(f"start\nattach {job.pid}")
    do(job, "profile subscribe", "profile buffers", "profile enable", "launch 2 4 1000", "sync",
       "profile disable")
    resumes(session, job)
    session.ctl("detach")
    wait_until(lambda: do(job, "cupti double_enabled_kinds") == 0, "CUPTI to be let go")
    do(job, "profile enable", "launch 2 3 1000", "sync", "profile disable")
    assert do(job, "profile flush") == 4 + 3
    session.ctl(f"attach {job.pid}")
    resumes(session, job)
    do(job, "launch 1 5 1000", "sync")
    kernels_reach(session, {"stencil": 5})
    job.finish()


def test_attach_without_cupti_says_so(node):
    """It is not refused, since this program also uses gputrace.h."""
    job = node.spawn([app("cuda")], env={"GPUTRACE_CUPTI": "/nowhere/libcupti.so"})
    do(job, "launch 2 1 1000")
    assert "CUPTI did not start" in node.gputrace("attach", "-p", job.pid).stderr
    job.finish()


def test_disabled_agent_leaves_cupti_alone(session):
    job = started(session, env={"GPUTRACE_DISABLE": "1"})
    assert do(job, "cupti double_has_subscriber") == 0


def test_nvcc_program_behaves_alike_on_the_real_runtime(session):
    bare = session.node.run([built(KNOWN, "nvcc")], check=False)
    if bare.returncode == 0:
        pytest.skip("this machine has a GPU: run `make test-gpu`")
    traced = session.record(KNOWN, check=False)
    assert (traced.returncode, traced.stdout, traced.stderr) == (3, bare.stdout, bare.stderr)


@pytest.mark.parametrize("script, kernels, lost", [
    ("init\natexit\n", {"stencil": 3}, 0), ("atexit\ninit\n", {}, 3)])
def test_work_from_an_exit_handler_is_recorded_or_counted(session, script, kernels, lost):
    session.record(app("cuda"), input=script, env=ON_DOUBLE)
    assert session.counts("kernels") == kernels and session.status()["lost"] == lost
    assert ("after the last collection" in session.read("log")) == bool(lost)
