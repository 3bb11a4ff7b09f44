"""`count` with the kernel's own counters, which every machine has, and the run queue."""

import errno
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import APPS, BUILD, Session, assert_one_line, errno_of, mpirun, parse_table, wait_until
from scripted import built, do

COUNTED = APPS / "counted"
SOFTWARE = ["page-faults", "context-switches", "task-clock"]
USER = 61235

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1,
    reason="kernel.perf_event_paranoid keeps this user from counting context switches")


def rows(session, scope="process", file="counters"):
    return {row["NAME"]: row for row in session.table(file) if row["SCOPE"] == scope}


def test_it_counts_as_perf_stat_and_getrusage_do(node, session):
    job = session.launch(COUNTED, start=True)
    do(job, "join", "touch 3000")
    orders, answers = os.pipe(), os.pipe()
    perf = node.spawn(["perf", "stat", "-x,", "-o", "perf.csv", "-e", ",".join(SOFTWARE), "-i",
                       "-p", job.pid, "-D", "-1", f"--control=fd:{orders[0]},{answers[1]}"],
                      pass_fds=(orders[0], answers[1]))
    os.close(answers[1])

    def tell_perf(order):
        os.write(orders[1], order + b"\n")
        assert os.read(answers[0], 16).startswith(b"ack")

    def usage():
        return {name: do(job, f"usage {name}") for name in SOFTWARE}

    outer = usage()
    session.ctl(f"count {' '.join(SOFTWARE)} every 10ms")
    tell_perf(b"enable")
    inner = usage()
    do(job, "touch 5000", "nap 300", "spin 100")
    inner = {name: value - inner[name] for name, value in usage().items()}
    tell_perf(b"disable")
    session.ctl("count off")
    outer = {name: value - outer[name] for name, value in usage().items()}
    perf.send_signal(signal.SIGINT)
    perf.wait()
    do(job, "touch 1000")

    counted = {name: row["TOTAL"] for name, row in rows(session).items()}
    by_perf = {line.split(",")[2]: float(line.split(",")[0])
               for line in (node.dir / "perf.csv").read_text().splitlines() if line[:1].isdigit()}
    print(counted, by_perf, inner, outer)
    assert inner["page-faults"] >= 5000 and inner["context-switches"] >= 250
    for name in "page-faults", "context-switches":
        assert inner[name] <= counted[name] <= outer[name] + 2
        assert 0 <= counted[name] - by_perf[name] <= outer[name] - inner[name] + 2
    # A virtual machine's stolen time is in the counters, but not in getrusage.
    assert counted["task-clock"] > 0.9 * inner["task-clock"] > 90e6
    assert counted["task-clock"] == pytest.approx(by_perf["task-clock"] * 1e6, rel=0.2)

    events = session.events("counter", name="page-faults")
    assert sum(event["value"] for event in events) == counted["page-faults"]
    assert len(events) == rows(session)["page-faults"]["SAMPLES"] > 1
    assert all(later["ts"] - later["period"] == earlier["ts"] and "device" not in later
               for earlier, later in zip(events, events[1:]))
    assert session.table("ranks")[0]["EVENTS"] == 1


def test_it_counts_from_the_first_call_to_the_end_and_only_while_recording(node, session):
    session.ctl("count Page-Faults,minor-faults every 10s")
    job = session.launch(COUNTED, start=True)
    do(job, "join", "thread 4000", "child 9000")
    session.ctl("stop")
    assert 4000 <= rows(session)["page-faults"]["TOTAL"] < 6000
    do(job, "touch 9000")
    session.ctl("start")
    do(job, "touch 4000")
    job.kill()
    wait_until(lambda: session.table("ranks")[0]["STATE"] == "died", "the death")
    counted = rows(session)
    assert 8000 <= counted["minor-faults"]["TOTAL"] <= counted["page-faults"]["TOTAL"] < 11000
    assert f'rank="0",scope="process",name="page-faults"}} {counted["page-faults"]["TOTAL"]}\n' \
        in session.read("metrics")

    node.kill_daemon()
    node.start_daemon()
    assert "count Page-Faults minor-faults every 10s\n" in session.read("ctl")
    assert rows(session) == counted
    node.gputrace("-s", session.name, "save", "saved")
    node.gputrace("-s", "opened", "open", "saved")
    assert rows(Session(node, "opened"), file="time/0s-1h/counters") == counted


def test_a_programs_own_counters_are_in_the_table(session):
    values = ["loss 0.25", "loss 1e-7", "loss -3", "loss nan", "big 1e20", "never inf"]
    session.record(COUNTED, input="".join(f"counter {value}\n" for value in values))
    assert [line.split() for line in session.read("counters").splitlines()
            if "run-queue" not in line] == [line.split() for line in [
                "SAMPLES MEAN MIN MAX TOTAL RANKS SCOPE NAME",
                f"1 {f'{10**20} ' * 4} 1 process big",
                "3 -0.916666633 -3 0.25 -2.7499999 1 process loss",
                "0 - - - - 1 process never"]]


