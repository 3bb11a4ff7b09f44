"""Making `report.html`, and reading it without a browser."""

import json
from html.parser import HTMLParser

from harness import BUILD

MOST_BYTES = 5_000_000
MINUTE, DAY = 60, 86400
# It would break out of an element, an attribute, a script or a comment, and JSON.
MARKUP = """</script><img src=x onerror="document.title='ran'"><!--\\u0022&lt"""
MARKUP_AS_TEXT = MARKUP.replace("\\", "\\\\")


def made_session(node, name, ranks, steps, seconds, *crowded_name):
    """A session of a made-up job, in which rank 1 takes twice as long as its peers."""
    session = node.new_session(name)
    session.ctl("exit")
    node.gputrace("shutdown")
    node.daemon.wait()
    folder, = node.store.glob(name + ".*")
    node.run([BUILD / "tests/views/made_session", folder, ranks, steps, seconds, *crowded_name])
    node.start_daemon()
    return session


def export_report(session, words=""):
    folder = session.node.dir / f"{session.name}-report"
    session.node.gputrace("-s", session.name, "export", "-F", "html", "-o", folder, *words.split())
    return folder / "report.html"


class Report(HTMLParser):
    """Its tags, each section's text, each table's rows by column, and the charts' data."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.tables = [], {"top": ""}, {}
        self.section, self.rows = "top", None
        self.feed(path.read_text())
        self.data = json.loads(self.texts["data"])

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.tags.append((tag, attributes))
        if tag in ("section", "script"):
            self.section = attributes.get("id", tag)
            self.texts[self.section] = ""
        elif tag == "table":
            self.rows = self.tables[attributes["id"].removesuffix("-table")] = []
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            value = attributes.get("data-value")
            self.rows[-1].append(int(value) if value else "")

    def handle_endtag(self, tag):
        if tag == "table":
            self.rows = None

    def handle_data(self, data):
        self.texts[self.section] += data
        if self.rows and self.rows[-1] and isinstance(self.rows[-1][-1], str):
            self.rows[-1][-1] += data.strip("\n")

    def table(self, name):
        header, *rows = self.tables[name]
        return [dict(zip(header, row, strict=True)) for row in rows]

    def spans(self, strip):
        """A strip's exact spans, as pairs of a length in ns and a label."""
        timeline = self.data["timeline"]
        return [(length * timeline["unit"], timeline["labels"][label])
                for lane in timeline["strips"][strip]["lanes"]
                for length, label in zip(lane[::2], lane[1::2], strict=True)]


def mean_share(plane):
    return sum(ord(letter) - ord("]") for letter in plane) / 33 / len(plane) if plane else 0
