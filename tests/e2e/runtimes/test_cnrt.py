"""Cambricon's CNRT, on the double in tests/doubles/cnrt."""

import shutil
from collections import Counter

import pytest

from harness import APPS, BUILD, wait_until

SCENARIOS = APPS / "cnrt/scenarios"
ADD = "add(float*, int)"
MS = 1_000_000


@pytest.mark.parametrize("linked", ["scenarios", "static", "wrapped"],
                         ids=["shared", "static-with-wrap", "shared-with-wrap"])
def test_kernels_and_copies(session, linked):
    command = [APPS / "cnrt" / linked, "kernels", "copies"]
    session.node.run(command)
    session.record(*command)
    kernels = session.events("kernel", api="cnrt", timing="device")
    assert Counter((k["name"], k["device"], k["queue"], k["function_type"], *k["grid"])
                   for k in kernels) == {
        (ADD, 0, 1, 8, 8, 2, 3): 2, ("plain", 0, 0, 1, 1, 1, 1): 1,
        (ADD, 1, 2, 8, 8, 2, 3): 2, ("plain", 1, 0, 1, 1, 1, 1): 1}
    calls = session.events("call")
    whole_run = calls[-1]["ts"] - calls[0]["ts"] + MS
    assert all(3 * MS <= k["dur"] <= whole_run for k in kernels if k["name"] == ADD)
    launches = [call for call in calls if call["name"] == "cnrtInvokeKernel"]
    assert [call.get("error", 0) for call in launches] == [0] * 6 + [100006, 101312]
    assert {call["corr"] for call in launches[:6]} == {kernel["corr"] for kernel in kernels}
    assert sorted((c["bytes"], c["kind"], c["timing"]) for c in session.events("copy")) == [
        (61, "h2d", "host"), (62, "d2h", "device"), (63, "fill", "device")]
    assert "cnrtPlaceNotifier" not in session.counts("calls")


def test_live_data_and_waits_on_a_second_device(session):
    job = session.launch(SCENARIOS, "held", start=True)
    wait_until(lambda: [(row["CALL"], row["ON"]) for row in session.table("waits")]
               == [("cnrtQueueSync", f"kernel:{ADD}")], "the wait")
    assert wait_until(lambda: session.counts("kernels")) == {"plain": 1}
    job.finish()
    assert len(session.events("kernel", device=1, timing="device")) == 2


def test_no_notifier_is_made_or_read_during_a_capture(session):
    job = session.launch(SCENARIOS, "capture", start=True)
    job.expect("capturing")
    session.ctl("stop\nstart")  # has the agent try to collect now
    job.finish()
    assert session.counts("kernels") == {"plain": 2, "(graph)": 1}
    assert session.events("kernel", name="(graph)")[0]["timing"] == "device"


def test_libcnrt_name(session):
    other = session.node.dir / "libcnrt-other.so"
    shutil.copy(BUILD / "tests/doubles/cnrt/libcnrt.so", other)

    def maps_other(name):
        job = session.launch(SCENARIOS, "capture", start=True, env={"LIBCNRT_NAME": name})
        job.expect("capturing")
        pid, = (row["PID"] for row in session.table("ranks") if row["STATE"] == "running")
        with open(f"/proc/{pid}/maps") as maps:
            mapped = str(other) in maps.read()
        job.finish()
        return mapped

    # Only the other library knows the kernels, so the launches succeed only if all go there.
    assert maps_other(str(other))
    assert not maps_other("libmissing.so")
    assert "cannot load LIBCNRT_NAME" in session.read("log")
    assert not maps_other("libgputrace-agent.so")
    assert session.counts("kernels") == {"plain": 6, "(graph)": 3}
