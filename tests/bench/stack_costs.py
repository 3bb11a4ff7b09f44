"""What `stacks` and `sample` cost the job, and how long `stacks` takes."""

import contextlib
import re
import statistics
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
    """LAMMPS melt on 2 ranks that fill 2 cores, with sampling on and off in turns"""
    turn_s, turns = 0.2, 10

    def measure(node, way):
        script = node.dir / "in.melt"
        text = re.sub(r"(?m)^run\s+\d+", "run 100000000", MELT.read_text())
        script.write_text(re.sub(r"(?m)^thermo\s+\d+", "thermo 0", text))
        with fresh_session(node) as session:
            job = node.spawn(traced(session, *mpirun(2, "lmp", "-in", script, "-log", "none")),
                             stdout=subprocess.DEVNULL)
            wait_until(lambda: session.counts("calls").get("MPI_Send", 0) > 10000)

            def seconds_a_send(command):
                session.ctl(command)
                time.sleep(0.1)  # the first samples read the libraries' symbols
                sends, start = session.counts("calls")["MPI_Send"], time.perf_counter()
                time.sleep(turn_s)
                sends = session.counts("calls")["MPI_Send"] - sends
                return (time.perf_counter() - start) / sends

            def own_share(command):
                session.ctl(command)
                time.sleep(0.5)
                pids = family(node.daemon.pid)
                before = sum(map(cpu_seconds, pids))
                time.sleep(1)
                return 100 * (sum(map(cpu_seconds, pids)) - before)

            # At 100 Hz the machine's own drift is larger than the cost, so it is made tenfold.
            def one_round():
                return {"own": own_share("sample 100") - own_share("sample off"),
                        "slower": statistics.median(
                            percent_over(*map(seconds_a_send, ("sample 1000", "sample off"))) / 10
                            for _ in range(turns))}

            samples = repeated(rounds, one_round)
            profile = parse_profile(session.read("profile"))
            job.terminate()
            job.wait()
        assert any("LAMMPS_NS::PairLJCut::compute" in stack for stack in profile)
        show(f"slower for each 100 Hz{way}", samples["slower"], "%", at_most=1)
        show("sampler and daemon at 100 Hz", samples["own"], "% of a core")
        show("missed, at 1,000 Hz", [share(profile, "[missed", "")], "%")
        show("without their callers", [share(profile, "[callers", "")], "%")

    both_ways(node, measure)


def share(profile, part, whole):
    def count(text):
        return sum(samples for stack, samples in profile.items() if text in stack)

    return 100 * count(part) / count(whole)


def sampling_bias(node, rounds):
    """A job that keeps step with the clock: 30% of every 10 ms is in `first`. 2 s at 100 Hz"""
    def measure(node, way):
        for first in ("spin", "sleep"):
            def one_round(first=first):
                with fresh_session(node) as session:
                    session.ctl("sample 100")
                    session.record(BUILD / "tests/bench/phases", first)
                    return {"share": share(parse_profile(session.read("profile")), ";first", "")}

            show(f"where it does a {first}{way}", repeated(rounds, one_round)["share"], "%")

    both_ways(node, measure)
