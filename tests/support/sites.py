"""What the tests of sites share."""

import re

from harness import SOURCE

SITES = SOURCE / "tests/apps/sites"


def lines_of(source):
    return enumerate(source.read_text().splitlines(), 1)


def marked(source):
    """(site, function) by name, for the lines that end in a comment of a name and a function."""
    return {found[1]: (f"{source.name}:{number}", found[2]) for number, line in lines_of(source)
            if (found := re.search(r"; // (\S+) (\S+)$", line))}


def annotated():
    """The same for marks.c, whose names begin with their functions."""
    return {found[1]: (f"marks.c:{number}", found[2])
            for number, line in lines_of(SITES / "marks.c")
            if (found := re.search(r'gputrace_\w+\("((\w+) \w+)"', line))}


def sites_of(events):
    """(site, function) by name. Each name must have one."""
    found = {(event["name"], event.get("site"), event.get("function")) for event in events}
    by_name = {name: (site, function) for name, site, function in found}
    assert len(by_name) == len(found), sorted(found, key=str)
    return by_name


def assert_lines_make_calls(events, source):
    """Each event's site is a line of the source that has its name."""
    lines = dict(lines_of(source))
    assert events
    for name, site in {(event["name"], event["site"]) for event in events}:
        file, number = site.split(":")
        assert file == source.name and name + "(" in lines[int(number)], (name, site)


def assert_work_has_its_launch(events):
    launches = {(event["pid"], event["corr"]): event for event in events
                if event["type"] == "call" and "corr" in event}
    work = [event for event in events if event["type"] in ("kernel", "copy")]
    assert work
    for event in work:
        launch = launches[event["pid"], event["corr"]]
        assert (event["site"], event.get("function")) == (launch["site"], launch.get("function"))


def compile_c(node, name, source, *flags, compiler="gcc"):
    node.run([compiler, f"-I{SOURCE}/agent/markers", "-pthread", *flags, SITES / source,
              "-o", name])
    return node.dir / name


def compile_plugin(node, name, line, *flags):
    return compile_c(node, name, "plugin.c", "-g", "-shared", "-fPIC", f"-DLINE={line}", *flags)


def order(host, *lines):
    """Has tests/apps/sites/host obey, and gives its last answer."""
    for line in lines:
        host.say(line)
        answer = host.expect("at ")
    return answer
