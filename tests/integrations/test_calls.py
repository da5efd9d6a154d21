"""What one model call does by default, through `wrap` and the proxy, with the real SDKs. The model is scripted."""

import itertools
import json
import re

import httpx2
import openai
import pytest

import backscroll
from backscroll.engine.call import lookups
from backscroll.tokens.models import cost
from integrations.doors import SEARCH, connecting, doors, scripted, streaming
from kit import histories as h
from kit.models import ALL_WIRES, ask, said, turn
from kit.provider import ProviderError, text_of
from kit.stores import cli
from proxy import rig

CONVERSATION, OWNER = "x-backscroll-conversation", "x-backscroll-owner"


@pytest.fixture
def connect(store, events):
    with connecting(store, events, None) as connect_:
        yield connect_


def has_ours(body):
    return "history_search" in json.dumps(body.get("tools"))


@doors
def test_our_tools_join_once_there_is_something_to_look_up_and_then_stay(connect, events, door):
    provider, new_client = connect("chat", door)
    client, items = new_client(), [h.user("Port billing.")]
    for number in range(16):
        items += h.round_("chat", number, h.filler(2_000, number))
        client.chat.completions.create(model="m", messages=items, max_tokens=99)
    joined = [has_ours(body) for body in provider.requests]
    assert joined == ["<bs:notice>" in text_of(body) for body in provider.requests]
    assert (joined[0], joined[-1], provider.cache_breaks) == (False, True, len(events.of("compaction.after")))
    assert provider.requests[0] == {"model": "m", "messages": items[:3], "max_tokens": 99}
    assert len({event["conversation"] for event in events}) == 1
    client.chat.completions.create(model="m", messages=items[:3], max_tokens=99)
    assert not has_ours(provider.requests[-1])


def test_a_conversation_with_an_owner_can_keep_a_fact_from_its_first_request(connect, store):
    provider, client = connect("chat", owner="ann")
    keep = ("k1", "memory_keep", {"topic": "home", "quote": "I moved to Porto."})
    scripted(provider, turn("chat", "", keep, ("c1", "read_file", {})))
    ask("chat", client(), [h.user("I moved to Porto. Read my notes.")], stream=False)
    with backscroll.Store(store) as opened:
        assert [each.quote for each in opened.profile(owner="ann")] == ["I moved to Porto."]


def test_words_beside_a_call_to_our_tools_are_the_answer_if_the_model_adds_none(connect):
    provider, client = connect("chat", recall=True)
    scripted(provider, turn("chat", "Noted!", SEARCH), turn("chat", ""), turn("chat", "Bye."))
    (message,) = ask("chat", api := client(), items := [h.user("I moved.")], stream=False)
    ask("chat", api, [*items, message, h.user("Thanks.")], stream=False)
    assert (message.content, message.tool_calls, provider.invalid, provider.cache_breaks) == ("Noted!", None, [], 0)


def test_observe_stores_the_reply(open_chat, store):
    (chat := open_chat(owner="ann")).prepare({"model": "m", "messages": [h.user("Book it.")]})
    chat.observe({"choices": [{"message": h.reply("chat", "Booked, QX-5521.")}], "usage": {"prompt_tokens": 9}})
    with backscroll.Store(store) as opened:
        assert (len(opened.search("QX-5521", owner="ann")), len(chat.history())) == (1, 1)


def test_text_reaches_the_caller_before_the_next_event_is_read():
    order = []

    def chunks():
        for word in ("One", " two"):
            order.append("sent")
            yield rig.event({"choices": [{"index": 0, "delta": {"content": word}}]})

    answer = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=chunks())
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: answer))
    plain = openai.OpenAI(api_key="k", base_url="http://mock.invalid/v1", http_client=http)
    client = backscroll.wrap(plain, recall=True, store=":memory:")
    for chunk in client.chat.completions.create(model="m", messages=[h.user("Hi")], stream=True):
        order.append(chunk.choices[0].delta.content)
    assert order == ["sent", "One", "sent", " two"]


