"""Writes the sample store of a new format. Run it once, at that format's release, and never for an older one.

PYTHONPATH=tests python tests/formats/make.py tests/formats/1
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from backscroll import Conversation, Policy
from backscroll.integrations.langgraph import BackscrollSaver
from kit import histories as h
from kit.histories import Agent

THREAD = {"configurable": {"thread_id": "graph"}}


def graph(saver):
    builder = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [AIMessage("Noted.")]})
    return builder.add_edge(START, "reply").compile(checkpointer=saver)


def conversation(store, wire):
    chat = Conversation(
        wire, store=store, window=6_000, policy=Policy(summary="wait"), summarizer=lambda _: "Read files."
    )
    agent = Agent(chat, wire, 5_000).work(1, "the old branch")
    agent.send()
    del agent.items[1:]
    agent.work(1, "code E4012\n" + "fine\n" * 9_000).hear([h.image(wire, h.png(8, 8, 1_500))])
    chat.pin("Never touch the auth schema.")
    agent.work(12, "the same words again " * 90, thinking=True)
    chat.state["plan"] = ["ship"]
    agent.work(1).send()
    chat.close()
    return {"request": agent.request, "sent": agent.provider.requests[-1]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.db")
        expected = {wire: conversation(path, wire) for wire in h.WIRES}
        with BackscrollSaver(path) as saver:
            for words in ("One.", "Two."):
                graph(saver).invoke({"messages": [("user", words)]}, THREAD)
        Path(f"{sys.argv[1]}.db.gz").write_bytes(gzip.compress(path.read_bytes()))
        Path(f"{sys.argv[1]}.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))
