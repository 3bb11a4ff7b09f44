"""The `sh` blocks of docs/recipes.md, run on a live job."""

import re

from harness import BUILD, SOURCE, parse_table, wait_until
from solver import launch_solver


def test_every_recipe_runs(node, session):
    launch_solver(session, 2)
    session.ctl("start")
    wait_until(lambda: "compare" in session.counts("kernels"), "a round")
    env = {"S": str(session.path), "A": str(SOURCE / "contrib/analyzers"),
           "PATH": f"{BUILD}/bin:{node.env['PATH']}"}
    blocks = re.findall(r"```sh\n(.*?)```", (SOURCE / "docs/recipes.md").read_text(), re.S)
    shown = [node.run("set -e\n" + block.replace("sleep 1\n", ""), env=env).stdout
             for block in blocks]

    kernels, slowest, gaps_and_latencies = shown[:3]
    relax = next(row for row in parse_table(kernels) if row["NAME"] == "relax")
    assert slowest.startswith(f"[{max(row['MAX_NS'] for row in parse_table(kernels))},")
    gaps, latencies = re.split(r"(?=MEDIAN_NS)", gaps_and_latencies)
    assert [row["RANK"] for row in parse_table(gaps) if row["BUSY_NS"] and row["GAPS"]] == [0, 1]
    launches = {row["NAME"]: row["LAUNCHES"] for row in parse_table(latencies)}
    assert 0 < launches['"relax"'] <= relax["CALLS"]
    assert "<title>r1</title>" in (node.dir / "graph.svg").read_text()

    metrics = (node.dir / "gputrace.prom").read_text()
    node.run(["promtool", "check", "metrics"], input=metrics)
    assert 'gputrace_kernel_launches_total{session="s1",api="opencl",name="relax"}' in metrics
