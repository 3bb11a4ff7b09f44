"""Real NCCL, with several ranks on one GPU. The scenarios are those of programs/ranks.cu."""

import re
import subprocess
from collections import Counter
from typing import Dict, List, NamedTuple

from rig import SCRIPTS, Event, Report, Rig, Skipped, of_type

Ranks = List["subprocess.Popen[bytes]"]
# Each rank is given a host of its own, since NCCL refuses two on one GPU. So they use sockets.
OVER_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket", "NCCL_IB_DISABLE": "1",
                 "NCCL_RAS_ENABLE": "0"}
# The double has four devices, and little of what NCCL could use between them.
ON_DOUBLE = {"NCCL_TOPO_FILE": str(SCRIPTS.parents[1] / "doubles/nccl/topology.xml"),
             "NCCL_NET_PLUGIN": "none", "NCCL_BUFFSIZE": "262144", "NCCL_P2P_DISABLE": "1",
             **{f"NCCL_{feature}_ENABLE": "0"
                for feature in ("CUMEM", "CUMEM_HOST", "NVLS", "MNNVL", "GIN")}}
VERDICT_PATIENCE_S = 8
PAST_THE_HOOKS = "never_sends_past_the_hooks"  # `hang` can follow it from NCCL 2.28 on


class Hang(NamedTuple):
    scenario: str
    size: int
    verdict: str
    words: str  # that the explanation must hold
    records: bool = False
    has_launcher: bool = True

    def __str__(self) -> str:
        return f"{self.scenario}-{self.size}"


HANGS = [
    Hang("skips", 2, "blocked by: ranks 1", "in ncclAllReduce for rank 1 to enter collective 2"),
    Hang("skips", 3, "blocked by: ranks 1", "Ranks 0,2 have waited", has_launcher=False),
    Hang("skips_the_first", 3, "blocked by: ranks 1", "for rank 1 to enter collective 1"),
    Hang("skips_in_a_half", 4, "blocked by: ranks 3", "for rank 3 to enter collective 2"),
    Hang("never_sends_again", 4, "blocked by: ranks 3", "for a message from rank 3"),
    Hang("never_sends", 2, "blocked by: ranks 1", "in ncclRecv for a message from rank 1"),
    Hang("never_sends_to_a_poller", 2, "blocked by: ranks 1", "for a message from rank 1"),
    Hang(PAST_THE_HOOKS, 2, "blocked by: ranks 1", "for a message from rank 1"),
    Hang("receive_first", 2, "deadlock: ranks 0,1", "for a message from rank 0"),
    Hang("stuck_kernel", 3, "blocked by: ranks 1", "kernel spin(long)", records=True),
    Hang("stuck_kernel", 2, "blocked by: ranks 1", "for other work on the device"),
    Hang("skips_a_replay", 3, "blocked by: ranks 1", "in ncclAllReduce for rank 1"),
    Hang("skips_under_a_profiler", 2, "blocked by: ranks 1", "collective 2", records=True),
    Hang("skips_while_others_free", 2, "blocked by: ranks 1", "collective 2", records=True),
    Hang("never_splits", 3, "blocked by: ranks 1", "in ncclCommSplit for rank 1"),
    Hang("never_joins", 3, "blocked by: ranks 1", "in ncclCommInitRankConfig for rank 1"),
]


def placement(rig: Rig, rank: int) -> Dict[str, str]:
    if rig.on_double and "DOUBLE_OVER_SOCKETS" not in rig.env:
        return {**OVER_LOOPBACK, **ON_DOUBLE, "DOUBLE_DEVICE": str(rank)}
    return {**OVER_LOOPBACK, **(ON_DOUBLE if rig.on_double else {}), "NCCL_HOSTID": f"host-{rank}"}


def start_ranks(rig: Rig, launch: List[str], scenario: str, size: int,
                has_launcher: bool = True) -> Ranks:
    program = rig.program("ranks")
    if rig.start(program).wait(rig.time_left()) == 127:
        raise Skipped("there is no libnccl.so.2 on the library path, or among Python's wheels")
    job = str(len(rig.started))
    return [rig.start(*launch, program, scenario, str(rank), str(size), f"id-{job}", env={
        **placement(rig, rank),
        **({"RANK": str(rank), "WORLD_SIZE": str(size), "MASTER_PORT": job}
           if has_launcher else {})}) for rank in range(size)]


def await_ready(rig: Rig, ranks: Ranks) -> List[str]:
    lines = [rig.ask(rank) for rank in ranks]
    if not all(line.startswith("ready") for line in lines):
        raise RuntimeError(f"the ranks said {lines}")
    return lines


