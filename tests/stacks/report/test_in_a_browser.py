"""`report.html` in chromium, used as a person would use it."""

import itertools
import re

import pytest
from selenium.webdriver import ActionChains, Keys

from browser import Browser
from harness import APPS, Node, mpirun, wait_until
from mpi_jobs import MELT
from reports import DAY, MARKUP, MARKUP_AS_TEXT, MOST_BYTES, Report, export_report, made_session

COLOUR = "getComputedStyle(document.body).getPropertyValue('--' + arguments[0]).trim()"
PIXELS_OF_AN_INK = f"""
    const canvas = document.querySelector(arguments[1]);
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
    copy.drawImage(canvas, 0, 0);
    const {{data}} = copy.getImageData(0, 0, canvas.width, canvas.height);
    const wanted = [1, 3, 5].map(at => parseInt({COLOUR}.slice(at, at + 2), 16));
    const rows = new Array(canvas.height).fill(0);
    for (let at = 0; at < data.length; at += 4)
        rows[at / 4 / canvas.width | 0] +=
            data[at + 3] === 255 && wanted.every((value, i) => value === data[at + i]);
    return rows.map(count => count / canvas.width)"""


@pytest.fixture(scope="module")
def browser():
    with Browser() as opened:
        yield opened


@pytest.fixture(scope="module")
def slow_job():
    """The report of a made-up job of 4 ranks that has run for a day."""
    with Node() as node:
        node.start_daemon()
        yield export_report(made_session(node, "day", 4, 20000, DAY))


def rows_with(browser, ink, canvas="#lanes > canvas"):
    """For each row of pixels, the share of them that have this colour."""
    return browser.execute_script(PIXELS_OF_AN_INK, ink, canvas)


def point_at(browser, node, across, y):
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", node)
    ActionChains(browser, duration=0).move_to_element_with_offset(
        node, int((across - .5) * node.size["width"]), int(y - node.size["height"] / 2)).perform()
    return browser.texts("#tip:not([hidden]) div")


def test_choosing_a_cause_highlights_it_on_the_path(browser, slow_job):
    browser.open(slow_job)
    assert max(rows_with(browser, "cause")) == 0
    browser.one("#why [data-cause='0']").click()
    lit = [y for y, share in enumerate(rows_with(browser, "cause")) if share > .8]
    path = [y for y, share in enumerate(rows_with(browser, "ink")) if share > .8]
    assert lit and path and all(lit[0] <= y <= lit[-1] for y in path)
    assert point_at(browser, browser.one("#lanes > canvas"), .6, lit[0] + 2)[0].startswith(
        "rank 1: compute, 4.32 s")

    browser.one("#lanes [data-cause='0'][aria-pressed=true]").click()
    assert max(rows_with(browser, "cause")) == 0
    browser.settle()


def test_a_day_is_shown_whole_and_can_be_zoomed(browser, slow_job):
    browser.open(slow_job)
    canvas = browser.one("#lanes > canvas")
    browser.one("#lanes .tools > :last-child").click()
    assert "Single calls are kept from" in browser.one("#lanes .note").text
    assert [re.sub(r"^(4[7-9]|5[0-3])%", "half", line) for line in point_at(browser, canvas, .3, 25)
            ] == ["rank 0", "half compute", "half waits for a rank"]
    canvas.send_keys("+" * 5 + Keys.RIGHT)
    point_at(browser, browser.one("#lanes > canvas + canvas"), .99, 10)
    ActionChains(browser, duration=0).click().perform()
    assert "Single calls" not in browser.one("#lanes .note").text

    early = point_at(browser, browser.one("#overview canvas"), .1, 25)
    assert early[0].startswith("rank 0 at 1.") and early[0].endswith(" h")
    assert early[1] in {f"{share}% in communication" for share in range(47, 54)}
    assert browser.texts("#counters b") == ["temp-c"]
    assert point_at(browser, browser.one("#counters svg"), .5, 40)[1:] == [
        "least: 50, rank 0, device 0", "most: 90, rank 1, device 1"]
    bars = Report(slow_job).data["steps"]
    assert sum(bar[1] for bar in bars) == pytest.approx(20000, abs=2)
    browser.settle()


