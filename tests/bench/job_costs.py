"""What tracing costs the job."""

import os
import re
import shutil
from pathlib import Path

import peers
from harness import APPS, BUILD, GPUTRACE, SOURCE, mpirun
from measure import (cpu_seconds, family_seconds, fresh_session, interleaved, judge, repeated,
                     seconds_of, show)
from turns import Player, Sliced, in_slices, in_turns

BENCH = BUILD / "tests/bench"
PRELOAD = BUILD / "lib/libgputrace-preload.so"
PINGPONG = APPS / "mpi/openmpi/pingpong"
MELT = Path("/usr/share/lammps/examples/melt/in.melt")


def traced(session, *command, start=True):
    return [GPUTRACE, "-s", session.name, "launch", *(["--start"] if start else []), *command]


def backlog_ns(session, steps):
    """Has the daemon drain what a turn has left, and gives its time for each of the steps."""
    def drain():
        before = cpu_seconds(session.node.daemon.pid)
        session.read("log")
        return 1e9 * (cpu_seconds(session.node.daemon.pid) - before) / steps

    return drain


def percent_over(ours, base):
    return 100 * (ours / base - 1)


def mark(node, rounds):
    """One mark at 5 million a second while the daemon drains, and reading them back"""
    each, turns, untimed = 200_000, 40, 10  # the first turns touch the buffers' pages
    events = each * turns

    def millions_a_second(line):
        return events / 1e6 / seconds_of(lambda: node.run(f"{line} > /dev/null"))

    def one_round():
        with fresh_session(node) as session:
            with peers.lttng_session(node, events) as trace:
                before = cpu_seconds(node.daemon.pid)
                ns = in_turns(turns, untimed,
                              ours=Player(node, traced(session, BENCH / "marks", each)),
                              bare=Player(node, [BENCH / "bare_marks", each]),
                              lttng=Player(node, [BENCH / "lttng_marks", each]))
                assert session.table("ranks")[0]["EVENTS"] == events
                drain = events / 1e6 / (cpu_seconds(node.daemon.pid) - before)
            read = millions_a_second(f"zstdcat {session.path}/events.zst")
        printed = millions_a_second(f"babeltrace2 {trace}")
        return ns | {"cheaper": ns["lttng"] / ns["ours"], "drain": drain, "read": read,
                     "printed": printed, "faster": read / printed,
                     "multiple": ns["ours"] / ns["bare"]}

    with peers.lttng_daemon(node):
        samples = repeated(rounds, one_round)
    show("gputrace_mark", samples["ours"], "ns")
    show("a counter read and a ring store", samples["bare"], "ns")
    show("times that", samples["multiple"], at_most=1.3)
    show("LTTng-UST tracepoint", samples["lttng"], "ns")
    show("times cheaper", samples["cheaper"], at_least=7)
    show("drain, by the daemon's CPU time", samples["drain"], "M events/s", at_least=30)
    show("zstdcat events.zst, first read", samples["read"], "M events/s", at_least=3)
    show("babeltrace2 on LTTng's trace", samples["printed"], "M events/s")
    show("times faster", samples["faster"], at_least=5)


def mark_from_buffer(node, rounds):
    """One mark whose text is in a buffer that the program may change"""
    each, turns, untimed = 200_000, 30, 10

    def one_round():
        with fresh_session(node) as session:
            ns = in_turns(turns, untimed, bare=Player(node, [BENCH / "bare_marks", each]),
                          ours=Player(node, traced(session, BENCH / "marks", each, "buffer")))
            assert session.table("ranks")[0]["EVENTS"] == each * turns
        return ns | {"multiple": ns["ours"] / ns["bare"]}

    samples = repeated(rounds, one_round)
    show("gputrace_mark", samples["ours"], "ns")
    show("times a counter read and a store", samples["multiple"], at_most=1.3)


def pingpong(node, rounds):
    """Half a round trip of 8 bytes between 2 ranks, with the daemon on the same cores"""
    each, turns, untimed = 50_000, 24, 4
    command, trips = [PINGPONG, each], each * turns
    calls = 4 * trips

    def one_round():
        with fresh_session(node) as session, peers.eztrace_folder(node, calls) as trace:
            before = cpu_seconds(node.daemon.pid)
            eztrace = ["eztrace", "-t", "openmpi", "-o", trace]
            ns = in_turns(turns, untimed, bare=Player(node, mpirun(2, *command), 2),
                          ours=Player(node, traced(session, *mpirun(2, *command)), 2,
                                      backlog_ns(session, 2 * each)),
                          eztrace=Player(node, mpirun(2, *eztrace, *command), 2))
            assert [row["MESSAGES"] for row in session.table("messages")] == [trips, trips]
            assert session.counts("calls")["MPI_Recv"] == 2 * trips
            return ns | {"share": (ns["ours"] - ns["bare"]) / (ns["eztrace"] - ns["bare"]),
                         "drain": calls / 1e6 / (cpu_seconds(node.daemon.pid) - before),
                         "size": session.status()["bytes"] / calls,
                         "peer_size": peers.bytes_in(trace) / calls}

    samples = repeated(rounds, one_round)
    show("bare", samples["bare"], "ns")
    show("gputrace", samples["ours"], "ns")
    show("EZTrace", samples["eztrace"], "ns")
    show("share of what EZTrace adds", samples["share"], at_most=0.2)
    show("EZTrace's trace", samples["peer_size"], "bytes/call")
    show("gputrace's store", samples["size"], "bytes/call", at_most=5)
    show("drain, by the daemon's CPU time", samples["drain"], "M events/s", at_least=30)


