"""No socket message or shared memory harms the daemon. The agent here is a stand-in that errs."""

import errno
import fcntl
import mmap
import os
import random
import re
import socket
import struct
import tempfile

import pytest

from harness import GPUTRACE, GPUTRACED, SOURCE, wait_until
from numbered import NUMBERED, Numbered, assert_whole

VERSION = int(re.search(r"define WIRE_VERSION (\d+)", (SOURCE / "lib/abi/wire.h").read_text())[1])
HELLO, WELCOME, RING, REQUEST, DONE = 0, 1, 2, 6, 9
PAGE_BYTES = 128 << 20  # more than the page needs
RING_BYTES = 4096
RING_TAIL_AT, RING_WORDS_AT = 128, 384
FIRST_THREAD_LOST_AT = 528400


def shared_memory(size, sealed=True):
    memory = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.ftruncate(memory, size)
    if sealed:
        fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    return open(memory, "r+b")


class Connection(socket.socket):
    def __init__(self, node):
        super().__init__(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.connect(f"{node.root}.sock")

    def tell(self, kind, payload=b"", *files, version=VERSION):
        socket.send_fds(self, [struct.pack("HHi", version, kind, 0) + payload],
                        [file.fileno() for file in files])

    def answer(self):
        """The kind and the value of the daemon's next message."""
        return struct.unpack_from("HHi", self.recv(70000))[1:]

    def hello(self, *files, key=1, session=b"s1", version=VERSION):
        self.tell(
            HELLO,
            struct.pack("QqiI72s72s256s", key, 0, 1, 0, session, b"h" * 72, b"\x1b" * 256),
            *files,
            version=version,
        )
        return self.answer()


def read_everything(session):
    for file in sorted(os.listdir(session.path)):
        if file not in ("follow", "events.zst", "rank", "export"):
            assert "\x1b" not in session.read(file)
    session.events()


def test_malformed_messages(session):
    chance = random.Random(2)
    silent = [Connection(session.node) for _ in range(50)]
    for payload, code in [(b"", errno.EPROTO), (b"cat", errno.EPROTO), (b"cat\0s1\0", errno.EINVAL),
                          (b"x\0" * 100, errno.EPROTO), (b"format\0", errno.ENOSYS)]:
        with Connection(session.node) as connection:
            connection.tell(REQUEST, payload)
            assert connection.answer() == (DONE, code)
    with Connection(session.node) as connection:
        connection.tell(REQUEST, b"ls\0", version=VERSION + 1)
        assert connection.answer() == (DONE, errno.EPROTONOSUPPORT)
    for _ in range(300):
        with Connection(session.node) as connection:
            connection.tell(
                chance.randrange(12), chance.randbytes(chance.choice((0, 16, 424, 70000)))
            )
            assert connection.answer()[1] != 0
    session.record(NUMBERED, input="count 3\n")
    assert_whole(session, {"main": 3})
    for connection in silent:
        connection.close()


@pytest.mark.parametrize("page", ["none", "unsealed", "small", "file"])
def test_memory_that_could_vanish_is_refused(session, page):
    make = {"unsealed": lambda: shared_memory(PAGE_BYTES, sealed=False),
            "small": lambda: shared_memory(4096), "file": tempfile.TemporaryFile}.get(page)
    with Connection(session.node) as connection:
        assert connection.hello(*([make()] if make else [])) == (WELCOME, errno.EBADF)
    assert session.status()["processes"] == 0 and "was refused" in session.read("log")


def test_a_process_cannot_pose_as_another(session):
    with Connection(session.node) as first, Connection(session.node) as second:
        assert first.hello(shared_memory(PAGE_BYTES)) == (WELCOME, 0)
        assert second.hello(shared_memory(PAGE_BYTES)) == (WELCOME, errno.EEXIST)


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_the_page_and_the_rings(session, seed):
    chance = random.Random(seed)
    honest = Numbered.launch(session)

    def noise(size):
        """Small numbers pass more checks than random ones."""
        return b"".join(
            struct.pack("I", chance.choice((0, 1, 2, 3, 9, 2**32 - 1, chance.getrandbits(32))))
            for _ in range(size // 4)
        )

    with Connection(session.node) as connection, shared_memory(PAGE_BYTES) as page_file, \
            shared_memory(2 * RING_BYTES) as ring_file:
        assert connection.hello(page_file) == (WELCOME, 0)
        connection.tell(RING, struct.pack("IIQ", 0, 1, RING_BYTES), ring_file)
        page, ring = mmap.mmap(page_file.fileno(), 0), mmap.mmap(ring_file.fileno(), 0)
        for turn in range(1, 7):
            page[:4096] = noise(4096)
            for start in range(512 << 10, 1 << 20, 4096):
                page[start:start + 256] = noise(256)
            ring[RING_WORDS_AT:RING_WORDS_AT + RING_BYTES] = noise(RING_BYTES)
            ring[:8] = struct.pack("Q", chance.choice((turn * 400, chance.getrandbits(64))))
            honest.do("count 10")
            read_everything(session)
            session.node.gputrace("-s", "s1", "save", f"saved{turn}")
            session.node.gputrace("-s", f"opened{turn}", "open", f"saved{turn}")
            assert "corrupt" not in (session.node.root / f"opened{turn}/log").read_text()
        connection.tell(RING, struct.pack("IIQ", 2**31, 1, 12345), ring_file)
        wait_until(lambda: "a ring that cannot be" in session.read("log"), "the refusal")
    assert "overwrote one of its rings" in session.read("log")
    session.ctl("exit\nexport perfetto,rocpd,ctf")
    read_everything(session)
    assert [event["value"] for event in session.events("counter", name="main")] == list(range(60))


class SlowToReturn:
    """An agent with one mark in its ring, whose steps after a restart come when the test says."""

    def __init__(self, session):
        self.session = session
        self.page, self.ring = shared_memory(PAGE_BYTES), shared_memory(2 * RING_BYTES)
        self.greet()
        mark = 7 | 1 << 40
        os.pwrite(self.ring.fileno(), struct.pack("QQ", mark, 0), RING_WORDS_AT)
        os.pwrite(self.ring.fileno(), struct.pack("Q", 2), 0)
        self.send_ring()

    def greet(self):
        self.connection = Connection(self.session.node)
        assert self.connection.hello(self.page) == (WELCOME, 0)

    def send_ring(self):
        self.connection.tell(RING, struct.pack("IIQ", 0, 1, RING_BYTES), self.ring)

    def lose(self, total):
        os.pwrite(self.page.fileno(), struct.pack("Q", total), FIRST_THREAD_LOST_AT)

    def rewind_tail(self):
        """As if the daemon had died between storing the block and handing its words back."""
        os.pwrite(self.ring.fileno(), struct.pack("Q", 0), RING_TAIL_AT)


@pytest.mark.parametrize("given_up", [False, True], ids=["awaited", "given up"])
def test_a_slow_return_doubles_no_event_and_no_loss(session, given_up):
    node, agent = session.node, SlowToReturn(session)
    agent.lose(3)
    assert len(session.events("mark")) == 1
    node.kill_daemon()
    agent.rewind_tail()
    agent.lose(5)
    if given_up:
        if node.run("unshare --pid --fork true", check=False).returncode:
            pytest.skip("PID namespaces are not allowed here")
        # This daemon cannot see the agent's pid, and so takes it for gone.
        node.run(["unshare", "--pid", "--fork", "--mount-proc", "bash", "-c",
                  f"{GPUTRACED} --no-mount && {GPUTRACE} shutdown"])
    node.start_daemon()
    agent.greet()
    assert session.status()["lost"] == 5
    agent.send_ring()
    assert len(session.events("mark")) == 1
    assert len(session.events("process", name="unseen")) == given_up


def test_an_agent_of_the_first_release_is_served(session):
    """These sizes, offsets and records are that release's, and must not follow the headers."""
    version, page_bytes, comms_used_at, comms_at = 2, 50860032, 168, 200
    session.ctl("start")
    with Connection(session.node) as connection, shared_memory(page_bytes) as page, \
            shared_memory(RING_WORDS_AT + RING_BYTES + 15 * 8) as ring:
        connection.tell(HELLO, struct.pack("QqiI72s72s256s", 1, 0, 1, 0, b"s1", b"h", b"old"), page,
                        version=version)
        assert struct.unpack("HHi", connection.recv(100)) == (version, WELCOME, 0)
        os.pwrite(page.fileno(), struct.pack("IIQI", 1, 0, 77, 4), comms_at)
        os.pwrite(page.fileno(), struct.pack("I", 1), comms_used_at)
        send, call, coll = (kind | 1 << 6 | 1 << 40 for kind in (3, 2, 5))
        words = [send, 0, 0, 1, 7, 64, 77, call, 0, 0, 0, 0, 9, 0, 0, coll, 0, 0, 77, 1, 8, 3, 4]
        os.pwrite(ring.fileno(), struct.pack(f"{len(words)}Q", *words), RING_WORDS_AT)
        os.pwrite(ring.fileno(), struct.pack("Q", len(words)), 0)
        connection.tell(RING, struct.pack("IIQ", 0, 1, RING_BYTES), ring, version=version)
        common = ("ts", "dur", "rank", "pid", "tid", "api", "name")
        assert [{key: value for key, value in event.items() if key not in common}
                for event in session.events(api="mpi")] == [
            dict(type="send", peer=1, tag=7, bytes=64, comm=77), dict(type="call", bytes=9),
            dict(type="coll", comm=77, seq=1, bytes=8, root=3, size=4),
            dict(type="comm", comm=77, size=4)]
    assert session.status()["lost"] == 0
    for unknown in (version - 1, VERSION + 1):
        with Connection(session.node) as connection:
            assert connection.hello(shared_memory(PAGE_BYTES), version=unknown) == (
                DONE, errno.EPROTONOSUPPORT)


def test_a_user_cannot_use_up_the_daemons_mappings(session):
    with Connection(session.node) as connection, shared_memory(2 * RING_BYTES) as ring:
        assert connection.hello(shared_memory(PAGE_BYTES)) == (WELCOME, 0)
        for number in range(16384):
            connection.tell(RING, struct.pack("IIQ", number % 4096, 1 + number, RING_BYTES), ring)
        assert "at most 16384 traced processes and threads" in session.read("log")
    wait_until(lambda: not session.status()["running"], "the process to be let go")
    session.record(NUMBERED, input="count 3\n")
    assert_whole(session, {"main": 3})
