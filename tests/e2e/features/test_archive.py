"""`save` and `open` on one node. Merging several nodes' archives is in test_cluster.py."""

import os
import random
import shutil
import signal

import pytest

import archive_format
from archive_format import HEADER_BYTES, pack_block, read_blocks
from export_readers import query, read_ctf
from harness import APPS, GPUTRACE, SOURCE, WHOLE, Node, Session, mpirun, suspend, wait_until
from numbered import NUMBERED, Numbered

KEPT = SOURCE / "tests/archives"
VIEWS = ("kernels calls ranges copies messages graph.dot ranks rank/1/kernels stragglers waits "
         "waits.dot hang faults metrics").split()


def open_as(node, name, *folders, status=0):
    done = node.gputrace("-s", name, "open", *folders, check=False)
    assert done.returncode == status, done.stderr
    return Session(node, name), done.stderr


def counters(session):
    return [event["value"] for event in session.events("counter")]


def saved_counters(session, blocks=4):
    """An archive with 100 counters in each of several blocks."""
    program = Numbered.launch(session)
    for _ in range(blocks):
        program.do("count 100")
        session.status()
    program.job.finish()
    session.ctl("exit")
    session.node.gputrace("-s", session.name, "save", "whole")
    return session.node.dir / "whole"


def copy_of(folder, name):
    return shutil.copytree(folder, folder.parent / name)


def test_an_archive_shows_the_same_on_a_machine_that_never_saw_the_job(session):
    session.record(*mpirun(3, APPS / "cluster/laps"), input="20\n")
    session.record(NUMBERED, input='mark a "quoted\\x0a\\xff name\n')
    session.ctl("exit")
    session.node.gputrace("save", "-s", "s1", "deep/er")

    with Node() as other:  # `open` starts its daemon
        opened, said = open_as(other, "s1", session.node.dir / "deep/er")
        assert said == "" and opened.counts("kernels") == {"tick": 60}
        for file in (*VIEWS, "events.zst"):
            assert (opened.path / file).read_bytes() == (session.path / file).read_bytes(), file
        assert session.status().items() <= opened.status().items()
        assert "rank 2" in opened.read("log")
        opened.ctl("export rocpd,ctf")
        assert len(query(opened.path / "export/trace.db", "SELECT * FROM kernels")) == 60
        assert sum(event["type"] == "send" for event in read_ctf(opened.path / "export/ctf")) == 60
        assert "has exited" in other.gputrace("-s", "s1", "start", check=False).stderr

        # It outlives its daemon, and can be saved again.
        other.gputrace("shutdown")
        other.start_daemon()
        other.gputrace("-s", "s1", "save", "again")
        again, _ = open_as(other, "again", "again")
        assert again.read("kernels") == session.read("kernels")
        assert again.events() == session.events()
        assert [row["STATE"] for row in again.table("nodes")] == ["archived"]


def test_saving_leaves_a_live_session_alone_and_keeps_what_was_trimmed_in_the_totals(session):
    session.ctl("keep 64K\noverflow block\nfail 7 after 1h")
    program = Numbered.launch(session)
    while not session.status()["trimmed"]:
        program.do("count 10", f"mark {os.urandom(8000).hex()}")
    session.node.gputrace("-s", "s1", "save", "live")
    before, kept = session.status(), counters(session)
    program.do("count 1")
    assert counters(session)[-1] == kept[-1] + 1

    opened, _ = open_as(session.node, "opened", "live")
    assert counters(opened) == kept and kept[0] > 0
    for key in ("events", "trimmed", "lost", "damaged"):
        assert opened.status()[key] == before[key], key
    assert opened.read("faults") == session.read("faults") and "fail 7" in opened.read("faults")


def test_the_kept_archives_open_and_match_the_documented_format(node):
    folders = sorted(KEPT.glob("*/"))
    assert folders
    for folder in folders:
        session, _ = open_as(node, folder.name, folder / "archive")
        expected = sorted((folder / "expected").iterdir())
        assert len(expected) > 5
        for file in expected:
            # Later releases may add columns and keys, but must keep these.
            old, new = (each.events() if file.name == "events.zst" else each.table(file.name)
                        for each in (Session(node, folder / "expected"), session))
            if file.name == "stragglers":  # its counts were of collectives alone, and are corrected
                old, new = ([{key: rows[0][key] for key in ("RANK", "KERNEL")}]
                            for rows in (old, new))
            assert old and all(a.items() <= b.items() for a, b in zip(old, new, strict=True)), file
        by_the_page = [event for block in read_blocks(folder / "archive")
                       for event in archive_format.read_events(*block)]
        for found, shown in zip(by_the_page, session.events(), strict=True):
            assert found == shown or (folder.name == "format-1" and found.items() <= shown.items())


