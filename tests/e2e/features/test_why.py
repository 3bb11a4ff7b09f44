"""`why` and `whatif` on real jobs. tests/unit/test_analysis.c has the exact answers."""

import pytest

from harness import APPS, Session, assert_one_line, mpirun

PLANT = APPS / "why/plant"
# So glaring that no load on the machine can hide it: 60 ms a step beside 5.
SLOW = "12 5000 60000"

pytestmark = pytest.mark.skipif(not PLANT.exists(), reason="needs Open MPI and OpenCL")


def figures(text):
    return {key: float(value) for key, value in map(str.split, text.splitlines())}


def test_a_slow_kernel_is_found_through_halos_and_in_an_archive(node, session):
    session.record(*mpirun(4, PLANT, "napping", f"halo async kernel 2 {SLOW} 40000"))
    session.ctl("exit")
    why = session.read("why")
    assert why.startswith("slowed by: ranks 2\n") and "MPI_Waitall (plant.c:" in why, why
    top = session.table("causes")[0]
    assert (top["RANKS"], top["KIND"], top["NAME"]) == (2, "kernel", "(native kernel)")

    mended = figures(node.gputrace("-s", session.name, "whatif", "ranks 2 like-peers").stdout)
    assert mended["observed_ns"] == sum(row["TOTAL_NS"] for row in session.table("path"))
    assert mended["observed_ns"] - mended["predicted_ns"] >= top["GAIN_NS"] > 0
    efficiency = figures(session.read("efficiency"))
    assert len(efficiency) == 10 and all(0 <= value <= 1 for value in efficiency.values())
    assert efficiency["device_load_balance"] < 0.7

    node.gputrace("-s", session.name, "save", "saved")
    node.gputrace("-s", "opened", "open", "saved")
    assert Session(node, "opened").read("why") == why

    def whatif(*words):
        return node.gputrace("-s", session.name, "whatif", *words, check=False)

    part = figures(whatif("--in", "step/3-5", "kernel * 2x", "network ideal").stdout)
    assert part["observed_ns"] < mended["observed_ns"] and part["speedup"] > 1
    assert_one_line(whatif("kernel relax 2x"), 1, "make whatif: no kernel", "'relax'")
    assert_one_line(whatif("kernel", "*", "2x"), 2, "one argument")


def test_samples_name_the_function_of_a_slow_stage(session):
    session.ctl("sample")
    session.record(*mpirun(3, PLANT, "napping", f"pipeline none compute 1 {SLOW} 8"))
    session.ctl("exit")
    assert session.read("why").startswith("slowed by: ranks 1\n"), session.read("why")
    top = session.table("causes")[0]
    assert (top["KIND"], top["NAME"]) == ("compute", "refine_mesh")
    assert top["SITE"].startswith("plant.c:")


def test_a_delayed_sender_is_found(session):
    session.ctl("delay 1 * 30ms")
    session.record(*mpirun(4, PLANT, "napping", "ring none none 0 8 1000 0 8"))
    session.ctl("exit")
    assert session.read("why").startswith("slowed by: ranks 1\n"), session.read("why")
    assert session.table("causes")[0]["KIND"] == "transfer"


def test_an_empty_session_does_not_know(session):
    assert session.read("why").startswith("unknown: too little was recorded\n")
    assert session.table("causes") == session.table("path") == []
