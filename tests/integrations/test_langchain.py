import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from integrations.apps import LangChain
from integrations.scripts import NEEDLE, RULE, TASK, call, fetch, last_text, play, reading, recalling, say, working
from kit import rules
from kit.histories import calls, filler, png


def spy(seen):
    @wrap_model_call
    def watch(request, handler):
        seen.append(request)
        return handler(request)

    return watch


def test_untouched_messages_are_the_states_own_objects(open_app):
    seen = []
    app = open_app(LangChain, "responses", agent={"middleware": [spy(seen)]})
    play(app.provider, working("responses", 8, size=10_000, thinking=True))
    app.run(TASK)
    last = seen[-1]
    assert len(last.messages) < len(last.state["messages"])
    assert all(sent is own for sent, own in zip(last.messages[-2:], last.state["messages"][-2:], strict=True))
    reasoning, made, _ = app.provider.requests[-1]["input"][-3:]
    assert (reasoning["encrypted_content"], reasoning["id"]) == ("x", f"rs_{made['call_id']}")


def test_shortened_arguments_reach_the_provider(open_app, wire):
    def moves():
        yield call(wire, "fetch", page=1, size=10, note=filler(90_000))
        yield say(wire, "Done.")

    app = open_app(LangChain, wire)
    play(app.provider, moves())
    assert app.run(TASK).answer == "Done."
    assert app.provider.overflows == 0
    assert app.state["messages"][1].tool_calls[0]["args"]["note"] == filler(90_000)


def test_a_broken_history_is_mended_in_the_request_alone(open_app, wire):
    history = [
        HumanMessage(TASK),
        ToolMessage("a result without a call", tool_call_id="lost"),
        AIMessage("", invalid_tool_calls=[{"id": "bad", "name": "fetch", "args": '{"page": ', "error": None}]),
        ToolMessage("could not parse", tool_call_id="bad"),
        AIMessage("", tool_calls=[{"id": name, "name": "fetch", "args": {"page": 1}} for name in ("a", "b")]),
        ToolMessage("only b came back", tool_call_id="b"),
        HumanMessage("Go on."),
    ]
    app = open_app(LangChain, wire)
    state = app.agent.invoke({"messages": history})
    assert state["messages"][:-1] == history
    for words in ("a result without a call", "malformed_arguments", "cancelled", "only b came back"):
        assert words in app.provider.last_text


def test_results_in_anthropics_own_spelling_are_paired(open_app):
    result = {"type": "tool_result", "tool_use_id": "a", "content": filler(90_000)}
    history = [HumanMessage(TASK), *calls("anthropic", ("a", "fetch", {})), HumanMessage([result, "And hurry."])]
    app = open_app(LangChain, "anthropic")
    app.agent.invoke({"messages": history})
    assert "And hurry." in app.provider.last_text
    assert "cancelled" not in app.provider.last_text


def test_system_messages_in_the_state_outlast_a_compaction(open_app):
    app = open_app(LangChain)
    play(app.provider, working("chat", 8, size=10_000))
    app.agent.invoke({"messages": [SystemMessage("Be brief."), HumanMessage(TASK), SystemMessage("Use metric.")]})
    said = [each["content"] for each in app.provider.requests[-1]["messages"] if each["role"] == "system"]
    assert said == ["You are a careful agent.", "Be brief.", "Use metric."]
    assert app.provider.cache_breaks


