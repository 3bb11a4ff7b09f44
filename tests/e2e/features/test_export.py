"""Exporting real jobs: through `ctl` and the mount, `gputrace export`, and `run`."""

import errno
import os
import pty
import re
import resource
import signal
import subprocess
from collections import Counter, defaultdict

import pytest

from export_readers import PerfettoTrace, ask_trace_processor, query, read_ctf, read_rocpd
from harness import APPS, GPUTRACE, SOURCE, Node, errno_of, mpirun, suspend, wait_until
from otf2_reader import Otf2Trace, check_otf2_against_tables, needs_otf2

JOB = APPS / "export/job"
STEP = 'step "x"\n\ufffd'
RANKS, STEPS = 3, 10
RESULTS = ["ctf", "trace.db", "trace.pftrace"]


def totals(pairs):
    """The count and the sum of the values of each key."""
    found = defaultdict(lambda: (0, 0))
    for key, value in pairs:
        found[key] = (found[key][0] + 1, found[key][1] + value)
    return dict(found)


def spans_by_format(folder, perfetto=True):
    """For each format, its events as dicts with the keys of events.zst."""
    found = {"ctf": read_ctf(folder / "ctf"),
             "rocpd": [row | {"dur": row["duration"]} | row["args"]
                       for row in read_rocpd(folder / "trace.db")]}
    if perfetto:
        found["perfetto"] = [vars(each) | each.args | {"rank": each.rank}
                             for each in PerfettoTrace(folder / "trace.pftrace").slices]
    return found


def check_against_tables(session, events):
    assert totals((each["name"], each["dur"]) for each in events if each["type"] == "kernel") == {
        row["NAME"]: (row["CALLS"], row["TOTAL_NS"]) for row in session.table("kernels")}
    assert totals(((each["rank"], each["peer"]), each["bytes"])
                  for each in events if each["type"] == "send") == {
        (row["SRC"], row["DST"]): (row["MESSAGES"], row["BYTES"])
        for row in session.table("messages")}


def stored_exports(node):
    return sorted(path.name for path in node.store.glob("*/export/*"))


@pytest.fixture(scope="module")
def job():
    """A session that was exported in the middle of its job, into `live`, and after its exit."""
    with Node() as node:
        node.start_daemon()
        session = node.new_session("job")
        running = session.launch(*mpirun(RANKS, JOB, STEPS, "wait"), start=True)
        running.expect("waiting")
        node.gputrace("-s", "job", "export", "-F", "ctf", "-o", "live")
        running.say()
        running.finish()
        session.ctl("exit\nexport Perfetto, rocpd,CTF")
        yield session


def test_ctf_and_rocpd_agree_with_the_tables(job):
    assert job.counts("kernels") == {"tick": 2 * RANKS * STEPS, "tock": RANKS * STEPS}
    assert [row["MESSAGES"] for row in job.table("messages")] == [2 * STEPS] * RANKS
    types = Counter(each["type"] for each in job.events())
    for events in spans_by_format(job.path / "export", perfetto=False).values():
        check_against_tables(job, events)
        assert Counter(each["type"] for each in events) == types
        assert {each["name"] for each in events if each["type"] == "range"} == {STEP}
    epoch = job.status()["epoch"]
    assert sorted(each["unix_ns"] - epoch for each in read_ctf(job.path / "export/ctf")) == sorted(
        each["ts"] for each in job.events())


def test_perfetto_agrees_with_the_tables_and_has_every_arrow(job):
    check_against_tables(job, spans_by_format(job.path / "export")["perfetto"])
    trace = PerfettoTrace(job.path / "export/trace.pftrace")
    assert Counter((start.type, end.type if start.type == "call" else "")
                   for start, end in trace.arrows) == {
        ("call", "kernel"): 3 * RANKS * STEPS, ("call", "copy"): RANKS * STEPS,
        ("send", ""): 2 * RANKS * STEPS}
    for start, end in trace.arrows:
        if start.type == "send":
            # No two messages of a rank have the same size.
            receive = end if end.type == "recv" else end.parent
            assert (receive.rank, receive.args["peer"], receive.args["bytes"]) == (
                start.args["peer"], start.rank, start.args["bytes"])
        else:
            assert (start.rank, start.args["corr"]) == (end.rank, end.args["corr"])
    assert sum(name == "launched" for name, _, _ in trace.counters) == RANKS * STEPS


