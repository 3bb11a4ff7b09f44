"""What `report.html` holds. tests/stacks/report opens it in a browser."""

import re

import pytest

from harness import APPS, Session, mpirun, wait_until
from reports import (DAY, MARKUP, MARKUP_AS_TEXT, MOST_BYTES, Report, export_report, made_session,
                     mean_share)
from solver import HEAT, HEAT_ENV

COMPUTE, KERNEL, AWAIT_RANK, PATH, FIRST_CAUSE = 0, 1, 4, 6, 7


def words_of(text):
    return re.sub(r"\s", "", text)


def test_run_leaves_a_report_that_agrees_with_the_files(node):
    node.gputrace("run", "-o", "out", *mpirun(2, HEAT), env=HEAT_ENV)
    assert (node.dir / "out/trace.pftrace").exists()
    session, report = Session(node, "default"), Report(node.dir / "out/report.html")

    assert list(report.texts)[:3] == ["top", "why", "alerts"]
    for line in session.read("why").splitlines():
        assert words_of(line.replace("%:", "%")) in words_of(report.texts["why"])
    for file in "kernels", "sites", "calls", "ranges", "path":
        assert [(row["TOTAL"], row["NAME"]) for row in report.table(file)] == [
            (row["TOTAL_NS"], row["NAME"]) for row in session.table(file)] != []
    assert [(bar[0], bar[2], bar[3]) for bar in report.data["steps"]] == [
        (row["STEP"], row["START_NS"], row["DUR_NS"]) for row in session.table("steps")] != []
    messages = session.table("messages")
    assert [cell[:3] for cell in report.data["matrix"]["cells"]] == [
        [row["SRC"], row["DST"], row["MESSAGES"]] for row in messages] != []
    assert sum(size for *_, size in report.data["sizes"]["sends"]) == sum(
        row["BYTES"] for row in messages)

    timeline = report.data["timeline"]
    assert timeline["length"] == sum(row["TOTAL_NS"] for row in session.table("path"))
    assert "relax" in {label[3] for _, label in report.spans(1) if label[0] == KERNEL}
    assert [attributes for _, attributes in report.tags if "src" in attributes
            or not attributes.get("href", "#").startswith(("#", "data:"))] == []


def test_a_large_job_shows_its_culprit_apart_and_any_ranks_on_request(node):
    session = made_session(node, "big", 200, 10, DAY)
    report = Report(export_report(session))
    rows, strips = report.data["rows"], report.data["timeline"]["strips"]
    assert "slowed by: ranks 1" in report.texts["why"]
    assert rows[:2] == [[0, 0, 1], [1, 1, 1]] and len(rows) < 30
    assert [rank for first, last, _ in rows for rank in range(first, last + 1)] == list(range(200))
    for index, (first, _, _) in enumerate(rows):
        shares = [mean_share(strips[2 * index]["planes"][plane])
                  for plane in (COMPUTE, AWAIT_RANK, PATH, FIRST_CAUSE)]
        # The first step's work follows another call, so it is not at the cause's place.
        assert shares == pytest.approx([1, 0, 1, .9] if first == 1 else [.5, .5, 0, 0], abs=.02)
    assert sum(length for length, label in report.spans(0) if label[0] == AWAIT_RANK) == (
        pytest.approx(report.data["timeline"]["length"] / 2, rel=.01))

    temperature, = report.data["counters"]
    assert temperature["name"] == "temp-c" and {str(point[1:]) for point in temperature["points"]
                                                } == {"[60, [50, 0, 0], [90, 1, 1]]"}

    part = Report(export_report(session, "ranks 100-103 from 10h"))
    assert part.data["rows"] == [[rank, rank, 1] for rank in range(100, 104)]
    assert "slowed by: ranks 1" in part.texts["why"] and "only ranks 100-103" in part.texts["top"]
    assert [(row["NAME"], row["CALLS"]) for row in part.table("kernels")] == [
        ("relax", "24"), ("residual", "24")]
    assert sum(count for _, count, _ in part.data["sizes"]["sends"]) == 48


def test_a_crowded_job_fits_and_its_names_stay_text(node):
    session = made_session(node, "odd", 16, 30, 1, MARKUP + "\n\x1b\udcff" + "<" * 200)
    path = export_report(session)
    report = Report(path)
    assert path.stat().st_size < MOST_BYTES
    assert "img" not in dict(report.tags) and [tag for tag, _ in report.tags].count("script") == 2
    name = MARKUP_AS_TEXT + r"\n\x1b\xff<"
    assert name in report.texts["top"]
    for file in "kernels", "sites", "ranges":
        assert any(row.get("SITE", row["NAME"]).startswith(name) for row in report.table(file))
        assert f"of {len(session.table(file))} rows" in report.texts[file]
    for texts in ([frame[2] for frame in report.data["flame"]],
                  [counter["name"] for counter in report.data["counters"]],
                  [label[4] for label in report.data["timeline"]["labels"] if label[4:]]):
        assert texts and all(text.startswith(name) for text in texts)


def test_a_hang_comes_first_with_its_graph_and_stacks(node, session):
    session.launch(*mpirun(3, APPS / "hang/stuck", "cycle")).expect("ready")
    (node.dir / "go").touch()
    wait_until(lambda: session.read("hang").count(" has waited ") == 3, "the hang")
    report = Report(export_report(session))
    assert list(report.texts)[:4] == ["top", "why", "alerts", "hang"]
    assert ("a", {"class": "trouble", "href": "#hang"}) in report.tags
    assert "deadlock: ranks 0,1" in report.texts["hang"]
    assert re.search(r"ranks .*main thread(?s:.*)main \(stuck\.c:\d+\)", report.texts["hang"])
    assert set(re.findall(r"r\d -> r\d", report.data["waits"])) == {
        "r0 -> r1", "r1 -> r0", "r2 -> r0"}


def test_an_empty_session_has_a_report_that_says_so(session):
    report = Report(export_report(session))
    assert session.read("why").splitlines()[0] in report.texts["why"]
    assert "No process was traced" in report.texts["top"] and "timeline" not in report.texts
