"""Reads and writes archives by docs/store.md alone, to check that page and to make odd ones."""

import struct
import subprocess

from xxhash import xxh64_intdigest as checksum

HEADER = struct.Struct("<4s5I3Q3qQ")
HEADER_FIELDS = ("magic version payload_size raw_size events flags sequence origin origin_sequence "
                 "first_ns last_ns shift_ns payload_checksum").split()
HEADER_BYTES = HEADER.size + 8
TYPES = ("kernel copy call send recv coll range mark counter process control fault lost "
         "handle").split()
NEW_PROCESS = 31


def zstd(data, *options):
    return subprocess.run(["zstd", "-qc", *options], input=data, capture_output=True,
                          check=True).stdout


def compress(data):
    return zstd(data, f"--stream-size={len(data)}")


class Reader:
    def __init__(self, data):
        self.data, self.at = data, 0

    def number(self):
        value = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 127) << shift
            shift += 7
            if byte < 128:
                return value

    def signed(self):
        value = self.number()
        return value >> 1 ^ -(value & 1)

    def bytes(self):
        size = self.number()
        self.at += size
        return self.data[self.at - size:self.at]

    def list(self, item):
        return [item() for _ in range(self.number())]


def signed(value):
    value, coded = value << 1 ^ value >> 63, b""
    while value >= 128:
        coded += bytes([value & 127 | 128])
        value >>= 7
    return coded + bytes([value])


def unseal(data):
    _, version, expected = struct.unpack_from("<4sIQ", data)
    assert checksum(data[16:], version) == expected
    return zstd(data[16:], "-d")


def seal(raw, version=1):
    frame = compress(raw)
    return struct.pack("<4sIQ", b"GTND", version, checksum(frame, version)) + frame


def move_wall_clock(folder, ns):
    """As if the wall clock of the node that saved it had been that far ahead."""
    reader = Reader(unseal((folder / "nodes").read_bytes()))
    epoch = reader.signed()
    (folder / "nodes").write_bytes(seal(signed(epoch + ns) + reader.data[reader.at:]))


def read_blocks(folder):
    """Each as its header's fields and its payload."""
    data, blocks = (folder / "blocks").read_bytes(), []
    while data:
        header = dict(zip(HEADER_FIELDS, HEADER.unpack_from(data), strict=True))
        end = HEADER_BYTES + header["payload_size"]
        assert struct.pack("<Q", checksum(data[:HEADER.size])) == data[HEADER.size:HEADER_BYTES]
        assert checksum(data[HEADER_BYTES:end]) == header["payload_checksum"]
        blocks.append((header, data[HEADER_BYTES:end]))
        data = data[end:]
    return blocks


def pack_block(header, payload):
    header = header | {"payload_size": len(payload), "payload_checksum": checksum(payload)}
    packed = HEADER.pack(*header.values())
    return packed + struct.pack("<Q", checksum(packed)) + payload


def read_events(header, payload):
    """Each as (type, ts, dur, rank, name)."""
    raw = Reader(zstd(payload, "-d"))
    layouts = raw.list(raw.number)
    names = raw.list(lambda: raw.bytes()[:-1].decode(errors="replace"))
    ranks = raw.list(lambda: [raw.number(), raw.number(), raw.signed(), raw.signed(),
                              raw.number(), raw.number()][2])
    raw.list(lambda: [raw.number() for _ in range(5)])
    shapes, times = Reader(raw.bytes()), Reader(raw.bytes())
    end = 0
    for _ in range(header["events"]):
        code = shapes.number()
        if code == NEW_PROCESS:
            rank, code = ranks[shapes.number()], shapes.number()
        shapes.number()  # the API
        name = names[shapes.number()]
        for _ in range(1 + (layouts[code & 31] >> 1)):  # the tid and the fields
            shapes.signed()
        start = end + times.signed()
        end = start + (times.number() if layouts[code & 31] & 1 else 0)
        yield TYPES[code & 31], start + header["shift_ns"], end - start, rank, name
