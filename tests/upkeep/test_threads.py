"""Clean-up and `verify` cover a graph's checkpoints."""

import contextlib
import operator
from typing import Annotated

import pytest
from langgraph.graph import START, StateGraph

from backscroll.integrations.langgraph import BackscrollSaver
from backscroll.upkeep import lifecycle
from kit.stores import age, cli, names, query, run


class Graph:
    def __init__(self, saver):
        builder = StateGraph(Annotated[list, operator.add])
        self._graph = builder.add_node("work", lambda _: ["done"]).add_edge(START, "work").compile(saver)

    def run(self, thread):
        self._graph.invoke([f"{thread} " * 500], {"configurable": {"thread_id": thread}})

    def holds(self, *threads):
        return [each for each in threads if self._graph.get_state({"configurable": {"thread_id": each}}).values]


@pytest.fixture
def graph(any_store):
    with contextlib.closing(BackscrollSaver(any_store)) as saver:
        yield Graph(saver)


def age_threads(location):
    query(location, "UPDATE backscroll_threads SET updated = updated - 900000")


def test_rm_takes_the_thread_of_the_same_id_or_a_thread_alone(graph, any_store):
    for thread in ("both", "alone", "kept"):
        graph.run(thread)
    run(any_store, "both")
    cli("rm", "both", "alone", "--store", any_store)
    assert (graph.holds("both", "alone", "kept"), names(any_store)) == (["kept"], [])
    cli("verify", "--store", any_store)


def test_a_thread_and_its_conversation_age_together(graph, any_store):
    for name in ("old", "talking", "stepping"):
        run(any_store, name)
        graph.run(name)
        age(any_store, name, 0 if name == "talking" else 9)
    age_threads(any_store)
    graph.run("stepping")
    cli("gc", "--older-than", "1w", "--store", any_store)
    assert graph.holds("old", "stepping", "talking") == names(any_store) == ["stepping", "talking"]


def test_a_thread_outlives_a_temporary_conversation(graph, any_store):
    for name in ("closed", "crashed"):
        graph.run(name)
        run(any_store, name, temporary=name == "closed")
    query(any_store, "UPDATE backscroll_conversations SET temporary = 1, updated = 0")
    age_threads(any_store)
    cli("gc", "--store", any_store)
    assert (graph.holds("closed", "crashed"), names(any_store)) == (["closed", "crashed"], [])


def test_a_thread_that_is_resumed_during_gc_stays_with_its_conversation(graph, any_store, monkeypatch):
    run(any_store, "job")
    graph.run("job")
    age(any_store, "job", 9)
    age_threads(any_store)
    find = lifecycle.mirrored
    monkeypatch.setattr(lifecycle, "mirrored", lambda *given: graph.run("job") or find(*given))
    cli("gc", "--older-than", "1w", "--store", any_store)
    assert graph.holds("job") == names(any_store) == ["job"]


def test_unreachable_chunks_are_collected_and_missing_ones_reported(graph, any_store):
    graph.run("job")
    query(
        any_store, "INSERT INTO backscroll_pieces SELECT id, ?, ?, ? FROM backscroll_threads", b"x" * 16, b"", b"lost"
    )
    dry, real = (cli("gc", *more, "--store", any_store, "--json").json for more in (["--dry-run"], []))
    assert dry["unreachable_bytes"] == real["unreachable_bytes"] == 4
    assert dry["held"] == real["held"]
    assert graph.holds("job")
    query(any_store, "DELETE FROM backscroll_pieces")
    assert "thread 'job'" in cli("verify", "--store", any_store, code=1).out
