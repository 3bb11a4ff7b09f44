"""Data and agents of other releases: earlier ones as they were kept, and later ones made up."""

import os
import re
import shutil

import pytest
from xxhash import xxh64_hexdigest

from archive_format import VERSION, make_block, pack_block, read_blocks, read_events
from export_readers import PerfettoTrace, read_ctf
from harness import SOURCE, Session
from numbered import NUMBERED

KEPT_STORE = SOURCE / "tests/stores/format-1"

WHERE = [("site", "text", 1), ("function", "text", 1)]
NUMBERS = [(key, "integer", 0) for key in ("tag", "peer", "bytes", "comm")]
LATER_SCHEMA = {
    "alert": [("kind", "text", 0), ("ranks", "text", 0), *WHERE],
    "stall": [("stack", "text", 0), ("blocked", "flag", 1)],
    "counter": [("device", "ordinal", 1), ("value", "real", 0)],
    "call": [*WHERE, ("awaited", "integer", 1), ("queue", "hex", 1)],
    "send": [*WHERE, ("inferred", "flag", 1), *NUMBERS, ("nested", "flag", 1), ("secret", 9, 0)],
    "kernel": [*WHERE, *3 * [("cluster", "integer", 0)], ("timing", "text", 0),
               *[(f"metric_{index}", "integer", 1) for index in range(55)]],
    "coll": [("comm", "integer", 0), ("op", "text", 1), ("seq", "real", 0)],
    "copy": [("kind", "text", 0), ("bytes", "integer", 0)],
}
AT = dict(site="halo.c:40", function="exchange")
LATER_EVENTS = [dict(rank=3, pid=77, tid=78, ts=100 * index) | event for index, event in enumerate([
    dict(type="alert", name="rank 3 hangs", kind="hang", ranks="3", **AT),
    dict(type="stall", dur=10, stack="main;solve;exchange", blocked=True),
    dict(type="stall", dur=10, stack="main;solve"),
    dict(type="counter", api="nvml", name="power", device=0, value=312.5),
    dict(type="call", dur=5, api="vulkan", name="forward", awaited=9, queue="0xff00000000000001",
         **AT),
    dict(type="send", dur=5, api="mpi", name="MPI_Send", peer=1, tag=7, bytes=64, comm=0,
         inferred=True, **AT),
    dict(type="send", dur=5, api="mpi", name="MPI_Start", peer=1, tag=7, bytes=8, comm=0,
         nested=True),
    dict(type="kernel", dur=50, api="cuda", name="step", cluster=[2, 1, 1], timing="device",
         metric_54=-1, **AT),
    dict(type="coll", dur=5, api="ucc", name="allreduce", comm=5, op="median", seq=1.5),
    dict(type="copy", dur=5, api="cuda", name="", kind="p2p", bytes=4096),
    dict(type="copy", dur=5, api="cuda", name="", kind="d2h", bytes=100),
])]


def append_to_store(session, make):
    """Has another release's daemon, as it were, add a block. `make` gets its sequence."""
    node = session.node
    session.ctl("mark ours")
    sequence = session.status()["events"]
    node.gputrace("shutdown")
    node.daemon.wait()
    with open(max(node.store.glob("s1.*/*.blocks")), "ab") as segment:
        segment.write(pack_block(*make(sequence)))
    node.start_daemon()
    session.ctl("mark ours again")


def test_a_later_schema_shows_whole_in_json_and_as_far_as_known_elsewhere(session):
    hidden = [event | {"secret": 5} for event in LATER_EVENTS]
    append_to_store(session, lambda sequence: make_block(LATER_SCHEMA, hidden, sequence))
    assert session.events(tid=78) == LATER_EVENTS
    assert {row["NAME"]: row["API"] for row in session.table("calls")} == {
        "forward": "-", "allreduce": "-", "MPI_Send": "mpi"}
    assert session.table("messages") == [dict(SRC=3, DST=1, MESSAGES=2, BYTES=72)]
    assert session.counts("kernels") == {"step": 1}
    assert [(row["KIND"], row["BYTES"]) for row in session.table("copies")] == [("d2h", 100)]

    session.ctl("export ctf,perfetto,rocpd")
    exported = read_ctf(session.path / "export/ctf", discarded=4)
    assert [event["type"] for event in exported if event["tid"] == 78] == [
        "counter", "call", "send", "send", "kernel", "coll", "copy"]
    assert [(event["op"], event["seq"]) for event in exported if "op" in event] == [("-", 0)]
    assert [(event["name"], event["count"]) for event in exported if "count" in event] == [
        ("newer", 4)]
    assert (session.status()["newer"], session.status()["damaged"]) == (4, 0)
    assert "damaged" not in session.read("log")

    session.node.gputrace("-s", "s1", "save", "saved")
    session.node.gputrace("-s", "opened", "open", "saved")
    assert Session(session.node, "opened").events() == session.events()


