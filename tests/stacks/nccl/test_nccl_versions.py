"""The NCCL parts of `make test-gpu`, with real NCCLs on the double of the driver."""

import pytest

import cost_parts
import nccl_parts
from gpu_check import check, rig_on_double
from harness import BUILD
from scripted import built

OLDER, NEWER = "cu13-2.27.7", "cu13-2.32.7"
OLDEST = ["cu12-2.23.4", "cu12-2.26.5"]  # whose plugins are told least


def folder_of(version):
    if version == "toolkit":
        return None
    return built(BUILD / "tests/stacks/nccl" / version / "nvidia/nccl/lib", "`make test-stacks`")


@pytest.mark.parametrize("version", [*OLDEST, OLDER, NEWER])
def test_the_ranks_load_the_wheel(version):
    with rig_on_double(folder_of(version)) as rig:
        assert str(folder_of(version)) in rig.run("ldd", rig.program("ranks"))


@pytest.mark.parametrize("version", [*OLDEST, OLDER, NEWER])
def test_a_healthy_job(version):
    check(nccl_parts.nccl, nccl=folder_of(version))


@pytest.mark.parametrize("version", [OLDER, NEWER])
def test_graphs(version):
    check(nccl_parts.nccl_graph, nccl=folder_of(version))


@pytest.mark.parametrize("version, hang", [
    (version, hang) for version in (OLDER, "toolkit", NEWER) for hang in nccl_parts.HANGS
    if not (version == OLDER and hang.scenario == nccl_parts.PAST_THE_HOOKS)], ids=str)
def test_hang(version, hang):
    check(nccl_parts.check_hang, hang, nccl=folder_of(version))


@pytest.mark.parametrize("version", OLDEST)
@pytest.mark.parametrize("hang", [hang for hang in nccl_parts.HANGS if hang.size == 4], ids=str)
def test_hang_in_a_split_of_the_oldest(version, hang):
    check(nccl_parts.check_hang, hang, nccl=folder_of(version))


def test_an_older_nccl_without_hooks_is_said_to_be_unseen():
    with rig_on_double(folder_of(OLDER)) as rig:
        ranks = nccl_parts.start_ranks(rig, rig.new_session("s"), nccl_parts.PAST_THE_HOOKS, 2)
        nccl_parts.await_ready(rig, ranks)
        assert rig.until(lambda: "unseen nccl" in rig.gputrace("s", "cat", "status"), 10)


def test_replays_that_cross_the_network_leave_the_numbers_alone():
    check(nccl_parts.nccl_graph, DOUBLE_OVER_SOCKETS="1")


def test_attach_to_a_job_that_hangs():
    check(nccl_parts.nccl_attach)


def test_the_cost_part():
    check(cost_parts.nccl_cost)
