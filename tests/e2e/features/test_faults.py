"""Delays and failures, injected into real jobs."""

import random
import re

import pytest

from harness import APPS, GPUTRACE, mpirun, wait_until
from mpi_jobs import MELT, check_messages, each_library, job, waits_of

MS = 1_000_000


def with_faults(session, text=""):
    path = session.node.dir / "faults.txt"
    path.write_text(text)
    return ["--faults", path]


class Links:
    """The program `links`, one command at a time."""

    def __init__(self, session, library, ranks, *options):
        self.ranks = ranks
        self.job = session.launch(*options, *job(library, ranks, "links"))
        self.answer()

    def answer(self):
        """The lines up to every rank's "done", as lists of words."""
        lines, done = [], 0
        while done < self.ranks:
            line = self.job.expect("")
            done += line == "done"
            lines += [line.split()] if line != "done" else []
        return lines

    def run(self, command):
        self.job.say(command)
        return self.answer()

    def pairs(self):
        return {(int(source), int(dest)): int(ns) for _, source, dest, ns in self.run("pairs")}

    def send(self, mode):
        return {what: int(ns) for what, ns in self.run(mode)}


def fired(session):
    return [row["FIRED"] for row in session.table("faults")]


@each_library
@pytest.mark.parametrize("sends_later", [True, False], ids=["message-held", "sender-held"])
def test_a_delay_slows_one_link(session, library, sends_later):
    links = Links(session, library, 3, *(with_faults(session) if sends_later else []))
    session.ctl("delay 0 1 50ms")
    assert links.pairs()[0, 1] >= 50 * MS
    assert session.events("fault") == []
    assert session.table("faults")[0]["HOLDS"] == ("message" if sends_later else "sender")

    session.ctl("start")
    best = links.pairs()
    # A busy machine can slow any message, but only a rule slows all of a pair's.
    while sorted(best.values())[-2] >= 50 * MS:
        best = {pair: min(ns, best[pair]) for pair, ns in links.pairs().items()}
    assert best[0, 1] >= 50 * MS
    assert {(e["rank"], e["peer"], e["delay"], e["rule"]) for e in session.events("fault")} == {
        (0, 1, 50 * MS, 1)}
    assert re.findall(r'(r\d -> r\d).*class="slowed"', session.read("graph.dot")) == ["r0 -> r1"]

    for mode in ("Send", "Ssend", "Isend", "Issend", "Sendrecv", "Start"):
        times = links.send(mode)
        assert times["took"] >= 50 * MS, mode
        assert mode != "Ssend" or times["returned"] >= 50 * MS
        assert mode != "Issend" or times["completed"] >= 50 * MS
    links.job.say("last")
    assert int(links.job.finish().split()[1]) >= 50 * MS
    assert fired(session) == [len(session.events("fault")) + 1]


@each_library
def test_the_sender_goes_on_while_its_message_is_held(session, library):
    links = Links(session, library, 2, *with_faults(session, "delay * * 20ms"))
    links.run("compute")
    for mode in ("Send", "Isend", "Issend", "Sendrecv"):
        session.ctl("heal\ndelay 0 1 1h")
        links.job.say(mode)
        links.job.expect("returned")
        wait_until(lambda: ("delayed_send", "1") in waits_of(session, 0)
                   and waits_of(session, 1) == [("MPI_Recv", "0")])
        session.ctl("heal")
        links.answer()

    # Seven copies of 32 MiB fit in the outbox, and then the sender has to wait.
    session.ctl("delay 0 1 1h")
    links.job.say("flood")
    links.job.expect("sent 7")
    wait_until(lambda: "no room for a copy" in session.read("log")
               and ("MPI_Send", "1") in waits_of(session, 0))
    assert fired(session) == [8]
    session.ctl("exit")
    assert links.answer() == [["sent", "8"], ["sent", "9"], ["sent", "10"]]
    links.job.finish()


def test_a_held_message_is_no_deadlock(session):
    links = Links(session, "openmpi", 2, *with_faults(session, "delay 0 1 1h"))
    links.job.say("Issend")
    wait_until(lambda: any(row["CALL"] == "MPI_Wait" and row["AGE_NS"] > 1700 * MS
                           for row in session.table("waits")))
    assert not session.read("hang").startswith("deadlock")
    session.ctl("heal")
    links.job.finish()


def test_the_first_unspent_rule_wins(session):
    rules = "delay 0 2 0ms\ndelay 0 1 9ms count 0\ndelay 0 1 1ms count 1\ndelay * * 2ms count 7"
    links = Links(session, "openmpi", 3, "--start", *with_faults(session, rules))
    for _ in range(3):
        links.pairs()
    links.job.finish()
    assert fired(session) == [3, 0, 1, 7]
    assert [(e["rank"], e["peer"], e["rule"])
            for e in sorted(session.events("fault"), key=lambda event: event["ts"])] == [
        (0, 1, 3), (1, 0, 4), (1, 2, 4), (2, 0, 4), (2, 1, 4), (0, 1, 4), (1, 0, 4), (1, 2, 4)]


@each_library
def test_payloads_and_order_survive_random_delays(session, library):
    chance = random.Random(7)
    each = 400 if library == "openmpi" else 20  # MPICH's ranks never give up the processor
    rules = [f"delay * 1 {chance.choice([1, 30, 900]) * chance.randint(1, 9)}us count {each}"
             for _ in range(250)]
    output = session.record(*with_faults(session, "\n".join(rules)),
                            *job(library, 3, "stream", 250 * each)).stdout
    assert output == f"checked {250 * each}\n"
    assert fired(session) == [each] * 250
    assert [row["MESSAGES"] for row in session.table("messages")] == [125 * each] * 2


