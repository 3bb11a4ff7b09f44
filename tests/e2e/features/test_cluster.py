"""One directory for a job on three hosts, which are namespaces with clocks seconds apart."""

import errno
import json
import os
import signal
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from archive_format import move_wall_clock
from export_readers import query
from harness import APPS, BUILD, GPUTRACE, PATIENCE, Session, errno_of, wait_until
from hosts import CLOCKS, Hosts
from numbered import NUMBERED, Numbered

LAPS = APPS / "cluster/laps"
MPIRUN = ["mpirun.openmpi", "--host", "a,b,c"]
SECOND = 10**9
# Each daemon turns its processor's ticks into ns by itself.
CONVERSION_NS = 20_000


@pytest.fixture
def hosts():
    with Hosts() as made:
        yield made


def states(session):
    return {row["HOST"]: row["STATE"] for row in session.table("nodes")}


def check_clocks(session):
    """Within the bounds, the offsets are true and no receive ends before its send began."""
    nodes = {row["HOST"]: row for row in session.table("nodes")}
    for host, row in nodes.items():
        assert row["ERROR_NS"] < SECOND / 2
        assert (abs(row["OFFSET_NS"] - (CLOCKS[host] - CLOCKS["a"]) * SECOND)
                <= row["ERROR_NS"] + CONVERSION_NS), row
    bounds = {row["RANK"]: nodes[row["HOST"]]["ERROR_NS"] for row in session.table("ranks")}
    starts, ends = defaultdict(list), defaultdict(list)
    for event in session.events("send", "recv"):
        if event["type"] == "send":
            starts[event["rank"], event["peer"]].append(event["ts"])
        else:
            ends[event["peer"], event["rank"]].append(event["ts"] + event["dur"])
    assert len(starts) == 3
    for (sender, receiver), times in starts.items():
        for start, end in zip(times, ends[sender, receiver], strict=True):
            assert end >= start - bounds[sender] - bounds[receiver] - CONVERSION_NS


def step(job, line):
    job.say(line)
    job.expect("ready")


def test_the_nodes_count_and_check_for_a_head_without_ranks(hosts):
    _, session = hosts.cluster("--hosts", "b,c")
    assert errno_of(session.ctl, "count nonsense")
    assert "no such counter" in session.read("log")
    session.ctl("count page-faults\nstart")
    job = session.launch(*MPIRUN, LAPS)
    job.expect("ready")
    step(job, "0")
    session.ctl("stop")
    faults, = (row for row in session.table("counters")
               if (row["SCOPE"], row["NAME"]) == ("process", "page-faults"))
    assert faults["RANKS"] == 3
    assert faults["TOTAL"] == sum(event["value"] for event in session.events("counter")) > 0
    assert {row["HOST"] for row in session.table("devices")} == set("abc")


