"""What `stacks` and `sample` cost the job, and how long `stacks` takes."""

import contextlib
import re
import subprocess
import time

from harness import APPS, BUILD, GPUTRACED, Node, mpirun, wait_until
from job_costs import MELT, percent_over, traced
from measure import cpu_seconds, fresh_session, repeated, seconds_of, show
from stack_files import parse_profile, parse_stacks
from turns import family


@contextlib.contextmanager
def node_without_perf(like):
    with Node() as node:
        node.env.update({key: value for key, value in like.env.items() if "OMPI_MCA_mpi" in key
                         or "binding" in key})
        node.daemon = subprocess.Popen([APPS / "stacks/without_perf", GPUTRACED, "--foreground"],
                                       env=node.env)
        wait_until(lambda: node.gputrace("ls", check=False).returncode == 0, "the daemon")
        yield node


def both_ways(node, measure):
    measure(node, "")
    with node_without_perf(node) as other:
        measure(other, ", by ptrace")


def stacks_pause(node, rounds):
    """The longest gap that a spinning thread sees while `stacks` is read 20 times"""
    def measure(node, way):
        with fresh_session(node) as session:
            job = session.launch(BUILD / "tests/bench/gaps")

            def longest_ms(action):
                job.say()
                job.expect("gap")
                action()
                job.say()
                return int(job.expect("gap").split()[1]) / 1e6

            def one_round():
                start = time.perf_counter()
                read = longest_ms(lambda: [session.read("stacks") for _ in range(20)])
                seconds = time.perf_counter() - start
                return {"read": read, "noise": longest_ms(lambda: time.sleep(seconds))}

            samples = repeated(rounds, one_round)
            assert "watch_the_clock" in session.read("stacks")
            job.finish()
        show("with no reading", samples["noise"], "ms")
        show(f"with readings{way}", samples["read"], "ms", at_most=10)

    both_ways(node, measure)


def stacks_64_ranks(node, rounds):
    """`cat stacks` of 64 ranks, of which 63 poll in a barrier on this machine's cores"""
    def measure(node, way):
        env = {"OMPI_MCA_mpi_yield_when_idle": "1", "OMPI_MCA_hwloc_base_binding_policy": "none"}
        with fresh_session(node) as session:
            job = session.launch(*mpirun(64, APPS / "stacks/ranks"), env=env)
            job.expect("ready")
            wait_until(lambda: parse_stacks(session.read("stacks"))[1].ranks == "0,2-63")
            seconds = [seconds_of(lambda: session.read("stacks")) for _ in range(rounds)]
            (node.dir / "go").touch()
            job.finish()
        show(f"one reading{way}", seconds, "s", at_most=1)

    both_ways(node, measure)


def sampling(node, rounds):
    """LAMMPS melt on 2 ranks that fill 2 cores, with `sample 100` on and off in turns"""
    turn_s, turns = 0.25, 16

    def measure(node, way):
        script = node.dir / "in.melt"
        text = re.sub(r"(?m)^run\s+\d+", "run 100000000", MELT.read_text())
        script.write_text(re.sub(r"(?m)^thermo\s+\d+", "thermo 0", text))
        with fresh_session(node) as session:
            job = node.spawn(traced(session, *mpirun(2, "lmp", "-in", script, "-log", "none")),
                             stdout=subprocess.DEVNULL)
            wait_until(lambda: session.counts("calls").get("MPI_Send", 0) > 10000)

            def progress():
                return session.counts("calls")["MPI_Send"], time.perf_counter()

            def own_seconds():
                return sum(map(cpu_seconds, family(node.daemon.pid)))

            def turn(command):
                session.ctl(command)
                time.sleep(0.05)  # the first samples read the libraries' symbols
                before, own = progress(), own_seconds()
                time.sleep(turn_s)
                own, after = own_seconds() - own, progress()
                return (after[1] - before[1]) / (after[0] - before[0]), own / turn_s

            def one_round():
                on, off = zip(*[(turn("sample 100"), turn("sample off")) for _ in range(turns)])
                ratios = sorted(percent_over(a[0], b[0]) for a, b in zip(on, off))
                return {"slower": ratios[turns // 2],
                        "own": 100 * sum(a[1] - b[1] for a, b in zip(on, off)) / turns / 2}

            samples = repeated(rounds, one_round)
            profile = parse_profile(session.read("profile"))
            job.terminate()
            job.wait()
        assert any("LAMMPS_NS::PairLJCut::compute" in stack for stack in profile)
        show(f"slower{way}", samples["slower"], "%", at_most=1)
        show("the sampler and the daemon", samples["own"], "% of 2 cores")
        show("missed or cut short", [100 * sum(n for stack, n in profile.items()
                                               if stack.startswith("[")) / profile.total()], "%")

    both_ways(node, measure)
