"""Reads and writes archives by docs/store.md alone, to check that page and to make odd ones."""

import math
import struct
import subprocess

from xxhash import xxh64_intdigest as checksum

HEADER = struct.Struct("<4s5I3Q3qQ")
HEADER_FIELDS = ("magic version payload_size raw_size events flags sequence origin origin_sequence "
                 "first_ns last_ns shift_ns payload_checksum").split()
HEADER_BYTES = HEADER.size + 8
VERSION = 2
KINDS = "integer real hex ordinal text flag".split()
SAME_SPAN, NEW_PROCESS = 254, 255
FORMAT_1_TYPES = ("kernel copy call send recv coll range mark counter process control fault lost "
                  "handle").split()
FORMAT_1_NEW_PROCESS = 31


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

    def bytes(self, size=None):
        size = size or self.number()
        self.at += size
        return self.data[self.at - size:self.at]

    def list(self, item):
        return [item() for _ in range(self.number())]


def number(value):
    coded = b""
    while value >= 128:
        coded += bytes([value & 127 | 128])
        value >>= 7
    return coded + bytes([value])


def as_int64(value):
    return (value + 2**63) % 2**64 - 2**63


def signed(value):
    return number(as_int64(value) << 1 ^ as_int64(value) >> 63)


def counted(items):
    """A list of coded items, or bytes."""
    return number(len(items)) + (items if isinstance(items, bytes) else b"".join(items))


def unseal(data):
    _, version, expected = struct.unpack_from("<4sIQ", data)
    assert checksum(data[16:], version) == expected
    return zstd(data[16:], "-d")


def seal(raw, version=VERSION):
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


def read_names(raw):
    return raw.list(lambda: raw.bytes()[:-1].decode(errors="replace"))


def read_rest(raw):
    """The processes as (rank, pid), and readers of the rows and the times."""
    processes = raw.list(lambda: (raw.number(), raw.number(), raw.signed(), raw.signed(),
                                  raw.number(), raw.number())[2:4])
    raw.list(lambda: [raw.number() for _ in range(5)])
    return processes, Reader(raw.bytes()), Reader(raw.bytes())


def read_format_1(header, raw):
    """Its fields have no keys, so it gives only what all events have."""
    layouts, names = raw.list(raw.number), read_names(raw)
    processes, rows, times = read_rest(raw)
    end = header["shift_ns"]
    for _ in range(header["events"]):
        code = rows.number()
        if code == FORMAT_1_NEW_PROCESS:
            (rank, pid), code = processes[rows.number()], rows.number()
        api, name = rows.number(), names[rows.number()]
        for _ in range(1 + (layouts[code & 31] >> 1)):  # the tid and the fields
            rows.signed()
        event = dict(type=FORMAT_1_TYPES[code & 31], ts=end + times.signed(), rank=rank, pid=pid)
        event |= {"dur": times.number()} if layouts[code & 31] & 1 else {}
        end = event["ts"] + event.get("dur", 0)
        yield event | ({"name": name} if api or name else {})


def shown(kind, value, names):
    real = struct.unpack("d", struct.pack("q", value))[0]
    return {"integer": lambda: value, "real": lambda: real if math.isfinite(real) else None,
            "hex": lambda: hex(value % 2**64), "ordinal": lambda: value - 1,
            "text": lambda: names[value], "flag": lambda: bool(value)}[kind]()


