"""Several users on one system daemon, and users with a daemon of their own."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import BUILD, SOURCE, Session, assert_one_line, wait_until
from numbered import NUMBERED, Numbered, assert_whole

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")

TEAM = 47000
# Sends requests that only a relay would, and prints the kind and the value of each first answer.
ASK_AS_A_RELAY = """
import os, socket, struct, sys
for verb in sys.argv[2:]:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as daemon:
        daemon.connect(os.environ["GPUTRACE_ROOT"] + ".sock")
        daemon.send(struct.pack("HHi", int(sys.argv[1]), 6, 0) + verb.encode()
                    + b"\\0s1\\0" + b"0\\0" * 4)
        print(*struct.unpack_from("HHi", daemon.recv(1 << 17))[1:])
"""
# Greets the keeper as a daemon would, and prints the length of the answer.
GREET_THE_KEEPER = """
import os, socket, struct
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as keeper:
    keeper.connect(os.environ["GPUTRACE_ROOT"] + ".sock.keep")
    keeper.send(struct.pack("HHi", 3, 6, 0))
    print(len(keeper.recv(64)))
"""


class User:
    def __init__(self, node, uid, groups=()):
        self.node = node
        self.uid = uid
        self.identity = {"user": uid, "group": uid, "extra_groups": list(groups)}
        prefix = node.dir / "prefix"  # the checkout may be out of their reach
        if not prefix.exists():
            for folder in ("bin", "lib"):
                shutil.copytree(BUILD / folder, prefix / folder)
            shutil.copy(NUMBERED, prefix / "bin")
        self.env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "S": str(node.root / "s1"),
                    "AGENT": str(prefix / "lib/libgputrace-agent.so")}

    def shell(self, line, check=True, env=None):
        return self.node.run(line, check=check, env=self.env | (env or {}), **self.identity)

    def launch(self, *command, before=()):
        """`before` runs as root, and must end by running its arguments."""
        become = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        return self.node.spawn([*before, *become, "gputrace", "-s", "s1", "launch", "--start",
                                *command], env=self.env)

    def can(self, through_mount, through_socket):
        """Whether the user may do a thing; the mount and the socket must agree."""
        mount, socket = (self.shell(line, check=False).returncode == 0
                         for line in (through_mount, through_socket))
        assert mount == socket, f"{through_mount}: {mount}, but {through_socket}: {socket}"
        return mount

    def joins(self):
        session = Session(self.node, "s1")
        before = session.status()["processes"]
        self.shell("echo count 1 | GPUTRACE_SESSION=s1 LD_PRELOAD=$AGENT numbered")
        return session.status()["processes"] > before

    def rights(self):
        checks = {
            "read": self.can("cat $S/events.zst | wc", "gputrace -s s1 cat events.zst | wc"),
            "list": self.can("ls $S/rank", "gputrace -s s1 ls rank"),
            "control": self.can("echo mark m > $S/ctl", "gputrace -s s1 ctl mark m"),
            "inject": self.can("echo heal > $S/ctl", "gputrace -s s1 ctl heal"),
            "join": self.joins(),
        }
        return {right for right, is_held in checks.items() if is_held}


def test_the_keeper_hands_rings_only_to_its_own_user(session):
    Numbered.launch(session)
    greet = ["/usr/bin/python3", "-c", GREET_THE_KEEPER]
    assert User(session.node, 47001).shell(greet).stdout == "0\n"
    assert session.node.run(greet).stdout == "8\n"


def test_a_session_is_private_until_chmod_opens_it(node):
    owner, mate, stranger = User(node, 47001, [TEAM]), User(node, 47002, [TEAM]), User(node, 47003)
    owner.shell("umask 0; mkdir $S")
    assert (node.root / "s1").stat().st_uid == owner.uid
    assert owner.rights() == {"read", "list", "control", "inject", "join"}
    log = Session(node, "s1").read("log")
    assert mate.rights() == set() and Session(node, "s1").read("log") == log
    assert "belongs to uid 47001" in mate.shell("gputrace -s s1 launch true", check=False).stderr

    owner.shell(f"chgrp {TEAM} $S && chmod g+rx $S")
    assert (mate.rights(), stranger.rights()) == ({"read", "list"}, set())
    owner.shell("chmod 775 $S")
    assert mate.rights() == {"read", "list", "control", "join"}
    assert stranger.rights() == {"read", "list"}
    assert "who will see this job's events" in mate.shell("gputrace -s s1 launch true").stderr
    assert not mate.can("rmdir $S", "gputrace rm s1")
    for line in ("chmod 777 $S", f"chown {mate.uid} $S", "chmod 666 $S/ctl", "gputrace shutdown",
                 f"ls {node.store}"):
        assert mate.shell(line, check=False).returncode != 0, line
    assert owner.shell("chgrp 47003 $S", check=False).returncode != 0
    owner.shell("rmdir $S")


def test_a_second_user_sees_nothing_of_stacks_sites_alerts_or_reports(node):
    owner, stranger, session = User(node, 47001), User(node, 47002), Session(node, "s1")
    running, dying = (Numbered(owner.launch("numbered")) for _ in range(2))
    running.do("push secret", "pop")
    dying.do("pop")
    dying.job.say("segv")
    owner.shell("echo sample > $S/ctl && gputrace -s s1 wait died")
    wait_until(lambda: "main" in session.read("profile"), "samples")
    owner.shell("echo stop > $S/ctl && echo export perfetto > $S/ctl")
    for file, secret in (("stacks", "numbered.c"), ("alerts", "SIGSEGV"), ("ranges", "secret"),
                         ("postmortem", "SIGSEGV"), ("last/1h/ranges", "secret")):
        assert secret in owner.shell(f"cat $S/{file}").stdout
    files = [str(path.relative_to(session.path)) for path in session.path.rglob("*")
             if not path.is_dir()]
    assert {"stacks", "sites", "why", "rank/0/profile", "export/trace.pftrace"} <= set(files)
    files += [".gist", ".costs", ".whatif", "last/1h/why", "time/0s-1h/sites", "step/0/profile"]
    lines = [line for file in files for line in (f"cat $S/{file}", f"gputrace -s s1 cat {file}")]
    lines += ["ls $S", "ls $S/rank", "ls $S/export", f"ls {node.store}", "gputrace diff s1 s1",
              *(f"gputrace -s s1 {words}" for words in (
                  "ls rank", "wait died", "whatif 'network ideal'", "save theirs/saved",
                  "ctl export perfetto", "ctl sample", f"attach -p {running.job.pid}"))]
    (node.dir / "theirs").mkdir()
    os.chown(node.dir / "theirs", stranger.uid, stranger.uid)
    relays = ["setup", "relay", "cluster", *(f"node-{word}" for word in (
        "hello", "report", "blocks", "excerpt", "stacks", "commands"))]
    version = re.search(r"WIRE_VERSION (\d+)", (SOURCE / "lib/abi/wire.h").read_text())[1]

    def ask(user, *verbs):
        return node.run(["/usr/bin/python3", "-c", ASK_AS_A_RELAY, version, *verbs],
                        **user.identity).stdout.splitlines()

    assert ask(owner, "setup") == ["7 0"]
    log = session.read("log")
    # Knowing a name is not enough, even where the folder may be entered.
    session.path.chmod(0o711)
    done = stranger.shell("".join(f"{line} && echo {line}\n" for line in lines), check=False)
    assert done.stdout == "" and not re.search("secret|SIGSEGV|numbered.c", done.stderr)
    assert len(re.findall("Permission denied|belongs to uid", done.stderr)) == len(lines)
    assert stranger.shell("stat -c %s $S/{alerts,stacks,sites,why}").stdout == "0\n" * 4
    answers = ask(stranger, *relays)
    assert len(answers) == len(relays) and set(answers) == {"9 1", "9 13"}
    assert not os.listdir(node.dir / "theirs")
    assert session.read("log").count("\n") == log.count("\n") + 1


def test_a_root_daemon_reads_no_file_or_memory_that_the_user_could_not(node):
    user, session = User(node, 47001), Session(node, "s1")
    program, symbols = node.dir / "prefix/bin/numbered", node.dir / "prefix/bin/numbered.debug"
    node.run(["objcopy", "--only-keep-debug", program, symbols])
    node.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={symbols}", program])

    def seen_with(mode):
        symbols.chmod(mode)
        # The job has a child that is still root's, as a setuid helper would be.
        job = Numbered(user.launch("numbered", before=[
            "bash", "-c", f'(echo pop; sleep 1000) | {NUMBERED} > said & exec "$@"', "-"]))
        wait_until(lambda: (node.dir / "said").exists() and (node.dir / "said").read_text())
        job.do("mark here")
        user.shell("echo sample > $S/ctl")
        wait_until(lambda: session.events("sample", pid=job.job.pid), "samples")
        text = user.shell("cat $S/stacks $S/profile; zstdcat $S/events.zst").stdout
        os.killpg(job.job.pid, signal.SIGKILL)
        (node.dir / "said").unlink()
        user.shell("echo exit > $S/ctl && rmdir $S")
        return text

    hidden, shown = seen_with(0o600), seen_with(0o644)
    assert "numbered.c" not in hidden and "obey" not in hidden
    assert '"function":"obey"' in shown and "main (numbered.c" in shown
    assert "helper process" in hidden

    node.gputrace("new")
    node.gputrace("save", "roots")
    (node.dir / "roots").chmod(0o700)
    assert "Permission denied" in user.shell("gputrace -s s2 open roots", check=False).stderr


@pytest.mark.parametrize("verb", ["launch --start", "run"])
def test_a_job_runs_though_its_session_is_another_users(node, verb):
    owner, other = User(node, 47001), User(node, 47002)
    owner.shell("gputrace new && gputrace new s1")
    done = other.shell(f"echo count 3 | gputrace {verb} numbered")
    name = "default-47002" if verb != "run" else min(node.root.glob("run-*")).name
    assert f"'{name}'" in done.stderr.splitlines()[0]
    assert_whole(Session(node, name), {"main": 3})
    done = other.shell(f"echo count 3 | gputrace -s s1 {verb} numbered")
    assert done.stdout == "done\n"
    assert_one_line(done, 0, "untraced", "belongs to uid 47001")


def test_an_owners_rules_never_reach_another_users_process(node):
    owner, guest = User(node, 47001), User(node, 47002)
    owner.shell("mkdir $S && chmod 777 $S && echo start > $S/ctl")
    programs = [Numbered(node.spawn(["gputrace", "-s", "s1", "launch", "numbered"], env=user.env,
                                    stderr=subprocess.DEVNULL, **user.identity))
                for user in (guest, owner)]
    for program in programs:
        program.do("pop")
    with open(f"/proc/{programs[0].job.pid}/maps") as guests, \
            open(f"/proc/{programs[1].job.pid}/maps") as owners:
        assert "gputrace-rules" not in guests.read() and "gputrace-rules" in owners.read()


def test_a_users_own_daemon(bare_node):
    user, other = User(bare_node, 47001), User(bare_node, 47002)
    home = bare_node.dir / "home"
    (home / "run").mkdir(parents=True, mode=0o755)
    for folder in (home, home / "run"):
        os.chown(folder, user.uid, user.uid)
    root = str(home / "run/gputrace")
    env = {"GPUTRACE_ROOT": root, "GPUTRACE_STORE": "", "HOME": str(home), "XDG_STATE_HOME": ""}
    try:
        user.shell("echo count 3 | gputrace launch --start numbered", env=env)
        assert "\nevents 6\n" in user.shell("gputrace cat status", env=env).stdout
        assert list((home / ".local/state/gputrace" / os.uname().nodename).glob("default.*"))
        refused = other.shell("gputrace cat status", check=False, env=env)
        assert refused.returncode == 1 and "another user's" in refused.stderr
    finally:
        user.shell("gputrace shutdown", env=env)


def test_a_planted_folder_is_refused(bare_node):
    user = User(bare_node, 47001)
    planted = bare_node.dir / "planted"
    planted.mkdir()
    planted.chmod(0o777)
    env = {"GPUTRACE_ROOT": str(planted / "root"), "GPUTRACE_STORE": str(planted)}
    assert "is another user's" in user.shell("gputrace new", check=False, env=env).stderr

    # The fallback is in /tmp, so this runs with a /tmp and a /run of its own.
    script = (
        "exec 3< prefix/bin/gputrace && mount -t tmpfs none /tmp && mount -t tmpfs none /run && "
        "mkdir -m 777 /tmp/gputrace-47001 && cat <&3 > /tmp/gputrace && chmod 755 /tmp/gputrace && "
        "setpriv --reuid 47001 env -i /tmp/gputrace new"
    )
    if bare_node.run("unshare --mount true", check=False).returncode:
        pytest.skip("mount namespaces are not allowed here")
    refused = bare_node.run(["unshare", "--mount", "bash", "-c", script], check=False)
    assert refused.returncode == 1 and "/tmp/gputrace-47001 is not yours alone" in refused.stderr


def test_equal_pids_in_two_namespaces_stay_distinct(session):
    if session.node.run("unshare --pid --fork true", check=False).returncode:
        pytest.skip("PID namespaces are not allowed here")
    command = ["unshare", "--pid", "--fork", "--mount-proc", NUMBERED]
    programs = [Numbered(session.launch(*command, start=True)) for _ in range(2)]
    programs[0].do("count 3")
    programs[1].do("count 5 1")
    assert_whole(session, {"main": 3, "t0": 5})
    rows = session.table("ranks")
    assert sorted(row["EVENTS"] for row in rows) == [3, 5] and rows[0]["PID"] != rows[1]["PID"]
    assert session.events("counter", name="main")[0]["tid"] == 1
    for program in programs:
        program.job.finish()
