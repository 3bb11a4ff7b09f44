"""graph.dot and metrics as Graphviz and promtool read them, at sizes that need made-up jobs."""

import itertools
import json
import subprocess
from xml.etree import ElementTree

import pytest

from harness import BUILD

ODD_NAME = b'"];<b>&lt;\\N\n\x1b\xff'
ODD_NAME_AS_TEXT = '"];<b>&lt;\\\\N\\n\\x1b\\xff'
SVG = "{http://www.w3.org/2000/svg}"


def made_up(file, pattern, ranks, kernel="stencil"):
    return subprocess.check_output([BUILD / "tests/views/made_up_job", file, pattern, str(ranks),
                                    kernel])


def dot(form, source):
    done = subprocess.run(["dot", "-T" + form], input=source, capture_output=True, check=True)
    assert done.stderr == b""
    return done.stdout


def drawn(pattern, ranks):
    """The nodes by name, the edges by their ends' names, and the title."""
    graph = json.loads(dot("json0", made_up("graph", pattern, ranks)))
    nodes = graph.get("objects", [])
    edges = {(nodes[edge["tail"]]["name"], nodes[edge["head"]]["name"]): edge
             for edge in graph.get("edges", [])}
    return {node["name"]: node for node in nodes}, edges, graph["label"]


def overlap(one, other):
    places = zip(one["pos"].split(","), other["pos"].split(","), ("width", "height"))
    return all(abs(float(a) - float(b)) < 36 * (float(one[side]) + float(other[side]))
               for a, b, side in places)


@pytest.mark.parametrize("ranks", [4, 16, 17, 256])
def test_every_rank_and_pair_is_drawn_apart(ranks):
    nodes, edges, _ = drawn("ring", ranks)
    assert set(nodes) == {f"r{rank}" for rank in range(ranks)} | {"collectives"}
    assert {ends: int(edge["bytes"]) for ends, edge in edges.items()} == {
        (f"r{rank}", f"r{(rank + step) % ranks}"): size
        for rank in range(ranks) for step, size in ((1, 1 << 20), (-1, 1 << 18))}
    assert float(edges["r1", "r2"]["penwidth"]) > float(edges["r2", "r1"]["penwidth"])
    assert not any(overlap(*pair) for pair in itertools.combinations(nodes.values(), 2))

    assert [ends for ends, edge in edges.items() if edge.get("class")] == [("r0", "r1")]
    assert {name: node["class"] for name, node in nodes.items() if node.get("class")} == {
        "r2": "failed", f"r{ranks - 1}": "died"}
    assert nodes["r1"].get("tooltip", nodes["r1"]["label"]).startswith(
        r"rank 1 on node0\n33% in MPI\nstencil  400 ms")
    assert rf"MPI_COMM_WORLD, ranks 0-{ranks - 1}\l    MPI_Allreduce ×1" in nodes[
        "collectives"]["label"]


@pytest.mark.parametrize("pattern, ranks", [("all", 4), ("all", 5), ("mesh", 4), ("mesh", 8),
                                            ("ring", 16)])
def test_labels_cover_nothing(pattern, ranks):
    graph = json.loads(dot("json", made_up("graph", pattern, ranks)))
    labelled = [edge for edge in graph["edges"] if edge.get("label")]
    labels = []
    for edge in labelled:
        lines = [item for item in edge["_ldraw_"] if item["op"] == "T"]
        labels.append({"pos": edge["lp"], "width": max(line["width"] for line in lines) / 72,
                       "height": len(lines) * 11 / 72})
    assert not any(overlap(*pair) for pair in itertools.combinations(labels + graph["objects"], 2))
    assert len(labelled) == len(graph["edges"]) or ranks > 4 and "Point at one" in graph["label"]
    assert len(labelled) > len(graph["edges"]) / 2
    assert all(" msg" in (edge.get("label") or edge["tooltip"]) for edge in graph["edges"])


@pytest.mark.parametrize("ranks", [0, 1, 2])
def test_tiny_jobs_are_drawn(ranks):
    nodes, edges, _ = drawn("ring", ranks)
    assert len(set(nodes) - {"collectives"}) == len(edges) == ranks


def test_all_to_all_says_what_it_leaves_out():
    _, edges, title = drawn("all", 128)
    assert f"{len(edges)} of {128 * 128}" in title
    assert {sender for sender, _ in edges} == {f"r{rank}" for rank in range(128)}
    assert edges["r0", "r1"]["class"] == "slowed"


def test_a_large_job_is_drawn_by_host():
    nodes, edges, title = drawn("ring", 1024)
    assert "1024 ranks, by host" in title
    assert set(nodes) == {f"h{host}" for host in range(128)} | {"collectives"}
    assert nodes["h1"]["tooltip"].startswith("ranks 8-15 on node1")
    assert int(edges["h1", "h2"]["bytes"]) == 1 << 20


def test_names_stay_text_in_boxes():
    picture = ElementTree.fromstring(dot("svg", made_up("graph", "ring", 1, ODD_NAME)))
    lines = [" ".join(text.text.split()) for text in picture.iter(SVG + "text")]
    assert ODD_NAME_AS_TEXT + " 400 ms" in lines


def test_names_stay_text_in_tooltips():
    picture = ElementTree.fromstring(dot("svg", made_up("graph", "ring", 17, ODD_NAME)))
    tips = [link.get("{http://www.w3.org/1999/xlink}title") for link in picture.iter(SVG + "a")]
    # Graphviz halves a tooltip's backslashes once more than a label's.
    assert sum(ODD_NAME_AS_TEXT.replace("\\\\", "\\") in tip for tip in tips) == 17


@pytest.mark.parametrize("ranks", [0, 4])
def test_promtool_accepts_metrics(ranks):
    metrics = made_up("metrics", "ring", ranks, ODD_NAME)
    done = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True,
                          check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")
    assert f'gputrace_processes{{session="s1",state="died"}} {ranks // 4}\n'.encode() in metrics