@doors
@pytest.mark.parametrize("status", [400, 404])
def test_a_model_that_refuses_our_tools_is_asked_without_them_and_that_is_remembered(connect, events, door, status):
    provider, new_client = connect("chat", door)

    def refuse_tools(body):
        if body.get("tools") and body.get("reasoning_effort") != "none":
            raise ProviderError("Das geht hier nicht.", status)

    provider.script = refuse_tools
    request = {"model": "m", "messages": rig.long_history("chat", 20), "max_tokens": 99}
    (client := new_client()).chat.completions.create(**request)
    assert "history_" not in provider.last_text
    new_client().chat.completions.create(**request)
    client.chat.completions.create(**request | {"messages": rig.long_history("chat", 20, "Another task.")})
    client.chat.completions.create(**request, reasoning_effort="none")
    assert [has_ours(body) for body in provider.requests] == [True, False, False, False, True]
    assert len(events.of("tools.refused")) == 1


def test_a_refusal_that_is_not_about_our_tools_is_raised_and_teaches_nothing(connect):
    provider, client = connect("chat", recall=True)

    def refuse(_):
        raise ProviderError("temperature is out of range")

    provider.script, api = refuse, client()
    with pytest.raises(openai.BadRequestError, match="temperature"):
        ask("chat", api, [h.user("Hi")], stream=False)
    provider.script = None
    ask("chat", api, [h.user("Hi")], stream=False)
    assert [has_ours(body) for body in provider.requests] == [True, False, True]


def test_tools_that_are_refused_midway_cost_the_history_nothing(connect, events):
    provider, client = connect("chat", recall=True)

    def refuse_tools(body):
        if has_ours(body) and "reasoning_effort" in body:
            raise ProviderError(f"Not with this effort. Request req_{len(provider.requests)}x.")

    provider.script, api = refuse_tools, client().chat.completions
    for rounds, options in ((4, {}), (5, {"reasoning_effort": "high"}), (6, {"reasoning_effort": "high"})):
        api.create(model="m", messages=(items := rig.long_history("chat", rounds)), max_tokens=99, **options)
    assert (provider.requests[-1]["messages"], len(events.of("tools.refused"))) == (items, 1)


@doors
def test_a_refusal_of_the_users_message_is_told_as_it_was_and_costs_no_cache(connect, door):
    provider, client = connect("chat", door)

    def refuse_the_word(body):
        if "xyzzy" in text_of(body):
            raise ProviderError("That word is forbidden." if has_ours(body) else "Far too large.")

    provider.script, api, items = refuse_the_word, client().chat.completions, rig.long_history("chat", 20)
    api.create(model="m", messages=items, max_tokens=99)
    before, items = provider.requests[-1]["messages"], [*items, h.reply("chat", "ok")]
    with pytest.raises(openai.BadRequestError, match="forbidden"):
        api.create(model="m", messages=[*items, h.user("xyzzy")], max_tokens=99)
    assert not has_ours(provider.requests[-1])
    api.create(model="m", messages=[*items, h.user("Go on.")], max_tokens=99)
    assert provider.requests[-1]["messages"][: len(before)] == before


def calling_as_before(wire, answer):
    """A script that takes no notice of the request's tools, and searches for as long as it sees no findings as text."""
    numbers = itertools.count()

    def script(body):
        if answer and "was looked up for you" in json.dumps(body):
            return turn(wire, answer)
        return turn(wire, "", (f"s{next(numbers)}", *SEARCH[1:]))

    return script


@pytest.mark.parametrize(("wire", "stream"), [*zip(ALL_WIRES, itertools.cycle([False, True]))])
def test_a_model_that_calls_tools_which_it_lacks_gets_its_findings_as_text(connect, monkeypatch, wire, stream):
    monkeypatch.setattr(lookups, "MOST_ROUNDS", 1)
    provider, client = connect(wire, recall=True)
    provider.script, api, items = calling_as_before(wire, "It is 7."), client(), [said(wire, "My vault_pin is 7.")]
    for turns in (1, 2):
        items += [*ask(wire, api, items, stream), said(wire, "Sure?")]
        last = json.dumps(provider.requests[-1])
        assert (str(items).count("It is 7."), len(provider.requests), provider.invalid) == (turns, 4 * turns, [])
        assert ("[history search: 1 found]" in last, "history_search" in last) == (True, False)


@streaming
@doors
def test_a_model_that_never_answers_is_an_error_and_no_empty_success(connect, monkeypatch, door, stream):
    monkeypatch.setattr(lookups, "MOST_ROUNDS", 1)
    provider, client = connect("chat", door, recall=True)
    provider.script = calling_as_before("chat", None)
    with pytest.raises(backscroll.NoAnswerError if door == "wrap" else openai.APIError, match="gave no answer"):
        ask("chat", client().with_options(max_retries=2), [h.user("Hi")], stream)
    assert len(provider.requests) == 4


