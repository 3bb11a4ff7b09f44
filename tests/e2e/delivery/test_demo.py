"""The script behind `make demo`, and its solver."""

import json
import re

from harness import BUILD, SOURCE, mpirun


def test_the_demo_shows_live_output_and_a_correct_answer(bare_node):
    shown = bare_node.run([SOURCE / "contrib/demo/demo.sh", BUILD],
                          env={"TMPDIR": str(bare_node.dir)}).stdout
    assert "$ cat $S/kernels\n" in shown
    assert re.search(r" opencl +relax\n", shown)
    assert json.loads(re.search(r"^\{.*", shown, re.M)[0])["type"] == "kernel"
    assert "\nblocked by: ranks 2\n" in shown
    assert "heat: correct" in shown
    why = shown.split("$ cat $S/why\n")[1]
    assert why.startswith("slowed by: ranks 1\n") and "relax" in why, why
    assert "<title>r3</title>" in (BUILD / "demo/graph.svg").read_text()
    assert not list(bare_node.dir.glob("gputrace-demo.*"))


def test_one_round_of_the_solver_has_exact_counts(session):
    done = session.record(*mpirun(4, BUILD / "demo/heat"), env={
        "POCL_DEVICES": "basic", "POCL_CACHE_DIR": str(BUILD / "demo/pocl-cache")})
    assert done.stdout.startswith("heat: correct after 1 rounds")
    assert session.counts("kernels") == {"seed": 4, "relax": 400, "compare": 4}
    assert session.counts("rank/3/kernels") == {"seed": 1, "relax": 100, "compare": 1}
    assert session.counts("ranges") == {"exchange": 400}
    assert {(row["SRC"], row["DST"]): (row["MESSAGES"], row["BYTES"])
            for row in session.table("messages")} == {
        pair: (100, 100 * 258 * 4) for i in range(3) for pair in ((i, i + 1), (i + 1, i))}
    assert sorted(row["RANK"] for row in session.table("ranks")) == [0, 1, 2, 3]