def test_one_directory_shows_and_steers_the_whole_job(hosts):
    cluster, session = hosts.cluster("--hosts", "b,c")
    job = session.launch(*MPIRUN, LAPS)
    job.expect("ready")
    step(job, "5")  # not recorded
    session.ctl("start\nmark once")
    assert states(session) == dict.fromkeys("abc", "recording")
    step(job, "0")
    step(job, "20")

    assert [(row["NAME"], row["CALLS"], row["RANKS"]) for row in session.table("kernels")
            if row["NAME"] == "tick"] == [("tick", 60, 3)]
    assert session.counts("rank/2/kernels") == {"tick": 20, "nap": 1}
    assert any(str(row["SITE"]).startswith("laps.c:") and (row["CALLS"], row["RANKS"]) == (60, 3)
               for row in session.table("sites"))
    assert [tuple(row.values()) for row in session.table("messages")] == [
        (0, 1, 20, 160), (1, 2, 20, 160), (2, 0, 20, 160)]
    assert [(row["RANK"], row["HOST"]) for row in session.table("ranks")] == list(enumerate("abc"))
    graph = json.loads(hosts.run(["dot", "-Tjson", session.path / "graph.dot"]).stdout)
    assert sum(edge.get("messages") == "20" for edge in graph["edges"]) == 3
    straggler = session.table("stragglers")[0]
    assert (straggler["RANK"], straggler["KERNEL"]) == (2, "nap")
    assert session.status()["unfetched"] > 120, "the tables need no events"

    with open(session.path / "follow") as stream, open(hosts.dir / "followed", "w") as copy:
        follower = hosts.spawn(["cat"], stdin=stream, stdout=copy)
    session.ctl("delay 1 2 30ms count 2")
    step(job, "3")
    wait_until(lambda: '"type":"fault"' in (hosts.dir / "followed").read_text(), "rank 1's event")
    assert [(row["FIRED"], row["COMMAND"]) for row in session.table("faults")] == [
        (2, "delay 1 2 30ms count 2")]
    check_clocks(session)
    assert len(session.events("mark")) == 1
    session.ctl("export rocpd")
    assert query(session.path / "export/trace.db", "SELECT count(*) n FROM kernels") == [{"n": 70}]

    job.say("-1")
    wait_until(lambda: session.read("hang").startswith("deadlock: ranks 1,2\n"), "the deadlock")
    assert "on b)" in session.read("hang") and "on c)" in session.read("hang")
    assert {(1, 2), (2, 1)} <= {(row["RANK"], row["ON"]) for row in session.table("waits")}
    hosts.gputrace("-s", "s1", "save", "stuck")
    hosts.gputrace("-s", "stuck", "open", "stuck")
    assert Session(hosts, "stuck").read("hang").startswith("deadlock: ranks 1,2\n")
    check_clocks(Session(hosts, "stuck"))

    session.ctl("exit")
    assert follower.wait(PATIENCE) == 0
    last = [json.loads(line) for line in (hosts.dir / "followed").read_text().splitlines()]
    assert sum(event["type"] == "kernel" for event in last) == 9
    assert sorted(event["rank"] for event in last if event.get("action") == "leave") == [0, 1, 2]
    assert cluster.finish() == ""
    assert states(session) == dict.fromkeys("abc", "exited")
    assert len(session.events()) == session.status()["events"]
    for host, row in zip("bc", session.table("nodes")[1:]):
        assert row["EVENTS"] == hosts.table(host, "nodes")[0]["EVENTS"]
        assert not hosts.pids(host, "gputrace-relay")


class Counters:
    """A program on each host, as ranks 0, 1 and 2, that counts upwards on command."""

    def __init__(self, hosts):
        self.total = 0
        self.jobs = [hosts.spawn([GPUTRACE, "-s", "s1", "launch", NUMBERED], host=host,
                                 env={"RANK": str(rank)}) for rank, host in enumerate("abc")]

    def add(self):
        self.total += 100
        for job in self.jobs:
            job.say("count 100")
            job.expect("done")


def counted(session):
    """How far each rank has counted, having checked that it has no gap and no duplicate."""
    values = [[], [], []]
    for event in session.events("counter"):
        values[event["rank"]].append(event["value"])
    assert all(each == list(range(len(each))) for each in values)
    return [len(each) for each in values]


def refusal(session, command):
    return errno_of(session.ctl, command), session.read("log").splitlines()[-1]


def test_a_cut_link_makes_one_node_stale_until_it_is_mended(hosts):
    cluster, session = hosts.cluster("--hosts", "a,b,c")
    session.ctl("start")
    counters = Counters(hosts)
    counters.add()
    assert counted(session) == [100, 100, 100] and session.status()["stale"] == "-"

    hosts.set_link("c", "down")
    counters.add()
    assert counted(session) == [200, 200, 100]
    assert [row["EVENTS"] for row in session.table("ranks")] == [200, 200, 100]
    assert states(session) == {"a": "recording", "b": "recording", "c": "stale"}
    assert session.status()["stale"] == "c" and "ranks on c cannot be seen" in session.read("hang")
    number, reason = refusal(session, "stop\nbuffer 1M")
    assert number == errno.EHOSTUNREACH and "did not reach c," in reason
    assert "buffer 1M" in hosts.cat("b", "ctl") and "state recording" in hosts.cat("c", "status")
    assert "node c is stale" in hosts.gputrace("-s", "s1", "save", "partial").stderr

    hosts.set_link("c", "up")
    cluster.expect("gputrace: node c answers again")
    wait_until(lambda: states(session) == dict.fromkeys("abc", "stopped"), "the missed commands")
    assert "buffer 1M" in hosts.cat("c", "ctl")
    assert counted(session) == [200, 200, 200]

    hosts.on("b", [GPUTRACE, "-s", "s1", "exit"])
    number, reason = refusal(session, "start")
    assert number == errno.EREMOTEIO and "refused by b" in reason and "has exited" in reason

    cluster.send_signal(signal.SIGINT)
    cluster.finish()
    assert states(session) == {"a": "recording", "b": "exited", "c": "left"}
    session.ctl("stop")


