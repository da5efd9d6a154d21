"""Backscroll as the store of a conversation: `add`, and requests that bring no history."""

import asyncio
import contextlib
import threading
from datetime import UTC, datetime

import pytest

from backscroll import Conversation, InvalidRequestError, Store, StoreError
from backscroll.store.base import Database
from kit import histories as h
from kit import models, rules
from kit.provider import Provider
from kit.server import _EVENTS
from kit.stores import query

OPTIONS = {
    "chat": {"model": "scripted", "max_tokens": 500},
    "responses": {"model": "scripted", "max_output_tokens": 500},
    "anthropic": {"model": "claude-scripted", "max_tokens": 500},
}


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
def test_each_request_opens_the_conversation_anew(wire, stream, any_store):
    provider = Provider(wire, 5_000)

    def send(body):
        response = provider(body)
        return iter(_EVENTS[wire](response, body)) if stream else response

    for number in range(14):
        with Conversation("c", store=any_store, window=5_000) as chat:
            chat.add(h.user(f"Question {number}. " + "Answer in French. " * (not number)))
            provider.script = lambda _, n=number: models.turn(wire, "Looking.", (f"c{n}", "read_file", {"path": "a"}))
            list(chat.call(send, OPTIONS[wire]))
            chat.add(*h.results(wire, (f"c{number}", h.filler(2_000, number))))
            provider.script = lambda _, n=number: models.turn(wire, f"Answer {n}.")
            list(chat.call(send, OPTIONS[wire]))
            history = rules.text_of(chat.history())
    assert (provider.invalid, provider.overflows) == ([], 0)
    assert "Answer in French." in provider.last_text
    assert all(f"Answer {number}." in history for number in range(14))
    assert 0 < provider.cache_breaks < 8


def test_a_system_message_alone_stands_before_the_stored_history(open_chat):
    chat, system = open_chat(), {"role": "system", "content": "Be brief."}
    assert chat.prepare({"model": "m", "messages": [system]})["messages"] == [system]
    chat = open_chat("held")
    chat.add(h.user("Hi"))
    assert chat.prepare({"model": "m", "messages": [system]})["messages"] == [system, h.user("Hi")]


def test_two_requests_at_once_lose_neither_turn(any_store):
    both_added, seen = threading.Barrier(2), []

    def request(name):
        with Conversation("c", store=any_store) as chat:
            chat.add(h.user(f"from {name}"))
            both_added.wait()
            chat.call(lambda body: seen.append(body["messages"][-1]["role"]) or f"to {name}", {"model": "m"})

    threads = [threading.Thread(target=request, args=(name,)) for name in "ab"]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    with Conversation("c", store=any_store) as chat:
        assert sorted(item["content"] for item in chat.history()) == ["from a", "from b", "to a", "to b"]
    assert seen == ["user", "user"]


def test_a_turn_that_another_reply_overtook_still_gets_its_own(open_chat):
    first, second = open_chat(), open_chat()
    first.add(h.user("a"))
    second.add(h.user("b"))
    first.call(lambda _: "to a", {"model": "m"})
    assert second.prepare({"model": "m"})["messages"] == [h.user("a"), h.user("b")]
    second.add(h.reply("chat", "to b"))
    assert [item["content"] for item in open_chat().history()] == ["a", "b", "to a", "to b"]


def test_a_stream_that_is_closed_early_keeps_the_text_that_was_seen(open_chat):
    chat = open_chat()
    chat.add(h.user("Hi"))
    call = {"index": 0, "id": "c", "function": {"name": "run", "arguments": '{"a'}}
    chunks = [{"choices": [{"delta": delta}]} for delta in ({"content": "Hel"}, {"tool_calls": [call]}, {})]
    with chat.call(lambda _: iter(chunks), {"model": "m"}) as stream:
        next(stream), next(stream)
    assert chat.history()[1:] == [{"role": "assistant", "content": "Hel"}]


def words(*texts):
    return [{"choices": [{"delta": {"content": text}}]} for text in texts]


def test_closing_the_conversation_keeps_the_text_of_a_stream_that_was_left_open(open_chat):
    with open_chat() as chat:
        chat.add(h.user("Hi"))
        next(stream := chat.call(lambda _: iter(words("Hel", "lo")), {"model": "m"}))
    with pytest.raises(StoreError, match="read the stream first"):
        next(stream)
    stream.close()
    assert open_chat().history()[1:] == [{"role": "assistant", "content": "Hel"}]


@pytest.mark.parametrize("raises", [False, True], ids=["event", "exception"])
def test_a_stream_that_fails_midway_stores_nothing_so_it_can_be_asked_again(open_chat, raises):
    def send(_):
        yield from words("Hel")
        if raises:
            raise ConnectionError
        yield {"error": {"message": "overloaded"}}

    with open_chat() as chat:
        chat.add(h.user("Hi"))
        with contextlib.suppress(ConnectionError), chat.call(send, {"model": "m"}) as stream:
            list(stream)
    assert open_chat().history() == [h.user("Hi")]