@streaming
def test_a_model_that_says_nothing_after_a_lookup_is_asked_once_more(connect, stream):
    provider, client = connect("chat", recall=True)
    scripted(provider, turn("chat", "", SEARCH), turn("chat", ""), turn("chat", "No."))
    (message,) = ask("chat", client(), [h.user("Hi")], stream)
    assert (message.content, len(provider.requests[-1]["messages"])) == ("No.", 1)


def test_a_call_to_our_tools_is_answered_although_the_provider_refuses_them(connect):
    provider, client = connect("chat", recall=True)
    imitate = calling_as_before("chat", "No.")

    def refuse_tools(body):
        if has_ours(body):
            raise ProviderError("Too many tools.")
        return imitate(body)

    provider.script = refuse_tools
    (message,) = ask("chat", client(), [h.user("Hi")], stream=False)
    assert (message.content, message.tool_calls, len(provider.requests)) == ("No.", None, 3)


def test_a_series_of_lookups_ends_at_its_deadline(connect, monkeypatch):
    monkeypatch.setattr(lookups, "MOST_SECONDS", -1)
    provider, client = connect("chat", recall=True)
    scripted(provider, turn("chat", "", SEARCH, ("s2", *SEARCH[1:])), turn("chat", "No."))
    ask("chat", client(), [h.user("Hi")], stream=False)
    first, second = (item["content"] for item in provider.requests[-1]["messages"][-2:])
    assert ("the last lookup" in first, second.startswith("Error: there are no more lookups")) == (True, True)


@streaming
@pytest.mark.parametrize("wire", ALL_WIRES)
def test_the_last_reply_is_stored_and_the_bill_has_the_hidden_rounds(connect, store, events, wire, stream):
    provider, client = connect(wire, owner="ann")
    scripted(provider, turn(wire, "", SEARCH), turn(wire, "Booked, confirmation QX-5521."))
    ask(wire, client(), [said(wire, "Book dinner.")], stream)
    with backscroll.Store(store) as opened:
        assert len(opened.search("QX-5521", owner="ann")) == 1
    assert [event["input_tokens"] for event in events.of("usage")] == provider.sizes
    cli("verify", "--store", store)


@streaming
@doors
def test_the_response_has_the_whole_bill_beside_the_last_requests_usage(connect, door, stream):
    provider, client = connect("responses", door, recall=True)
    scripted(provider, turn("responses", "", SEARCH), turn("responses", "No."))
    given = client().responses.create(model="m", input="Hi", max_output_tokens=99, stream=stream)
    response = list(given)[-1].response if stream else given
    bill = {"requests": 2, "input_tokens": sum(provider.sizes), "output_tokens": 10}
    assert (response.usage.input_tokens, bill.items() <= response.backscroll_usage.items()) == (provider.sizes[1], True)
    assert door == "proxy" or backscroll.usage_of(given) == response.backscroll_usage


@pytest.mark.parametrize("echo", ["same", "respelled", "other"])
def test_a_stored_reply_makes_no_branch_however_it_comes_back(connect, store, events, echo):
    provider, client = connect("chat", owner="ann")
    provider.script = lambda body: [h.reply("chat", f"Code QX-{len(body['messages'])}.") | {"refusal": None}]
    api, items = client(), [h.user("Go.")]
    for _ in range(4):
        (message,) = ask("chat", api, items, stream=False)
        echoes = {"same": message, "respelled": h.reply("chat", message.content), "other": h.reply("chat", "Fine.")}
        items += [echoes[echo], h.user("Go on.")]
    chat = backscroll.conversation_of(api.chat.completions.create(model="m", messages=items, max_tokens=99))
    assert {event["conversation"] for event in events} == {chat.id}
    assert (len(chat.history()), provider.cache_breaks) == (len(items), 1)  # The last request has other tools.
    with backscroll.Store(store) as opened:
        assert len(opened.search("QX-3", owner="ann", mode="literal")) == (echo != "other")
    last = chat.run_tool("history_list", {"role": "user"}).strip().splitlines()[-1]
    assert {"same": "m9", "respelled": "m10", "other": "m13"}[echo] in last