def test_a_node_that_comes_back_during_a_command_neither_hangs_nor_misses_it(hosts):
    cluster, session = hosts.cluster("--hosts", "a,b,c")
    hosts.kill("c", "gputraced")
    assert states(session)["c"] == "stale"
    [daemon] = hosts.pids("b", "gputraced")
    os.kill(daemon, signal.SIGSTOP)  # keeps the command waiting
    command = hosts.spawn([GPUTRACE, "-s", "s1", "start"], stderr=subprocess.STDOUT)
    wait_until(lambda: " start\n" in session.read("log"), "the head's own start")
    hosts.on("c", [GPUTRACE, "new", "other"])  # starts a daemon
    cluster.expect("gputrace: node c answers again")
    os.kill(daemon, signal.SIGCONT)
    assert "did not reach" in command.finish(status=1)
    wait_until(lambda: states(session) == dict.fromkeys("abc", "recording"), "c to follow")


def test_nodes_take_the_commands_of_several_writers_in_the_head_s_order(hosts):
    def applied(log):
        return [line.split(" ", 1)[1] for line in log.splitlines() if " buffer " in line]

    _, session = hosts.cluster("--hosts", "b")
    Counters(hosts).add()  # a command waits for these between its two steps
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(session.ctl, [f"buffer {4 << number % 8}K" for number in range(200)]))
    assert len(applied(session.read("log"))) == 200
    assert applied(hosts.cat("b", "log")) == applied(session.read("log"))


def test_no_launch_on_a_node_runs_before_the_head_s_setup_is_in_effect(session):
    setup = "#1%0a" + "delay+0+1+1ms%0a" * 100 + "start%0a"
    launch = [GPUTRACE, "-s", "s1", "launch", f"--from-head=,,,{setup},"]
    jobs = [session.node.spawn([*launch, "head", "-1", session.path / "status"]) for _ in range(6)]
    assert [job.finish() for job in jobs] == ["state recording\n"] * 6
    assert len(session.table("faults")) == 100


def test_cluster_catches_up_after_relays_and_daemons_are_killed(hosts):
    hosts.gputrace("new", "s1")
    Session(hosts, "s1").ctl("overflow block\nstart")  # new nodes take this on
    cluster, session = hosts.cluster("--hosts", "a,b,c")
    counters = Counters(hosts)
    counters.add()
    assert counted(session) == [100, 100, 100] and "overflow block" in hosts.cat("c", "ctl")

    hosts.kill("b", "gputrace-relay")
    counters.add()
    assert counted(session) == [200, 100, 200] and session.status()["stale"] == "b"

    hosts.kill("c", "gputraced")
    counters.add()
    assert counted(session) == [300, 100, 200] and session.status()["stale"] == "b,c"
    hosts.kill("a", "gputrace-relay")
    assert "run `cluster` again" in cluster.finish(status=1)
    assert "did not reach b,c," in refusal(session, "buffer 2M")[1]

    cluster, _ = hosts.cluster("--hosts", "a,b,c")
    wait_until(lambda: counted(session) == [300, 300, 300], "c's program to rejoin")
    assert "buffer 2M" in hosts.cat("b", "ctl")

    # The head's saved list of nodes is now behind its store.
    counters.add()
    assert counted(session) == [400, 400, 400]
    hosts.kill("a", "gputraced")
    assert "the daemon has ended" in cluster.finish(status=1)
    counters.add()
    cluster, _ = hosts.cluster("--hosts", "a,b,c")
    counters.add()
    for job in counters.jobs:
        job.finish()
    cluster.terminate()
    cluster.finish()
    assert counted(session) == [600, 600, 600]
    assert [row["EVENTS"] for row in session.table("ranks")] == [600, 600, 600]
    status = session.status()
    assert (status["stale"], status["unfetched"], status["lost"]) == ("-", 0, 0)


