"""What each process of a soak did, against what its session holds."""

import collections
import dataclasses
import json
import subprocess


@dataclasses.dataclass
class Life:
    """One process. A stream is a thread's counters, or a rank's sends or receives."""

    label: str  # its last argument, which no other job has
    rank: int
    pid: int
    done: dict = dataclasses.field(default_factory=dict)  # events by stream
    begun: dict = dataclasses.field(default_factory=dict)  # one more, if it was killed in one
    action: str = "leave"
    may_lose: bool = False  # if it counts them
    had_daemon: bool = True  # at its end


@dataclasses.dataclass
class Found:
    numbers: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(list))
    events: int = 0
    lost: int = 0
    last: dict | None = None  # its last `process` event


def read_session(session):
    """What was found of each process, by its label and rank, and the number of events."""
    found, by_pid, count = collections.defaultdict(Found), {}, 0
    with subprocess.Popen(["zstdcat", session.path / "events.zst"], stdout=subprocess.PIPE) as cat:
        for count, event in enumerate(map(json.loads, cat.stdout), 1):
            kind = event["type"]
            assert kind != "lost" or event["rank"] >= 0, f"the store is damaged: {event}"
            if event["rank"] < 0:
                continue
            if kind == "process":
                by_pid[event["pid"]] = found[event["command"].split()[-1], event["rank"]]
                by_pid[event["pid"]].last = event
            process = by_pid[event["pid"]]
            process.lost += event["count"] if kind == "lost" else 0
            process.events += kind not in ("lost", "process", "comm", "request", "runqueue")
            if kind == "counter":
                process.numbers[event["name"]].append(event["value"])
            elif kind in ("send", "recv"):
                process.numbers[kind].append(event["tag"])
    assert cat.returncode == 0
    return found, count


def check_life(life, found):
    assert found.last["action"] == life.action and found.last.get("name") != "unseen", found.last
    assert set(found.numbers) <= set(life.begun) and (life.may_lose or not found.lost)
    for stream, numbers in found.numbers.items():
        whole = list(range(len(numbers)))
        assert numbers == (sorted(set(numbers)) if life.may_lose else whole), stream
        assert numbers[-1] < life.begun[stream], stream
    accounted = sum(map(len, found.numbers.values())) + found.lost
    assert sum(life.done.values()) <= accounted <= sum(life.begun.values()), accounted


def report(session, lives, status):
    orphans = sum(not life.had_daemon for life in lives)
    print(f"{session.name}: {len(lives)} processes balance, of which {orphans} ended with no "
          f"daemon; {status['events']} events, {status['trimmed']} trimmed, {status['lost']} "
          "counted as lost")


def balance(session, lives):
    found, count = read_session(session)
    log, status, rows = session.read("log").splitlines(), session.status(), session.table("ranks")
    assert set(found) == {(life.label, life.rank) for life in lives}
    for life in lives:
        try:
            check_life(life, found[life.label, life.rank])
        except AssertionError as error:
            story = "\n".join(line for line in log if f"(pid {life.pid})" in line)
            raise AssertionError(f"{life} does not balance:\n{story}") from error
    lost = sum(process.lost for process in found.values())
    assert (status["events"], status["lost"], status["damaged"]) == (count, lost, 0)
    assert (sorted((row["EVENTS"], row["LOST"]) for row in rows)
            == sorted((process.events, process.lost) for process in found.values()))
    report(session, lives, status)


def balance_trimmed(session, lives):
    """Under `keep` the tables must count everything, and the events that are left have no gap."""
    rows = {row["COMMAND"].split()[-1]: row for row in session.table("ranks")}
    assert set(rows) == {life.label for life in lives}
    for life in lives:
        row = rows[life.label]
        assert row["EVENTS"] + row["LOST"] == sum(life.done.values()), (life, row)
        assert life.may_lose or not row["LOST"], (life, row)
        assert row["STATE"] == {"leave": "exited", "died": "died"}[life.action], (life, row)
    count, status = len(session.events()), session.status()
    assert (status["events"], status["damaged"]) == (status["trimmed"] + count, 0)
    report(session, lives, status)
