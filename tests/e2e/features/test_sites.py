"""Sites, however a program was built and whatever becomes of its files."""

import os
import platform
import re
import shutil
import signal
import subprocess

import pytest

from harness import AGENT, APPS, BUILD, GPUTRACE, Session, wait_until
from sites import annotated, compile_c, compile_plugin, order, sites_of

HOST = APPS / "sites/host"
ADDRESS = r"marks\+0x[0-9a-f]+"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")


def annotations(session):
    return session.events("mark", "range", "counter")


def sites_in(session, program, *arguments):
    """Over the rounds the agent asks about the frames, steps through them, and takes shortcuts."""
    job = session.launch(program, *arguments, start=True)
    for _ in range(5):
        job.say()
        job.expect("done")
        session.read("log")
    job.finish()
    return sites_of(session.events("mark", "range", "counter", pid=job.pid))


@pytest.mark.parametrize("build", [
    "gcc -O0 -g", "gcc -O2 -g", "gcc -O2 -gdwarf-4 -no-pie -Wl,--build-id=none",
    "gcc -O2 -g -gsplit-dwarf", "gcc -Og -g -gz -flto", "clang -O2 -g"])
def test_each_annotation_has_its_line_and_function(session, build):
    compiler, *flags = build.split()
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    program = compile_c(session.node, "marks", "marks.c", *flags, compiler=compiler)
    assert sites_in(session, program) == annotated()


def test_without_lines_or_symbols_the_offsets_are_those_of_addr2line(session):
    node = session.node
    compile_c(node, "whole", "marks.c", "-O1", "-g")
    node.run("strip -g whole -o with_symbols && objcopy -R .note.gnu.build-id -S whole marks")
    symbols = {line.split()[2]: int(line.split()[0], 16)
               for line in node.run("nm --defined-only whole").stdout.splitlines()}

    def lines_at(address):
        return re.findall(r"marks\.c:\d+", node.run(f"addr2line -ie whole {address:x}").stdout)

    by_symbol, by_file = (sites_in(session, f"./{name}") for name in ("with_symbols", "marks"))
    for name, (line, _) in annotated().items():
        function, offset = by_symbol[name][0].split("+")
        assert by_symbol[name][1] == function
        assert lines_at(symbols[function] + int(offset, 16))[0] == line
        assert by_file[name] == (f"marks+{symbols[function] + int(offset, 16):#x}", None)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_link_is_followed_but_not_to_another_build(session, build_id):
    node = session.node
    for name, level in ("marks", "-O1"), ("other", "-O0"):
        compile_c(node, name, "marks.c", level, "-g", f"-Wl,--build-id={build_id}")
    node.run("mkdir .debug && objcopy --only-keep-debug marks .debug/marks.debug"
             " && objcopy -S --add-gnu-debuglink=.debug/marks.debug marks")
    assert sites_in(session, "./marks") == annotated()
    node.run("objcopy --only-keep-debug other .debug/marks.debug")
    later = sites_in(node.new_session("later"), "./marks")
    assert all(re.fullmatch(ADDRESS, site) for site, _ in later.values())


def test_a_program_that_deletes_itself_and_ends_at_once(session):
    program = compile_c(session.node, "two words", "marks.c", "-O2", "-g")
    session.record(program, "delete", input="\n")
    assert not program.exists() and sites_of(annotations(session)) == annotated()


def test_libraries_that_take_turns_at_one_address(session):
    for line in 100, 200:
        compile_plugin(session.node, f"{line}.so", line)
    host = session.launch(HOST, start=True)
    addresses = {order(host, f"load ./{line}.so", "call same", "unload")
                 for line in (100, 200, 100)}
    host.finish()
    assert [mark["site"] for mark in annotations(session)] == [
        "plugin.c:100", "plugin.c:200", "plugin.c:100"]
    if len(addresses) > 1:
        pytest.skip("the loader gave them different addresses")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_replaced_library_never_gives_the_lines_of_its_successor(session, build_id):
    old, new = (compile_plugin(session.node, f"{line}.so", line, f"-Wl,--build-id={build_id}")
                for line in (100, 200))
    host = session.launch(HOST, start=True)
    order(host, f"load {old}")
    new.replace(old)
    order(host, "call replaced")
    host.finish()
    [mark] = annotations(session)
    # Root may read the old file for as long as it is mapped.
    assert mark["site"] == "plugin.c:100" or (
        mark["site"].startswith("100.so+0x") and "deleted or replaced" in session.read("log"))


