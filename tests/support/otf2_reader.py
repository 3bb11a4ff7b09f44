"""Reads an OTF2 export with otf2-print and python3-otf2, and checks what those do not."""

from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest

from export_readers import run
from harness import BUILD

needs_otf2 = pytest.mark.skipif(not (BUILD / "obj/lib/export/otf2/otf2.o").exists(),
                                reason="the build has no OTF2 library")

BEGINS_REQUEST = {"MpiIsend", "MpiIrecvRequest", "NonBlockingCollectiveRequest"}


def rank_of(location):
    words = location.group.name.replace(",", "").split()
    return int(words[1]) if words[0] == "rank" else -1


class Otf2Trace:
    """`spans` are the regions' visits, and `records` all else, with a `kind` and a `ts`."""

    def __init__(self, folder):
        import otf2

        self.anchor = folder / "traces.otf2"
        assert run("otf2-print", "-Werror", "--silent", self.anchor).stderr == ""
        printed = run("otf2-print", "-Werror", "-G", self.anchor)
        assert printed.stderr == "" and "INVALID" not in printed.stdout
        self.spans, self.records = [], []
        self._open, self._latest = defaultdict(list), defaultdict(int)
        self.open_requests = set()
        with otf2.reader.open(str(self.anchor)) as trace:
            self.definitions = trace.definitions
            counts = Counter()
            for location, event in trace.events:
                counts[location] += 1
                self._add(location, event)
            assert all(each.number_of_events == counts[each] for each in self.definitions.locations)
        assert not any(self._open.values()), "a region is never left"

    def of(self, *kinds):
        return [each for each in self.records if each.kind in kinds]

    def members(self):
        """Each communicator's ranks, in its order."""
        return {comm.name: [rank_of(each) for each in comm.group.members]
                for comm in self.definitions.comms}

    def markers(self):
        return run("otf2-marker", self.anchor).stdout

    def _add(self, location, event):
        kind, stack = type(event).__name__, self._open[location]
        clock = self.definitions.clock_properties
        assert self._latest[location] <= event.time <= clock.global_offset + clock.trace_length
        self._latest[location] = event.time
        found = SimpleNamespace(kind=kind, ts=event.time, rank=rank_of(location), location=location)
        if kind == "Enter":
            found.region, found.name = event.region, event.region.name
            found.args = {key.name: value for key, value in (event.attributes or {}).items()}
            stack.append(found)
            self.spans.append(found)
        elif kind == "Leave":
            left = stack.pop()
            assert left.region is event.region
            left.dur = event.time - left.ts
        else:
            found.event, found.inside = event, stack[-1].name if stack else None
            self._add_record(found, event)

    def _add_record(self, found, event):
        for key in ("receiver", "sender", "root"):
            if getattr(event, key, 2**32 - 1) != 2**32 - 1:
                found.peer = rank_of(event.communicator.group.members[getattr(event, key)])
        if hasattr(event, "request_id"):
            request = found.location.group, event.request_id
            assert (request in self.open_requests) != (found.kind in BEGINS_REQUEST)
            self.open_requests ^= {request}
        self.records.append(found)


def check_otf2_against_tables(session, trace):
    def sums(rows):
        found = defaultdict(lambda: (0, 0))
        for key, count, amount in rows:
            found[key] = (found[key][0] + count, found[key][1] + amount)
        return found

    for table in ("calls", "kernels", "ranges"):
        assert sums((each.name, each.args.get("repeat", 1), each.args.get("busy", each.dur))
                    for each in trace.spans if each.region.description.endswith(table[:-1])
                    ) == sums((row["NAME"].replace("\\n", "\n").replace("\\xff", "\ufffd"),
                               row["CALLS"], row["TOTAL_NS"]) for row in session.table(table))
    messages = {(row["SRC"], row["DST"]): (row["MESSAGES"], row["BYTES"])
                for row in session.table("messages")}
    assert messages == sums(((each.rank, each.peer), 1, each.event.msg_length)
                            for each in trace.of("MpiSend", "MpiIsend")) != {}
    assert messages == sums(((each.peer, each.rank), 1, each.event.msg_length)
                            for each in trace.of("MpiRecv", "MpiIrecv"))
    assert sums((each.inside, 1, max(each.event.size_sent, each.event.size_received))
                for each in trace.of("MpiCollectiveEnd")) == sums(
        (each["name"], 1, each["bytes"]) for each in session.events("coll"))
    assert Counter(each.args["site"] for each in trace.spans if "site" in each.args) == Counter(
        each["site"] for each in session.events()
        if "site" in each and "dur" in each and "nested" not in each) != {}
