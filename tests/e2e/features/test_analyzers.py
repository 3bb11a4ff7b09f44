"""The example analyzers, on events whose answers are known."""

import json
import subprocess

from harness import SOURCE, parse_table

ANALYZERS = SOURCE / "contrib/analyzers"
HOUR = 3600 * 10**9
ODD_NAME = '"ts":7,"type":"copy" \x1b'
LOST = {"type": "lost", "ts": 0, "rank": 0, "pid": 10, "count": 3}


def span(kind, ts, dur, **keys):
    return {"name": ODD_NAME, "type": kind, "ts": ts, "dur": dur, "rank": 0, "pid": 10,
            "api": "opencl", "device": 0, "corr": 0, **keys}


def lines(events):
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)


def analyze(name, *arguments, events=(), status=0):
    done = subprocess.run([ANALYZERS / name, *arguments], input=lines(events), text=True,
                          capture_output=True, check=False)
    assert done.returncode == status, done.stderr
    assert "\x1b" not in done.stdout
    return [tuple(row.values()) for row in parse_table(done.stdout)], done.stderr


def test_idle_gaps_joins_overlapping_queues():
    rows, warning = analyze("idle-gaps.sh", events=[
        span("kernel", 2 * HOUR, 5), span("kernel", HOUR, 100), span("copy", HOUR + 10, 20),
        span("copy", HOUR + 90, 30), span("kernel", HOUR + 130, 10), span("call", 0, 9 * HOUR),
        span("kernel", 50, 1, rank=1, pid=11), LOST])
    assert rows == [(0, 10, 0, 135, HOUR - 130, 2, HOUR - 140, HOUR + 140),
                    (1, 11, 0, 1, 0, 0, 0, "-")]
    assert "3 events were lost" in warning
    assert analyze("idle-gaps.sh") == ([], "")


def test_idle_gaps_refuses_what_is_not_events(tmp_path):
    (tmp_path / "events").write_text(lines([span("kernel", 0, 10)] * 9))
    subprocess.run(["zstd", "-q", tmp_path / "events"], check=True)
    assert "zstdcat" in analyze("idle-gaps.sh", tmp_path / "events.zst", status=1)[1]
    assert "absent" in analyze("idle-gaps.sh", tmp_path / "absent", status=2)[1]


def test_launch_latency_joins_by_process_and_corr():
    rows, warning = analyze("launch-latency.jq", events=[
        span("kernel", 150, 1, corr=1), span("call", 100, 1, corr=1),
        span("call", 200, 1, corr=2), span("kernel", 210, 1, corr=2),
        span("call", 0, 1, corr=1, pid=11), span("kernel", 900, 1, corr=1, pid=11),
        span("kernel", 5, 1, corr=9, name="launched before the recording"), LOST])
    assert rows == [(50, 10, 900, 3, json.dumps(ODD_NAME))]
    assert "3 events were lost" in warning
    assert analyze("launch-latency.jq") == ([], "")


def test_compare_kernels_puts_the_largest_change_first(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text("\ufeff" + lines([span("kernel", 0, 10), span("kernel", 0, 99, name="gone")])
                   + "\n", newline="\r\n")
    new.write_text(lines([span("kernel", 0, 30), span("kernel", 0, 20), LOST]))
    rows, warning = analyze("compare-kernels.py", old, new)
    assert rows == [(-99, 99, 0, 1, 0, "-", '"gone"'),
                    (40, 10, 50, 1, 2, 2.5, json.dumps(ODD_NAME))]
    assert "3 events were lost" in warning

    subprocess.run(["zstd", "-q", old], check=True)
    assert "zstdcat" in analyze("compare-kernels.py", f"{old}.zst", new, status=1)[1]


def test_help():
    for name in ("idle-gaps.sh", "compare-kernels.py"):
        assert "zstdcat" in subprocess.check_output([ANALYZERS / name, "--help"], text=True)
