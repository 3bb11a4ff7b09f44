"""Live diagnosis of real Open MPI jobs that are stuck, slow or healthy."""

import json
import re

from harness import APPS, mpirun, wait_until
from mpi_jobs import begin

STUCK = APPS / "hang/stuck"
TIME = r"[\d.]+ ?m?s"
WHO = r"\(pid \d+ on \S+\)"

# scene: (ranks, verdict, sentences, `waits` as {rank: (call, on)})
HANGS = {
    "cycle": (3, "deadlock: ranks 0,1", [
        rf"Rank 0 {WHO} has waited {TIME} in MPI_Recv for a message from rank 1 with tag 7\.",
        rf"Rank 2 has waited {TIME} in MPI_Recv for a message from rank 0 with tag 7\."],
        {0: ("MPI_Recv", "1"), 1: ("MPI_Recv", "0"), 2: ("MPI_Recv", "0")}),
    "skip": (3, "blocked by: ranks 2", [
        rf"Rank 2 {WHO} has called MPI_Finalize",
        r"in MPI_Allreduce for rank 2 to enter collective 2 of MPI_COMM_WORLD\."],
        {0: ("MPI_Allreduce", "2"), 1: ("MPI_Allreduce", "2"), 2: ("MPI_Finalize", "0,1")}),
    "different": (3, "blocked by: ranks 1", [
        rf"Rank 1 {WHO} has called MPI_Barrier as collective 2 of MPI_COMM_WORLD, "
        r"where most ranks called MPI_Allreduce\."],
        {0: ("MPI_Allreduce", "1"), 1: ("MPI_Barrier", "0,2"), 2: ("MPI_Allreduce", "1")}),
    "waitall": (4, "blocked by: ranks 2", [
        rf"Rank 0 has waited {TIME} in MPI_Waitall for a message from rank 2 with tag 7\."],
        {0: ("MPI_Waitall", "2")}),
    "shift": (4, "blocked by: ranks 1", [
        rf"Rank {rank} has waited {TIME} in MPI_Sendrecv_replace" for rank in (0, 2, 3)],
        {0: ("MPI_Sendrecv_replace", "1,3"), 2: ("MPI_Sendrecv_replace", "1,3"),
         3: ("MPI_Sendrecv_replace", "0,2")}),
    "kernel": (2, "blocked by: ranks 1", [
        rf"Rank 1 {WHO} has waited {TIME} in clFinish for kernel nap\."],
        {0: ("MPI_Allreduce", "1"), 1: ("clFinish", "kernel:nap")}),
    "dead": (2, "blocked by: ranks 1", [rf"Rank 1 {WHO} has died.*, after MPI_Barrier\."],
             {0: ("MPI_Recv", "1")}),
    "stopped": (2, "blocked by: ranks 1", [rf"Rank 1 {WHO} has been stopped by a signal"],
                {0: ("MPI_Recv", "any")}),
    "absent": (3, "blocked by: ranks 2", [
        rf"Ranks 0-1 have waited up to {TIME} in MPI_Init_thread for rank 2, it seems, to"],
        {0: ("MPI_Init_thread", "2"), 1: ("MPI_Init_thread", "2")}),
}


def launch(session, scene, ranks):
    # Without this, mpirun would end the job as soon as a rank died.
    options = ["--enable-recovery"] if scene == "dead" else []
    return session.launch(*mpirun(ranks, *options, STUCK, scene))


def waits_of(session):
    return {row["RANK"]: (row["CALL"], str(row["ON"])) for row in session.table("waits")}


def await_story(session, *patterns):
    """Ranks stall one after another, so it may take a moment to be whole. Sites are left out."""
    def story():
        text = re.sub(r" \(\S+\)|, begun at \S+\d", "", session.read("hang"))
        return text if all(re.search(pattern, text) for pattern in patterns) else None

    try:
        return wait_until(story, timeout=60)
    except AssertionError:
        raise AssertionError(f"{session.name}: {patterns} in {session.read('hang')}") from None


def drawn(session):
    """The ranks that waits.dot marks, by class, as Graphviz reads it."""
    graph = json.loads(session.node.run(["dot", "-Tjson", session.path / "waits.dot"]).stdout)
    return {node["name"]: node["class"] for node in graph["objects"]
            if node.get("class") and re.fullmatch(r"r\d+", node["name"])}


def test_hang_names_the_culprit_without_recording(node):
    sessions = {scene: node.new_session(scene) for scene in HANGS}
    jobs = [launch(sessions[scene], scene, HANGS[scene][0]) for scene in HANGS]
    begin(node, jobs)

    for scene, (_, verdict, sentences, waits) in HANGS.items():
        session = sessions[scene]
        await_story(session, f"^{verdict}\n", *sentences)
        wait_until(lambda: waits_of(session) == waits, f"the waits of {scene}")
        mark = "cycle" if verdict.startswith("deadlock") else "culprit"
        assert drawn(session) == {f"r{rank}": mark for rank in verdict.split()[-1].split(",")}
        assert session.status()["state"] == "ready"


def test_listener_threads_do_not_hide_the_culprit(node, session):
    begin(node, [launch(session, "listeners", 3)])
    wait_until(lambda: [row["ON"] for row in session.table("waits")].count("any") == 3)
    story = await_story(session, "^blocked by: ranks 2\n", "Ranks 0-1 have waited")
    assert "MPI_Recv" not in story


def test_slow_healthy_and_mixed_jobs(node):
    slow, busy, both = (node.new_session(name) for name in ("slow", "busy", "both"))
    slow.ctl("start")
    ending = [launch(slow, "slow", 3), launch(busy, "busy", 2), launch(both, "busy", 2)]
    begin(node, [*ending, launch(both, "cycle", 2), launch(both, "skip", 3)])

    await_story(slow, "^blocked by: ranks 2\n",
                rf"Rank 2 {WHO} has spent {TIME} outside any traced call, after MPI_Barrier, "
                r"inside range load input\.",
                rf"Ranks 0[-,]1 have waited up to {TIME} in MPI_Allreduce for rank 2 to enter")
    story = await_story(both, "^deadlock: ranks 0,1\n.*stuck cycle\n",
                        "\nblocked by: ranks 2\n.*stuck skip\n")
    assert "busy" not in story
    assert busy.read("hang") == "none\n"

    (node.dir / "end").touch()
    for job in ending:
        job.finish()
    assert slow.read("hang") == "none\n"
    assert slow.table("waits") == []


def test_stragglers_finds_the_rank_whose_kernel_is_a_fifth_slower(node, session):
    job = launch(session, "straggler", 8)
    job.expect("ready")
    session.ctl("start")
    (node.dir / "go").touch()
    job.finish()
    session.ctl("stop")

    rows = session.table("stragglers")
    assert sorted(row["RANK"] for row in rows) == list(range(8))
    assert (rows[0]["RANK"], rows[0]["KERNEL"]) == (5, "nap")

    arrivals = {}
    for event in session.events("coll", name="MPI_Allreduce"):
        arrivals.setdefault(event["seq"], []).append((event["ts"], event["rank"]))
    lasts = [max(step)[1] for step in arrivals.values()]
    assert len(lasts) == 10
    assert {row["RANK"]: row["TIMES_LAST"] for row in rows} == {r: lasts.count(r) for r in range(8)}
