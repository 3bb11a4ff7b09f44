"""Unmodified jobs on a real PyTorch, under torchrun and over gloo."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest

from harness import BUILD, GPUTRACE, WHOLE, Node, Session, torchrun_options, wait_until

PYTHON = os.environ.get("GPUTRACE_TORCH_PYTHON", BUILD / "tests/stacks/torch/python/bin/python")
JOBS = Path(__file__).parent / "jobs"
# Importing takes several times as long if Python may not keep what it has compiled.
ENV = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
SHAPES = ["accumulation", "fsdp", "pipeline"]
if WHOLE:
    SHAPES += ["by_hand", "gradient_hook", "zero", "tensor_parallel", "ring"]


def torchrun(script, *arguments, launcher=("-m", "torch.distributed.run"), ranks=2, restarts=0):
    return [PYTHON, *launcher, *torchrun_options(ranks), f"--max-restarts={restarts}",
            JOBS / script, *arguments]


def forked(script, *arguments, ranks=2):
    return torchrun(script, *arguments, launcher=[JOBS / "forking_torchrun.py"], ranks=ranks)


def site(script, text):
    lines = (JOBS / script).read_text().splitlines()
    return f"{script}:{next(number for number, line in enumerate(lines, 1) if text in line)}"


def results(done):
    return sorted(map(json.loads, done.stdout.splitlines()), key=lambda result: result["rank"])


@pytest.fixture(scope="module", name="everything")
def everything_recorded():
    with Node() as node:
        node.start_daemon()
        session = node.new_session("s1")
        session.done = session.record(*torchrun("everything.py"), env=ENV)
        yield session


def test_results_profiles_and_errors_are_as_untraced(everything):
    bare = results(everything.node.run(torchrun("everything.py"), env=ENV))
    assert len(bare) == 2 and results(everything.done) == bare
    # On a busy machine, spawning a worker may take long enough to look like a hang.
    assert {row["KIND"] for row in everything.table("alerts")} <= {"hang", "resumed"}
    assert everything.status()["lost"] == 0
    assert [row["RANK"] for row in everything.table("ranks")] == [0, 1]


def test_operations_have_their_groups_numbers_sizes_and_lines(everything):
    comms = {row["NAME"]: row for row in everything.table("comms")}
    assert {name: (row["API"], row["RANKS"]) for name, row in comms.items()} == {
        "default_pg": ("gloo", "0-1"), "pair": ("gloo", "0-1")}
    for rank in 0, 1:
        events = everything.events("coll", rank=rank, comm=comms["pair"]["COMM"])
        found = sorted((e["seq"], e["name"], e["bytes"], e["root"], e.get("op")) for e in events)
        assert found == [
            (1, "all_reduce", 400, -1, "max"), (2, "broadcast", 800, 1, None),
            (3, "reduce", 800, 1, "min"), (4, "all_gather", 400, -1, None),
            (5, "all_to_all", 400, -1, None), (6, "barrier", 0, -1, None),
            (7, "all_reduce", 400, -1, "sum")]
        assert {e["site"] for e in events if e["name"] == "barrier"} == {
            site("everything.py", "dist.barrier(pair)")}
    assert sorted((e["type"], e["rank"], e["peer"], e["tag"], e["bytes"], e["function"])
                  for e in everything.events("send", "recv")) == [
        ("recv", 0, 1, 8, 200, "communicate"), ("recv", 1, 0, 7, 100, "communicate"),
        ("send", 0, 1, 7, 100, "communicate"), ("send", 1, 0, 8, 200, "communicate")]
    assert len(everything.table("messages")) == 2


def test_phases_have_the_script_s_lines(everything):
    ranges = everything.events("range", rank=1, api="torch")
    found = Counter((event["name"], event.get("site")) for event in ranges)
    step = site("everything.py", "mean().backward()")
    assert found["forward", step] == found["backward", step] == 6
    assert found["optimizer", site("everything.py", "optimizer.step()")] == 6
    assert found["data", site("everything.py", "in DataLoader(")] == 8
    assert found["checkpoint", site("everything.py", "torch.save(")] == 1
    assert found["compile", site("everything.py", "torch.compile(")] == 1
    assert found["gc", site("everything.py", "gc.collect()")] == 1
    # The second of these ends with an exception.
    assert sum(event.get("function") == "fail_in_backward" and event["name"] == "backward"
               and not event.get("unfinished") for event in ranges) == 2
    assert len(everything.table("steps")) == 6
    assert all(event["site"].startswith("everything.py:") for event in
               everything.events("coll", "call", "range") if event["name"] != "gc")


def test_each_attempt_has_its_own_verdict(node):
    job = torchrun("incidents.py", "exception", "mismatch", "slow_loader", restarts=2)
    session = Session(node, "s1")
    node.gputrace("-s", session.name, "run", *job, env=ENV | {"SESSION": str(session.path)})
    rows = session.table("alerts")
    died, aborted = (row for row in rows if row["KIND"] == "died")
    assert aborted["RANKS"] != 0, aborted
    assert (died["RANKS"], died["SITE"]) == (1, site("incidents.py", "raise ValueError"))
    assert "in check" in died["TEXT"] and "ValueError: the batch is bad" in died["TEXT"]
    mismatch, = (row for row in rows if row["KIND"] == "mismatch")
    assert "rank 1 called all_reduce with 2048 bytes" in mismatch["TEXT"]
    assert "from add_up" in mismatch["TEXT"]
    assert {event["attempt"] for event in session.events("process")} == {0, 1, 2}
    assert session.read("why").startswith("slowed by: ranks 1\n")
    top = session.table("causes")[0]
    assert (top["KIND"], top["NAME"]) == ("input", "decode")


@pytest.mark.parametrize("how", ["launch", "attach"])
def test_hang_follows_the_culprit_into_its_loader(session, how):
    node = session.node
    os.mkfifo(node.dir / "gate")
    launch = [GPUTRACE, "-s", session.name, "launch", "--start"] if how == "launch" else []
    job = node.spawn([*launch, *torchrun("incidents.py", "stuck_loader")], env=ENV)
    job.expect("stuck")
    if how == "attach":
        session.ctl(f"attach {job.pid}\nstart")
    where = f"which is in read_shard ({site('incidents.py', 'with open(')})"
    hang = wait_until(lambda: where in (text := session.read("hang")) and text, "the loader's line")
    version = node.run([PYTHON, "-c", "import importlib.metadata as m; print(m.version('torch'))"])
    lacks_recorder = how == "attach" and version.stdout.startswith("2.4.")
    assert hang.startswith("blocked by: ranks 1\n") and "data loader" in hang
    assert ("in collective" if lacks_recorder else "in all_reduce") in hang
    (node.dir / "gate").write_text("")
    job.finish()
    assert [row["RANK"] for row in session.table("ranks")] == [0, 1]
    phases = Counter(event["name"] for event in session.events("range", rank=1))
    assert min(phases[name] for name in ("forward", "backward", "optimizer", "data")) >= 3
    # Numbers are gloo's own, so they agree whenever the recording began.
    last = [max(event["seq"] for event in session.events("coll", rank=rank)) for rank in (0, 1)]
    assert last[0] == last[1] > 16


@pytest.mark.parametrize("shape", SHAPES)
def test_why_finds_the_slow_rank_in_a_job_of_any_shape(session, shape):
    session.record(*forked("shapes.py", shape, "slow", ranks=3), env=ENV)
    assert session.read("why").startswith("slowed by: ranks 1\n")
    assert session.table("causes")[0]["KIND"] == "compute"
    assert len(session.table("steps")) == 12 and session.status()["lost"] == 0
    assert {row["KIND"] for row in session.table("alerts")} <= {"hang", "resumed"}
    phases = Counter(event["name"] for event in session.events("range", rank=1)
                     if event.get("site", "").startswith("shapes.py:"))
    assert min(phases[name] for name in ("forward", "backward", "optimizer")) >= 12


def test_why_owns_up_to_waits_that_it_cannot_see(session):
    session.record(*forked("shapes.py", "by_futures", "slow"), env=ENV)
    assert session.read("why").startswith("unknown: no call is seen to wait for most collectives")


def test_an_exception_that_multiprocessing_catches_is_named(session):
    session.record(*forked("incidents.py", "exception"), env=ENV, check=False)
    died, = wait_until(lambda: [row for row in session.table("alerts") if row["KIND"] == "died"])
    assert (died["RANKS"], died["SITE"]) == (1, site("incidents.py", "raise ValueError"))
    assert "ValueError: the batch is bad" in died["TEXT"]


def test_attach_explains_a_running_job_and_leaves_it_unharmed(node):
    job = node.spawn(torchrun("shapes.py", "until_told", "slow"), env=ENV)
    job.expect("training")
    attach = node.spawn([GPUTRACE, "attach", "-p", job.pid])
    session = Session(node, wait_until(lambda: [*node.root.glob("attach-*")])[0].name)
    wait_until(lambda: session.read("why").startswith("slowed by: ranks 1\n")
               and "linger" in session.read("why"), "a verdict")
    attach.finish()
    (node.dir / "enough").touch()
    job.finish()
