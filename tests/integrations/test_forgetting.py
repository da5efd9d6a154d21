"""A message that was erased, or that the model was told to forget, stays so wherever its history goes next."""

import pytest

import backscroll
from backscroll import Conversation, Store
from backscroll.engine import Engine, Hints
from backscroll.proxy.routing import route
from backscroll.wire.request import read_request
from kit import histories as h
from kit import models
from kit.server import Server
from kit.stores import everything_in, names

SECRET = "4471-ZEBRA"
TOLD = f"My locker code is {SECRET}."
OK = h.reply("chat", "ok")
HISTORY = [h.user("Hello."), OK, h.user("One."), OK, h.user(TOLD), OK, h.user("Yes.")]
NEXT = {
    "edited": [*HISTORY[:2], h.user("Two."), *HISTORY[3:]],
    "title": [*HISTORY[:6], h.user("Write a title for this conversation.")],
    "another agent": [{"role": "system", "content": "You review chats."}, *HISTORY],
}


def run_tool(store, id, name, **arguments):
    with Conversation(id, store=store, owner="ann") as chat:
        chat.add(h.user("Go on."), *h.calls("chat", ("call_1", name, arguments)))
        chat.add(*h.results("chat", ("call_1", answer := chat.run_tool(name, arguments))))
    return answer


def all_that_can_be_read(store):
    with Conversation("reader", store=store, owner="ann") as chat:
        found = [chat.run_tool("history_search", {"query": "ZEBRA", "scope": "owner"})]
        for name in names(store):
            found += [chat.run_tool(tool, {"ref": f"{name}:m1-m99"}) for tool in ("history_read", "history_list")]
        return str([found, chat.prepare({"messages": [h.user("What is my locker code?")]})])


@pytest.mark.parametrize("is_erased", [True, False], ids=["erased", "hidden"])
@pytest.mark.parametrize(("door", "id"), [("proxy", "chat"), ("proxy", None), ("wrap", None)])
def test_it_does_not_come_back_in_a_history_that_goes_on_elsewhere(store, door, id, is_erased):
    engine = Engine({"store": store, "owner": "ann"})

    def send(items):
        request = read_request({"model": "gpt-4o", "messages": items}, "chat")
        return route(engine, request, Hints(), "", id) if door == "proxy" else engine.begin(request, Hints())[1]

    ref = f"{send(HISTORY).conversation_id}:m5"
    if is_erased:
        with Store(store) as opened:
            opened.forget(ref)
    else:
        run_tool(store, "asking", "memory_forget", ref=ref)
    assert [SECRET in str(send(items).body) for items in NEXT.values()] == [not is_erased] * 3
    engine.close()
    assert (SECRET in everything_in(store)) != is_erased
    readable = all_that_can_be_read(store)
    assert (SECRET in readable, "Yes." in readable) == (False, True)


def test_a_hidden_message_cannot_be_read_where_our_tools_repeated_it(store):
    with Conversation("first", store=store, owner="ann") as chat:
        chat.add(h.user(TOLD), OK)
    run_tool(store, "first", "memory_keep", topic="locker", quote=TOLD)
    assert SECRET in run_tool(store, "second", "history_read", ref="first:m1")
    run_tool(store, "asking", "memory_forget", topic="locker")
    assert SECRET not in all_that_can_be_read(store)


@pytest.mark.slow
def test_a_chain_of_responses_leaves_the_providers_copy_behind(store):
    with Server() as server, models.client_for("responses", server.url) as client, Store(store) as opened:
        create = backscroll.wrap(client, store=store).responses.create
        first = create(model="gpt-4o", input=TOLD)
        second = create(model="gpt-4o", input="Two.", previous_response_id=first.id)
        opened.forget(f"{names(store)[0]}:m1")
        for previous in (second, first):
            create(model="gpt-4o", input="Three.", previous_response_id=previous.id)
            assert SECRET not in server.providers["responses"].last_text
            assert "[erased]" in server.providers["responses"].last_text
