"""Forgetting a message, or deleting its conversation, leaves no copy in the store or in any later request."""

import json
import re
import threading
from pathlib import Path

import pytest

from backscroll import Conversation, InvalidRequestError, NotFoundError, Policy, Store, StoreError, wrap
from backscroll.engine import Engine, Hints, finish_summaries
from backscroll.log.stand_ins import without_anything
from backscroll.store import rewriting
from backscroll.store.schema import MIGRATIONS
from backscroll.wire import WIRES
from kit import histories as h
from kit import other_formats, rules
from kit.histories import Agent
from kit.server import Server
from kit.stores import cli, everything_in, names, opened, query

SECRET = "4471-ZEBRA"
TOLD = f"My locker code is {SECRET}."


def say(store, id, text, owner="ann", **options):
    sent = []
    with Conversation(id, store=store, owner=owner, **options) as chat:
        chat.add(h.user(text))
        chat.call(lambda body: sent.append(body) or "Noted.", {"model": "gpt-4o"})
    return json.dumps(sent)


def use_tool(store, id, name, owner="ann", **arguments):
    call = (f"call_{name}_{len(str(arguments))}", name, arguments)
    with Conversation(id, store=store, owner=owner) as chat:
        chat.add(*h.calls("chat", call))
        answer = chat.run_tool(name, arguments)
        chat.add(*h.results("chat", (call[0], answer)))
    return answer


def forget(store, ref, **owner):
    with Store(store) as opened:
        opened.forget(ref, **owner)


def delete(store, ref):
    with Store(store) as opened:
        opened.delete(ref.partition(":")[0])


def refs_of(store, text=SECRET):
    with Store(store) as opened:
        return sorted(
            {f"{hit.conversation}:{hit.ref.partition('.')[0]}" for hit in opened.search(text, mode="literal")}
        )


def assert_gone(store, text=SECRET):
    assert text not in everything_in(store)
    cli("verify", "--store", store)


@pytest.mark.parametrize("erase", [forget, delete])
def test_what_other_conversations_copied_goes_too(any_store, erase):
    say(any_store, "first", TOLD)
    say(any_store, "other-first", "My bicycle is a Brompton.")
    use_tool(any_store, "first", "memory_keep", topic="locker", quote=TOLD)
    assert SECRET in say(any_store, "recalls", "What is my locker code?")
    say(any_store, "reads", "Hello.")
    assert SECRET in use_tool(any_store, "reads", "history_read", ref="first:m1-m2")
    assert "Brompton" in use_tool(any_store, "reads", "history_read", ref="other-first:m1")
    say(any_store, "reads-the-copy", "Hello.")
    assert SECRET in use_tool(any_store, "reads-the-copy", "history_read", ref="reads:m4")
    assert SECRET in use_tool(any_store, "reads-the-copy", "history_search", query="ZEBRA", scope="owner")
    with Conversation("recalls", store=any_store, owner="ann") as running, Store(any_store) as store:
        assert SECRET in str(running.prepare({"model": "gpt-4o"}))
        assert [fact.ref for fact in store.profile(owner="ann")] == ["first:m1"]
        erase(any_store, "first:m1")
        assert_gone(any_store)
        assert store.profile(owner="ann") == store.search("zebra", owner="ann") == []
        running.add(h.user("Tell me a joke."))
        sent = str(running.prepare({"model": "gpt-4o"}))
    assert SECRET not in sent
    assert "[erased]" not in sent
    assert "Brompton" in say(any_store, "reads", "Go on.")
    assert query(any_store, "SELECT * FROM backscroll_deleted") == []
    assert_gone(any_store)


def test_a_compacted_conversation_carries_on_without_the_message(wire, store, open_chat):
    picture = h.png(40, 40, 1_500)
    options = {"files": "steps", "policy": Policy(summary="wait"), "summarizer": lambda prompt: prompt[-400:]}
    agent = Agent(open_chat(window=6_000, **options), wire, 6_000).work(1, thinking=True)
    agent.chat.pin("Ship on Friday.")
    text = {"type": "input_text" if wire == "responses" else "text", "text": TOLD}
    agent.hear([text, h.image(wire, picture)])
    agent.work(1, f"PIN_{SECRET}\n" + "fine\n" * 9_000, thinking=True)
    agent.work(14, thinking=True).send()
    assert SECRET in agent.text
    assert any(SECRET in path.read_text() for path in Path("steps").rglob("*.*"))

    first, second = refs_of(store)
    cli("rm", first, second, "--store", store)
    for _ in range(2):  # The client still has both messages, and sends them again.
        assert_gone(store)
        assert picture[200:260] not in everything_in(store)
        assert not any(SECRET in path.read_text() for path in Path("steps").rglob("*.*"))
        agent.work(2, thinking=True)
        assert SECRET not in agent.text
        assert all(words in agent.text for words in ("Refactor the billing module.", "Ship on Friday."))
    assert agent.chat.run_tool("history_read", {"ref": first.partition(":")[2]}).endswith("[erased]")


