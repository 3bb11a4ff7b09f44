"""A process without MPI takes its rank from its launcher's variables."""

from attach_support import ATTACH_APPS
from numbered import NUMBERED

VARIABLES = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PMI_ID", "PALS_RANKID",
             "FLUX_TASK_RANK", "PMIX_RANK", "SLURM_PROCID", "RANK"]


def test_each_variable_gives_the_rank_ahead_of_those_of_outer_launchers(session):
    for place, variable in enumerate(VARIABLES):
        outer = dict.fromkeys(VARIABLES[place:], "99")
        session.record(NUMBERED, input=f"mark {variable}\n", env=outer | {variable: str(place + 1)})
    assert {mark["name"]: mark["rank"] for mark in session.events("mark")} == {
        variable: place + 1 for place, variable in enumerate(VARIABLES)}


def test_attach_finds_a_rank_by_each_variable(node, session):
    (node.dir / "no-platforms").mkdir()
    ranks = "".join(f"{variable}={place + 1} {ATTACH_APPS / 'workload'} <&3 & "
                    for place, variable in enumerate(VARIABLES))
    job = node.spawn(["sh", "-c", f"exec 3<&0; NO_RANK=1 cat <&3 & {ranks} wait"],
                     env={"OCL_ICD_VENDORS": str(node.dir / "no-platforms")})
    for _ in VARIABLES:
        job.expect("ok")
    session.ctl(f"attach {job.pid}")
    assert sorted(row["RANK"] for row in session.table("ranks")) == list(
        range(1, len(VARIABLES) + 1))