def test_what_is_listed_is_taken_and_the_rest_refused_with_the_reason(node, session):
    done = node.gputrace("counters")
    names = [row["NAME"] for row in parse_table(done.stdout)]
    assert set(SOFTWARE) <= set(names)
    for name in names:
        session.ctl(f"count {name}")
    session.ctl("count off")

    refusals = {"nonsense": "no such counter", "../../x/": "no such counter",
                "cs:u": "always give 0",
                "": "names are missing", "cs every 1us": "from 100us", "cs every": "is missing",
                "x" * 200: "at most 95", " ".join(f"r{n}" for n in range(17)): "at most 16"}
    has_hardware = "not supported" not in node.run("perf stat -e instructions true").stderr
    assert ("instructions" in names) == has_hardware
    if not has_hardware:
        refusals["page-faults instructions"] = "instructions: this processor does not count it"
    if "sm-active" not in names:
        refusals["sm-active"] = done.stderr.split("no GPU counter is listed: ")[1].strip()
    for words, reason in refusals.items():
        assert_one_line(node.gputrace("-s", session.name, "ctl", f"count {words}", check=False),
                        1, reason)
    assert errno_of(session.ctl, "start\ncount nonsense") == errno.EINVAL
    assert "count off\n" in session.read("ctl") and session.status()["state"] == "ready"


def test_an_event_of_the_kernels_own_lists(node, session):
    if "msr/tsc/" not in node.gputrace("counters").stdout:
        pytest.skip("this machine has no msr/tsc/")
    session.ctl("count msr/tsc/ task-clock")
    session.record(COUNTED, input="join\nspin 30\n")
    counted = rows(session)
    assert 0.5 < counted["msr/tsc/"]["TOTAL"] / counted["task-clock"]["TOTAL"] < 6


@pytest.mark.skipif(os.geteuid() != 0, reason="a system daemon needs root")
def test_the_systems_daemon_counts_for_a_user(node):
    for folder in "bin", "lib":
        shutil.copytree(BUILD / folder, node.dir / folder)
    shutil.copy(COUNTED, node.dir)
    node.run("""bin/gputrace new && bin/gputrace ctl count context-switches &&
        printf 'join\\nnap 50\\n' | bin/gputrace launch --start ./counted""",
             user=USER, group=USER, extra_groups=[])
    assert rows(Session(node, "default"))["context-switches"]["TOTAL"] >= 40


def test_on_a_cpu_they_are_opencl_kernels_counters(session):
    session.ctl("count task-clock every 5ms")
    session.record(built(APPS / "opencl/busy", "OpenCL"))
    worked, = (row for row in session.table("counters") if "native" in row["SCOPE"])
    assert 100e6 < worked["TOTAL"] <= rows(session)["task-clock"]["TOTAL"] - 180e6
    assert any(row["SCOPE"] == "kernel:tick" for row in session.table("counters"))


def test_the_run_queue_is_recorded_as_the_kernel_counts_it_but_not_for_an_idle_job(session):
    job = session.launch(COUNTED, start=True)
    do(job, "join")
    wait_until(lambda: do(job, "spin 20", "join") and len(session.events("runqueue")) > 1,
               "two readings")
    readings = session.events("runqueue")
    running, queued, _ = map(int, Path(f"/proc/{job.pid}/schedstat").read_text().split())
    assert {reading["thread"] for reading in readings} == {job.pid}
    assert 20e6 <= sum(reading["running"] for reading in readings) <= running
    assert rows(session)["run-queue-ns"]["TOTAL"] == sum(r["queued"] for r in readings) <= queued

    idle_since = time.monotonic()
    do(job, "nap 2000")
    assert time.monotonic() - idle_since > 0.4 and session.events("runqueue") == readings


def test_why_says_that_a_rank_behind_a_hog_lacks_its_processor(session):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two processors")
    session.record(*mpirun(2, built(APPS / "why/crowded", "Open MPI and OpenCL"), "hog"))
    why = session.read("why")
    # On a busy machine its peer waits for one too, and then the kind stays `compute`.
    assert "descheduled" in why or "work but no processor" in why, why
    assert "one core" not in why


def test_why_says_that_ranks_are_bound_to_one_core(session):
    session.record(*mpirun(2, built(APPS / "why/crowded", "Open MPI and OpenCL"), "together"))
    assert f"\nRanks 0-1 are bound to one core (CPU {min(os.sched_getaffinity(0))}), and wait" \
        in session.read("why")
