"""A new history under a known id: what it inherits, and that it never takes the place of one that is held."""

import pytest

from backscroll import InvalidRequestError
from kit import histories as h
from kit.histories import Agent

STOCK = "Is there anything else that I can help you with today? I am always happy to assist."
LAST = "Please move the delivery of the blue kettle to Thursday, and leave it with my neighbour."
MARK = "This session is being continued from a previous conversation."
FORM = "The following message was sent through the contact form on our web site:"
SUMMARY = "The user is refactoring the billing module, and three files have been read so far."


def said(*texts):
    return [h.user(text) if at % 2 == 0 else h.reply("chat", text) for at, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("new", "inherits"),
    [
        (lambda old: [h.user("Summary."), *old[3:5]], True),
        (lambda old: [old[0], *old[3:]], True),
        (lambda old: said(f"Earlier things happened. The last request was: {LAST}"), True),
        (lambda old: said(f"What happened before:\n{SUMMARY}"), True),
        (lambda old: said(f"{MARK} We read src/file_1.py and src/file_2.py."), True),
        (lambda old: [h.user("Summary."), *old[5:7]], True),
        (lambda old: [h.user("We read src/file_1.py."), h.user(LAST)], True),
        (lambda old: said(f"{MARK} We read src/file_1.py, shop_cart.py and order_total.py."), False),
        (lambda old: said(LAST), False),
        (lambda old: [h.user("Customer C10442."), h.user(LAST)], False),
        (lambda old: said(f"{FORM}\nI am Bob."), False),
        (lambda old: [h.user("I am Bob."), *h.round_("chat", 9), *old[3:5]], False),
        (lambda old: said("I am Bob.", "Hello.", "Give me a summary of the conversation so far."), False),
        (lambda old: said("Summary of the work so far."), False),
        (lambda old: said("I am Bob.", STOCK, "Thanks."), False),
    ],
    ids=[
        "round",
        "opening and tail",
        "quotation",
        "answer",
        "program",
        "last turns",
        "last message",
        "another's summary",
        "canned",
        "canned with context",
        "template",
        "same counted call",
        "stranger",
        "wording",
        "stock answer",
    ],
)
def test_a_new_history_inherits_only_on_evidence_of_a_compaction(open_chat, events, new, inherits):
    agent = Agent(open_chat(), task="My PIN is 4417.").work(2).hear(LAST, after=STOCK)
    agent.hear(f"{FORM}\nSum it up.").hear("Thanks.", after=SUMMARY).send()
    agent.chat.state["card"] = "5500"
    agent.items = new(agent.items)
    agent.send()
    assert ("4417" in agent.text, "5500" in agent.text) == (inherits, inherits)
    assert ("4417" in agent.chat.run_tool("history_search", {"query": "PIN is"})) == inherits
    assert bool(events.of("history.unrelated")) != inherits


@pytest.mark.parametrize(("call_id", "inherits"), [("call_x7Kq2ZpT9vLm4RsB", True), ("functions.read_file:0", False)])
def test_a_kept_call_is_known_by_its_id_only_if_that_is_random(open_chat, call_id, inherits):
    agent, (turn,) = Agent(open_chat(), task="My PIN is 4417.").work(), h.calls("chat", (call_id, "read_file", {}))
    agent.provider.script = lambda _: [turn]
    agent.send()
    agent.items = [h.user("What did we do?"), turn | {"content": "A summary."}, *h.results("chat", (call_id, "ok"))]
    agent.send()
    assert ("4417" in agent.text) == inherits


def test_a_request_cannot_replace_a_held_history(open_chat):
    chat, held = open_chat(), said("One?", "1", "Two?", STOCK * 4)
    chat.add(*held)
    for items in (said("And tomorrow?"), held[:1], [held[-1], h.user("And tomorrow?")]):
        with pytest.raises(InvalidRequestError, match=r"would replace it.*add\(\)"):
            chat.prepare(h.request("chat", items))
        assert chat.history() == held
    for items in ([*held, h.user("Three?")], [*held[:2], h.user("An edit.")]):
        assert chat.prepare({"messages": items})["messages"] == chat.history() == items


@pytest.mark.parametrize("other", ["anthropic", "responses", "ollama", "gemini", "bedrock"])
def test_a_held_history_goes_out_in_another_format_only_if_it_is_valid_there(open_chat, other):
    open_chat(wire="chat").add(*said("One?", "1", "Two?"))
    chat, request = open_chat(wire=other), {"model": "scripted"}
    if other not in ("gemini", "bedrock"):
        assert "Two?" in str(chat.prepare(request))
        open_chat(wire="chat").add(*h.round_("chat", 1))
    with pytest.raises(InvalidRequestError, match=f"in the chat format, and this request is in the {other} format"):
        chat.prepare(request)
