"""`recall=True` and `serve --recall`, with the real SDKs of all six formats. The model is scripted."""

import asyncio
import itertools
import json
import re

import anthropic
import httpx2
import openai
import pydantic
import pytest

import backscroll
from backscroll import jsonio
from backscroll.engine.call.lookups import MOST_ROUNDS
from backscroll.proxy.app import Proxy
from backscroll.proxy.callers import Tenancy
from backscroll.wire import WIRES
from backscroll.wire.framing import Events, ServerSentEvents
from integrations.doors import SEARCH, WINDOW, connecting, doors, scripted, streaming
from kit import histories as h
from kit import models, other_formats, rules
from kit.models import ALL_WIRES, ask, said, turn
from kit.provider import ProviderError, text_of
from kit.stores import cli
from proxy import rig

RULE = "Never touch the auth schema."


@pytest.fixture
def connect(store, events):
    with connecting(store, events, True) as connect_:
        yield connect_


def as_text(items):
    return json.dumps(jsonio.plain(items, "items"))


@pytest.mark.parametrize(("door", "stream"), [("wrap", True), ("proxy", False)])
@pytest.mark.parametrize("wire", ALL_WIRES)
def test_an_evicted_fact_comes_back_with_no_tool_wired(connect, events, wire, door, stream):
    provider, new_client = connect(wire, door)
    client, items = new_client(), [said(wire, f"Port billing. {RULE}")]
    for number in range(22):
        result = h.filler(2_000, number) + "\nvault_pin 90417\n" * (number == 1) + h.filler(2_000, -number)
        scripted(provider, turn(wire, "", (f"c{number}", "read_file", {"path": f"{number}.py"})))
        items += [*ask(wire, client, items, stream), *models.answered(wire, f"c{number}", "read_file", result)]
    assert "90417" not in provider.last_text

    def look_it_up(body):
        found = re.search(r"vault_pin (\d+)", text_of(body).rpartition("[history search")[2][:999])
        return turn(wire, f"It is {found[1]}.") if found else turn(wire, "Let me check.", SEARCH)

    provider.script = look_it_up
    reply = ask(wire, client, items, stream)
    assert "It is 90417." in as_text(reply)
    assert ("history_search" in as_text(reply), "Let me check" in as_text(reply)) == (False, stream)

    provider.script = None
    ask(wire, new_client(), [*items, *reply, said(wire, "Thanks.")], stream)
    assert RULE in provider.last_text
    assert provider.last_text.index("Let me check.") < provider.last_text.index("It is 90417.")
    assert (provider.invalid, provider.overflows) == ([], 0)
    assert provider.cache_breaks == len(events.of("compaction.after")) > 2
    assert [event["tools"] for event in events.of("hidden_round")] == [["history_search"]]
    assert len({event["conversation"] for event in events}) == 1


@streaming
@pytest.mark.parametrize("wire", ALL_WIRES)
def test_a_reply_that_calls_our_tool_and_the_clients(connect, store, wire, stream):
    provider, client = connect(wire)
    scripted(provider, turn(wire, "Both.", SEARCH, ("c1", "read_file", {"path": "a.py"})), turn(wire, "Done."))
    reply = ask(wire, client(), items := [said(wire, "My vault_pin is 7.")], stream)
    assert ("read_file" in as_text(reply), "history_search" in as_text(reply)) == (True, False)
    ask(wire, client(), [*items, *reply, *models.answered(wire, "c1", "read_file", "x = 1")], stream)
    assert all(provider.last_text.count(text) == 1 for text in ("[history search: 1 found]", "x = 1", "Both."))
    assert (provider.invalid, provider.cache_breaks) == ([], 0)
    cli("verify", "--store", store)


@pytest.mark.parametrize("beside_ours", [False, True], ids=["after", "beside"])
@pytest.mark.parametrize(("arguments", "is_same"), [('{ "path":"a.py" }', True), ('{"path": "b.py"}', False)])
def test_a_reply_without_the_text_beside_its_calls_is_known_by_them(connect, beside_ours, arguments, is_same):
    provider, client = connect("chat")
    own = ("c1", "read_file", {"path": "a.py"})
    turns = [("Both.", SEARCH, own)] if beside_ours else [("", SEARCH), ("Now mine.", own)]
    scripted(provider, *(turn("chat", *each) for each in turns), turn("chat", "Done."))
    ask("chat", client(), items := [h.user("My vault_pin is 7.")], False)
    call = {"id": "c1", "type": "function", "function": {"name": "read_file", "arguments": arguments}}
    items += [{"role": "assistant", "content": None, "tool_calls": [call]}, *h.results("chat", ("c1", "x = 1"))]
    ask("chat", client(), items, False)
    assert ("[history search: 1 found]" in provider.last_text, provider.invalid) == (is_same, [])