def test_perfettos_trace_processor_finds_sites_steps_and_the_critical_path(job):
    def of(category, *keys):
        columns = "".join(f", extract_arg(arg_set_id, 'debug.{key}')" for key in keys)
        return f"SELECT ts, dur, name{columns} FROM slice WHERE category = '{category}' ORDER BY ts"

    kernels, steps, path, arrows = ask_trace_processor(
        job.path / "export/trace.pftrace", of("kernel", "site"), of("step", "wait_ns"),
        of("path", "kind"), "SELECT count(*) FROM flow")
    assert sorted(kernels) == sorted((each["ts"], each["dur"], each["name"], each["site"])
                                     for each in job.events("kernel"))
    assert steps == [(row["START_NS"], row["DUR_NS"], f"step {row['STEP']}",
                      None if row["WAIT_NS"] == "-" else row["WAIT_NS"])
                     for row in job.table("steps")] != []
    assert all(ts + dur == then[0] for (ts, dur, *_), then in zip(path, path[1:]))
    assert {kind: ns for kind, (_, ns) in totals((each[3], each[1]) for each in path).items()} == {
        kind: ns for kind, (_, ns) in totals((row["KIND"], row["TOTAL_NS"])
                                             for row in job.table("path")).items()} != {}
    assert arrows == [(6 * RANKS * STEPS,)]


@needs_otf2
def test_otf2_agrees_with_the_tables_and_replaces_only_its_own(job):
    command, folder = ("-s", "job", "export", "-F", "otf2", "-o", "o"), job.node.dir / "o/otf2"
    job.node.gputrace(*command)
    check_otf2_against_tables(job, Otf2Trace(folder))
    job.node.gputrace(*command, "ranks", "1")
    trace = Otf2Trace(folder)
    assert {each.rank for each in trace.spans} == {1}
    assert trace.members() == {"MPI_COMM_WORLD": list(range(RANKS))}
    (folder / "traces/notes").touch()
    assert "not an earlier export" in job.node.gputrace(*command, check=False).stderr


def test_the_manuals_queries_work(job):
    [sql] = re.findall(r"```sql\n(.*?)```", (SOURCE / "docs/exports.md").read_text(), re.S)
    waits, messages = (query(job.path / "export/trace.db", each.split("\n", 1)[1])
                       for each in sql.split("\n\n"))
    assert [row["name"] for row in waits if row["ns"] > 0] == ["tick", "tock"]
    assert [list(row.values()) for row in messages] == [
        list(row.values()) for row in job.table("messages")]


def test_a_live_export_holds_what_was_done_and_costs_no_event(job):
    kernels = [each for each in read_ctf(job.node.dir / "live/ctf")
               if each["type"] == "kernel" and each["rank"] == 0]
    assert len(kernels) == 3 * STEPS // 2
    assert job.status()["lost"] == 0


def test_the_results_are_ordinary_files_until_removed(session):
    folder = session.path / "export"
    session.ctl("export perfetto,rocpd,ctf")
    assert sorted(os.listdir(folder)) == RESULTS
    assert spans_by_format(folder, perfetto=False) == {"ctf": [], "rocpd": []}
    with open(folder / "trace.pftrace", "rb") as earlier:
        size = (folder / "trace.pftrace").stat().st_size
        session.ctl("start\nmark later\nexport perfetto,ctf")
        assert len(earlier.read()) == size > 0
    assert b"later" in (folder / "trace.pftrace").read_bytes()
    assert [each["name"] for each in read_ctf(folder / "ctf")] == ["start", "later"]
    session.node.run(f"rm -r {folder}/*")
    assert os.listdir(folder) == stored_exports(session.node) == []


