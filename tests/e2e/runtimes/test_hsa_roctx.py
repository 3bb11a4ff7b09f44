"""HSA and ROCTx, on the doubles in tests/doubles/hsa and tests/doubles/roctx."""

import pytest

from harness import APPS, wait_until

HSA = APPS / "hip/hsa"
ROCTX = APPS / "hip/roctx"

needs_hsa = pytest.mark.skipif(not HSA.exists(), reason="HSA's headers are not installed")


@needs_hsa
def test_hsa_is_recorded_only_when_chosen(session):
    session.record(HSA)
    assert session.events(api="hsa") == []


@needs_hsa
def test_hsa_calls_and_agents(session):
    session.ctl("trace +hsa")
    job = session.launch(HSA, start=True)
    cpu, gpu = job.expect("cpu").split()[1], job.expect("gpu").split()[1]
    wait_until(lambda: [row["CALL"] for row in session.table("waits")]
               == ["hsa_signal_wait_scacquire"], "the wait")
    job.finish()
    assert [(event["value"], event["name"]) for event in session.events("handle", api="hsa")] == [
        (cpu, "cpu A Host CPU"), (gpu, "gpu gfx90a")]
    assert session.counts("calls") == {
        "hsa_init": 1, "hsa_iterate_agents": 1, "hsa_agent_get_info": 3, "hsa_signal_create": 1,
        "hsa_amd_memory_async_copy": 1, "hsa_signal_wait_scacquire": 1, "hsa_signal_destroy": 1,
        "hsa_shut_down": 1}
    assert [call["error"] for call in session.events("call") if "error" in call] == [0x1004]
    assert session.events("call", name="hsa_amd_memory_async_copy")[0]["bytes"] == 48


def test_roctx_ranges_and_marks(session):
    bare = session.node.run([ROCTX]).stdout
    assert "library: stop 1001" in bare
    assert session.record(ROCTX).stdout == bare
    assert session.counts("ranges") == {
        "outer": 1, "step 0": 2, "step 1": 1, "across threads": 1, "never stopped": 1}
    assert [mark["name"] for mark in session.events("mark", api="roctx")] == ["halfway"] * 3 + [""]
    ranges = {event["name"]: event for event in session.events("range", api="roctx")}
    outer, step = ranges["outer"], ranges["step 1"]
    assert outer["ts"] <= step["ts"] and step["ts"] + step["dur"] <= outer["ts"] + outer["dur"]
    assert ranges["across threads"]["tid"] == outer["tid"]
    assert [name for name, event in ranges.items() if event.get("unfinished")] == ["never stopped"]


def test_roctx_can_be_left_out(session):
    session.ctl("trace -roctx")
    assert session.record(ROCTX).stdout == session.node.run([ROCTX]).stdout
    assert session.events(api="roctx") == []
