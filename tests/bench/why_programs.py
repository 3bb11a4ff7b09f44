"""`why` on real programs whose slowness is known, and what it costs."""

import re

from harness import BUILD, GPUTRACE, Session, mpirun
from job_costs import prepare_water
from measure import fresh_session, judge, private_megabytes, seconds_of, show
from why_accuracy import SHARING

# Atoms fill the box up to FILL along x, and the ranks share the box and not the atoms.
LAMMPS_INPUT = """
units lj
atom_style atomic
processors * 1 1
lattice fcc 0.8442
region box block 0 32 0 10 0 10
region filled block 0 {fill} 0 10 0 10
create_box 1 box
create_atoms 1 region filled
mass 1 1.0
velocity all create 0.5 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
{balance}
run {steps}
"""
NODES, RANKS, STEPS = 1024, 8, 30


def lammps(node, ranks, fill=32, steps=300, balance=""):
    script = node.dir / "in.why"
    script.write_text(LAMMPS_INPUT.format(fill=fill, steps=steps, balance=balance))
    return mpirun(ranks, "lmp", "-in", script, "-log", "none")


def loop_seconds(output):
    return float(re.search(r"Loop time of (\S+)", output)[1])


def figures(text):
    return {key: float(value) for key, value in map(str.split, text.splitlines()[:5])}


def show_culprit(label, session, rank):
    top, *_ = session.table("causes") + [{}]
    print(f"  {label:<36} {session.read('why').splitlines()[0]}; top cause: ranks "
          f"{top.get('RANKS')}, {top.get('KIND')}, {top.get('PCT')}%  "
          f"{'met' if top.get('RANKS') == rank else 'MISSED'}: rank {rank}")


def uneven_atoms(node):
    with fresh_session(node) as session:
        output = session.record(*lammps(node, 2, fill=22)).stdout
        rows = [(float(mean), float(most)) for mean, most in re.findall(
            r"(?m)^(?:Pair|Neigh|Modify) *\| *\S+ *\| *(\S+) *\| *(\S+)", output)]
        theirs = sum(mean for mean, _ in rows) / sum(most for _, most in rows)
        ours = figures(session.read("efficiency"))["load_balance"]
        show_culprit("LAMMPS, uneven atoms", session, 0)
    show("load balance by its timing table", [theirs])
    judge("load_balance differs by", abs(show("load_balance", [ours]) - theirs), at_most=0.03)
    balanced = node.run(lammps(node, 2, fill=22, balance="balance 1.0 shift x 20 1.0")).stdout
    show("1 - load_balance", [100 * (1 - ours)], "%")
    show("gained by its balance command",
         [100 * (1 - loop_seconds(balanced) / loop_seconds(output))], "%")


def delayed(node, name, command, ranks):
    """With --faults the messages are held back, and without it their sender is."""
    for holds, options in ("messages", ["--faults", "/dev/null"]), ("sender", []):
        with fresh_session(node) as session:
            session.ctl("delay 1 * 2ms")
            node.gputrace("-s", session.name, "launch", "--start", *options, *command,
                          env=SHARING)
            show_culprit(f"{name} on {ranks}, rank 1's {holds} held", session, 1)


def why_programs(node, rounds):
    """`why` on LAMMPS with uneven atoms, and on LAMMPS and GROMACS under `delay 1 * 2ms`"""
    uneven_atoms(node)
    prepare_water(node, 2.5)
    for ranks in 2, 4:
        delayed(node, "LAMMPS", lammps(node, ranks, steps=100), ranks)
        delayed(node, "GROMACS", mpirun(ranks, "gmx_mpi", "mdrun", "-ntomp", 1, "-dlb", "no",
                                        "-notunepme", "-nobackup"), ranks)


def why_speed(node, rounds):
    """`why` of 100 million made-up events, and of the last 30 s of LAMMPS as it runs"""
    def made_up(millions):
        output = node.run([BUILD / "tests/bench/why_speed", millions]).stdout
        assert "slowed by: ranks 5\n" in output, output
        return figures(output[:output.index("slowed by")])

    show("on one core", [1e3 * run["events"] / run["spent_ns"]
                         for run in (made_up(2) for _ in range(rounds))],
         "million/s", at_least=5)
    judge("memory at 100 million events", made_up(100)["peak_bytes"] / 1e6, "MB", at_most=256)
    with fresh_session(node) as session:
        job = session.launch(*lammps(node, 2, steps=10**6), start=True)
        node.run(["sleep", 32])
        show("cat last/30s/why", [seconds_of(lambda: session.read("last/30s/why"))
                                  for _ in range(rounds)], "s", at_most=1)
        job.terminate()
        job.wait()


def why_many_nodes(node, rounds):
    """`why` of the last 10 steps on the head of 1,024 simulated nodes of 8 ranks"""
    job = node.spawn([BUILD / "tests/bench/simulated_nodes", NODES, RANKS, 0, STEPS])
    job.expect("session default spans")

    def read(last):
        why = node.run([GPUTRACE, "cat", f"step/{last - 9}-{last}/why"]).stdout
        assert why.startswith("slowed by: ranks 5\n") and "10 steps" in why, why

    # Each round names another window, so that none is kept.
    show("why of 10 steps", [seconds_of(lambda: read(STEPS - 2 - i % 10)) for i in range(rounds)],
         "s", at_most=5)
    assert Session(node, "default").status()["unfetched"] > 0
    show("the daemon's memory afterwards", [private_megabytes(node.daemon.pid)], "MB")
    job.finish()