@pytest.mark.parametrize("wire", ALL_WIRES)
def test_a_remark_that_has_streamed_is_followed_by_the_answer_and_sent_back_once(connect, wire):
    provider, new_client = connect(wire, "proxy")
    remark, client = "I will have to look that up. " * 9, new_client()
    scripted(provider, turn(wire, remark, SEARCH), turn(wire, "It is 7."), turn(wire, "Bye."))
    reply = ask(wire, client, items := [said(wire, "My vault_pin is 7.")], stream=True)
    assert as_text(reply).index(remark) < as_text(reply).index("It is 7.")
    ask(wire, client, [*items, *reply, said(wire, "Thanks.")], stream=True)
    assert (provider.last_text.count(remark), provider.last_text.count("It is 7.")) == (1, 1)
    assert (provider.invalid, provider.cache_breaks) == ([], 0)


@streaming
@pytest.mark.parametrize("wire", ALL_WIRES)
def test_a_model_that_never_stops_searching_still_answers(connect, wire, stream):
    provider, client = connect(wire)
    numbers = itertools.count()

    def search_if_offered(body):
        is_offered = "Search this conversation" in json.dumps(body)
        return turn(wire, "", (f"s{next(numbers)}", *SEARCH[1:])) if is_offered else turn(wire, "I do not know.")

    provider.script = search_if_offered
    reply = ask(wire, client(), [said(wire, "Hi")], stream)
    assert (len(provider.requests), "history_search" in as_text(reply)) == (MOST_ROUNDS + 2, False)
    assert ("I do not know." in as_text(reply), provider.invalid) == (True, [])


def test_a_gemini_stream_that_is_one_json_array(connect, monkeypatch):
    def as_array(response):
        events = Events(ServerSentEvents()).read(as_events(response)[1])
        return "application/json", json.dumps(events).encode()

    as_events = other_formats._gemini_stream
    monkeypatch.setattr(other_formats, "_gemini_stream", as_array)
    provider, client = connect("gemini")
    scripted(provider, turn("gemini", "", SEARCH), turn("gemini", "It is 7."))
    with rig.running(Proxy(client.url, {"store": ":memory:", "window": WINDOW}, recall=True)) as url:
        request = {"contents": [said("gemini", "My vault_pin is 7.")]}
        events = httpx2.post(f"{url}/v1beta/models/gemini-3-pro:streamGenerateContent", json=request).json()
    assert [event["candidates"][0]["content"]["parts"] for event in events] == [[{"text": "It is 7."}], [{"text": ""}]]


@streaming
def test_a_call_of_the_clients_that_has_no_id_reaches_it(connect, stream):
    provider, client = connect("chat", "proxy")
    scripted(provider, turn("chat", "", (None, "read_file", {})))
    reply = client().chat.completions.create(model="m", messages=[h.user("Hi")], max_tokens=99, stream=stream)
    assert "read_file" in as_text(reply)


def test_a_client_tool_with_one_of_our_names_stays_the_clients(connect):
    provider, client = connect("chat")
    scripted(provider, turn("chat", "", ("s1", "backscroll_history_search", {"query": "Hi"})), turn("chat", "", SEARCH))
    (message,) = ask("chat", client(), [h.user("Hi")], False, tool="history_search")
    assert [call.function.name for call in message.tool_calls] == ["history_search"]
    assert "[history search: 1 found]" in provider.last_text


def test_forced_tools_structured_output_and_raw_responses(connect):
    class Pin(pydantic.BaseModel):
        pin: int

    provider, new_client = connect("chat")
    api, request = new_client().chat.completions, {"model": "m", "messages": [h.user("Hi")], "max_tokens": 99}
    scripted(provider, *[turn("chat", "Wait.", SEARCH), turn("chat", '{"pin": 7}')] * 2)
    parsed = api.parse(**request, response_format=Pin)
    assert (parsed.choices[0].message.parsed, parsed.usage.prompt_tokens) == (Pin(pin=7), provider.sizes[-1])
    chunks = api.with_raw_response.create(**request, stream=True, response_format={"type": "json_object"}).parse()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == '{"pin": 7}'

    forced = {"type": "function", "function": {"name": "save"}}
    scripted(provider, turn("chat", "", ("c1", "save", {})))
    assert api.create(**request, tools=[forced], tool_choice=forced).choices[0].finish_reason == "tool_calls"
    assert provider.requests[-1]["tool_choice"] == forced
    provider.script = None
    api.create(**request, n=2)
    assert "tools" not in provider.requests[-1]


@doors
def test_a_client_that_hangs_up_or_meets_an_error_midway_can_ask_again(connect, door):
    provider, new_client = connect("chat", door)
    client, items = new_client(), [h.user("Hi")]
    scripted(provider, turn("chat", "", SEARCH), turn("chat", "Long. " * 99))
    with client.chat.completions.create(model="m", messages=items, max_tokens=99, stream=True) as stream:
        next(stream)

    def fail_after_the_lookup(body):
        if "[history search" in text_of(body):
            raise ProviderError("overloaded", 503)
        return turn("chat", "", ("s2", *SEARCH[1:]))

    provider.script = fail_after_the_lookup
    with pytest.raises(openai.InternalServerError, match="overloaded"):
        ask("chat", client, items, stream=True)
    provider.script = None
    ask("chat", client, [*items, *ask("chat", client, items, stream=True), h.user("Thanks.")], stream=True)
    assert (provider.invalid, "[history search" in provider.last_text) == ([], False)