def test_the_record_keeps_what_came_from_other_messages(store, open_chat, monkeypatch):
    monkeypatch.setattr("backscroll.log.branch._RECENT_ENTRIES", 2)  # As if the history were too long to read again.
    agent = Agent(open_chat(window=8_000), window=8_000)
    for number, name in enumerate(("train", "hotel", "locker", "table", "taxi", "ferry", "guide", "boat")):
        agent.work(1, f"Booked, confirmation QX-700{number}.", {"for": SECRET if name == "locker" else "Ann"}, name)
        agent.work(2)
    agent.send()
    assert SECRET in agent.text
    assert "<bs:story>" in agent.text
    before = set(re.findall(r"QX-700[^2]", agent.text))
    forget(store, *refs_of(store))
    agent.send()
    assert set(re.findall(r"QX-700[^2]", agent.text)) == before
    assert_gone(store)


def test_a_client_that_sends_the_message_again_does_not_bring_it_back(wire, store, open_chat):
    agent = Agent(open_chat(), wire).hear(TOLD).work(2, thinking=True)
    agent.send()
    forget(store, *refs_of(store))
    agent.work(1, thinking=True).send()
    assert (SECRET in agent.text, "[erased]" in agent.text) == (False, True)
    entries = query(store, "SELECT COUNT(*) FROM backscroll_records WHERE kind = 'entry'")

    fed_back = agent.request | {rules.items_key(wire): agent.chat.history()[: len(agent.sent)]}
    open_chat().prepare(fed_back)
    assert query(store, "SELECT COUNT(*) FROM backscroll_records WHERE kind = 'entry'") == entries

    agent.items[0] = h.user("An edit, after which every message is stored anew.")
    agent.send()
    assert SECRET not in agent.text
    assert_gone(store)


@pytest.mark.parametrize("is_sent_back_first", [True, False])
def test_a_message_stays_forgotten_however_the_client_spells_it(store, open_chat, is_sent_back_first):
    chat, opening = open_chat(), [h.user("What is my code?")]
    chat.prepare({"messages": [*opening, h.reply("chat", TOLD) | {"refusal": None}, h.user("Thanks.")]})
    respelled = {"messages": [*opening, h.reply("chat", [{"type": "text", "text": TOLD}]), h.user("Thanks.")]}
    if is_sent_back_first:
        chat.prepare(respelled)
    forget(store, "test:m2")
    assert [item["content"] for item in chat.prepare(respelled)["messages"][1:]] == ["[erased]", "Thanks."]
    assert_gone(store)


@pytest.mark.parametrize("name", WIRES)
def test_what_is_left_of_any_item_is_valid(name):
    base = name if name in ("chat", "responses", "anthropic") else "chat"
    picture = h.png(40, 40, 1_500)
    text = {"type": "input_text" if base == "responses" else "text", "text": TOLD}
    turn = h.calls(base, ("a", "open", {SECRET: 4471}), ("b", "open", {"code": SECRET}), thinking=True)
    if base == "chat":
        turn[0] |= {"content": TOLD, "reasoning_content": TOLD}
    items = [h.user([text, h.image(base, picture)]), *turn, *h.results(base, ("a", TOLD), ("b", TOLD))]
    request, wire = h.request(base, [*items, h.reply(base, TOLD), h.user(TOLD)]), WIRES[name]
    request["tools"] = [WIRES[base].tool("open", "Opens.", {"type": "object"})]
    request = request if base == name else other_formats.translated(name, request)
    before = [wire.parse(item, "item") for item in request[wire.key]]
    request[wire.key] = [without_anything(entry, wire) for entry in before]
    assert "4471" not in str(request)
    assert picture[200:260] not in str(request)
    assert [wire.parse(item, "item").role for item in request[wire.key]] == [entry.role for entry in before]
    assert (rules if base == name else other_formats).fault(name, request) is None


