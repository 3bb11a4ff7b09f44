"""Exports of made-up events, through the `scripted` program."""

import subprocess

from harness import APPS

EPOCH_NS = 1700000000123456789
FIELD_COUNTS = dict(kernel=12, copy=6, call=6, send=7, recv=7, coll=9, range=0, mark=0, counter=4,
                    process=8, control=0, fault=3, lost=1, handle=1, comm=5, request=2, sample=4,
                    device=12, runqueue=5)
APIS = "- mpi opencl cuda nccl hip hsa cnrt nvtx roctx user gloo torch".split()
NESTED, UNFINISHED = 1, 2
RAW_NAME = b"a \"quote\", it's\na \\ line\xff\xfe; -- \xc3\xa9 @ %s"
NAME = "a \"quote\", it's\na \\ line\ufffd\ufffd; -- é @ %s"


def event(kind, ts, dur=0, name="", *fields, api="-", rank=0, pid=None, tid=None, flags=0,
          host="alpha", site="", function=""):
    """A line of its input. Fields are in the schema's order; the rest are 0."""
    def word(value):
        value = value.encode() if isinstance(value, str) else value
        return "x" + value.hex() if isinstance(value, bytes) else str(value)

    pid = pid or 101 + rank
    fields += (0,) * (FIELD_COUNTS[kind] - len(fields))
    return " ".join(map(word, (list(FIELD_COUNTS).index(kind), APIS.index(api), flags, host, rank,
                               pid, pid if tid is None else tid, ts, dur, name, site, function,
                               *fields)))


def send(ts, rank, peer, size=8, tag=0, comm=0, **more):
    return event("send", ts, 5, "MPI_Send", peer, tag, size, comm, api="mpi", rank=rank, **more)


def recv(ts, end, rank, peer, size=8, tag=0, comm=0, **more):
    return event("recv", ts, end - ts, "MPI_Recv", peer, tag, size, comm, api="mpi", rank=rank,
                 **more)


def control(ts, text):
    return event("control", ts, 0, text, rank=-1, tid=0, host="")


def scripted(folder, events, line, *more, **options):
    return subprocess.run([APPS / "export/scripted", folder / "store", folder / "out",
                           "export " + line, *more], input="".join(f"{each}\n" for each in events),
                          capture_output=True, text=True, check=False, **options)


def export(folder, events, line):
    done = scripted(folder, events, line)
    assert done.returncode == 0, done.stderr
    return folder / "out"