@needs_root
def test_a_container_that_has_ended_with_its_own_library_and_debug_file(session):
    node = session.node
    if node.run("unshare -m true", check=False).returncode or not os.path.isdir("/usr/lib/debug"):
        pytest.skip("it needs mount namespaces and /usr/lib/debug")
    compile_plugin(node, "whole.so", 300, "-Wl,--build-id=0xabcdef0123456789")
    node.run(f"""mkdir inside && unshare -m sh -ec '
        mount -t tmpfs none inside; mount -t tmpfs none /usr/lib/debug
        strip whole.so -o inside/plugin.so; mkdir -p /usr/lib/debug/.build-id/ab
        mv whole.so /usr/lib/debug/.build-id/ab/cdef0123456789.debug
        printf "load $PWD/inside/plugin.so\\ncall contained\\n" |
            {GPUTRACE} -s s1 launch --start {HOST}'""")
    assert sites_of(annotations(session)) == {"contained": ("plugin.c:300", "work")}


@needs_root
def test_a_root_daemon_reads_only_what_the_user_may(session):
    node = session.node
    shutil.copytree(BUILD / "lib", node.dir / "lib")
    program = compile_c(node, "marks", "marks.c", "-O1", "-g")
    session.path.chmod(0o777)
    session.ctl("start")

    def sites_with(mode):
        program.chmod(mode)
        job = node.spawn([program], user=47001, group=47001, extra_groups=[], env={
            "LD_PRELOAD": str(node.dir / "lib" / AGENT.name), "GPUTRACE_SESSION": session.name})
        job.say()
        job.finish()
        return sites_of(session.events("mark", "range", "counter", pid=job.pid))

    hidden = sites_with(0o711)
    assert len(hidden) == len(annotated())
    assert all(re.fullmatch(ADDRESS, site) for site, _ in hidden.values())
    assert "may not be read" in session.read("log")
    assert sites_with(0o755) == annotated()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its frames are written for x86-64")
def test_missing_or_false_unwind_data_does_no_harm(session):
    session.record(compile_c(session.node, "bad_frames", "bad_frames.c", "-O0"))
    marks = annotations(session)
    assert len(marks) == 5 and all(mark["function"] == mark["name"] for mark in marks)


def with_inspector(node, script):
    """A session of a daemon whose gputrace-inspect is this script. $REAL is the real one."""
    for folder in "bin", "libexec":
        (node.dir / folder).mkdir()
    shutil.copy(BUILD / "bin/gputraced", node.dir / "bin")
    if script:
        inspector = node.dir / "libexec/gputrace-inspect"
        inspector.write_text(f"#!/bin/sh\nREAL={BUILD}/libexec/gputrace-inspect\n"
                             f"echo $$ >>{node.dir}/inspectors\n{script}\n")
        inspector.chmod(0o755)
    node.daemon = subprocess.Popen([node.dir / "bin/gputraced", "--foreground"], env=node.env)
    wait_until(lambda: node.gputrace("ls", check=False).returncode == 0, "the daemon")
    return node.new_session("s1")


@pytest.mark.parametrize("script, reason", [(None, "cannot run"), ("kill -KILL $$", "has failed")])
def test_without_a_symbolizer_sites_are_addresses(bare_node, script, reason):
    session = with_inspector(bare_node, script)
    found = sites_in(session, compile_c(bare_node, "marks", "marks.c", "-O1", "-g"))
    assert found.keys() == annotated().keys()
    assert all(re.fullmatch(ADDRESS, site) for site, _ in found.values())
    assert session.read("log").count(reason) == 1


def test_a_stuck_symbolizer_loses_nothing_and_serves_all_once_it_goes_on(bare_node):
    session = with_inspector(bare_node, 'kill -STOP $$; exec $REAL "$@"')
    program = compile_c(bare_node, "marks", "marks.c", "-O1", "-g")
    jobs = [session.launch(program, start=True) for _ in range(3)]

    def next_round():
        seen = len(annotations(session))
        for job in jobs:
            job.say()
            job.expect("done")
        return annotations(session)[seen:]

    first = next_round()
    assert len(first) == len(jobs) * len(annotated())
    assert all(re.fullmatch(ADDRESS, event["site"]) for event in first)
    assert "take long to read" in session.read("log")
    inspectors = bare_node.dir / "inspectors"
    os.kill(int(inspectors.read_text()), signal.SIGCONT)
    wait_until(lambda: {event["site"] for event in next_round()}
               == {site for site, _ in annotated().values()}, "lines")
    assert len(inspectors.read_text().split()) == 1 and session.status()["lost"] == 0


def test_a_new_daemon_knows_the_sites_of_a_running_job(session):
    node = session.node
    job = session.launch(compile_c(node, "marks", "marks.c", "-O0", "-g"), start=True)
    job.say()
    job.expect("done")
    session.read("log")
    node.kill_daemon()
    node.start_daemon()
    wait_until(lambda: "rejoined" in session.read("log"), "the job")
    job.say()
    job.finish()
    events = annotations(Session(node, session.name))
    assert len(events) == 2 * len(annotated()) and sites_of(events) == annotated()