def test_archives_are_merged_without_a_relay(hosts):
    def save_all(name):
        for host in "abc":
            hosts.on(host, [GPUTRACE, "-s", name, "save", hosts.dir / name])
        return [hosts.dir / name, hosts.dir / "b" / name, hosts.dir / "c" / name]

    # mpirun ends, though its ranks have started daemons.
    hosts.run([*MPIRUN, "-x", "GPUTRACE_ROOT", "-x", "GPUTRACE_STORE", GPUTRACE, "-s", "s1",
               "launch", "--start", LAPS], input="30\n")
    folders = save_all("s1")
    move_wall_clock(folders[1], 40 * SECOND)
    move_wall_clock(folders[2], -3 * SECOND)
    said = hosts.gputrace("-s", "merged", "open", *folders).stderr
    merged = Session(hosts, "merged")
    assert said.count("by matched messages") == 2 and merged.status()["aligned_by"] == "messages"
    assert merged.counts("kernels") == {"tick": 90}
    assert min(event["ts"] for event in merged.events()) >= 0
    check_clocks(merged)

    # Ranks that never talk. `run` alone takes the agent and the settings to their hosts.
    (hosts.dir / "faults").write_text("delay 0 1 5ms\n")
    done = hosts.gputrace("-s", "quiet", "run", "--faults", "faults", *MPIRUN, "sh", "-c",
                          f"echo count 10 | {NUMBERED}")
    assert "The totals lack 2 of the job's ranks" in done.stderr
    assert "delay 0 1 5ms" in hosts.cat("c", "faults", "quiet")
    folders = save_all("quiet")
    move_wall_clock(folders[1], 40 * SECOND)
    said = hosts.gputrace("-s", "walls", "open", *folders).stderr
    walls = Session(hosts, "walls")
    assert said.count("by wall clocks") == 2 and walls.status()["aligned_by"] == "wall-clocks"
    assert counted(walls) == [10, 10, 10]
    assert [(round(row["OFFSET_NS"] / SECOND), row["ERROR_NS"])
            for row in walls.table("nodes")] == [(0, 0), (7 - 40, "-"), (-2, "-")]

    # A `cluster` after the job collects it, and its archive overlaps a node's without repeating it.
    hosts.gputrace("-s", "s1", "exit")
    hosts.gputrace("-s", "s1", "cluster", "--hosts", "b")
    hosts.gputrace("-s", "s1", "save", "both")
    hosts.gputrace("-s", "overlap", "open", "both", "c/s1", "b/s1")
    overlap = Session(hosts, "overlap")
    assert overlap.counts("kernels") == {"tick": 90} and len(overlap.events("kernel")) == 90
    check_clocks(overlap)