def test_mistakes_are_refused_with_their_cause(session):
    node, known = session.node, "the formats are perfetto, rocpd, ctf, html"
    assert errno_of(session.ctl, "export ctf,slog2") == errno.EINVAL
    assert known in session.read("log")
    (node.dir / "file").touch()
    for words, status, reason in [
            (["export", "-F", "slog2"], 2, known), (["export", "-F", ""], 2, known),
            (["export", "--last", "5"], 2, "unit"), (["export", "\nexit"], 2, "line break"),
            (["export", "-s", "absent"], 1, "no session"), (["export", "-o", "file"], 1, "-o"),
            (["run", "-F", "slog2", "touch", "ran"], 2, known),
            (["run", "-o", "file/out", "touch", "ran"], 1, "Not a directory")]:
        done = node.gputrace("-s", "s1", *words, check=False)
        assert done.returncode == status and reason in done.stderr, (words, done.stderr)
    assert not (node.dir / "ran").exists() and not (node.dir / "gputrace-output").exists()
    assert stored_exports(node) == [] and session.status()["state"] == "ready"


def test_only_an_earlier_export_is_replaced(session):
    node, folder = session.node, session.node.dir / "a b/ctf"
    command = ("-s", "s1", "export", "-F", "ctf", "-o", "a b")
    session.ctl("start\nmark first")
    node.gputrace(*command)
    node.gputrace(*command, "from", "1h")
    assert os.listdir(folder) == ["metadata"] and os.listdir(folder.parent) == ["ctf"]
    for name in ("notes", "metadata"):
        (folder / name).write_text("mine")
        done = node.gputrace(*command, check=False)
        assert done.returncode == 1 and "not an earlier export" in done.stderr
        assert (folder / name).read_text() == "mine"
        (folder / name).unlink()


def test_a_failed_export_leaves_the_earlier_results_and_no_others(session):
    def limit_files(pid=0):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (100000, resource.RLIM_INFINITY))

    node = session.node
    node.gputrace("-s", "s1", "export", "-o", "out")
    before = (node.dir / "out/trace.pftrace").read_bytes()
    session.ctl("start")
    done = node.gputrace("-s", "s1", "export", "-F", "perfetto,rocpd", "-o", "out", check=False,
                         preexec_fn=limit_files)
    assert done.returncode == 1 and "cannot write in out: File too large" in done.stderr
    assert os.listdir(node.dir / "out") == ["trace.pftrace"]
    assert (node.dir / "out/trace.pftrace").read_bytes() == before

    wait_until(lambda: not any(name[0] == "." for name in stored_exports(node)))
    node.run(f"rm -r {session.path}/export/*")
    limit_files(node.daemon.pid)
    assert errno_of(session.ctl, "export perfetto,rocpd") == errno.EFBIG
    assert "cannot make trace.db" in session.read("log")
    assert stored_exports(node) == []


def test_an_interrupted_command_leaves_nothing(session):
    node = session.node
    suspend(node.daemon)
    command = node.spawn([GPUTRACE, "-s", "s1", "export", "-o", "out"])
    wait_until(lambda: list(node.dir.glob("out/.*")), "the draft")
    command.terminate()
    command.finish(-signal.SIGTERM)
    assert list(node.dir.glob("out/*")) == []


def test_an_export_ends_when_its_caller_leaves_or_its_session_is_removed(session):
    def begin():
        writer = node.spawn(["sh", "-c", f"exec echo export rocpd > {session.path}/ctl"],
                            stderr=subprocess.DEVNULL)
        wait_until(lambda: stored_exports(node), "the draft")
        return writer

    node = session.node
    session.ctl("overflow block")
    session.record(APPS / "numbered", input="count 4000000\n")
    session.ctl("stop")
    begin().terminate()
    wait_until(lambda: "the export was cancelled" in session.read("log"))
    assert stored_exports(node) == []
    writer = begin()
    session.path.rmdir()
    writer.finish(1)
    wait_until(lambda: not list(node.store.glob("s1*")), "the session's folder to go")