@each_library
def test_every_way_to_pass_a_message_survives_delays(session, library):
    output = session.record(*with_faults(session, "delay * * 1ms"),
                            *job(library, 4, "messages")).stdout
    sent = check_messages(session, output)
    # The rule also fires for two sends whose tag or type the library then refuses.
    assert fired(session) == [sent.total() + 4 * 2]


def test_lammps_computes_the_same_under_delays(session):
    (session.node.dir / "in.melt").write_text(re.sub(r"run\s+250", "run 50", MELT.read_text()))
    command = mpirun(4, "lmp", "-in", "in.melt", "-log", "none")

    def thermodynamics(output):
        return re.search(r"^Step .*?(?=^Loop time)", output, re.MULTILINE | re.DOTALL)[0]

    slowed = session.record(*with_faults(session, "delay 0 * 1ms\ndelay * 3 300us"), *command)
    assert thermodynamics(slowed.stdout) == thermodynamics(session.node.run(command).stdout)
    assert min(fired(session)) > 100


def end(session, workers):
    (session.node.dir / "end").touch()
    return sorted(re.findall("finished .*", workers.finish()))


@each_library
def test_a_silent_rank_is_named_and_exits_with_the_others(session, library):
    workers = session.launch(*job(library, 3, "workers"), start=True)
    workers.expect("running")
    session.ctl("fail 2")
    wait_until(lambda: session.read("hang").startswith("blocked by: ranks 2\n"))
    assert "silent" in session.read("hang")
    assert end(session, workers) == ["finished 0", "finished 1"]
    assert [(e["rank"], e["name"]) for e in session.events("fault")] == [(2, "fail silent")]
    assert re.findall(r'(r\d) \[.*class="failed"', session.read("graph.dot")) == ["r2"]
    wait_until(lambda: [row["STATE"] for row in session.table("ranks")] == ["exited"] * 3)


@each_library
def test_a_silent_rank_that_waits_for_another_still_ends(session, library):
    rules = "fail 2\nfail 3 after 100ms"
    workers = session.launch(*with_faults(session, rules), *job(library, 4, "workers", "chain"))
    workers.expect("running")
    wait_until(lambda: fired(session) == [1, 1])
    assert end(session, workers) == ["finished 0", "finished 1"]


def test_a_hung_rank_is_named_and_healed(session):
    workers = session.launch(*job("openmpi", 3, "workers"))
    workers.expect("running")
    session.ctl("fail 1 hang")
    wait_until(lambda: session.read("hang").startswith("blocked by: ranks 1\n"))
    session.ctl("heal")
    wait_until(lambda: session.read("hang") == "none\n")
    assert end(session, workers) == ["finished 0", "finished 1", "finished 2"]


@pytest.mark.parametrize("is_early", [True, False], ids=["from-init", "from-command"])
def test_a_rank_is_killed_when_it_is_due(session, is_early):
    rule = "fail 1 after 200ms kill"
    workers = session.launch(*with_faults(session, rule if is_early else ""),
                             *job("openmpi", 2, "workers"), start=True,
                             env={"OMPI_MCA_odls_base_sigkill_timeout": "0"})
    workers.expect("running")
    if not is_early:
        session.ctl(f"mark now\n{rule}")
    workers.finish(128 + 9)
    [start] = session.events(name="MPI_Init", rank=1) if is_early else session.events("mark")
    [fault] = session.events("fault")
    assert (fault["rank"], fault["name"]) == (1, "fail kill")
    assert fault["ts"] - start["ts"] - start.get("dur", 0) >= 199 * MS
    assert {row["RANK"]: row["STATE"] for row in session.table("ranks")}[1] == "died"


def test_stragglers_names_the_rank_with_a_delayed_kernel(session):
    session.record(*with_faults(session, "delay kernel t?ck 0ms ranks 0\ndelay kernel to* 40ms "
                                "ranks 0,2"), *job("openmpi", 3, "steps", 20))
    assert fired(session) == [40, 20]
    assert {(e["rank"], e["delay"]) for e in session.events("fault")} == {(2, 40 * MS)}
    assert max(session.table("stragglers"), key=lambda row: row["TIMES_LAST"])["RANK"] == 2


def test_a_launch_in_each_rank_sets_the_rules_once(session):
    *launcher, program = job("openmpi", 3, "stream")
    session.node.run([*launcher, GPUTRACE, "-s", session.name, "launch",
                      *with_faults(session, "delay 0 1 1ms count 2\ndelay 0 1 1ms count 2"),
                      program, 20])
    assert fired(session) == [2, 2]


def test_a_program_without_mpi_obeys_too(session):
    """Its kernel has a mangled name, as a C++ kernel has."""
    launcher = session.launch(APPS / "faults/mangled", start=True)
    for pattern, firings in [("_ZN2ns5scale*", 1), ("ns::scale<float>", 1),
                             ("void?ns::*(float*)", 1), ("scale", 0)]:
        session.ctl(f"heal\ndelay kernel {pattern} 1ms")
        launcher.say()
        launcher.expect("launched")
        assert fired(session) == [firings], pattern
    session.ctl("fail 0")
    launcher.say()
    assert launcher.finish() == ""
    assert session.counts("kernels") == {"void ns::scale<float>(float*)": 4}