@pytest.mark.parametrize("columns", [
    [("ts", "integer", 0)], [("a", "integer", 0), ("b", "integer", 0), ("a", "integer", 0)],
    [('a"', "integer", 0)], [("a" * 33, "integer", 0)],
    [(f"a{index}", "integer", 1) for index in range(62)]], ids=lambda columns: columns[-1][0][:4])
def test_a_description_that_breaks_the_rules_is_damage(session, columns):
    event = dict(type="odd", ts=1, rank=0, pid=1)
    append_to_store(session, lambda sequence: make_block({"odd": columns}, [event], sequence))
    assert [(event["type"], event["name"]) for event in session.events()] == [
        ("mark", "ours"), ("lost", "damaged"), ("mark", "ours again")]


def test_a_block_of_a_later_format_is_kept_and_called_newer(session):
    def make(sequence):
        header, _ = make_block(LATER_SCHEMA, LATER_EVENTS, sequence)
        return header | {"version": VERSION + 1}, b"who knows"

    append_to_store(session, make)
    assert [(event["name"], event.get("count")) for event in session.events()] == [
        ("ours", None), ("newer", len(LATER_EVENTS)), ("ours again", None)]
    assert (session.status()["newer"], session.status()["damaged"]) == (len(LATER_EVENTS), 0)
    assert "a newer gputrace" in session.read("log") and "damage" not in session.read("log")

    session.node.gputrace("-s", "s1", "save", "saved")
    assert b"who knows" in [payload for _, payload in read_blocks(session.node.dir / "saved")]
    said = session.node.gputrace("-s", "opened", "open", "saved", check=False).stderr
    assert "newer gputrace" in said and "damage" not in said


def restore_kept_store(node):
    """As this user's, and after a reboot, so that no living process has one of its pids."""
    kept, = KEPT_STORE.glob("s1.*")
    settings = shutil.copytree(kept, node.store / kept.name) / "settings"
    text = settings.read_text().rpartition("checksum")[0]
    for key, value in dict(owner=os.getuid(), group=os.getgid(), boot="earlier").items():
        text = re.sub(f"(?m)^{key} .*", f"{key} {value}", text)
    settings.write_text(f"{text}checksum {xxh64_hexdigest(text)}\n")
    node.store.chmod(0o700)


def test_a_format_1_session_that_was_recording_goes_on(bare_node):
    node = bare_node
    restore_kept_store(node)
    node.start_daemon()
    session, before = Session(node, "s1"), Session(node, KEPT_STORE / "expected")
    assert session.status()["state"] == "recording"
    for file in ("calls", "ranges", "messages", "faults"):
        assert session.read(file) == before.read(file), file
    assert session.read("ctl").replace(" +gloo +torch", "") == before.read("ctl")

    session.record(NUMBERED, input="count 7\npush outer\npop\n")
    old, events = before.events(), session.events()
    assert events[:len(old)] == old
    assert [event["value"] for event in session.events("counter")] == [*range(100), *range(7)]
    assert session.counts("ranges") == {"outer": 2} and session.status()["damaged"] == 0

    node.gputrace("-s", "s1", "save", "saved")
    blocks = read_blocks(node.dir / "saved")
    assert {header["version"] for header, _ in blocks} == {1, 2}
    assert [event["ts"] for block in blocks for event in read_events(*block)] == [
        event["ts"] for event in events]
    node.gputrace("-s", "opened", "open", "saved")
    assert Session(node, "opened").events() == events


def test_stored_places_give_arrows_between_send_and_receive(session):
    """The double's ranks do not wait for each other on the device, so these times are made up."""
    message = [(key, "integer", 0) for key in ("peer", "bytes", "comm")]
    schema = {"comm": [("comm", "integer", 0), ("comm_rank", "ordinal", 1)],
              **dict.fromkeys(("send", "recv"), [*message, ("comm_peer", "ordinal", 1)])}
    sender, receiver = (dict(rank=rank, pid=rank, tid=rank, api="nccl", name="n", comm=9)
                        for rank in (6, 4))
    events = [sender | dict(type="send", ts=10, dur=5, peer=-1, bytes=8, comm_peer=1),
              receiver | dict(type="recv", ts=20, dur=5, peer=-1, bytes=8, comm_peer=0),
              sender | dict(type="comm", ts=30, comm_rank=0),
              receiver | dict(type="comm", ts=30, comm_rank=1)]
    append_to_store(session, lambda sequence: make_block(schema, events, sequence))
    session.ctl("export perfetto")
    arrows = PerfettoTrace(session.path / "export/trace.pftrace").arrows
    assert [(start.ts, end.ts) for start, end in arrows] == [(10, 25)]
