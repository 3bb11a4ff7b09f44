"""A stored list of nodes is told from a later release's, and from a damaged one."""

import os

import pytest

from archive_format import seal


@pytest.mark.parametrize("is_newer", [True, False], ids=["newer", "damaged"])
def test_only_a_damaged_list_of_nodes_is_given_up(session, capfd, is_newer):
    node = session.node
    node.kill_daemon()
    stored = next(node.store.glob("s1.*")) / "nodes"
    content = seal(b"later", version=99) + (b"" if is_newer else b"!")
    stored.write_bytes(content)
    node.start_daemon()
    if is_newer:
        assert "a newer gputrace wrote" in capfd.readouterr().err
        assert os.listdir(node.root) == [] and stored.read_bytes() == content
    else:
        assert "the other nodes' totals cannot be read" in session.read("log")