def read_format_2(header, raw):
    def column():
        key = names[raw.number()]
        code = raw.number() if key else 2 * len(KINDS)
        return key, KINDS[code >> 1] if code >> 1 < len(KINDS) else None, code & 1

    def layout():
        code, type_name, is_span = raw.number(), names[raw.number()], raw.number()
        columns = [("tid", "integer", 0), ("api", "text", 1), ("name", "text", 0),
                   *raw.list(column)]
        return code, (type_name, is_span, columns, [0] * len(columns))

    names = ["", *read_names(raw)]
    layouts = dict(raw.list(layout))
    processes, rows, times = read_rest(raw)
    end, span = header["shift_ns"], 0
    for _ in range(header["events"]):
        code = rows.bytes(1)[0]
        while code == NEW_PROCESS:
            (rank, pid), code = processes[rows.number()], rows.bytes(1)[0]
        is_same = code == SAME_SPAN
        type_name, is_span, columns, values = layouts[rows.bytes(1)[0] if is_same else code]
        changes = int.from_bytes(rows.bytes((len(columns) + 7) // 8), "little")
        start = end - span if is_same else end + times.signed()
        span = times.number() if is_span and not is_same else span
        event = dict(type=type_name, ts=start, rank=rank, pid=pid)
        event |= {"dur": span} if is_span else {}
        end = event["ts"] + event.get("dur", 0)
        for place, (key, kind, optional) in enumerate(columns):
            if changes >> place & 1:
                values[place] = (values[place] ^ 1 if kind == "flag" else rows.number()
                                 if kind == "text" else as_int64(values[place] + rows.signed()))
            if kind and sum(other[0] == key for other in columns) > 1:
                event.setdefault(key, []).append(shown(kind, values[place], names))
            elif kind and (values[place] or not optional):
                event[key] = shown(kind, values[place], names)
        yield {key: value for key, value in event.items()
               if value or key not in ("tid", "name") or "api" in event}


def read_events(header, payload):
    """Each as its line of JSON would give it."""
    read = {1: read_format_1, 2: read_format_2}[header["version"]]
    return read(header, Reader(zstd(payload, "-d")))


def make_block(schema, events, sequence):
    """Packs events of one process, given as JSON would, by a schema that may be any release's.

    The schema gives each type a list of (key, kind, optional); a kind may be a bare number.
    """
    def name(text):
        return names.setdefault(text, len(names))

    def describe(key, kind, optional):
        return number(name(key)) + number(2 * (KINDS.index(kind) if kind in KINDS else kind)
                                          + optional)

    def stored(kind, value):
        return {"real": lambda: struct.unpack("q", struct.pack("d", value))[0],
                "hex": lambda: int(value, 16), "ordinal": lambda: value + 1,
                "text": lambda: name(value)}.get(kind, lambda: int(value))()

    names, previous, end = {"": 0}, {}, 0
    rows, times = bytes([NEW_PROCESS, 0]), b""
    for event in events:
        columns = [("tid", "integer", 0), ("api", "text", 0), ("name", "text", 0),
                   *schema[event["type"]]]
        arrays = {key: iter(value) for key, value in event.items() if isinstance(value, list)}
        values = [stored(kind, next(arrays[key]) if key in arrays else event[key])
                  if key in event else 0 for key, kind, _ in columns]
        before = previous.get(event["type"], [0] * len(columns))
        changed = [place for place, value in enumerate(values) if value != before[place]]
        rows += bytes([list(schema).index(event["type"])])
        rows += sum(1 << place for place in changed).to_bytes((len(columns) + 7) // 8, "little")
        for place in changed:
            rows += {"flag": b"", "text": number(max(values[place], 0))}.get(
                columns[place][1], signed(values[place] - before[place]))
        times += signed(event["ts"] - end) + (number(event["dur"]) if "dur" in event else b"")
        previous[event["type"]], end = values, event["ts"] + event.get("dur", 0)
    spans = {event["type"] for event in events if "dur" in event}
    layouts = [number(code) + number(name(type_name)) + number(type_name in spans)
               + counted([describe(*column) for column in columns])
               for code, (type_name, columns) in enumerate(schema.items())]
    process = (number(12345) + number(1) + signed(events[0]["rank"]) + signed(events[0]["pid"])
               + number(name("later")) + number(name("./app")))
    raw = (counted([counted(text.encode() + b"\0") for text in names if text]) + counted(layouts)
           + counted([process]) + counted([]) + counted(rows) + counted(times))
    header = dict.fromkeys(HEADER_FIELDS, 0) | dict(
        magic=b"GTBK", version=VERSION, raw_size=len(raw), events=len(events), sequence=sequence,
        origin=1, origin_sequence=sequence, first_ns=min(event["ts"] for event in events),
        last_ns=max(event["ts"] + event.get("dur", 0) for event in events))
    return header, compress(raw)