@pytest.mark.parametrize("event", ["Hello", {"type": "content_block_delta", "delta": {"text": "Hello"}}])
def test_a_stream_that_cannot_be_read_is_not_lost_in_silence(open_chat, event):
    (chat := open_chat()).add(h.user("Hi"))
    with pytest.raises(InvalidRequestError, match="could not be added"):
        list(chat.call(lambda _: iter([event]), {"model": "m"}))


def test_a_reply_does_not_bring_back_an_owner_who_was_deleted_meanwhile(any_store):
    with Conversation("c", store=any_store, owner="ann") as chat, Store(any_store) as store:
        chat.add(h.user("Where do I live?"))
        assert chat.call(lambda _: store.delete(owner="ann") or "At 4 Elm Road.", {"model": "m"}) == "At 4 Elm Road."
        assert store.conversations() == []


def test_add_takes_a_whole_response_and_a_date(open_chat, store):
    chat, then = open_chat(), datetime(2024, 5, 8, tzinfo=UTC)
    chat.add(h.user("Where is the key?"), Provider("chat")({"messages": [h.user("x")]}), at=then)
    assert chat.history() == [h.user("Where is the key?"), {"role": "assistant", "content": "ok"}]
    with Store(store) as opened:
        assert [hit.time for hit in opened.search("key")] == [then]


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda chat: chat.add("Hi"), "must be an object"),
        (lambda chat: chat.add(h.user("fine"), {"role": "robot", "content": "x"}), "role is 'robot'"),
        (lambda chat: chat.add(h.user("Hi"), at="soon"), "at must be a date"),
        (lambda chat: chat.prepare({"model": "m"}), "missing or empty"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(open_chat, act, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        act(chat := open_chat())
    assert chat.history() == []


def test_the_async_forms_stay_off_the_event_loop(store, monkeypatch):
    threads, find = set(), Database.find
    monkeypatch.setattr(Database, "find", lambda *given: threads.add(threading.current_thread()) or find(*given))

    async def chunks(_):
        yield {"choices": [{"delta": {"content": "Hello."}, "finish_reason": "stop"}]}

    async def run():
        async with await Conversation.aopen("c", store=store, owner="u") as chat:
            await chat.apin("Be brief.")
            await chat.aadd(h.user("Hi"))
            assert "Be brief." in str(await chat.aprepare({"model": "m"}))
            assert len([chunk async for chunk in await chat.acall(chunks, {"model": "m"})]) == 1
            return await chat.ahistory(), await chat.arun_tool("history_search", {"query": "Hello"})

    history, found = asyncio.run(run())
    assert (len(history), "Hello." in found) == (2, True)
    assert threads
    assert threading.main_thread() not in threads


@pytest.mark.parametrize("snapshot", ["sound", "damaged"])
def test_a_long_conversation_opens_from_its_snapshot(any_store, monkeypatch, snapshot):
    with Conversation("c", store=any_store, window=5_000) as chat:
        chat.prepare({"model": "m", "messages": [h.user("First."), h.reply("chat", "Old.")]})
        chat.prepare({"model": "m", "messages": [h.user("First."), h.reply("chat", "New.")]})
        chat.add(*(item for n in range(400) for item in (h.user(f"Say {n}."), h.reply("chat", str(n)))), h.user("Go."))
        chat.pin("Be brief.")
        sent, history = chat.prepare({"model": "m"}), chat.history()
    if snapshot == "damaged":
        query(any_store, "UPDATE backscroll_snapshots SET data = ?", b"junk")
    read, records = [], Database.records
    monkeypatch.setattr(Database, "records", lambda *given: read.extend(found := records(*given)) or found)
    with Conversation("c", store=any_store, window=5_000) as chat:
        assert (chat.history(), len(read) < 20) == (history, snapshot == "sound")
        assert chat.prepare({"model": "m"}) == sent


def test_bytes_from_the_store_reach_boto3_as_bytes(open_chat):
    picture = {"role": "user", "content": [{"image": {"format": "png", "source": {"bytes": b"\x89PNG" * 400}}}]}
    open_chat().add(picture)
    assert open_chat().prepare({"modelId": "m"})["messages"] == [picture]


def stored_from(chat, *deltas):
    chunks = [*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [{"finish_reason": "stop"}]}]
    chat.add(h.user("Hi"))
    list(chat.call(lambda _: iter(chunks), {"model": "m"}))
    return chat.history()[-1]


def test_streamed_calls_that_share_an_index_stay_apart(open_chat):
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    assert stored_from(open_chat(), *({"tool_calls": [call | {"index": 0}]} for call in calls))["tool_calls"] == calls


def test_a_stream_of_thinking_blocks_and_then_text(open_chat):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    reply = stored_from(open_chat(), {"content": [thought]}, {"content": "Hel"}, {"content": "lo"})
    assert reply["content"] == [thought, {"type": "text", "text": "Hello"}]