def idle_call(node, rounds):
    """An MPI call while the session does not record"""
    for call in ("send", "barrier", "iprobe", "exchange"):
        command = mpirun(1, APPS / "mpi/openmpi/cheap_call", 100_000, call)

        def one_round(command=command):
            with fresh_session(node) as session:
                ns = in_turns(40, bare=Player(node, command),
                              ours=Player(node, traced(session, *command, start=False)))
                assert session.status()["processes"] == 1
            return ns | {"added": ns["ours"] - ns["bare"]}

        samples = repeated(rounds, one_round)
        show(f"{call}, bare", samples["bare"], "ns")
        show(f"{call}, added by the agent", samples["added"], "ns", at_most=10)


def launch(node, rounds):
    """A tiny OpenCL kernel with device timing"""
    each, turns = 10_000, 30

    def one_round():
        with fresh_session(node) as session:
            ns = in_turns(turns, 3, bare=Player(node, [BENCH / "launch", "bare", each]),
                          callback=Player(node, [BENCH / "launch", "callback", each]),
                          ours=Player(node, traced(session, BENCH / "launch", "bare", each),
                                      ns_owed=backlog_ns(session, each)))
            assert session.counts("kernels") == {"tick": each * turns}
        return ns | {"over": percent_over(ns["ours"], ns["callback"])}

    samples = repeated(rounds, one_round)
    show("bare, without timing", samples["bare"], "ns")
    show("with its own event and callback", samples["callback"], "ns")
    show("gputrace", samples["ours"], "ns")
    show("over its own callback", samples["over"], "%", at_most=5)


def compare_program(node, rounds, command, table):
    def one_round():
        with fresh_session(node) as session:
            before = family_seconds(node.daemon.pid)
            seconds = in_slices(bare=Sliced(node, command),
                                ours=Sliced(node, traced(session, *command)))
            daemon = family_seconds(node.daemon.pid) - before
            assert session.table(table)
            # The daemon works in both jobs' slices alike, so its time is added, as if all of it
            # held the job up.
            status = session.status()
            return seconds | {"slower": percent_over(seconds["ours"] + daemon, seconds["bare"]),
                              "daemon": 100 * daemon / seconds["ours"],
                              "rate": status["events"] / 1e3 / seconds["ours"],
                              "size": status["bytes"] / status["events"]}

    node.run(command)  # fills the caches
    samples = repeated(rounds, one_round)
    show("bare", samples["bare"], "s")
    show("recording everything", samples["ours"], "s")
    show("slower", samples["slower"], "%", at_most=0.5)
    show("events", samples["rate"], "k/s")
    show("the daemon", samples["daemon"], "% of a core")
    show("the store", samples["size"], "bytes/event")


def compare_melt(node, rounds, steps):
    script = node.dir / "in.melt"
    script.write_text(re.sub(r"(?m)^run\s+\d+", f"run {steps}", MELT.read_text()))
    compare_program(node, rounds, mpirun(2, "lmp", "-in", script, "-log", "none"), "messages")


def lammps(node, rounds):
    """LAMMPS melt on 2 ranks, 5,000 steps, from mpirun's start to its end"""
    compare_melt(node, rounds, 5000)


def lammps_long(node, rounds):
    """The same with 50,000 steps, where what is paid once counts for less"""
    compare_melt(node, min(rounds, 3), 50_000)


def prepare_water(node, nanometres):
    """Makes GROMACS's input for a box of water, in the node's folder."""
    for file in (SOURCE / "tests/stacks/inputs").glob("water.*"):
        shutil.copy(file, node.dir)
    node.run(f"gmx solvate -cs spc216 -box {nanometres} -o water.gro -p water.top && "
             "gmx grompp -f water.mdp -c water.gro -p water.top")


def gromacs(node, rounds):
    """GROMACS on 2 ranks, 2,000 steps of 6,500 atoms of water, from mpirun's start to its end"""
    prepare_water(node, 4)
    # Without `reprod` it times its FFT plans, and no two runs do the same work.
    compare_program(node, rounds, mpirun(2, "gmx_mpi", "mdrun", "-reprod", "-ntomp", 1, "-nsteps",
                                         2000, "-s", node.dir / "topol.tpr", "-nobackup"),
                    "messages")


def clpeak(node, rounds):
    """clpeak's single-precision test, from its start to its end"""
    compare_program(node, rounds, ["clpeak", "--compute-sp"], "kernels")


def process_start(node, rounds):
    """Starting a process that uses no traced runtime"""
    starts = 300

    def milliseconds(env):
        def start_all():
            for _ in range(starts):
                os.waitpid(os.posix_spawn("/bin/true", ["true"], node.env | env), 0)

        return lambda: 1e3 * seconds_of(start_all) / starts

    samples = interleaved(
        rounds, bare=milliseconds({}), ours=milliseconds({"LD_PRELOAD": str(PRELOAD)})
    )
    bare = show("bare", samples["bare"], "ms")
    judge("added", show("with the agent", samples["ours"], "ms") - bare, "ms", at_most=1)


def attach(node, rounds):
    """The pause that a target sees at its first attach, which loads the agent"""
    outputs = [node.run([BENCH / "attach_pause", GPUTRACE, node.dir / "attached", 1]).stdout
               for _ in range(rounds)]
    runs = [{key: int(ns) / 1e6 for key, ns in map(str.split, output.splitlines())}
            for output in outputs]
    show("the longest gap, with no attach", [run["noise_max_ns"] for run in runs], "ms")
    show("with an attach", [run["pause_max_ns"] for run in runs], "ms", at_most=50)