@streaming
def test_async_clients(connect, store, stream):
    provider, client = connect("anthropic")
    scripted(provider, turn("anthropic", "Wait.", SEARCH), turn("anthropic", "It is 7."))

    async def run():
        plain = anthropic.AsyncAnthropic(base_url=client.url, api_key="dummy")
        async with backscroll.wrap(plain, recall=True, store=store) as wrapped:
            request = {"model": "m", "max_tokens": 99, "messages": [h.user("Hi")]}
            if not stream:
                return await wrapped.messages.create(**request)
            async with wrapped.messages.stream(**request) as events:
                return await events.get_final_message()

    message = asyncio.run(run())
    texts = [block.text for block in message.content if block.type == "text"]
    assert (texts, message.stop_reason) == (["Wait."] * stream + ["It is 7."], "end_turn")


def test_strangers_who_open_alike_do_not_get_each_others_lookups(connect):
    provider, client = connect("chat")
    api, histories = client(), {}
    for name in ("ann", "bob"):
        scripted(provider, turn("chat", "", (name, *SEARCH[1:])), turn("chat", f"Hello {name}."))
        histories[name] = [h.user("Hi"), *ask("chat", api, [h.user("Hi")], False), h.user(f"vault_pin {name}-secret")]
        histories[name] += [h.reply("chat", "Noted."), h.user("Repeat it.")]
    scripted(provider, turn("chat", "", SEARCH), turn("chat", "No."), turn("chat", "Bye."))
    reply = ask("chat", api, histories["ann"], False)
    ask("chat", api, [*histories["bob"], *reply, h.user("Well?")], False)
    assert "ann-secret" not in provider.last_text


def test_a_held_history_keeps_the_lookups(connect, open_chat):
    provider, client = connect("chat")
    scripted(provider, turn("chat", "", SEARCH), turn("chat", "It is 7."))
    (chat := open_chat(window=WINDOW)).add(h.user("My vault_pin is 7."))
    wrapped = backscroll.wrap(models.client_for("chat", client.url), chat, recall=True)
    assert ask("chat", wrapped, [], stream=False)[0].content == "It is 7."
    assert [item["role"] for item in chat.history()] == ["user", "assistant", "tool", "assistant"]


def test_the_proxys_owners_stay_within_their_tenant(connect, store):
    provider, client = connect("chat")
    proxy = Proxy(client.url, {"store": store, "window": WINDOW}, tenancy=Tenancy(owner_header="x-user"))
    with rig.running(proxy) as url:

        def say(key, user, id, text):
            headers = {"x-user": user, "x-backscroll-conversation": id}
            api = openai.OpenAI(base_url=url + "/v1", api_key=key, default_headers=headers)
            ask("chat", api, [h.user(text)], stream=False)
            return rules.text_of(provider.requests[-1]["messages"])

        say("one", "ann", "a", "I am allergic to walnuts.")
        assert "walnuts" in say("one", "ann", "b", "What am I allergic to?")
        assert "walnuts" not in say("one", "bob", "c", "What am I allergic to?")
        assert "walnuts" not in say("two", "ann", "d", "What am I allergic to?")
        with pytest.raises(openai.BadRequestError, match="another owner"):
            say("one", "bob", "a", "Hi")


def test_calls_that_arrive_in_fragments_are_told_apart_and_numbered_anew():
    def chunk(finish=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    def fragment(index, arguments, name=None):
        start = {"id": f"c{index}", "type": "function"} if name else {}
        return chunk(tool_calls=[{"index": index, **start, "function": {"name": name, "arguments": arguments}}])

    events = [chunk(role="assistant", content=""), fragment(0, "", "history_search"), fragment(1, '{"pa', "read_file")]
    events += [fragment(0, '{"query": "x"}'), fragment(1, 'th": "a"}'), chunk("tool_calls")]
    wire = WIRES["chat"]
    whole, shown, sieve = wire.assembly(), wire.assembly(), wire.call_filter({"history_search"})
    passed = [each for event in events for each in sieve.edit(event)] + sieve.end()
    for assembly, heard in ((whole, events), (shown, passed)):
        for event in heard:
            assembly.add(event)
    ours, theirs = whole.response()["choices"][0]["message"]["tool_calls"]
    assert (ours["function"]["arguments"], theirs["function"]["arguments"]) == ('{"query": "x"}', '{"path": "a"}')
    assert shown.response()["choices"][0]["message"]["tool_calls"] == [theirs]
    assert {call["index"] for each in passed for call in each["choices"][0]["delta"].get("tool_calls", [])} == {0}
