"""Who waits for the size of events.zst, and who causes a cluster's events to be fetched."""

import tarfile

import pytest

from harness import GPUTRACE
from hosts import Hosts
from numbered import NUMBERED


def compressed_bytes(node):
    return sum(file.stat().st_size for file in node.store.glob("*/*.cache"))


def test_streaming_and_listing_leave_the_pass_to_those_who_copy(session):
    node, events = session.node, session.path / "events.zst"
    session.ctl("overflow block")
    session.record(NUMBERED, input="count 4000000\n")
    session.ctl("stop")
    assert node.run(["bash", "-c", f"zstdcat {events} | head -c 1"]).stdout == "{"
    assert node.run(["ls", "-l", events]).stdout.split()[4] == "0"
    early = compressed_bytes(node)

    size = events.stat().st_size
    assert 0 < early < size / 2 and size == len(events.read_bytes())
    assert node.run(["ls", "-l", events]).stdout.split()[4] == str(size)


@pytest.mark.parametrize("copy", [
    "tar -C {root} -cf all.tar s1",
    "tar -C {root} -cf all.tar s1/events.zst",
    "all=$PWD/all.tar && cd {root} && python3 -m tarfile -c $all s1",
    "mkdir s1 && cp {root}/s1/events.zst s1 && tar -cf all.tar s1",
], ids=["tar", "tar of one file", "tarfile", "cp"])
def test_listing_a_stopped_cluster_fetches_nothing_and_a_copy_is_whole(copy):
    with Hosts() as hosts:
        _, session = hosts.cluster("--hosts", "b")
        session.path.chmod(0o755)  # tar does not even open an empty file that all may read
        session.ctl("start")
        job = hosts.spawn([GPUTRACE, "-s", "s1", "launch", NUMBERED], host="b")
        job.say("count 1000")
        job.finish()
        session.ctl("stop")
        unfetched = session.status()["unfetched"]
        assert unfetched > 1000

        hosts.run(f"cd {session.path} && ls -lR . && ls -l * && du . && find . -size +1 && stat *")
        assert session.status()["unfetched"] == unfetched

        hosts.run(copy.format(root=hosts.root))
        with tarfile.open(hosts.dir / "all.tar") as archive:
            copied = archive.extractfile("s1/events.zst").read()
        assert hosts.run(["zstdcat"], input=copied, text=False).stdout.count(b'"counter"') == 1000
        assert session.status()["unfetched"] == 0
        assert (session.path / "events.zst").stat().st_size == len(copied)