def test_a_message_with_the_same_caption_and_another_picture_stays(store, open_chat):
    pictures = [h.png(40, 40, 1_500, seed) for seed in (1, 2)]
    (chat := open_chat()).add(*(h.user([{"type": "text", "text": "See."}, h.image("chat", each)]) for each in pictures))
    forget(store, "test:m1")
    assert [each in str(chat.history()) for each in pictures] == [False, True]


def test_a_conversation_that_split_off_loses_the_message_too(store):
    engine, shared = Engine({"store": store}), [h.user("Hello."), h.reply("chat", "Yes?"), h.user(TOLD)]
    for answer in ("One.", "Two."):
        chat, _ = engine.begin(h.request("chat", [*shared, h.reply("chat", answer), h.user("Go on.")]), Hints())
    engine.close()
    assert len(names(store)) == 2
    forget(store, f"{chat.id}:m3")
    assert_gone(store)


def test_an_owners_conversation_that_split_off_before_the_message_loses_it_too(store):
    engine = Engine({"store": store, "owner": "ann"})
    for answer in ("One.", "Two."):
        chat, _ = engine.begin(h.request("chat", [h.user("Hello."), h.reply("chat", answer), h.user(TOLD)]), Hints())
    engine.close()
    forget(store, f"{chat.id}:m3")
    assert_gone(store)


def test_an_opening_that_changes_at_every_step_is_forgotten_in_each_form(store, open_chat):
    chat, work = open_chat(), []
    for step in range(7):
        if step == 5:
            forget(store, "test:m1")
        sent = chat.prepare(h.request("chat", [h.user(f"It is 10:0{step}. {TOLD}"), *work]))
        work += h.round_("chat", step, "fine")
    assert [item["content"] for item in sent["messages"][1:4]] == ["[erased]", None, "fine"]
    assert_gone(store)


def test_what_a_forgotten_call_put_beside_the_history_goes_too(store, open_chat):
    agent = Agent(open_chat(window=6_000), window=6_000).work(5)
    for name, arguments in (("pin_note", {"note": TOLD}), ("compact_conversation", {"focus": TOLD})):
        agent.work(1, "Done.", arguments, name).chat.run_tool(name, arguments)
    agent.chat.run_tool("pin_note", {"note": "Use tabs."})
    agent.send()
    assert query(store, "SELECT 1 FROM backscroll_records WHERE CAST(body AS TEXT) LIKE ?", f"%{SECRET}%")
    cli("rm", *refs_of(store), "--store", store)
    agent.send()
    assert (SECRET in agent.text, "Use tabs." in agent.text) == (False, True)
    assert_gone(store)


def test_a_conversation_that_was_imported_under_another_id_can_forget(store, tmp_path):
    say(store, "first", TOLD)
    use_tool(store, "first", "memory_keep", topic="locker", quote=TOLD)
    say(store, "first", "Thanks.")
    cli("export", "first", "--store", store, "-o", "ann.json")
    cli("import", "ann.json", "--as", "moved", "--store", copy := str(tmp_path / "copy.db"))
    forget(copy, "moved:m1")
    assert_gone(copy)


def test_gc_erases_the_copies_of_what_an_earlier_release_deleted(any_store):
    say(any_store, "first", TOLD)
    say(any_store, "stays", "My bicycle is a Brompton.")
    say(any_store, "recalls", "What is my locker code?")
    say(any_store, "reads", "Hello.")
    for ref in ("first:m1-m2", "stays:m1"):
        use_tool(any_store, "reads", "history_read", ref=ref)
    use_tool(any_store, "reads", "history_search", query="ZEBRA", scope="owner")
    with opened(any_store) as store:
        store.delete("first", store.get("first").secret, None, lambda _: None)
    query(any_store, next(each for each in MIGRATIONS[2] if each.startswith("INSERT INTO backscroll_deleted")))
    assert SECRET in everything_in(any_store)
    cli("gc", "--store", any_store)
    assert_gone(any_store)
    assert "Brompton" in say(any_store, "reads", "Go on.")
    assert query(any_store, "SELECT * FROM backscroll_deleted") == []


