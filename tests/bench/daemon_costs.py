"""What the daemon costs, and how that grows."""

import shutil
import time

from harness import APPS, mpirun, parse_table
from job_costs import BENCH, PINGPONG
from measure import (bench_node, cpu_seconds, fresh_session, interleaved, judge, private_megabytes,
                     repeated, seconds_of, show)
from numbered import NUMBERED, Numbered
from scripted import CUPTI, ON_DOUBLE


def has_cupti_double(work):
    """PoCL can neither launch millions of kernels a second nor compile thousands."""
    if not CUPTI.exists():
        print(f"  {work}: skipped, as the double of CUPTI needs the CUDA toolkit")
    return CUPTI.exists()


def views(node, rounds):
    """Reading the tables at 1 million and at 100 million events"""
    sessions = {}
    for events in (1_000_000, 100_000_000):
        session = sessions[events] = node.new_session(f"views-{events}")
        session.ctl("overflow block")
        session.record(BENCH / "launch", "bare", events // 200)
        session.record(*mpirun(2, PINGPONG, str(events // 4)))
        assert session.status()["events"] > events and session.status()["lost"] == 0

    def cat(events, file):
        return lambda: 1e3 * seconds_of(lambda: node.run(["cat", sessions[events].path / file]))

    for file in ("kernels", "graph.dot"):
        samples = interleaved(rounds, small=cat(1_000_000, file), large=cat(100_000_000, file))
        show(f"cat {file}, 1 million", samples["small"], "ms")
        show(f"cat {file}, 100 million", samples["large"], "ms", at_most=10)
    judge("the daemon's memory", private_megabytes(node.daemon.pid), "MB", at_most=64)
    first = seconds_of(
        lambda: node.run(
            ["head", "-c", "4096", sessions[100_000_000].path / "events.zst"], text=False
        )
    )
    judge("first bytes of events.zst", 1e3 * first, "ms", at_most=100)


def drain(node, rounds):
    """Draining counters and kernels, by the daemon's CPU time"""
    def rate(events, *command, **options):
        def run():
            with fresh_session(node) as session:
                session.ctl("overflow block")
                before = cpu_seconds(node.daemon.pid)
                session.record(*command, **options)
                assert session.status()["events"] > events
                return events / 1e6 / (cpu_seconds(node.daemon.pid) - before)

        return run

    works = {"counters": rate(20_000_000, NUMBERED, input="count 20000000\n")}
    if has_cupti_double("kernels"):
        works["kernels and their launches"] = rate(
            4_000_000, APPS / "cuda/scripted", env=ON_DOUBLE,
            input="init\n" + "launch 0 1000 1000\nsync\n" * 2000)
    for name, samples in interleaved(rounds, **works).items():
        show(name, samples, "M events/s", at_least=30)


def control(node, rounds):
    """start and stop with 64 processes, and the daemon while they idle"""
    with fresh_session(node) as session:
        programs = [Numbered.launch(session, start=False) for _ in range(64)]
        starts, stops = [], []
        for _ in range(rounds):
            starts.append(1e3 * seconds_of(lambda: session.ctl("start")))
            for program in programs:
                program.do("count 1000")
            stops.append(1e3 * seconds_of(lambda: session.ctl("stop")))
        assert [row["EVENTS"] for row in session.table("ranks")] == [1000 * rounds] * 64
        show("start", starts, "ms", at_most=5)
        show("stop", stops, "ms", at_most=50)
        for count in (64, 8, 0):
            while len(programs) > count:
                programs.pop().job.finish()
            session.status()
            before = cpu_seconds(node.daemon.pid)
            seconds = seconds_of(lambda: time.sleep(5))
            judge(
                f"idle, with {count} processes",
                100 * (cpu_seconds(node.daemon.pid) - before) / seconds,
                "% of a core",
                at_most=0.1,
            )


def cost_of(work, scale):
    """A new daemon's CPU seconds and memory for the work, and for reading its tables."""
    with bench_node() as node, fresh_session(node) as session:
        session.ctl("overflow block")
        seconds, megabytes = cpu_seconds(node.daemon.pid), private_megabytes(node.daemon.pid)
        work(session, scale)
        for file in ("kernels", "ranges", "graph.dot", "ranks"):
            session.read(file)
        return (
            cpu_seconds(node.daemon.pid) - seconds,
            private_megabytes(node.daemon.pid) - megabytes,
        )


def many_ranks(session, scale):
    programs = [Numbered.launch(session, env={"RANK": str(rank)}) for rank in range(12 * scale)]
    for program in programs:
        program.do("count 50000")
    assert session.status()["events"] > 50000 * len(programs)


def many_kernels(session, scale):
    count = scale * 10**4
    session.record(APPS / "cuda/scripted", input=f"init\ndistinct {count}\n", env=ON_DOUBLE)
    assert len(session.table("kernels")) == count


def growth(_, rounds):
    """The daemon's time and memory at ten times the work"""
    works = {
        "events": lambda session, scale: session.record(NUMBERED, input=f"count {scale * 10**6}\n"),
        "ranks": many_ranks,
        "threads": lambda session, scale: session.record(
            NUMBERED, input=f"count 100000 {6 * scale}\n"
        ),
        "range names": lambda session, scale: session.record(
            NUMBERED, input=f"names {scale * 10**4}\n"
        ),
    }
    if has_cupti_double("distinct kernels"):
        works["distinct kernels"] = many_kernels
    for name, work in works.items():
        samples = interleaved(rounds, once=lambda work=work: cost_of(work, 1),
                              tenfold=lambda work=work: cost_of(work, 10))
        for index, measure in enumerate(("time", "memory")):
            show(
                f"{name}: {measure}",
                [
                    large[index] / small[index]
                    for large, small in zip(samples["tenfold"], samples["once"])
                ],
                "times",
            )


def exports(node, rounds):
    """Exporting 10 million events, by the wall clock"""
    def one_round():
        output = node.run([BENCH / "export_bench", node.dir / "exports"], timeout=600).stdout
        shutil.rmtree(node.dir / "exports")
        return {row["FORMAT"]: row for row in parse_table(output)}

    for name, rows in repeated(rounds, one_round).items():
        show(name, [row["EVENTS_PER_S"] / 1e6 for row in rows], "M events/s",
             at_least={"rocpd": 0.3, "otf2": 1}.get(name, 2))
        show(f"{name}'s peak memory", [row["PEAK_BYTES"] / 1e6 for row in rows], "MB", at_most=256)
