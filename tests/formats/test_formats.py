"""What an earlier release stored opens whole. The samples were written by make.py, and never change."""

import gzip
import json
from pathlib import Path

import pytest

from backscroll.integrations.langgraph import BackscrollSaver
from backscroll.store.schema import MIGRATIONS
from formats.make import THREAD, graph
from kit import rules

HERE = Path(__file__).parent


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def expected(request, store):
    Path(store).write_bytes(gzip.decompress((HERE / f"{request.param}.db.gz").read_bytes()))
    return json.loads(gzip.decompress((HERE / f"{request.param}.json.gz").read_bytes()))


def test_conversations_open_and_send_what_they_sent(wire, expected, open_chat):
    chat, request = open_chat(wire, window=6_000), expected[wire]["request"]
    assert chat.history() == request[rules.items_key(wire)]
    assert dict(chat.state) == {"plan": ["ship"]}
    assert "code E4012" in chat.run_tool("history_search", {"query": "E4012"})
    assert any(chat.run_tool("history_read", {"ref": f"s{n}"}).endswith("Read files.") for n in (1, 2, 3))
    assert chat.prepare(request) == expected[wire]["sent"]


def test_checkpoints_open(expected, store):
    with BackscrollSaver(store) as saver:
        messages = graph(saver).invoke({"messages": [("user", "Three.")]}, THREAD)["messages"]
    assert [message.content for message in messages[::2]] == ["One.", "Two.", "Three."]