def test_a_new_daemon_removes_a_dead_ones_draft(session):
    node = session.node
    session.ctl("export ctf")
    node.kill_daemon()
    [folder] = node.store.glob("*/export")
    (folder / "ctf").rename(folder / ".draft-dead")
    node.start_daemon()
    assert stored_exports(node) == []


def test_commands_that_run_together_each_get_their_own_results(job):
    node = job.node
    commands = [node.spawn([GPUTRACE, "-s", "job", "export", "-F", "ctf", "-o", f"part{i}",
                            "--ranks", i % RANKS], stderr=subprocess.DEVNULL)
                for i in range(2 * RANKS)]
    for command in commands:
        command.finish()
    job.ctl("export ctf")
    for i in range(2 * RANKS):
        assert {each["rank"] for each in read_ctf(node.dir / f"part{i}/ctf")} == {-1, i % RANKS}


def test_progress_shows_on_a_terminal_only_and_no_mount_is_needed(bare_node):
    bare_node.start_daemon("--no-mount")
    bare_node.gputrace("new")
    assert bare_node.gputrace("export").stderr == "gputrace: wrote gputrace-output/trace.pftrace\n"
    terminal, follower = pty.openpty()
    bare_node.spawn([GPUTRACE, "export"], stderr=follower).finish()
    shown = ""
    while "wrote" not in shown:
        shown += os.read(terminal, 4096).decode()
    os.close(terminal)
    os.close(follower)
    assert re.search(r"\rexporting \[ +\]   0%.*\[#+\] 100%.*\r\033\[Kgputrace: wrote", shown)


def test_run_exports_a_job_whose_rank_died_inside_a_range(node):
    done = node.gputrace("run", "-o", "out", "-F", "perfetto,rocpd,ctf",
                         *mpirun(2, "--mca", "odls_base_sigkill_timeout", "0", JOB, 2, "die"),
                         check=False)
    assert done.returncode == 128 + signal.SIGKILL
    assert set(os.listdir(node.dir / "out")) == {
        *RESULTS, "archive", "alerts.txt", "postmortem.txt", "why.txt"}
    for events in spans_by_format(node.dir / "out").values():
        assert [(each["rank"], each["unfinished"]) for each in events
                if each["name"] == "last words"] == [(1, True)]
        assert any(each["rank"] == 1 and each.get("action") == "died" for each in events)


def test_perfetto_shows_the_alerts(session):
    session.record(*mpirun(1, "--mca", "odls_base_sigkill_timeout", "0", JOB, 1, "die"),
                   check=False)
    session.node.gputrace("-s", "s1", "wait", "died")
    session.ctl("export perfetto")
    [row] = session.table("alerts")
    [alert] = PerfettoTrace(session.path / "export/trace.pftrace").of("alert")
    assert (alert.track_name, alert.ts, alert.name, alert.args["ranks"], alert.args["text"]) == (
        "alerts", row["TS"], "died", "0", row["TEXT"])


def test_a_job_with_only_some_ranks_traced(session):
    session.node.run(mpirun(2, GPUTRACE, "-s", "s1", "launch", "--start", JOB, 3,
                            ":", "-n", 1, JOB, 3))
    session.ctl("export perfetto,rocpd,ctf")
    for events in spans_by_format(session.path / "export").values():
        check_against_tables(session, events)
        assert {each["rank"] for each in events} == {-1, 0, 1}
    arrows = PerfettoTrace(session.path / "export/trace.pftrace").arrows
    assert [(start.rank, end.rank) for start, end in arrows if start.type == "send"] == [(0, 1)] * 6
