"""The man pages and the completion cover every verb, option, file and command."""

import re
import shlex
import subprocess

from harness import GPUTRACE, GPUTRACED, SOURCE

OPTION = r"(?<![\w+-])--?[a-zA-Z][a-z-]*"


def entries(page, section):
    """The tags of a section's list."""
    source = (SOURCE / "docs/man" / page).read_text()
    body = re.search(rf"^\.SH {section}\n(.*?)^\.SH", source, re.M | re.S)[1]
    tags = re.findall(r"^\.TP\n\.[BIR]+ (.*)", body, re.M)
    return [re.sub(r'\\f.|["\\]', "", tag) for tag in tags]


def first_words(lines):
    return {re.match(r"[\w.]+", line)[0] for line in lines}


def listed(text):
    return re.findall(r"^  ([a-z].*)", text, re.M)


def verbs():
    return listed(subprocess.check_output([GPUTRACE, "--help"], text=True))


def commands(session):
    return first_words(listed(session.read("help").split("\nCommands")[1]))


def alert_kinds(node):
    refusal = node.gputrace("wait", "x", check=False).stderr
    return set(re.search(r"are ([a-z, ]+) \(", refusal)[1].split(", "))


def in_source(pattern, glob):
    found = {name for path in SOURCE.glob(glob) for name in re.findall(pattern, path.read_text())}
    assert len(found) > 5, pattern
    return found


def test_the_pages_are_well_formed():
    subprocess.run(["mandoc", "-Tlint", "-Wwarning", *(SOURCE / "docs/man").iterdir()], check=True)


def test_the_pages_cover_everything(node, session):
    documented = {entry.split()[0]: entry for entry in entries("gputrace.1", "VERBS")}
    assert set(documented) == first_words(verbs())
    for usage in verbs():
        verb = usage.split()[0]
        assert set(re.findall(OPTION, usage)) <= set(re.findall(OPTION, documented[verb])), verb
    assert first_words(entries("gputracefs.5", "FILES")) == {
        path.name for path in session.path.iterdir()}
    assert first_words(entries("gputracefs.5", "COMMANDS")) == commands(session)
    assert set(re.findall(OPTION, " ".join(entries("gputraced.8", "OPTIONS")))) == set(
        re.findall(OPTION, node.run([GPUTRACED, "--help"]).stdout))


def test_the_manual_has_the_names_in_the_code_s_tables(node):
    types = {name.lower() for name in in_source(r"\tEVENT_([A-Z]+),", "lib/abi/event.h")}
    apis = in_source(r'ROW\(\w+, "(\w+)"', "lib/abi/apis.h")
    options = {f"--{name}" for name in in_source(r'\{"([a-z-]+)", \w+_argument', "fs/cli/*.c")}
    for page, names in {"man/gputracefs.5": types | apis,
                        "man/gputrace.1": alert_kinds(node) | options,
                        "reference.md": types | apis | options,
                        "alerts.md": alert_kinds(node)}.items():
        words = re.findall(r"[\w-]+", (SOURCE / "docs" / page).read_text().replace("\\-", "-"))
        assert names - set(words) == set(), page


def test_completion_offers_everything(node, session):
    def offers(*words):
        line = shlex.join([str(GPUTRACE), *words])
        return set(node.run(f"""source {SOURCE}/contrib/completion/gputrace.bash
            COMP_WORDS=({line}) COMP_CWORD={len(words)}
            _gputrace && printf '%s\\n' "${{COMPREPLY[@]}}" """).stdout.split())

    assert offers("") == first_words(verbs())
    assert offers("-s", "s1", "st") == {"start", "stop"}
    assert offers("top", "-s", "") == offers("rm", "") == {"s1"}
    assert offers("-s", "s1", "cat", "") == {
        path.name + "/" * path.is_dir() for path in session.path.iterdir()} | {
        "last/", "time/", "step/"}
    assert offers("wait", "") == alert_kinds(node)
    assert offers("ctl", "--session", "s1", "") == commands(session)
    assert offers("launch", "--") == {"--start", "--faults", "--session", "--help", "--version"}
    assert "sleep" in offers("run", "-o", "out", "slee")
    refusal = node.gputrace("run", "-F", "none", "true", check=False).stderr
    formats = re.search(r"are ([a-z0-9, ]+) \(", refusal)[1]
    assert offers("export", "-F", "") == set(formats.split(", ")) == set(
        node.gputrace("help", "export").stdout.split("any of:")[1].split())
