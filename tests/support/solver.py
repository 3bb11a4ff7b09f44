"""The demo's OpenCL + MPI solver, as a job for tests."""

from harness import BUILD, mpirun, wait_until

HEAT = BUILD / "demo/heat"
HEAT_ENV = {"POCL_DEVICES": "basic", "POCL_CACHE_DIR": str(BUILD / "demo/pocl-cache")}


def launch_solver(session, ranks):
    """Returns once every rank has joined. The job runs until the test ends."""
    job = session.launch(*mpirun(ranks, HEAT, "never"), env=HEAT_ENV)
    wait_until(lambda: len(session.table("ranks")) == ranks, "the ranks")
    return job