def record(rig: Rig, scenario: str, size: int) -> List[Event]:
    events: List[Event] = []
    with rig.recording(scenario, events) as launch:
        ranks = start_ranks(rig, launch, scenario, size)
        await_ready(rig, ranks)
        for rank in ranks:
            rig.finish(rank)
    return events


def nccl(rig: Rig, report: Report) -> None:
    """A healthy NCCL job of four ranks, with a split communicator"""
    events = record(rig, "healthy", 4)
    collectives = of_type(events, "coll")
    operations = collectives + of_type(events, "send") + of_type(events, "recv")
    kernels = {(k["pid"], k["ts"], k["dur"]) for k in of_type(events, "kernel")}
    report.equal("collectives as (name, size, number, bytes, root)",
                 Counter((c["name"], c["size"], c["seq"], c["bytes"], c["root"])
                         for c in collectives),
                 Counter({("ncclAllReduce", 4, 1, 4096, -1): 4,
                          ("ncclAllGather", 4, 2, 4096, -1): 4, ("ncclReduce", 4, 3, 8192, 1): 4,
                          ("ncclReduce", 2, 1, 28, 2): 2, ("ncclReduce", 2, 1, 28, 3): 2}))
    report.equal("operations with their kernels' times",
                 sum((o["pid"], o["ts"], o["dur"]) in kernels for o in operations), 20)
    report.equal("messages",
                 sorted(tuple(row.values()) for row in rig.table("healthy", "messages")),
                 [("2", "0", "1", "20"), ("3", "1", "1", "20")])
    report.equal("NCCL's own ranges around ncclAllGather",
                 sum(r["name"] == "NCCL:ncclAllGather" for r in of_type(events, "range")), 4)
    report.equal("NVTX ranges left open", sum("unfinished" in r for r in of_type(events, "range")),
                 0)
    report.equal("events lost", rig.lost("healthy"), 0)
    report.equal("communicators", sorted(row["RANKS"] for row in rig.table("healthy", "comms")),
                 ["0,2", "0-3", "1,3"])


def nccl_graph(rig: Rig, report: Report) -> None:
    """Two all-reduces in a graph that is replayed three times, between two that are not"""
    events = record(rig, "graph", 2)
    report.equal("NCCL's kernels in graphs",
                 sum("nccl" in k["name"] and "graph" in k for k in of_type(events, "kernel")), 12)
    report.equal("the other collectives as (rank, number)",
                 sorted((c["rank"], c["seq"]) for c in of_type(events, "coll") if c["seq"]),
                 [(0, 1), (0, 2), (1, 1), (1, 2)])
    report.equal("events lost", rig.lost("graph"), 0)


def judge(rig: Rig, report: Report, session: str, verdict: str, words: str) -> None:
    """The first verdict counts, as someone may act on it; but on busy cores any rank can lag."""
    seen = [""]

    def shows(text: str) -> bool:
        seen.append(rig.gputrace(session, "cat", "hang"))
        without_sites = re.sub(r" \(\S+\)", "", seen[-1])
        return not seen[-1].startswith("none") and text in without_sites

    rig.until(lambda: shows(f"{verdict}\n" if rig.on_double else ""), VERDICT_PATIENCE_S)
    first = seen[-1].splitlines()[0]
    is_right = first == verdict and rig.until(lambda: shows(words), VERDICT_PATIENCE_S)
    report.note(is_right, f"{session}: {first}" + ("" if is_right else f"; wanted {words!r}"))
    (report.keep if is_right else report.say)(seen[-1] + rig.gputrace(session, "cat", "waits"))


def check_hang(rig: Rig, report: Report, hang: Hang) -> None:
    session = str(hang)
    launch = rig.new_session(session, *(["start"] if hang.records else []))
    ranks = start_ranks(rig, launch, hang.scenario, hang.size, hang.has_launcher)
    try:
        await_ready(rig, ranks)
        judge(rig, report, session, hang.verdict, hang.words)
    except RuntimeError as error:
        report.note(False, f"{session}: {error}")
    for rank in ranks:
        rig.kill(rank)


def nccl_hangs(rig: Rig, report: Report) -> None:
    """NCCL jobs that hang"""
    for hang in HANGS:
        check_hang(rig, report, hang)


def nccl_attach(rig: Rig, report: Report) -> None:
    """Attaching to NCCL jobs that hang already, on the device and on the host"""
    for scenario, words in (("skips", "cudaDeviceSynchronize"), ("never_splits", "ncclCommSplit")):
        ranks = start_ranks(rig, [], scenario, 3)
        await_ready(rig, ranks)
        rig.new_session(scenario)
        rig.gputrace(scenario, "ctl", "\n".join(f"attach {rank.pid}" for rank in ranks))
        judge(rig, report, scenario, "blocked by: ranks 1", words)
        for rank in ranks:
            rig.kill(rank)