def test_an_owners_pin_is_redacted_as_the_settings_say(store):
    Path("secrets.toml").write_text('redact = "secrets"')
    pin = "Deploy with ghp_" + "aB3dE5gH7j" * 4
    with Store(store, settings="secrets.toml") as redacting:
        redacting.pin(pin, owner="ann")
        assert redacting.pins(owner="ann") == ["Deploy with [credential withheld]"]
        redacting.unpin(pin, owner="ann")
        assert redacting.pins(owner="ann") == []


def test_a_summary_that_was_being_written_is_not_stored(store, open_chat):
    started, forgotten = threading.Event(), threading.Event()

    def summarize(prompt):
        started.set()
        forgotten.wait(10)
        return TOLD if SECRET in prompt else "Files were read."

    agent = Agent(open_chat(window=6_000, summarizer=summarize), window=6_000, task=TOLD)
    while not started.wait(0.01):
        agent.work()
    forget(store, "test:m1")
    forgotten.set()
    finish_summaries(agent.chat)
    assert_gone(store)


@pytest.mark.slow
def test_a_look_up_that_was_under_way_does_not_bring_the_text_back(store, open_chat):
    import openai

    say(store, "first", TOLD)
    turns = [h.calls("chat", ("call_1", "history_read", {"ref": "first:m1"}))]

    def script(body):
        if SECRET in str(body):
            delete(store, "first")
        return turns.pop() if turns else None

    with Server(script=script) as server, openai.OpenAI(base_url=server.url + "/v1", api_key="none") as client:
        completions = wrap(client, open_chat(owner="ann"), recall=True).chat.completions
        for messages in ([h.user("Hello.")], [h.user("Hello."), h.reply("chat", "ok"), h.user("Thanks.")]):
            completions.create(model="gpt-4o", messages=messages, max_tokens=100)
    assert names(store) == ["test"]
    assert "[erased]" in server.providers["chat"].last_text
    assert_gone(store)


def test_a_parent_loses_what_it_read_of_its_sub_agent(store):
    say(store, "lead", "Audit.", None)
    say(store, "helper", TOLD, None, parent="lead")
    assert SECRET in use_tool(store, "lead", "history_search", None, query="locker")
    delete(store, "helper")
    assert_gone(store)


def test_a_deletion_that_was_cut_short_is_finished_by_the_next(store, monkeypatch):
    say(store, "first", TOLD)
    say(store, "second", "What is my locker code?")

    def fail(*_):
        raise StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(rewriting, "rewrite", fail)
        with pytest.raises(StoreError, match="'second' may still hold erased text"):
            delete(store, "first")
    assert "erased from 1 conversation: second" in cli("gc", "--store", store).out
    assert_gone(store)


def test_only_a_whole_message_of_that_owner_is_forgotten(store):
    say(store, "first", TOLD)
    for ref in ("first", "m1", "first:m1.2", "first:m1-m2", None):
        with pytest.raises(InvalidRequestError, match="one whole message"):
            forget(store, ref)
    for ref, owner in (("first:m0", "ann"), ("first:m3", "ann"), ("second:m1", "ann"), ("first:m1", "bob")):
        with pytest.raises(NotFoundError, match="nothing was erased"):
            forget(store, ref, owner=owner)
    with pytest.raises(InvalidRequestError, match="owner is None"):
        forget(store, "first:m1", owner=None)
    assert "Would erase first:m1" in cli("rm", "first:m1", "--dry-run", "--store", store).out
    cli("rm", "first:m1", "first:m9", "--store", store, code=1)
    cli("rm", "first:m1", "first", "--store", store, code=2)
    assert SECRET in everything_in(store)


def test_an_export_carries_the_profile_and_what_was_forgotten(any_store, tmp_path):
    copy = str(tmp_path / "copy.db")
    for store, id, words in ((copy, "older", "I live in Lisbon."), (any_store, "newer", "I moved to Porto.")):
        say(store, id, words)
        use_tool(store, id, "memory_keep", topic="home", quote=words)
    say(any_store, "newer", TOLD)
    forget(any_store, "newer:m5")
    cli("export", "newer", "--store", any_store, "-o", "ann.json")
    cli("import", "ann.json", "--as", "moved", "--store", copy)
    with Store(copy) as store:
        assert [fact[:3] for fact in store.profile(owner="ann")] == [("home", "I moved to Porto.", "moved:m1")]
    assert SECRET not in say(copy, "moved", TOLD)
    assert_gone(copy)