def lightness(browser, ink):
    """WCAG's relative luminance, plus 0.05."""
    text = browser.execute_script("return " + COLOUR, ink)
    levels = [((int(text[at:at + 2], 16) / 255 + .055) / 1.055) ** 2.4 for at in (1, 3, 5)]
    return .05 + sum(map(float.__mul__, levels, (.2126, .7152, .0722)))


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_lightness_alone_tells_things_apart(browser, slow_job, scheme):
    def contrast(*inks):
        darker, lighter = sorted(lightness(browser, ink) for ink in inks)
        return lighter / darker

    browser.open(slow_job)
    browser.prefer(scheme)
    browser.settle()
    assert (lightness(browser, "page") < .1) == (scheme == "dark")
    assert max(rows_with(browser, "compute")) > .8, "the canvas follows the change"
    # Waiting and overhead have patterns as well.
    for pair in itertools.combinations(["compute", "kernel", "transfer", "await-rank"], 2):
        assert contrast(*pair) > 1.35, pair
    for pair in [("ink", "page"), ("muted", "page"), ("muted", "card"), ("alarm", "alarm-tint"),
                 ("cause", "cause-tint"), ("on-cause", "cause"), ("relief", "relief-tint")]:
        assert contrast(*pair) > 4.5, pair


def test_lammps_has_sortable_tables_and_a_matrix(browser, session):
    def is_wide_enough_for_its_name():
        stacks = [line.rsplit(" ", 1) for line in session.read("profile").splitlines()]
        computing = sum(int(count) for stack, count in stacks if "PairLJCut::compute" in stack)
        return computing > 20 + 0.03 * sum(int(count) for _, count in stacks)

    (session.node.dir / "in").write_text(
        MELT.read_text().replace("0 10 0 10 0 10", "0 24 0 24 0 24") + "run 100000000\n")
    session.ctl("sample")
    job = session.launch(*mpirun(4, "lmp", "-in", "in", "-log", "none", "-screen", "none"),
                         start=True)
    wait_until(is_wide_enough_for_its_name, "samples")
    session.ctl("exit")
    job.terminate()
    job.wait()
    browser.open(export_report(session))
    assert browser.texts("#why .verdict")[0].startswith(session.read("why").split("\n")[0])
    assert any("PairLJCut::compute" in name for name in browser.texts("#flame div div"))

    calls = "#sites td:nth-child(3)"
    expected = sorted(row["CALLS"] for row in session.table("sites"))
    for order in expected[::-1], expected:
        browser.one("#sites th:nth-child(3) button").send_keys(Keys.ENTER)
        assert list(map(int, browser.texts(calls))) == order

    matrix = browser.one("#matrix canvas")
    assert point_at(browser, matrix, .42, 60)[0] == "rank 0 to rank 1"
    browser.resize(400, 800)
    wait_until(lambda: browser.execute_script(
        "return document.documentElement.scrollWidth <= 400"), "the page to fit a telephone")
    browser.resize(1280, 900)
    browser.settle()


def test_8192_ranks_fit(browser, node):
    path = export_report(made_session(node, "large", 8192, 6, DAY))
    browser.open(path)
    assert path.stat().st_size < MOST_BYTES
    assert browser.texts(".verdict") == ["slowed by: ranks 1"]
    browser.one("#lanes [data-cause='0']").click()
    assert max(rows_with(browser, "cause")) > .7


def test_names_stay_text(browser, node):
    browser.open(export_report(made_session(node, "odd", 4, 30, 1, MARKUP)))
    for selector in "h1", "#kernels td.name", "#sites td.site", "#counters b", "#flame div div":
        assert any(text.startswith(MARKUP_AS_TEXT) for text in browser.texts(selector)), selector
    frame = browser.one("#flame div div:nth-child(2)")
    assert point_at(browser, frame, .5, 10)[0] == MARKUP_AS_TEXT + " 0"
    assert browser.title == "odd - gputrace" and browser.texts("img") == []
    browser.settle()


def test_a_deadlock_is_drawn(browser, node, session):
    session.launch(*mpirun(3, APPS / "hang/stuck", "cycle")).expect("ready")
    (node.dir / "go").touch()
    wait_until(lambda: session.read("hang").count(" has waited ") == 3, "the hang")
    browser.open(export_report(session))
    assert sorted(browser.texts("#waits g.guilty text:first-of-type")) == ["rank 0", "rank 1"]
    assert [len(browser.texts(f"#waits .{kind}")) for kind in ("arrow", "arrow.guilty")] == [3, 2]
    assert any("main (stuck.c:" in stack for stack in browser.texts(".stack pre"))
