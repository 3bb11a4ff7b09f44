"""How often `why` is right, on jobs whose cause is planted, and on real programs."""

import os
import random
import statistics
from dataclasses import dataclass, replace

from harness import APPS, OPEN_MPI_ENV, Session, mpirun, parse_table
from measure import judge

JOBS = 200
SIZES = (3, 4, 5, 6, 8)
PATTERNS = """allreduce overlapped alltoall chain pipeline ring even_odd halo polling persistent
              probing subcomms rooted scatter master pool""".split()
CAUSES = """compute compute kernel kernel pause late two pair decoy rotating transfer
            launches""".split()
# Ranks outnumber the cores, so they must yield them while they wait.
SHARING = {key: OPEN_MPI_ENV[key]
           for key in ("OMPI_MCA_mpi_yield_when_idle", "OMPI_MCA_hwloc_base_binding_policy")}


@dataclass(frozen=True)
class Planted:
    size: int
    pattern: str
    device: str
    cause: str
    culprit: int
    steps: int
    work_us: int
    extra_us: int
    bytes: int

    def __str__(self) -> str:
        return (f"{self.pattern} {self.device} {self.cause} {self.culprit} {self.steps} "
                f"{self.work_us} {self.extra_us} {self.bytes}")

    def after_culprit(self, places: int) -> int:
        first = int(self.pattern in ("master", "pool"))
        return first + (self.culprit - first + places) % (self.size - first)

    def culprits(self) -> list[int]:
        return sorted({self.culprit, self.after_culprit(2 if self.cause == "pair" else 0)})

    def answer(self) -> tuple[str, str | None]:
        """The first line of `why`, and the KIND of the top cause."""
        return {"none": ("none", None),
                "rotating": ("slowed by: uneven work", "compute"),
                "transfer": ("slowed by: communication", "transfer"),
                "launches": ("slowed by: host", "launch")}.get(self.cause) or (
            "slowed by: ranks " + ",".join(map(str, self.culprits())),
            "kernel" if self.cause == "kernel" else "compute")

    def mended(self) -> "Planted":
        """With the top cause mended: of two slow ranks, the second stays so."""
        if self.cause == "two":
            return replace(self, cause="compute", culprit=self.after_culprit(1),
                           extra_us=self.extra_us // 2)
        return replace(self, cause="none")


def can_plant(job: Planted) -> bool:
    """Leaves out the jobs in which the cause would not be one, or not the one that is named."""
    workers = job.size - (job.pattern in ("master", "pool"))
    if job.pattern == "alltoall" and job.bytes > 1000:  # that much data is a cause by itself
        return False
    if job.pattern == "pool":  # it shares out whatever else a rank loses
        return job.cause in ("none", "compute") and job.culprit > 0 and job.size in (4, 5)
    if job.pattern == "master" and job.culprit == 0 and job.cause not in ("none", "compute"):
        return False
    if job.cause in ("two", "pair"):  # the slow ranks must not be most of their peers
        return workers >= 4
    if job.cause == "rotating":  # where ranks may run ahead, each takes its turn at no cost
        return job.pattern not in ("pipeline", "overlapped", "probing", "even_odd")
    if job.cause in ("kernel", "decoy", "launches"):
        return job.device != "none" and (job.cause != "launches" or job.size <= 4)
    return True


def draw(chance: random.Random, is_healthy: bool) -> Planted:
    cause = "none" if is_healthy else chance.choice(CAUSES)
    while True:
        size, work_us = chance.choice(SIZES), chance.randrange(8000, 14000)
        job = Planted(size, chance.choice(PATTERNS),
                      chance.choice(["none", "none", "sync", "async"]), cause,
                      chance.randrange(size), chance.randrange(18, 28), work_us,
                      int(work_us * chance.uniform(0.4, 1.2)), chance.choice([8, 8, 1000, 40000]))
        if can_plant(job):
            return job


@dataclass(frozen=True)
class Ran:
    job: Planted
    session: str
    window: str
    loop_ns: int
    mended_ns: int


def run_jobs(node, name: str, jobs: list[Planted]) -> list[Ran]:
    """One mpirun takes all jobs of a size, each followed by its mended twin."""
    ran = []
    for size in SIZES:
        mine = [job for job in jobs if job.size == size]
        runs = [run for job in mine for run in dict.fromkeys([job, job.mended()])]
        session = node.new_session(f"{name}-{size}")
        output = session.record(*mpirun(size, APPS / "why/plant", *map(str, runs)), env=SHARING)
        session.ctl("exit")
        marks = sorted(mark["ts"] for mark in session.events("mark"))
        results = iter(zip(map(int, output.stdout.split()[1::2]), marks[::2], marks[1::2]))
        for job in mine:
            loop_ns, begin, end = next(results)
            ran.append(Ran(job, session.name, f"time/{begin}ns-{end}ns", loop_ns,
                           loop_ns if job.cause == "none" else next(results)[0]))
    return ran


def predicted_gain(node, ran: Ran) -> int | None:
    job = ran.job
    change = ("network ideal" if job.cause == "transfer"
              else f"ranks {','.join(map(str, job.culprits()))} like-peers"
              if job.answer()[0].startswith("slowed by: ranks") and not (
                  job.pattern == "master" and job.culprit == 0) else None)
    if not change:
        return None
    said = node.gputrace("-s", ran.session, "whatif", "--in", ran.window, change).stdout.split()
    figures = dict(zip(said[::2], said[1::2]))
    return int(figures["observed_ns"]) - int(figures["predicted_ns"])


def show_errors(label: str, errors: list[float]) -> None:
    judge(f"{label}: median error of {len(errors)}", statistics.median(errors), "% of the run",
          at_most=2)
    judge(f"{label}: 90th percentile", statistics.quantiles(errors, n=10)[-1], "% of the run",
          at_most=5)


def score(node, all_ran: list[Ran]) -> None:
    right = blamed = 0
    gain_errors, whatif_errors = [], []
    for ran in all_ran:
        session = Session(node, ran.session)
        why = session.read(f"{ran.window}/why")
        top, *_ = parse_table(session.read(f"{ran.window}/causes")) + [{}]
        line, kind = ran.job.answer()
        is_right = why.startswith(line + "\n") and kind in (None, top.get("KIND"))
        right += is_right
        blamed += ran.job.cause == "none" and why.startswith("slowed by")
        if not is_right:
            print(f"  wrong on {ran.job.size} ranks of '{ran.job}': {why.splitlines()[0]}, "
                  f"{top.get('PCT')}% {top.get('KIND')}")
        true_ns = ran.loop_ns - ran.mended_ns
        if ran.job.cause != "none":
            gain_errors.append(100 * abs(top.get("GAIN_NS", 0) - true_ns) / ran.loop_ns)
            if os.environ.get("WHY_VERBOSE") and gain_errors[-1] > 3:
                print(f"  {ran.job.size} ranks of '{ran.job}': {top.get('PCT')}% said, "
                      f"{100 * true_ns / ran.loop_ns:.1f}% gained")
        if (gain_ns := predicted_gain(node, ran)) is not None:
            whatif_errors.append(100 * abs(gain_ns - true_ns) / ran.loop_ns)
    judge(f"culprit and kind right, of {len(all_ran)}", 100 * right / len(all_ran), "%",
          at_least=98)
    judge("healthy jobs blamed", blamed, at_most=0)
    show_errors("GAIN_NS", gain_errors)
    show_errors("whatif", whatif_errors)


def draw_jobs(seed: int, count: int) -> list[Planted]:
    chance = random.Random(seed)
    return [draw(chance, is_healthy=number % 4 == 0) for number in range(count)]


def why_planted(node, rounds):
    """`why` on 200 random jobs, a quarter of them healthy; WHY_SEED repeats a draw"""
    seed = int(os.environ.get("WHY_SEED") or random.randrange(10**6))
    print(f"  seed {seed}")
    score(node, run_jobs(node, "planted", draw_jobs(seed, JOBS)))
