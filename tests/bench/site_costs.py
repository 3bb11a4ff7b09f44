"""What sites cost, against an agent that is built without them."""

from harness import APPS, BUILD, mpirun
from measure import fresh_session, repeated, show
from turns import Player, in_turns

BENCH = BUILD / "tests/bench"
CHEAP_CALL = APPS / "mpi/openmpi/cheap_call"
CALLS = [  # the label, the command, its launcher, whether the session records, and the target
    ("gputrace_mark", [BENCH / "marks", 100_000], [], True, 2),
    ("MPI_Send, not recording", [CHEAP_CALL, 100_000, "send"], mpirun(1), False, 2),
    ("MPI_Send", [CHEAP_CALL, 20_000, "send"], mpirun(1), True, 2),
    ("Irecv, Isend and Waitall", [CHEAP_CALL, 10_000, "exchange"], mpirun(1), True, 2),
    ("MPI_Send from Fortran's mpi_f08", [BENCH / "cheap_call-fortran"], mpirun(1), True, None),
]


def sites(node, rounds):
    """The ns that its site adds to a call"""
    for label, command, launcher, records, target in CALLS:
        def one_round(command=command, launcher=launcher, records=records):
            with fresh_session(node) as session:
                def drain():
                    session.read("log")  # these loops can outrun the daemon
                    return 0

                def player(build):
                    return Player(node, [*launcher, "env", f"GPUTRACE_SESSION={session.name}",
                                         f"LD_PRELOAD={build}/lib/libgputrace-agent.so", *command],
                                  ns_owed=drain)

                session.ctl("start" if records else "stop")
                ns = in_turns(200, 20, ours=player(BUILD), plain=player(BUILD / "without-sites"))
                assert session.status()["processes"] == 2
                rows = session.table("sites")
                assert not rows or {row["SITE"] == "-" for row in rows} == {True, False}
            return ns | {"added": ns["ours"] - ns["plain"]}

        samples = repeated(rounds, one_round)
        print(f"  {label}")
        show("  without sites", samples["plain"], "ns")
        show("  added", samples["added"], "ns", at_most=target)
