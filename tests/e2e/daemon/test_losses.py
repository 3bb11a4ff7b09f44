"""Recorded plus lost equals emitted, however the process or the rings are treated."""

import signal
import sys

import pytest

from harness import suspend, wait_until
from numbered import NUMBERED, Numbered, assert_balanced, assert_whole, sequences


@pytest.mark.parametrize("ending, state", [
    ("kill", "died"), ("segv", "died"), ("_exit", "exited"), ("exec", "exited")])
def test_every_committed_event_outlives_the_process(session, ending, state):
    program = Numbered.launch(session)
    suspend(session.node.daemon)
    program.do("push outer", "push inner", "count 5000", "count 300 2")
    program.job.say(ending)
    program.job.wait()
    session.node.daemon.send_signal(signal.SIGCONT)
    assert_whole(session, {"main": 5000, "t0": 300, "t1": 300})
    assert [row["STATE"] for row in session.table("ranks")] == [state]
    assert [event["name"] for event in session.events("range", unfinished=True)] == [
        "inner",
        "outer",
    ]
    last = session.events("counter", "range", "process")[-1]
    assert last["action"] == ("died" if state == "died" else "leave")


def test_a_kill_in_mid_write_leaves_no_half_event(session):
    session.ctl("buffer 4K\noverflow block")
    programs = [Numbered.launch(session) for _ in range(3)]
    for program in programs:
        program.job.say("count 1000000000")
        wait_until(lambda: [row for row in session.table("ranks")
                            if row["PID"] == program.job.pid and row["EVENTS"] > 500], "events")
        program.job.kill()
        program.job.wait()
    events = session.events("counter")
    for program in programs:
        numbers = [event["value"] for event in events if event["pid"] == program.job.pid]
        assert numbers == list(range(len(numbers))) and len(numbers) > 500
    assert session.status()["lost"] == 0


def test_100_cycles_with_tiny_rings_and_a_paused_daemon(session):
    session.ctl("buffer 4K")
    program = Numbered.launch(session)
    program.do("count 1 2")
    session.status()  # drains, as the next threads may swap rings, between which there is no order
    for cycle in range(100):
        session.ctl("start")
        if cycle % 3 == 0:
            suspend(session.node.daemon)
        program.do("count 400 2")
        session.node.daemon.send_signal(signal.SIGCONT)
        session.ctl("stop")
        program.do("count 100 2")
    assert assert_balanced(session, 2 + 100 * 800) > 0
    assert all((number - 1) % 500 < 400 for number in sequences(session)["t0"][1:])


def test_marks_by_literal_keep_their_names_their_order_and_the_books(session):
    program = Numbered.launch(session)
    program.do("literals 3000")
    session.ctl("stop")
    program.do("literals 10")
    marks = session.events("mark")
    assert [mark["name"] for mark in marks] == "tick tock 0 tick tock 1".split() * 1500
    assert [mark["ts"] for mark in marks] == sorted(mark["ts"] for mark in marks)
    session.ctl("buffer 4K\nstart")
    suspend(session.node.daemon)
    program.do("literals 1000")
    session.node.daemon.send_signal(signal.SIGCONT)
    assert 0 < session.status()["lost"] == 12000 - len(session.events("mark"))


@pytest.mark.parametrize("command", ["trace -mpi", "buffer 1M", "heal", "stop", "exit"])
def test_what_came_before_a_command_is_before_its_event(session, command):
    program = Numbered.launch(session)
    program.do("count 1")
    session.status()  # the ring's arrival wakes the daemon
    program.do("count 1")
    session.ctl(command)
    assert [event["type"] for event in session.events("counter", "control")] == [
        "control", "counter", "counter", "control"]


def test_a_loss_is_shown_where_it_happened(session):
    session.ctl("buffer 4K")
    program = Numbered.launch(session)
    program.do("count 1")
    wait_until(lambda: session.events("counter"), "the daemon to have the ring")
    suspend(session.node.daemon)
    program.do("count 1000")
    session.node.daemon.send_signal(signal.SIGCONT)
    assert session.status()["lost"] > 0
    program.do("count 10")
    expected = 0
    for event in session.events("counter", "lost"):
        assert event.get("value", expected) == expected
        expected += event.get("count", 1)
    assert expected == 1011


def test_overflow_block_loses_nothing(session):
    session.ctl("buffer 4K\noverflow block")
    session.record(NUMBERED, input="count 20000 3\n")
    assert_whole(session, {"t0": 20000, "t1": 20000, "t2": 20000})


def test_overflow_block_gives_up_on_a_dead_daemon(session):
    session.ctl("buffer 4K\noverflow block")
    program = Numbered.launch(session)
    suspend(session.node.daemon)
    program.job.say("count 5000")
    session.node.kill_daemon()
    program.job.expect("done")
    session.node.start_daemon()
    wait_until(lambda: session.status()["lost"], "the loss to be told")
    assert assert_balanced(session, 5000) > 4000


def test_buffer_swaps_rings_while_threads_write(session):
    session.ctl("overflow block")
    program = Numbered.launch(session)
    program.do("spin 3")
    for size in ("4K", "1M", "8K", "64K", "4K", "16M") * 3:
        before = session.status()["events"]
        session.ctl(f"buffer {size}")
        wait_until(lambda: session.status()["events"] > before + 200, "more events")
    assert_whole(session, program.halt())
    with open(f"/proc/{session.node.daemon.pid}/maps") as maps:
        assert maps.read().count("gputrace-ring") == 3


def test_an_ended_threads_ring_is_used_again(session):
    program = Numbered.launch(session)
    program.do(*["count 10 2"] * 100)
    # Each new thread takes whichever ring is free, and there is no order between rings.
    assert {name: sorted(numbers) for name, numbers in sequences(session).items()} == {
        "t0": list(range(1000)), "t1": list(range(1000))}
    with open(f"/proc/{program.job.pid}/maps") as maps:
        assert maps.read().count("gputrace-ring") <= 2


def test_forks_wrappers_and_closed_descriptors(session):
    session.record("sh", "-c", f"true; env A=1 sh -c '{NUMBERED}; true' | cat",
                   input="count 3\nfork 5\nclose\ncount 2\ncount 4 1\n")
    assert_whole(session, {"main": 5, "child": 5, "t0": 4})
    assert sorted((row["EVENTS"], row["STATE"]) for row in session.table("ranks")) == \
        [(5, "exited"), (9, "exited")]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_python_multiprocessing(session, method):
    script = session.node.dir / "workers.py"
    script.write_text(f"""
import ctypes, multiprocessing

def work(name):
    for _ in range(100):
        ctypes.CDLL(None).gputrace_agent_mark(name.encode())

if __name__ == "__main__":
    work("parent")
    context = multiprocessing.get_context("{method}")
    workers = [context.Process(target=work, args=(name,)) for name in "abc"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
""")
    session.record(sys.executable, script)
    marks = [(event["name"], event["pid"]) for event in session.events("mark")]
    assert len(marks) == 400 and len(set(marks)) == len({pid for _, pid in marks}) == 4
    assert [(row["EVENTS"], row["STATE"]) for row in session.table("ranks")] == [
        (100, "exited")
    ] * 4


def test_a_suspended_process_holds_up_no_command(session):
    program = Numbered.launch(session)
    program.do("count 7")
    suspend(program.job)
    session.ctl("buffer 64K\nstop\nexit")
    assert "suspended" in session.read("log")
    program.job.send_signal(signal.SIGCONT)
    program.do("count 7")
    program.job.finish()
    assert_whole(session, {"main": 7})
