"""A refusal in unknown words: an overflow is cured, and any other complaint costs the user nothing."""

import json

import pytest

from backscroll import Policy
from kit import histories as h
from kit.histories import Agent
from kit.provider import ProviderError

UNKNOWN = "Die Anfrage passt nicht."


def counting(send):
    def counted(body):
        counted.bodies.append(json.dumps(body))
        return send(body)

    counted.bodies = []
    return counted


def failing(*errors):
    """It raises each error in turn, and then the last one for ever."""
    errors = list(errors)

    def send(_):
        raise errors.pop(0) if errors[1:] else errors[0]

    return counting(send)


def on_a_small_server(chat, wire="chat"):
    agent = Agent(chat, wire, window=7_000)
    agent.provider.overflow_words = UNKNOWN
    return agent


@pytest.mark.parametrize("wire", h.ALL_WIRES)
def test_the_limit_is_found_by_one_trial_and_then_kept_to(wire, open_chat, events):
    agent = on_a_small_server(open_chat(window=100_000), wire).work(26)
    assert agent.provider.overflows == 1
    assert [event["cause"] for event in events.of("overflow")] == ["unknown"]
    assert len(events.of("compaction.after")) > 1
    assert "Refactor the billing module." in agent.text


def test_a_long_history_that_arrives_at_once_is_cured_with_its_newest_round_whole(open_chat):
    agent = on_a_small_server(open_chat(window=200_000))
    agent.items += [item for number in range(80) for item in h.round_("chat", number)]
    agent.items += h.round_("chat", 80, newest := h.filler(8_000, 80))
    agent.send()
    assert agent.provider.overflows == 1
    assert newest in agent.text


def test_a_bare_413_teaches_a_limit_on_bytes(open_chat):
    def send(body):
        if len(json.dumps(body)) > 20_000:
            raise ProviderError(UNKNOWN, 413)

    chat, items, send = open_chat(window=100_000), [h.user("Go.")], counting(send)
    for number in range(20):
        items += h.round_("chat", number)
        chat.call(send, h.request("chat", items))
    assert len(send.bodies) == 21


@pytest.mark.parametrize("second", [ProviderError(UNKNOWN), ProviderError("Overloaded", 529), TimeoutError()])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_trial_that_fails_leaves_no_trace_in_later_requests(second, restarts, open_chat, events):
    agent = Agent(open_chat()).work(8)
    send = failing(ProviderError(UNKNOWN), second)
    with pytest.raises(type(second)):
        agent.chat.call(send, agent.request)
    assert len(send.bodies) == 2
    assert len(send.bodies[1]) < len(send.bodies[0])
    assert events.of("overflow.undone")

    agent.chat = open_chat() if restarts else agent.chat
    agent.work(3).send()
    assert agent.sent[1:] == agent.items
    assert (agent.provider.cache_breaks, events.of("context.status")[-1]["budget"]) == (0, 15_000)


def test_retries_of_a_known_overflow_are_undone_if_none_is_accepted(open_chat):
    agent = Agent(open_chat()).work(8)
    with pytest.raises(Exception, match="refuse"):
        agent.chat.call(failing(ProviderError("prompt is too long")), agent.request)
    agent.send()
    assert agent.sent[1:] == agent.items


@pytest.mark.parametrize("case", ["short", "accepted before", "server error"])
def test_there_is_no_trial_where_size_cannot_be_the_cause(case, open_chat):
    agent = Agent(open_chat()).work(1 if case == "short" else 8)
    if case == "accepted before":
        agent.work(1).items[-2:] = []
        agent.items[-2:] = []
    send = failing(ProviderError(UNKNOWN, 500 if case == "server error" else 400))
    with pytest.raises(ProviderError):
        agent.chat.call(send, agent.request)
    assert len(send.bodies) == 1


def test_a_complaint_about_what_the_model_has_not_answered_always_reaches_the_user(open_chat):
    def send(body):
        if '"name": "a.csv"' in json.dumps(body):
            raise ProviderError("The document name can't contain more than one consecutive whitespace character.")
        return body

    def attaching(name):
        return {"role": "user", "content": [{"document": {"format": "csv", "name": name, "source": {"bytes": "YSxi"}}}]}

    agent = Agent(open_chat(), "bedrock").work(8)
    request = agent.request
    again = [{"role": "user", "content": [{"text": f"Try again, {number}."}]} for number in range(5)]
    for more in ([], again):
        with pytest.raises(ProviderError):
            agent.chat.call(send, request | {"messages": [*request["messages"], attaching("a.csv"), *more]})
    sent = json.dumps(agent.chat.call(send, request | {"messages": [*request["messages"], attaching("a")]}))
    assert "YSxi" in sent
    assert "<bs:" not in sent


def claude_request(turns):
    items = [item for number in range(turns) for item in (h.reply("chat", "Yes."), h.user(f"Question {number}?"))]
    return h.request("chat", [h.user("Hello."), *items], h.filler(8_000), model="anthropic/claude-sonnet-4.5")


def test_a_gateway_that_refuses_our_cache_markers_gets_no_more_of_them(open_chat):
    def send(body):
        if not all(isinstance(message["content"], str) for message in body["messages"]):
            raise ProviderError("content must be a string")

    chat, send = open_chat(), counting(send)
    for turns in range(3):
        chat.call(send, claude_request(turns))
    assert ["cache_control" in body for body in send.bodies] == [True, False, False, False]


def test_cache_markers_come_back_if_they_were_not_to_blame(open_chat):
    with pytest.raises(ProviderError):
        (chat := open_chat()).call(failing(ProviderError(UNKNOWN)), claude_request(0))
    assert "cache_control" in json.dumps(chat.prepare(claude_request(1)))


def test_a_summariser_that_refuses_in_unknown_words_gets_smaller_chunks(open_chat, events):
    def small(prompt):
        if len(prompt) > 20_000:
            raise ProviderError(UNKNOWN)
        return "The agent read the files of the billing module, one after another, and changed none of them."

    agent = Agent(open_chat(summarizer=small, policy=Policy(summary="wait")))
    agent.items += [item for number in range(40) for item in h.round_("chat", number)]
    agent.send()
    assert len(events.of("summary.written")) > 1
