"""A small graph whose every id is fixed, so that two savers' states can be compared exactly.

As a program it forks the processes that test_crash.py kills, so that LangGraph is imported only once. Each line of
input holds the arguments of `run_until_killed`, and each line of output an exit code.
"""

import contextlib
import json
import multiprocessing
import operator
import os
import signal
import sys
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.types import Overwrite, Send, interrupt

from backscroll.integrations.langgraph import BackscrollSaver


@contextlib.contextmanager
def stock_saver(path):
    with SqliteSaver.from_conn_string(path) as saver:
        saver.conn.execute("PRAGMA synchronous = OFF")  # No test cuts the power.
        yield saver


SAVERS = {"stock": stock_saver, "ours": BackscrollSaver}


def add_batches(state, writes):
    for write in writes:
        state = add_messages(state or [], write)
    return state


CHANNELS = {"plain": add_messages, "delta": DeltaChannel(add_batches, snapshot_frequency=7)}


def said(name, text="Some words. "):
    return AIMessage(f"{name}: {text * 60}", id=name)


def build(saver, channel, on_step=lambda number: None):
    """Each step carries out the next order in `todo`."""

    class State(TypedDict):
        messages: Annotated[list, CHANNELS[channel]]
        todo: list
        done: Annotated[list, operator.add]

    def act(state):
        (order, name), *rest = state["todo"]
        on_step(len(state["done"]))
        return {"todo": rest, "done": [[order, name]], "messages": carry_out(order, name, state["messages"])}

    def route(state):
        order, name = state["done"][-1]
        if order == "spread":
            return [Send("worker", {"messages": state["messages"], "name": f"{name}{n}"}) for n in range(3)]
        return "inner" if order == "delegate" else onward(state)

    def onward(state):
        return "act" if state["todo"] else END

    class Inner(TypedDict):
        messages: Annotated[list, CHANNELS[channel]]

    inner = StateGraph(Inner)
    inner.add_node("note", lambda state: {"messages": [said(f"inner{len(state['messages'])}")]})
    inner.add_node("ask", lambda state: {"messages": [said(f"asked{len(state['messages'])}", interrupt("inner?"))]})
    inner.add_edge(START, "note").add_edge("note", "ask")

    graph = StateGraph(State)
    graph.add_node("act", act).add_node("inner", inner.compile()).add_node("join", lambda state: None)
    graph.add_node("worker", lambda sent: {"messages": [said(sent["name"], f"saw {len(sent['messages'])} ")]})
    graph.add_edge(START, "act").add_edge("worker", "join").add_edge("inner", "join")
    graph.add_conditional_edges("act", route).add_conditional_edges("join", onward)
    return graph.compile(checkpointer=saver)


def carry_out(order, name, messages):
    match order:
        case "replace":
            return [said(name, "Other words. ")]
        case "edit":
            (message,) = [message for message in messages if message.id == name]
            message.additional_kwargs.setdefault("notes", []).append("seen")
            return [message]
        case "remove":
            return [RemoveMessage(name)]
        case "clear":
            return [RemoveMessage(REMOVE_ALL_MESSAGES), said(name)]
        case "overwrite":
            return Overwrite([*messages[-2:], said(name)])
        case "ask":
            return [said(name, interrupt("first?") + interrupt("second?"))]
    return [said(name)]


def says(count, prefix="m"):
    return [["say", f"{prefix}{number}"] for number in range(count)]


def thread(name="thread", **more):
    return {"configurable": {"thread_id": name}, "recursion_limit": 10_000} | more


def essence(snapshot):
    """Without the ids and times, which differ from run to run."""
    tasks = [(task.name, [each.value for each in task.interrupts], task.result) for task in snapshot.tasks]
    metadata = {key: value for key, value in snapshot.metadata.items() if key != "parents"}
    return snapshot.values, snapshot.next, metadata, tasks


def history(graph, config):
    snapshots = list(graph.get_state_history(config))
    places = {each.config["configurable"]["checkpoint_id"]: place for place, each in enumerate(snapshots)}
    parents = [
        each.parent_config and places.get(each.parent_config["configurable"]["checkpoint_id"]) for each in snapshots
    ]
    return list(zip(map(essence, snapshots), parents, strict=True))


def run_until_killed(name, store, channel, steps, fatal_step, moment):
    from backscroll.store.checkpoints.thread import Thread

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def on_step(number):
        if number == fatal_step and moment == "node":
            die()
        elif number == fatal_step:
            # Its chunks are in, and the transaction is open.
            setattr(Thread, moment, die)

    with SAVERS[name](store) as saver:
        build(saver, channel, on_step).invoke({"todo": says(steps)}, thread(), durability="sync")


if __name__ == "__main__":
    for line in sys.stdin:
        child = multiprocessing.get_context("fork").Process(target=run_until_killed, args=json.loads(line), daemon=True)
        child.start()
        child.join(120)
        print(child.exitcode, flush=True)
