"""gputrace.h's launch callback and name lookup, on the HIP and CNRT doubles."""

import pytest

from harness import AGENT, APPS

SUBSCRIBER = APPS / "hip/subscriber"
BASICS = """\
before any call: _Z5scaleIfEvPT_i
hip _Z5scaleIfEvPT_i 2x3x4 5x6x7
hip from_module 4x1x1 16x1x1
kept: from_module
"""

needs_hip = pytest.mark.skipif(not SUBSCRIBER.exists(), reason="HIP's headers are not installed")


@needs_hip
def test_it_works_with_or_without_a_recording_or_a_daemon(session):
    assert session.launch(SUBSCRIBER, "basics").finish() == BASICS
    assert session.record(SUBSCRIBER, "basics").stdout == BASICS
    no_daemon = {"LD_PRELOAD": str(AGENT), "GPUTRACE_ROOT": str(session.node.dir / "elsewhere")}
    assert session.node.run([SUBSCRIBER, "basics"], env=no_daemon).stdout == BASICS
    assert sum(session.counts("kernels").values()) == 4


@needs_hip
@pytest.mark.parametrize("env", [{}, {"LD_PRELOAD": str(AGENT), "GPUTRACE_DISABLE": "1"}],
                         ids=["no-agent", "disabled"])
def test_it_does_nothing_without_the_agent(bare_node, env):
    assert bare_node.run([SUBSCRIBER, "basics"], env=env).stdout == (
        "before any call: null\nkept: null\n")


@needs_hip
def test_a_callback_may_launch_and_unsubscribe(session):
    assert session.record(SUBSCRIBER, "reentry").stdout == "inside plain\n"
    assert [kernel["name"] for kernel in session.events("kernel")] == [
        "void scale<float>(float*, int)", "plain", "plain"]


@needs_hip
def test_sixteen_subscriptions_and_unsubscribing_under_other_threads(session):
    session.record(SUBSCRIBER, "limits", "races")
    assert session.counts("kernels")["plain"] == session.counts("calls")["hipLaunchKernel"] > 100


@pytest.mark.parametrize("linked", ["scenarios", "static"])
def test_cnrt(session, linked):
    assert session.record(APPS / "cnrt" / linked, "subscribed").stdout == (
        "cnrt _Z3addPfi _Z3addPfi 4\n")