def test_events_that_a_node_has_trimmed_count_as_lost(hosts):
    (hosts.dir / "hosts").write_bytes(b"\xef\xbb\xbf# ours\r\nb slots=4\r\n\r\n B:2 # again\r\n")
    cluster, session = hosts.cluster("--hostfile", "hosts")
    second = hosts.gputrace("-s", "s1", "cluster", "--hosts", "b", check=False)
    assert second.returncode == 1 and "already runs" in second.stderr
    session.ctl("overflow block\nstart")
    hosts.on("b", [GPUTRACE, "-s", "s1", "ctl", "keep 64K"])
    program, total = Numbered(hosts.spawn([GPUTRACE, "-s", "s1", "launch", NUMBERED], host="b")), 0
    while "trimmed 0\n" in hosts.cat("b", "status"):
        program.do("count 10", f"mark {os.urandom(8000).hex()}")
        total += 10
    session.ctl("exit")
    cluster.finish()
    [lost], values = session.events("lost"), [event["value"] for event in session.events("counter")]
    assert lost["name"] == "trimmed" and f"trimmed {lost['count']}\n" in hosts.cat("b", "status")
    assert values == list(range(total - len(values), total)) and values
    assert [row["EVENTS"] for row in session.table("ranks")] == [total + total // 10]

    hosts.gputrace("rm", "s1")
    again = hosts.spawn([GPUTRACE, "-s", "s1", "cluster", "--hosts", "b"], stderr=subprocess.STDOUT)
    again.expect("gputrace: the session on b has exited")
    again.expect("gputrace: session s1 spans")


def test_a_node_whose_store_is_full_reports_its_losses(hosts):
    store = hosts.dir / "store"
    hosts.on("b", f"mkdir {store} && mount -t tmpfs -o size=1M,mode=700 none {store}")
    cluster, session = hosts.cluster("--hosts", "b")
    session.ctl("buffer 4K\nstart")
    program = Numbered(hosts.spawn([GPUTRACE, "-s", "s1", "launch", NUMBERED], host="b"))
    program.do("count 1")
    hosts.on("b", f"cat /dev/zero > {store}/filler; true")
    program.do("count 1")
    cluster.expect("gputrace: the store of node b is full")
    program.do("count 5000")
    assert session.status()["lost"] > 4000
    hosts.on("b", f"rm {store}/filler")
    program.job.finish()
    session.ctl("exit")
    assert len(session.events("counter")) + session.status()["lost"] == 5002


def test_a_node_without_a_daemon_stops_cluster_but_not_the_job(hosts):
    (hosts.dir / "b/store").write_text("not a folder")
    done = hosts.gputrace("cluster", "--hosts", "b,c", check=False)
    assert done.returncode == 1 and "b cannot join" in done.stderr
    assert [row["HOST"] for row in Session(hosts, "default").table("nodes")] == ["a"]
    done = hosts.gputrace("launch", *MPIRUN, "hostname")
    assert sorted(done.stdout.split()) == ["a", "b", "c"]
    assert "the ranks on b run untraced" in done.stderr


def test_bad_host_lists_are_refused(node):
    (node.dir / "blank").write_text("# none\n")
    (node.dir / "odd").write_text("a\nb;c\n")
    node.env = {key: value for key, value in node.env.items() if "JOB" not in key}
    for words, status, reason in (
            ([], 2, "give --hosts or --hostfile"), (["--hosts", ","], 2, "names no host"),
            (["--hosts", "a,-b"], 2, "'-b' is not a host"), (["--hosts", "a", "b"], 2, "commas"),
            (["--hostfile", "absent"], 1, "No such file"), (["--hostfile", "blank"], 1, "no host"),
            (["--hostfile", "odd"], 1, "line 2: 'b;c'")):
        done = node.gputrace("cluster", *words, env={"GPUTRACE_MPIRUN": "false"}, check=False)
        assert done.returncode == status and reason in done.stderr, done.stderr
    for mpirun, reason in (("/absent", "cannot run /absent"), ("false", "false ended before")):
        done = node.gputrace("cluster", "--hosts", "a", env={"GPUTRACE_MPIRUN": mpirun},
                             check=False)
        assert done.returncode == 1 and reason in done.stderr, done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be a second user")
def test_another_user_can_neither_save_nor_lead_a_session(session):
    node = session.node
    for program in ("bin/gputrace", "libexec/gputrace-relay"):
        node.run(["install", "-D", BUILD / program, node.dir / program])
    node.run("mkdir -m 777 public")

    def as_nobody(*words):
        return node.run([node.dir / "bin/gputrace", "-s", "s1", *words], user=65534, group=65534,
                        extra_groups=[], env={"GPUTRACE_MPIRUN": "false"}, check=False)

    assert "belongs to uid 0" in as_nobody("save", "public/s1").stderr
    session.path.chmod(0o777)
    assert as_nobody("save", "public/s1").returncode == 0
    assert (node.dir / "public/s1/blocks").stat().st_uid == 65534
    assert "only the owner" in as_nobody("cluster", "--hosts", "a").stderr


def test_many_simulated_nodes_add_up_and_outlive_the_daemon(node):
    job = node.spawn([BUILD / "tests/bench/simulated_nodes", 100, 8, 3])
    job.expect("session default spans 101 nodes")
    session = Session(node, "default")
    assert session.read("hang").startswith("blocked by: ranks 799\nRank 799 (pid 1007 on node0100)")
    assert "by host" in session.read("graph.dot")
    job.finish()
    node.gputrace("shutdown")
    node.daemon.wait()
    node.start_daemon()
    assert [(row["CALLS"], row["RANKS"]) for row in session.table("kernels")] == [(16000, 800)] * 3
    assert [row["RANKS"] for row in session.table("nodes")] == [0] + [8] * 100
