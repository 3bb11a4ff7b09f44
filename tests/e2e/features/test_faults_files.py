"""The files that give a job its rules: --faults, and smash-MPI's."""

from mpi_jobs import job

FILES = {"ctl": "delay 0 1 5ms count 2\nfail 3 after 2s hang\n",
         "SMASH_MPI_DELAY": "0;1;50;-1\n2;3;1500;4\n1;0;7;0\n",
         "SMASH_MPI_FAILURE": "2;250\n"}
RULES = ["delay 0 1 5ms count 2", "fail 3 after 2s hang", "delay 0 1 50ms",
         "delay 2 3 1500ms count 4", "delay 1 0 7ms count 0", "fail 2 after 250ms silent"]
SAVED_AS = {
    "clean": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "commas": lambda text: text.replace(";", ",").encode(),
    "tabs": lambda text: text.replace(";", "\t").encode(),
    "loose": lambda text: ("\n#9;9;9;9\n  " + text.replace(";", " ; ").replace("\n", "\t\n\n")
                           .rstrip() + " # the last").encode(),
    "comments": lambda text: ("#NOTE!\n#TODO? ask\n#N/A for now\n#NB!;;;\n#OLD;1;5;2\n"
                              "#NOTE!, 2 ranks are slow\n#REF! was here; 3 times\n#WHY? 42\n"
                              + text.replace("\n", " #NOTE!\n")).encode(),
    "quoted-comments": lambda text: ('"#NOTE! slow; very";;;\n' + text.replace("\n", ';"# a; b"\n')
                                     if ";" in text else text).encode(),
    "spreadsheet": lambda text: ("".join('"' + line.replace(";", '";"') + '";;\n;;;\n' for line
                                         in text.splitlines()) if ";" in text else text).encode(),
}


def launch(node, session, files, *command):
    for name, content in files.items():
        (node.dir / name).write_bytes(content)
    options = ["--faults", "ctl"] if "ctl" in files else []
    return node.gputrace("-s", session, "launch", *options, *command, check=False,
                         env={name: name for name in files if name != "ctl"})


def test_files_read_the_same_however_they_were_saved(node):
    for name, save in SAVED_AS.items():
        session = node.new_session(name)
        done = launch(node, name, {file: save(text) for file, text in FILES.items()}, "true")
        assert (done.returncode, done.stderr) == (0, ""), name
        assert [row["COMMAND"] for row in session.table("faults")] == RULES, name


def test_a_bad_line_is_refused_before_the_job_starts(session):
    for file, content, complaint in [
            ("ctl", b"heal\r\n\r\ndelay 0 1 50", "ctl:3: 'delay 0 1 50': '50' is not a duration"),
            ("ctl", b"0;1;50;-1", "ctl:1: unknown command"),
            ("ctl", b"\x7fELF\0\1", "ctl: this is not text"),
            ("ctl", b"fail 1\n" * 257, "ctl:257: a session takes at most 256 rules"),
            ("SMASH_MPI_DELAY", b"0;1;50;1\n0;1;50", "DELAY:2: a line takes 4 fields: src;dst;"),
            ("SMASH_MPI_DELAY", b"0;;1;50;1", "DELAY:1: a line takes 4 fields"),
            ("SMASH_MPI_DELAY", b"0;1;1,5;1", "DELAY:1: delay_ms must be a whole number"),
            ("SMASH_MPI_DELAY", b"0;1;5;-2", "DELAY:1: count must be a whole number"),
            ("SMASH_MPI_DELAY", b"#REF!;1;5;2", "DELAY:1: src must be a whole number"),
            ("SMASH_MPI_DELAY", b'"#BEZUG!";"1";"5";"-1"', "DELAY:1: src must be a whole number"),
            ("SMASH_MPI_DELAY", b"0;1;#DIV/0!;2", "DELAY:1: delay_ms must be a whole number"),
            ("SMASH_MPI_FAILURE", b"#N/A,#N/A", "FAILURE:1: rank must be a whole number"),
            ("SMASH_MPI_FAILURE", b"\n1;5;9", "FAILURE:2: a line takes 2 fields: rank;time_ms")]:
        done = launch(session.node, session.name, {file: content}, "echo", "started")
        assert (done.returncode, done.stdout) == (1, "")
        assert complaint in done.stderr
    done = session.node.gputrace("launch", "true", env={"SMASH_MPI_FAILURE": "gone"}, check=False)
    assert done.returncode == 1
    assert "cannot read gone, which SMASH_MPI_FAILURE names" in done.stderr
    assert session.table("faults") == []


def test_run_stands_in_for_smash(node):
    (node.dir / "delays").write_text("0;1;30;2")
    node.gputrace("run", *job("openmpi", 2, "basic"),
                  env={"SMASH_MPI_DELAY": "delays", "SMASH_MPI_GRAPH": "smash.dot"})
    [edge] = [line for line in (node.dir / "smash.dot").read_text().splitlines()
              if "r0 -> r1" in line]
    assert 'class="slowed"' in edge
    node.run(["dot", "-Tsvg", "smash.dot"])
