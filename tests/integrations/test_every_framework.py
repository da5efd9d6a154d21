"""What holds in all four frameworks."""

import gc
import re

import pytest

from backscroll import Policy, SettingsError
from backscroll.integrations import message_map
from backscroll.integrations.adapter import NO_MESSAGES
from backscroll.integrations.openai_agents import runs
from backscroll.wire.typed import TypedWire
from integrations.apps import FRAMEWORKS, DeepAgents, LangChain, OpenAIAgents, PydanticAI
from integrations.scripts import (
    NEEDLE,
    RULE,
    TASK,
    call,
    last_text,
    play,
    reading_then_recalling,
    recalling,
    say,
    working,
)
from kit.provider import ProviderError

every_framework = pytest.mark.parametrize("kind", FRAMEWORKS)
every_adapter = pytest.mark.parametrize("kind", [LangChain, OpenAIAgents, PydanticAI])


def conversations(events):
    return {event["conversation"] for event in events.of("context.status")}


@pytest.mark.parametrize(
    ("kind", "wire", "mode"),
    [
        (LangChain, "chat", "sync"),
        (LangChain, "responses", "async"),
        (LangChain, "anthropic", "stream"),
        (DeepAgents, "chat", "stream"),
        (OpenAIAgents, "chat", "sync"),
        (OpenAIAgents, "chat", "stream"),
        (OpenAIAgents, "responses", "async"),
        (OpenAIAgents, "responses", "stream"),
        (PydanticAI, "responses", "sync"),
        (PydanticAI, "anthropic", "async"),
        (PydanticAI, "chat", "stream"),
        (PydanticAI, "responses", "stream"),
    ],
)
def test_an_overflow_is_retried_and_usage_is_learned(open_app, events, kind, wire, mode):
    app = open_app(kind, wire, window=60_000)
    play(app.provider, reading_then_recalling(wire, 8, size=12_000))
    outcome = app.run(TASK, mode=mode)
    assert outcome.answer == NEEDLE
    assert outcome.streamed == (NEEDLE if mode == "stream" else "")
    assert (app.provider.overflows, len(events.of("overflow")), app.provider.invalid) == (1, 1, [])
    assert [event["input_tokens"] for event in events.of("usage")] == app.provider.sizes


@every_adapter
def test_other_errors_reach_the_caller_without_a_retry(open_app, kind):
    def refuse(_):
        raise ProviderError("no such deployment")

    app = open_app(kind)
    app.provider.script = refuse
    with pytest.raises(Exception, match="no such deployment"):
        app.run(TASK)
    assert len(app.provider.requests) == 1


@every_framework
def test_a_thread_goes_on_after_a_restart(open_app, store, events, kind):
    first = open_app(kind, store=store)
    first.adapter.conversation("t1").pin("Answer in French.")
    play(first.provider, working(first.wire, 7, size=12_000))
    first.run(TASK, "t1")
    before, breaks = first.adapter.conversation("t1").history(), first.provider.cache_breaks

    second = open_app(kind, store=store)
    for name in ("saver", "sessions", "histories"):  # The framework's own storage.
        setattr(second, name, getattr(first, name, None))
    play(second.provider, recalling(second.wire))
    assert second.run("What was the code?", "t1").answer == NEEDLE
    assert second.adapter.conversation("t1").history()[: len(before)] == before
    assert second.provider.cache_breaks <= breaks + 1
    assert "Answer in French." in second.provider.last_text
    assert conversations(events) == {"t1"}


@every_framework
def test_runs_without_a_thread_are_apart_although_they_start_alike(open_app, events, kind):
    app = open_app(kind)
    play(app.provider, working(app.wire, 3))
    app.run(TASK)
    play(app.provider, recalling(app.wire))
    assert app.run(TASK).answer == "not found"
    assert len(conversations(events)) == 2


@every_adapter
def test_an_agent_can_start_from_its_instructions_alone(open_app, kind):
    app = open_app(kind, "chat", pins=[RULE])
    play(app.provider, reading_then_recalling("chat", 1, first=2))
    assert app.run(None if kind is PydanticAI else []).answer == NEEDLE
    assert all(RULE in str(request) and NO_MESSAGES not in str(request) for request in app.provider.requests)


@every_adapter
def test_the_model_can_compact_and_pin(open_app, events, kind):
    def moves(wire):
        yield call(wire, "pin_note", note="The cache is the suspect.")
        for page in range(4):
            yield call(wire, "fetch", page=page, size=8_000)
        yield call(wire, "compact_conversation", focus="the cache")
        yield say(wire, "Done.")

    app = open_app(kind, include=["pin_note", "compact_conversation"])
    play(app.provider, moves(app.wire))
    app.run(TASK)
    assert {event["trigger"] for event in events if event.get("leaving")} == {"model"}
    assert "The cache is the suspect." in app.provider.last_text


@every_adapter
def test_a_wrong_call_to_a_history_tool_is_answered(open_app, kind):
    def moves(wire):
        body = yield call(wire, "history_read", ref=12, colour="red")
        yield say(wire, last_text(body))

    app = open_app(kind)
    play(app.provider, moves(app.wire))
    assert app.run(TASK).answer.startswith("Error")


@every_adapter
def test_the_frameworks_own_model_summarises_out_of_the_callers_sight(open_app, events, kind):
    app = open_app(kind, summarizer=kind.model(model="writer"), policy=Policy(summary="wait"))
    play(app.provider, working(app.wire, 8, size=10_000))
    act = app.provider.script
    summary = "The agent read pages of logs about the cache and the worker, and found no cause yet."
    app.provider.script = lambda body: say(app.wire, summary) if body["model"] == "writer" else act(body)
    outcome = app.run(TASK, mode="stream")
    assert events.of("summary.written")
    assert outcome.streamed == "Done."
    assert summary in app.provider.last_text


@every_framework
def test_each_message_is_converted_and_hashed_once(open_app, monkeypatch, kind):
    counts = {"_Converted": 0, "quick_identity": 0}

    def count(module, name):
        def counted(*arguments):
            counts[name] += 1
            return real(*arguments)

        real = getattr(module, name)
        monkeypatch.setattr(module, name, counted)

    count(message_map, "_Converted")
    count(TypedWire, "quick_identity")
    app = open_app(kind)
    play(app.provider, working(app.wire, 20, size=300))
    app.run(TASK)
    # Going over the whole history at each step would make these about 400.
    assert counts["_Converted"] <= 45
    assert 0 < counts["quick_identity"] <= 45 + 21  # Each of the 21 replies is also hashed when it arrives.


@every_adapter
def test_a_finished_run_leaves_no_messages_in_the_adapter(open_app, kind):
    app = open_app(kind)
    for thread in range(4):
        app.run(TASK, f"t{thread}")
    gc.collect()
    assert sum(type(each) in (message_map.MessageMap, runs.History) for each in gc.get_objects()) <= 1


@every_adapter
@pytest.mark.parametrize(
    ("option", "words"), [({"windw": 1}, "unknown option 'windw'"), ({"include": ["pin"]}, "unknown tool 'pin'")]
)
def test_a_wrong_option_is_named(open_app, kind, option, words):
    with pytest.raises(SettingsError, match=re.escape(words)):
        open_app(kind, **option)