def test_strangers_who_open_alike_part_although_both_replies_were_stored(connect):
    provider, client = connect("chat")
    api, histories, ids = client(), {}, set()
    for name in ("ann", "bob"):
        scripted(provider, turn("chat", f"Hello {name}."))
        histories[name] = [h.user("Hi"), *ask("chat", api, [h.user("Hi")], False), h.user(f"{name}-secret")]
    provider.script = None
    for name in ("bob", "ann"):
        chat = backscroll.conversation_of(
            api.chat.completions.create(model="m", messages=histories[name], max_tokens=9)
        )
        ids.add(chat.id)
        assert "[history search: 1 found]" in chat.run_tool("history_search", {"query": "-secret"})
    assert len(ids) == 2


def link(client, previous, given, stream=False):
    request = {"model": "m", "input": given, "max_output_tokens": 99, "stream": stream}
    response = client.responses.create(**request, previous_response_id=previous.id if previous else openai.omit)
    return list(response)[-1].response if stream else response


@pytest.mark.parametrize(("door", "stream"), [("wrap", False), ("proxy", True)])
def test_a_chain_of_responses_is_fitted_and_recalled_across_workers_and_forks(connect, events, door, stream):
    provider, new_client = connect("responses", door)
    workers, opening = [new_client(), new_client()], [{"role": "developer", "content": "Be brief."}]
    chain = [link(workers[0], None, [*opening, h.user("Never touch the auth schema.")], stream)]
    for number in range(13):
        scripted(provider, turn("responses", "", (f"c{number}", "read_file", {})), turn("responses", "Read."))
        asked = link(workers[0], chain[-1], f"Read file {number}.", stream)
        result = h.filler(2_000, number) + "\nvault_pin 90417\n" * (number == 1) + h.filler(2_000, -number)
        chain.append(link(workers[1], asked, h.results("responses", (f"c{number}", result)), stream))
    compactions = len(events.of("compaction.after"))
    assert sum("previous_response_id" not in body for body in provider.requests) == compactions + 1 > 2
    assert all(text in provider.last_text for text in ("Be brief.", "Never touch the auth schema."))
    assert "Read file 1." not in [item.get("content") for item in provider.requests[-1]["input"]]

    # The lookup is followed by a reply that calls both our tool and the caller's.
    both = turn("responses", "", ("s2", *SEARCH[1:]), ("mine", "read_file", {}))
    scripted(provider, turn("responses", "Wait.", SEARCH), both, *[turn("responses", "Done.")] * 2)
    asked = link(workers[0], chain[-1], "Go on.", stream)
    link(workers[1], asked, h.results("responses", ("mine", "x = 1")), stream)
    outputs = [item.get("output", "") for item in provider.requests[-1]["input"]]
    assert ["90417" in each for each in outputs if each.startswith("[history search: ")] == [True, True]

    link(workers[0], chain[1], "Start over.", stream)
    assert ("Read file 0." in provider.last_text, "Read file 1." in provider.last_text) == (True, False)
    assert (provider.invalid, provider.overflows, events.of("history.unmanaged")) == ([], 0, [])
    assert len({event["conversation"] for event in events}) == 2  # Without an id, a fork is a conversation.


@doors
def test_strangers_whose_chains_open_alike_part_and_can_be_deleted_apart(connect, store, events, door):
    provider, client = connect("responses", door)
    api, last, ids = client(), {}, {}

    def go_on(name, text):
        scripted(provider, turn("responses", "Hello." if name == "cy" else f"Hello {name}."))
        last[name] = link(api, last.get(name), text)
        ids[name] = events.of("usage")[-1]["conversation"]

    for name, text in [("ann", "Hi"), ("bob", "Hi"), ("ann", "ann-secret"), ("cy", "Hi"), ("bob", "bob-secret")]:
        go_on(name, text)
    go_on("cy", "cy-secret")
    assert len(set(ids.values())) == 3
    cli("rm", ids["ann"], "--store", store)
    for name in ("bob", "cy"):
        before = last[name].id, ids[name]
        go_on(name, "Go on.")
        assert (provider.requests[-1]["previous_response_id"], ids[name]) == before
        assert (provider.last_text.count("-secret"), f"{name}-secret" in provider.last_text) == (1, True)
    assert (provider.invalid, events.of("history.unmanaged")) == ([], [])


def test_a_fork_of_a_named_chain_stays_a_link_in_its_conversation(connect, events):
    provider, client = connect("responses")
    first = link(api := client().with_options(default_headers={CONVERSATION: "job"}), None, "Hi")
    for text in ("One way.", "Another."):
        link(api, first, text)
    assert provider.requests[-1]["previous_response_id"] == first.id
    assert {event["conversation"] for event in events} == {"job"}