def test_a_history_that_was_cut_to_its_last_round_keeps_its_rules_and_its_recall(open_app):
    app, config = open_app(LangChain, agent={"checkpointer": InMemorySaver()}), {"configurable": {"thread_id": "t1"}}
    play(app.provider, working("chat", 8, size=10_000))
    last_round = app.agent.invoke({"messages": TASK}, config)["messages"][-3:]
    play(app.provider, recalling("chat"))
    shorter = [HumanMessage("Go on."), *last_round, HumanMessage("The code?")]
    state = app.agent.invoke({"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *shorter]}, config)
    assert state["messages"][-1].text == NEEDLE
    assert RULE in app.provider.last_text


def test_fitted_messages_that_are_put_back_in_the_state_are_recognised(open_app):
    seen, config = [], {"configurable": {"thread_id": "t1"}}
    app = open_app(LangChain, agent={"checkpointer": InMemorySaver(), "middleware": [spy(seen)]})
    play(app.provider, working("chat", 8, size=10_000))
    state = app.agent.invoke({"messages": TASK}, config)
    before = app.provider.requests[-1]["messages"]
    play(app.provider, recalling("chat"))
    fitted = [*seen[-1].messages, state["messages"][-1], HumanMessage("The code?")]
    state = app.agent.invoke({"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *fitted]}, config)
    assert state["messages"][-1].text == NEEDLE
    assert app.provider.requests[-3]["messages"][: len(before)] == before


def test_an_image_that_left_comes_back_as_an_image(open_app):
    data = png(800, 600, padding=5_000)

    def moves():
        body = yield from reading("anthropic", 8, size=10_000)
        assert data not in json.dumps(body)
        yield call("anthropic", "history_read", ref="m1.2")
        yield say("anthropic", "Done.")

    app = open_app(LangChain, "anthropic")
    play(app.provider, moves())
    app.run([{"type": "text", "text": TASK}, {"type": "image", "base64": data, "mime_type": "image/png"}])
    assert app.provider.requests[-1]["messages"][-1]["content"][0]["content"][1]["source"]["data"] == data


def test_status_reaches_the_custom_stream_and_other_channels_are_untouched(open_app):
    class State(AgentState):
        plan: list

    app = open_app(LangChain, agent={"state_schema": State})
    play(app.provider, working("chat", 8, size=10_000))
    chunks = list(app.agent.stream({"messages": TASK, "plan": ["read"]}, stream_mode=["custom", "values"]))
    statuses = [chunk for mode, chunk in chunks if mode == "custom"]
    assert {each["type"] for each in statuses} == {"context.status"}
    assert len(statuses) >= 9
    assert any(each["compact_layer"] for each in statuses)
    assert chunks[-1][1] | {"messages": None} == {"messages": None, "plan": ["read"]}


def test_the_window_comes_from_the_models_profile(open_app, events):
    open_app(LangChain, window=None, model={"profile": {"max_input_tokens": 9_000}}).run(TASK)
    assert events.of("context.status")[0]["budget"] == 8_000


def test_chat_anthropics_default_allowance_does_not_use_up_the_window(open_app, events):
    app = open_app(LangChain, "anthropic", model={"max_tokens": None, "streaming": True})
    app.provider.window = 200_000
    assert app.run(TASK).answer == "ok"
    assert events.of("context.status")[0]["budget"] == 16_000 - 4_096


def test_deferred_tools_take_no_room(open_app):
    app = open_app(LangChain, "anthropic")
    app.provider.window = 200_000  # It counts them.
    large = {"description": filler(90_000)}
    tools = [
        tool("own", **large, extras={"defer_loading": True})(fetch),
        {"name": "raw", **large, "input_schema": {"type": "object"}, "defer_loading": True},
    ]
    create_agent(app.model("anthropic"), tools, middleware=[app.adapter]).invoke({"messages": TASK})
    assert {each["name"] for each in app.provider.requests[0]["tools"] if each.get("defer_loading")} == {"own", "raw"}


def test_a_thread_keeps_its_pins_when_the_model_changes(open_app, store):
    first, second = (open_app(LangChain, wire, store=store) for wire in ("anthropic", "chat"))
    play(first.provider, working("anthropic", 2))
    first.run(TASK, "t1")
    first.adapter.conversation("t1").pin("Answer in French.")
    second.saver = first.saver
    second.run("Go on.", "t1")
    assert "Answer in French." in second.provider.last_text
    assert "cache_control" not in json.dumps(second.provider.requests[-1])


def test_content_replaced_in_place_is_seen(open_app):
    def moves():
        yield from reading("chat", 2)
        seen[-1].state["messages"][2].content = filler(90_000)
        yield from working("chat", 1)

    seen = []
    app = open_app(LangChain, agent={"middleware": [spy(seen)]})
    play(app.provider, moves())
    app.run(TASK)
    assert app.provider.overflows == 0


def test_concurrent_runs_recall_only_their_own_history(open_app):
    def script(body):
        if body["messages"][-1]["role"] == "user":
            return call("chat", "history_search", query="my word is")
        return say("chat", last_text(body))

    app = open_app(LangChain)
    app.provider.script = script
    words = [f"word{n}x" for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        states = list(pool.map(lambda word: app.agent.invoke({"messages": f"my word is {word}"}), words))
    assert [[word for word in words if word in state["messages"][-1].text] for state in states] == [[w] for w in words]


@pytest.mark.parametrize("thread", [7, "t1"])
def test_an_agent_that_is_a_graphs_node_keeps_one_conversation(open_app, events, thread):
    app = open_app(LangChain)
    graph = StateGraph(MessagesState).add_node("reader", app.agent).add_edge(START, "reader")
    graph = graph.compile(checkpointer=InMemorySaver())
    play(app.provider, working("chat", 2))
    graph.invoke({"messages": TASK}, {"configurable": {"thread_id": thread}})
    app.provider.script = None
    graph.invoke({"messages": "Go on."}, {"configurable": {"thread_id": thread}})
    (name,) = {event["conversation"] for event in events.of("context.status")}
    assert name.startswith(f"{thread}/reader-")
    assert NEEDLE in rules.text_of(app.adapter.conversation(name).history())
    assert fetch(2) in app.provider.last_text
