"""The README's commands, and the links and tables of the manual."""

import json
import os
import re

from harness import BUILD, SOURCE, Session, wait_until
from solver import HEAT, HEAT_ENV

README = (SOURCE / "README.md").read_text()
SET_UP, MAIN_JOB = re.findall(r"```sh\n(.*?)```", README, re.DOTALL)


def test_the_make_targets_exist(bare_node):
    known = bare_node.run(["make", "-npq", "-C", SOURCE, "clean"], check=False).stdout
    targets = set(re.findall(r"\bmake ([a-z-]+)", README))
    assert targets >= {"demo", "install", "test"} and "make test" in SET_UP
    assert [target for target in targets if f"\n{target}:" not in known] == []


def test_the_main_job(bare_node):
    node, session = bare_node, Session(bare_node, "s1")
    (node.dir / "app").write_text(f"#!/bin/sh\nexec {HEAT} never\n")
    (node.dir / "app").chmod(0o755)
    node.env.update(HEAT_ENV, PATH=f"{BUILD}/bin:{node.env['PATH']}")
    shown = {}
    for line in MAIN_JOB.replace("/run/gputrace", str(node.root)).splitlines():
        if line.endswith("&"):
            job = node.spawn(["bash", "-c", line[:-1]])
            continue
        shown[line.split("|")[0].split("/")[-1].strip()] = node.run(line).stdout
        if line.startswith("echo start"):
            wait_until(
                lambda: len(session.table("messages")) == 6 and "relax" in session.counts("kernels")
            )
            session.ctl("stop")  # keeps the trace small
    assert " opencl relax\n" in re.sub(" +", " ", shown["kernels"]) and shown["hang"]
    assert {json.loads(line)["type"] for line in shown["events.zst"].splitlines()} == {"kernel"}
    assert "<title>r3</title>" in (node.dir / "graph.svg").read_text()
    assert (node.dir / "traces/trace.pftrace").stat().st_size > 0
    assert session.status()["state"] == "exited" and job.poll() is None


def anchors(page):
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}


def test_links_lead_somewhere_and_every_page_is_listed():
    pages = list((SOURCE / "docs").glob("*.md"))
    for page in [SOURCE / "README.md", *pages]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                f"{page.name} links to {name}#{anchor}")
    assert [page.name for page in pages if f"(docs/{page.name})" not in README] == []


def test_the_reference_has_every_file_key_and_command(session):
    reference = (SOURCE / "docs/reference.md").read_text()
    commands = re.findall(r"^  (\w+)", session.read("help").split("Commands")[1], re.MULTILINE)
    verbs = re.findall(r"^  (\w+)", session.node.gputrace("--help").stdout, re.MULTILINE)
    words = [*os.listdir(session.path), *session.status(), *commands, *verbs]
    assert len(words) > 60
    assert [word for word in words if not re.search(rf"`{word}[` /]", reference)] == []
