"""What joins MPI's events to each other: communicators, and requests from start to end."""

import os
from collections import defaultdict

from harness import mpirun, wait_until
from mpi_jobs import MELT, each_library, job

PARITY = {0: ("even", "0-4:2"), 1: ("odd", "1-5:2")}


def comms_of(session, rank):
    """The latest word on each communicator, by name."""
    latest = {event["comm"]: event for event in session.events("comm", rank=rank)}
    return {event["name"]: event for event in latest.values()}


def check_comms(session, rank, *also):
    comms = comms_of(session, rank)
    (name, members), (_, others) = PARITY[rank % 2], PARITY[1 - rank % 2]
    wanted = {"MPI_COMM_WORLD": ("0-5", 6, rank, None), name: (members, 3, rank // 2, None),
              "backwards": ("5-0", 6, 5 - rank, None),
              "bridge": (f"{members},{others}", 6, rank // 2, 3)}
    wanted |= {each: wanted[name] for each in also}
    assert {name: (event["members"], event["size"], event["comm_rank"], event.get("remote_size"))
            for name, event in comms.items()} == wanted
    return {name: event["comm"] for name, event in comms.items()}


def run_comms(session, command, begin):
    running = command()
    running.expect("made")
    begin(running)
    (session.node.dir / "end").touch()
    (session.node.dir / "go").touch()
    running.finish()


@each_library
def test_communicators_from_before_the_start_and_after(session, library):
    run_comms(session, lambda: session.launch(*job(library, 6, "comms")),
              lambda _: session.ctl("start"))
    for rank in range(6):
        ids = check_comms(session, rank, "brief")
        send, recv = (session.events(kind, rank=rank, tag=1)[0] for kind in ("send", "recv"))
        assert (send["peer"], send["comm_peer"]) == ((rank + 2) % 6, (rank // 2 + 1) % 3)
        assert (recv["peer"], recv["comm_peer"]) == ((rank - 2) % 6, (rank // 2 - 1) % 3)
        assert send["comm"] == recv["comm"] == ids[PARITY[rank % 2][0]]
        assert [(event.get("op"), event["root"], event.get("comm_root")) for event
                in session.events("coll", rank=rank, comm=ids["backwards"])[:4]] == [
            ("sum", 4, 1), ("minloc", -1, None), ("user", -1, None), (None, 5, 0)]
    assert [event for event in session.events(tag=2) if "comm_peer" in event] == []
    assert "MPI_Comm_set_name" not in session.counts("calls")
    assert [row["EVENTS"] for row in session.table("ranks")] == [
        len(session.events("call", "send", "recv", "coll", rank=rank)) for rank in range(6)]


def test_attach_finds_the_earlier_communicators(session):
    def attach(running):
        session.ctl(f"attach {running.pid}\nstart")

    run_comms(session, lambda: session.node.spawn(job("openmpi", 6, "comms")), attach)
    assert len({check_comms(session, rank, "brief")["backwards"] for rank in range(6)}) == 1


def test_communicators_outlive_the_trimming_of_their_first_events(session):
    session.ctl("keep 64K")
    (session.node.dir / "go").touch()
    running = session.launch(*job("openmpi", 6, "comms"), start=True)
    wait_until(lambda: len(session.events("comm", name="brief")) >= 6)
    while session.events("comm", name="brief"):
        session.ctl(f"mark {os.urandom(8000).hex()}")
    (session.node.dir / "end").touch()
    running.finish()
    for rank in range(6):
        check_comms(session, rank)


def lives_of_requests(session, rank):
    """Each request's events, in the order in which the requests were made."""
    lives = defaultdict(list)
    for event in session.events(rank=rank):
        if "request" in event:
            lives[event["request"]].append(f"{event.get('action', event['type'])} {event['name']}")
    return list(lives.values())


@each_library
def test_each_request_is_joined_to_its_end(session, library):
    session.record(*job(library, 2, "requests"))
    for rank in range(2):
        assert lives_of_requests(session, rank) == [
            ["call MPI_Irecv", "recv MPI_Waitall"], ["send MPI_Issend", "complete MPI_Waitall"],
            ["call MPI_Irecv", "recv MPI_Test"], ["send MPI_Issend", "complete MPI_Waitany"],
            ["call MPI_Recv_init", *2 * ["start MPI_Startall", "recv MPI_Waitall"]],
            ["call MPI_Send_init", *2 * ["send MPI_Startall", "complete MPI_Waitall"]],
            ["call MPI_Irecv", "cancel MPI_Wait"], ["send MPI_Issend", "free MPI_Request_free"],
            ["coll MPI_Iallreduce", "complete MPI_Wait"],
            ["call MPI_File_iwrite_at", "complete MPI_Wait"]]
    assert [event["op"] for event in session.events("coll")] == ["bxor"] * 2


def test_lammps_completes_every_request_and_describes_every_communicator(session):
    session.record(*mpirun(2, "lmp", "-in", MELT, "-log", "none"))
    for rank in range(2):
        lives = lives_of_requests(session, rank)
        assert len(lives) > 1000 and {tuple(life) for life in lives} == {
            ("call MPI_Irecv", "recv MPI_Wait")}
        described = {event["comm"] for event in session.events("comm", rank=rank)}
        used = {event["comm"] for event in session.events("send", "recv", "coll", rank=rank)}
        assert used and used <= described