def test_a_response_that_is_not_the_callers_own_passes_through_with_a_warning(connect, events):
    provider, client = connect("responses", "proxy")
    first = link(api := client(), None, "My secret is 7.")
    link(api.with_options(api_key="another"), first, "Go on.")
    assert provider.requests[-1]["previous_response_id"] == first.id
    assert (len(events.of("history.unmanaged")), len(events.of("usage"))) == (1, 1)


@pytest.mark.parametrize("kind", ["openai", "openai's http client", "gemini", "ollama"])
def test_headers_of_a_whole_client_name_the_conversation_and_never_reach_the_provider(store, kind):
    import httpx
    import ollama
    from google import genai

    ours, url, seen = {CONVERSATION.title(): "job-7", OWNER: "ann"}, "http://mock.invalid", []
    library = httpx2 if kind.startswith("openai") else httpx
    answer = {"message": {"role": "assistant", "content": "Hi"}}
    transport = library.MockTransport(
        lambda request: seen.extend(request.headers) or library.Response(200, json=answer)
    )
    if kind == "gemini":
        options = {"base_url": url, "headers": ours, "httpx_client": httpx.Client(transport=transport)}
        plain = genai.Client(api_key="k", http_options=options)
    elif kind == "ollama":
        plain = ollama.Client(url, headers=ours, transport=transport)
    else:
        http = httpx2.Client(transport=transport, headers=ours if kind != "openai" else {})
        plain = openai.OpenAI(
            api_key="k", base_url=url, http_client=http, default_headers=ours if kind == "openai" else {}
        )
    client = backscroll.wrap(plain, store=store)
    if kind == "gemini":
        client.models.generate_content(model="m", contents="Hello")
    elif kind == "ollama":
        client.chat("m", [h.user("Hello")])
    else:
        client.chat.completions.create(model="m", messages=[h.user("Hello")])
        client.models.retrieve("m")
    assert (bool(seen), {CONVERSATION, OWNER} & set(seen)) == (True, set())
    with backscroll.Conversation("job-7", store=store, owner="ann") as chat:
        assert "Hello" in str(chat.history())


def test_a_google_genai_whose_streams_hold_plain_json_is_refused(monkeypatch):
    from google import genai

    def request_streamed(self, http_method, path, request_dict, http_options=None) -> "Generator[Any, None, None]":  # noqa: F821
        """As in version 1.20."""

    plain = genai.Client(api_key="k", http_options={"base_url": "http://mock.invalid"})
    monkeypatch.setattr(type(plain._api_client), "request_streamed", request_streamed)
    with pytest.raises(backscroll.SettingsError, match=r"google-genai .* 1\.30"):
        backscroll.wrap(plain, store=":memory:")


def test_the_proxys_metrics_have_what_the_provider_billed_for_hidden_rounds_too(connect):
    provider, client = connect("chat", "proxy", recall=True)
    dollars, replies = [], iter([turn("chat", "", SEARCH), turn("chat", "No.")])

    def bill(_):
        dollars.append(cost("gpt-4o", input_tokens=provider.sizes[-1], cached=provider.cached, output_tokens=5))
        return next(replies)

    provider.script = bill
    (api := client()).chat.completions.create(model="gpt-4o", messages=[h.user("Hi")], max_tokens=99)
    page = httpx2.get(str(api.base_url.join("/metrics"))).text
    series = {of: float(n) for of, n in re.findall(r'backscroll_cost\{of="(\w+)",unit="dollars"\} (\S+)', page)}
    assert (series["managed"], len(dollars)) == (pytest.approx(sum(dollars)), 2)
    assert series["saving"] == pytest.approx(series["unmanaged"] - series["managed"])
    assert series["saving"] < 0


@pytest.mark.parametrize("headers", [{OWNER: "bob"}, {CONVERSATION: "other"}, {OWNER: ""}, {OWNER: None}])
def test_a_header_that_cannot_be_honoured_is_refused(open_chat, headers):
    plain = openai.OpenAI(api_key="k", http_client=httpx2.Client(transport=httpx2.MockTransport(lambda _: 1 / 0)))
    client = backscroll.wrap(plain, open_chat(owner="ann"))
    with pytest.raises(backscroll.InvalidRequestError, match="x-backscroll"):
        client.chat.completions.create(model="m", messages=[h.user("Hi")], extra_headers=headers)