def test_damage_is_named_and_the_whole_blocks_are_served(session):
    node, whole = session.node, saved_counters(session)
    blocks = [pack_block(*block) for block in read_blocks(whole)]
    counts = [header["events"] for header, _ in read_blocks(whole)]
    has_counters = [index for index, block in enumerate(read_blocks(whole))
                    if any(event["type"] == "counter"
                           for event in archive_format.read_events(*block))]
    index, everything = has_counters[1], session.events()
    before, block, after = b"".join(blocks[:index]), blocks[index], b"".join(blocks[index + 1:])
    first, count = sum(counts[:index]), counts[index]

    def flipped(at):
        return block[:at] + bytes([block[at] ^ 1]) + block[at + 1:]

    for name, content, missing in (
            ("payload", before + flipped(HEADER_BYTES + 9) + after, count),
            ("header", before + flipped(20) + after, count),
            ("shortened", before + block[:-30] + after, count),
            ("dropped", before + after, count),
            ("truncated", before + block[:-1], len(everything) - first)):
        (copy_of(whole, name) / "blocks").write_bytes(content)
        opened, said = open_as(node, name, name, status=1)
        assert f"{name} is damaged: {missing} events in its file `blocks` cannot be read" in said
        events = opened.events()
        lost = events.pop(first)
        assert (lost["type"], lost["count"], lost["name"]) == ("lost", missing, "damaged")
        assert events == everything[:first] + everything[first + missing:]
        assert opened.status()["damaged"] == missing and "is damaged" in opened.read("log")
        assert opened.read("ranks") == session.read("ranks")

    for file in ("nodes", "manifest", "log"):
        for how, spoil in (("missing", os.unlink), ("corrupt", lambda path: path.write_text("?"))):
            if (file, how) == ("log", "corrupt"):
                continue
            spoil(copy_of(whole, f"{file}-{how}") / file)
            opened, said = open_as(node, f"{file}-{how}", f"{file}-{how}", status=1)
            assert f"its file `{file}` is {how}" in said
            assert opened.events() == everything and opened.read("ranks") == session.read("ranks")
            assert opened.status()["epoch"] == session.status()["epoch"]


def test_what_cannot_be_opened_or_saved_is_refused_and_leaves_nothing(session):
    node, whole = session.node, saved_counters(session, blocks=1)
    manifest, blocks = (whole / "manifest").read_text(), read_blocks(whole)
    (copy_of(whole, "format") / "manifest").write_text(manifest.replace("archive 2", "archive 3"))
    (copy_of(whole, "totals") / "nodes").write_bytes(archive_format.seal(b"new", version=3))
    with open(copy_of(whole, "block") / "blocks", "ab") as file:
        file.write(pack_block(blocks[0][0] | {"version": 3}, b"new"))
    (node.dir / "empty").mkdir()
    (node.dir / "pipes").mkdir()
    for file in whole.iterdir():
        os.mkfifo(node.dir / "pipes" / file.name)
    for folder, reason in (("format", "newer gputrace"), ("totals", "newer gputrace"),
                           ("block", "newer gputrace"), ("empty", "is not an archive"),
                           ("pipes", "is not an archive"), ("whole/blocks", "is not an archive"),
                           ("absent", "No such file")):
        said = open_as(node, "s2", "whole", folder, status=1)[1]
        assert reason in said and folder in said
        assert reason in open_as(node, "s2", folder, status=1)[1]
    assert "exists already" in open_as(node, "s1", "whole", status=1)[1]
    assert os.listdir(node.root) == ["s1"] and len(counters(session)) == 100

    def refusal(*words):
        done = node.run(["sh", "-c", 'ulimit -f 0; exec "$@"', "-", GPUTRACE, *words], check=False)
        assert done.returncode == 1
        return done.stderr

    assert "replaces nothing" in refusal("-s", "s1", "save", "whole")
    assert "no session 'nobody'" in refusal("-s", "nobody", "save", "new")
    assert "File too large" in refusal("-s", "s1", "save", "new")
    suspend(node.daemon)
    interrupted = node.spawn([GPUTRACE, "-s", "s1", "save", "new"])
    wait_until(lambda: "socket:" in node.run(["ls", "-l", f"/proc/{interrupted.pid}/fd"]).stdout)
    interrupted.terminate()
    interrupted.finish(status=-signal.SIGTERM)
    node.daemon.send_signal(signal.SIGCONT)
    assert not (node.dir / "new").exists()
    assert [node.gputrace(verb, check=False).returncode for verb in ("save", "open")] == [2, 2]

    # As an editor or a checkout may leave it; and the same archive twice counts once.
    (whole / "manifest").write_bytes(b"\xef\xbb\xbf" + manifest.replace("\n", "\r\n").encode())
    opened, _ = open_as(node, "s2", "whole", "whole")
    assert opened.events() == session.events() and opened.read("ranks") == session.read("ranks")


@pytest.mark.parametrize("kept", sorted(folder.name for folder in KEPT.glob("*/")))
def test_nonsense_under_good_checksums_harms_neither_command_nor_daemon(node, kept):
    source, chance = KEPT / kept / "archive", random.Random(1)
    folder = shutil.copytree(source, node.dir / "odd")
    totals = archive_format.unseal((source / "nodes").read_bytes())
    blocks = read_blocks(source)
    header, payload = largest = max(blocks, key=lambda block: block[0]["events"])
    raw = archive_format.zstd(payload, "-d")

    def mutated(data):
        data = bytearray(data)
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 31, 127, 255])
        return bytes(data)

    for _ in range(12 if WHOLE else 5):
        odd = pack_block(header | {"shift_ns": chance.choice([0, 2**61 - 1, 1 - 2**61])},
                         archive_format.compress(mutated(raw)))
        (folder / "nodes").write_bytes(archive_format.seal(mutated(totals)))
        (folder / "blocks").write_bytes(
            b"".join(odd if block is largest else pack_block(*block) for block in blocks))
        assert node.gputrace("open", folder, source, check=False).returncode in (0, 1)
        for file in (*VIEWS, "events.zst", "nodes", "status"):
            (node.root / "default" / file).read_bytes()
        node.gputrace("ctl", "export perfetto,ctf,rocpd", check=False)
        (node.root / "default").rmdir()
