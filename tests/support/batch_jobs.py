"""What the tests of jobs under Slurm share."""

import itertools

import pytest

from harness import SOURCE, wait_until
from slurm import NODES, Slurm

ROUNDS = ".build/tests/apps/mpi/openmpi/rounds"
FAULTY_LINE = "rounds.c:{}".format(next(
    number for number, line in enumerate((SOURCE / "tests/apps/mpi/rounds.c").open(), 1)
    if "the line at fault" in line))
names = (f"opened-{number}" for number in itertools.count())


@pytest.fixture(scope="module", name="booted")
def booted_slurm():
    with Slurm() as slurm:
        yield slurm


@pytest.fixture(name="slurm")
def clean_slurm(booted):
    """The module's cluster, with no job, no session and no results."""
    yield booted
    print(booted.run("tail -n 100 slurm-*.out out/*.txt; rm -f slurm-*.out").stdout)
    booted.run("scancel --me; while squeue -h | grep -q .; do sleep 0.1; done; rm -rf go out")
    for host in ("login", *NODES):
        booted.on(host, "gputrace shutdown; rm -rf .local/state/gputrace/$(hostname)")


def submit(slurm, script, *options):
    """Returns the job once its program is ready."""
    job = slurm.sbatch(script, *options)
    wait_until(lambda: "ready\n" in slurm.output(job), "the job's program")
    return job


def open_archive(slurm, folder="out/archive"):
    """Returns the session's name, and what `open` said."""
    name = next(names)
    return name, slurm.gputrace("-s", name, "open", folder).stderr


def status(slurm, name):
    return dict(line.split(" ", 1) for line in slurm.cat(name, "status").splitlines())


def count_events(slurm, name, kind):
    return int(slurm.run(f"gputrace -s {name} cat events.zst | zstdcat | "
                         f"""grep -c '"type":"{kind}"'""").stdout)


def check_whole(slurm, ranks, rounds, folder="out/archive"):
    """The archive has every message of `rounds`, as totals and as events. Returns its session."""
    name, said = open_archive(slurm, folder)
    assert "missing" not in said and "lost" not in said, said
    assert [(row["SRC"], row["MESSAGES"]) for row in slurm.table(name, "messages")] == [
        (rank, rounds) for rank in range(ranks)]
    assert {row["HOST"] for row in slurm.table(name, "ranks")} == set(NODES)
    assert count_events(slurm, name, "send") == ranks * rounds
    return name


def sessions_on_nodes(slurm):
    return sorted(path.name for node in NODES
                  for path in slurm.dir.glob(f".local/state/gputrace/{node}/*.*/")
                  if not (path / "removed").exists())
