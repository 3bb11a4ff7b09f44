"""NVTX through NVIDIA's own headers, Python package and NCCL."""

import sys

import pytest

from harness import BUILD, SOURCE
from scripted import app, do, logged


def names(session, kind):
    return [event.get("name", "") for event in session.events(kind, api="nvtx")]


def test_every_form_of_call_and_string(session):
    session.record(app("nvtx"), input="forms\n", env={"LC_ALL": "C"})
    assert names(session, "mark") == ["mark a", "mark é€🚀", "registered", "réseau:測定"]
    assert names(session, "range") == ["push ex", "push w", "start w", "start ex", "réseau:start"]


def test_labels_past_those_with_ids_come_out_the_same(session):
    session.ctl("overflow block")
    steps = "".join(f"push step{number} io\npop io\n" for number in range(9000))
    deep = "".join(f"push deep{number}\n" for number in range(70)) + "pop\n" * 70
    session.record(app("nvtx"), input=f"{steps}{deep}forms\n", env={"LC_ALL": "C"})
    assert names(session, "mark") == ["mark a", "mark é€🚀", "registered", "réseau:測定"]
    assert names(session, "range") == [
        *(f"io:step{number}" for number in range(9000)),
        *(f"deep{number}" for number in reversed(range(70))),
        "push ex", "push w", "start w", "start ex", "réseau:start"]


def test_odd_text_and_stray_handles(session):
    session.record(app("nvtx"), input="odd\n")
    assert names(session, "mark") == [
        "€" * 5000, "a\ufffd\ufffd\ufffdz", "", "", "", "", "stray domain", "d:"]


def test_the_payload_extension_nests_with_the_rest_and_names_its_events(session):
    job = session.launch(app("nvtx"), start=True)
    levels = do(job, "payloads")
    job.finish()
    if levels < 0:
        pytest.skip("this toolkit's NVTX has no extensions")
    assert levels == 1012210
    assert names(session, "mark") == ["d:", "d:schema", "d:pointed to", "d:fix", "d:registered",
                                      "d:a", "d:", "d:pointed to"]
    assert names(session, "range") == ["d:fix", "d:pointed to", "d:outer", "d:schema",
                                       "d:registered"]
    assert not session.events("range", unfinished=True)
    assert "nvtx: counters" in session.read("log")


def test_each_domain_nests_on_its_own(session):
    job = session.launch(app("nvtx"), start=True)
    steps = ["push outer", "push first io", "push inner", "push second io", "pop", "pop",
             "pop", "pop io", "pop io", "pop io"]
    assert [do(job, step) for step in steps] == [0, 0, 1, 1, 1, 0, -1, 1, 0, -1]
    assert names(session, "range") == ["inner", "outer", "io:second", "io:first"]


def test_a_range_belongs_to_the_window_it_began_in(session):
    job = session.launch(app("nvtx"))
    early = do(job, "push early", "start early")
    session.ctl("start")
    inside = do(job, "pop", f"end {early}", "push inside", "start inside")
    session.ctl("stop")
    do(job, "pop", f"end {inside}", "push late", "pop")
    job.finish()
    assert names(session, "range") == ["inside", "inside"]


def test_start_end_ranges_overlap_and_cross_threads(session):
    job = session.launch(app("nvtx"), start=True)
    first, second, _ = (do(job, f"start {name}") for name in ("first", "second", "open"))
    do(job, f"end {first}", f"end {second}", f"end {first}", "end 0", "end -1", "end 99999")
    job.finish()
    ranges = sorted(session.events("range"), key=lambda event: event["ts"])
    assert [(r["name"], r["tid"], r.get("unfinished", False)) for r in ranges] == [
        ("first", job.pid, False), ("second", job.pid, False), ("open", job.pid, True)]
    assert ranges[1]["ts"] < ranges[0]["ts"] + ranges[0]["dur"]


def test_a_start_end_range_that_is_open_at_a_kill_counts_as_lost(session):
    job = session.launch(app("nvtx"), start=True)
    do(job, f"end {do(job, 'start closed')}", "start open")
    job.kill()
    logged(session, "died")
    assert (session.counts("ranges"), session.status()["lost"]) == ({"closed": 1}, 1)


def test_too_many_open_ranges_are_counted(session):
    session.record(app("nvtx"), input="start leaked 40000\n")
    assert (session.counts("ranges"), session.status()["lost"]) == ({"leaked": 32768}, 7232)


def test_disabled_agent_is_no_tool(session):
    bare = session.node.run([app("nvtx")], input="push a\npop\n")
    disabled = session.record(app("nvtx"), input="push a\npop\n", env={"GPUTRACE_DISABLE": "1"})
    assert disabled.stdout == bare.stdout


def test_python_package(session):
    packages = BUILD / "tests/python"
    if not (packages / "nvtx").exists():
        pytest.skip("it needs the CUDA toolkit, and the nvtx package from PyPI")
    session.record(sys.executable, SOURCE / "tests/apps/nvtx/annotated.py",
                   env={"PYTHONPATH": str(packages)})
    assert session.counts("ranges") == {"step": 3, "train:données": 3, "train:epoch": 1}
    assert names(session, "mark") == ["loaded"] * 3
