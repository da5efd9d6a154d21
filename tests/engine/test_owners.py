"""An owner's conversations can recall each other, and nothing crosses from one owner to another."""

import re

import pytest

from backscroll import Conversation, InvalidRequestError, NotFoundError, Store
from backscroll.engine import Engine
from kit import histories as h
from kit.stores import cli, names, opened, query


def say(store, id, owner, *texts, **options):
    with Conversation(id, store=store, owner=owner, **options) as chat:
        chat.add(*map(h.user, texts))
        return str(chat.prepare({"model": "m"}))


def tool(store, id, owner, name, **arguments):
    with Conversation(id, store=store, owner=owner) as chat:
        return chat.run_tool(name, arguments)


@pytest.fixture
def people(any_store):
    say(any_store, "a1", "ann", "My locker code is 4711.")
    say(any_store, "b1", "bob", "My locker code is 9999.")
    say(any_store, "n1", None, "My locker code is 5555.")
    say(any_store, "a2", "ann", "Hello.")
    return any_store


@pytest.mark.parametrize("mode", ["literal", "regex", "ranked"])
def test_the_model_finds_and_reads_only_its_owners_conversations(people, mode):
    search = {"name": "history_search", "query": "locker", "mode": mode}
    assert "no matches" in tool(people, "a2", "ann", **search)
    (line,) = tool(people, "a2", "ann", **search, scope="owner").splitlines()[1:]
    assert re.fullmatch(r"a1:m1 \(user\) line 1, offset 3: My locker code is 4711. \[\d{4}-\d\d-\d\d UTC\]", line)
    assert tool(people, "a2", "ann", "history_read", ref="a1:m1").endswith("4711.")
    assert tool(people, "n2", None, **search, scope="owner").endswith("no matches]")


@pytest.mark.parametrize("ref", ["b1:m1", "n1:m1", "%:m1", "_1:m1", ":m1"])
@pytest.mark.parametrize("name", ["history_read", "history_list", "history_search", "history_query"])
def test_a_guessed_reference_opens_nothing(store, name, ref):
    for id, owner in (("b1", "bob"), ("n1", None), ("a1", "ann")):
        say(store, id, owner, f"Secret of {id}.")
    for id, owner in (("a2", "ann"), ("n2", None)):
        assert tool(store, id, owner, name, ref=ref, query="Secret", sql="select 1").startswith("Error: nothing")


def test_an_owner_is_a_name_and_no_pattern(people):
    with Store(people) as store:
        for owner in ("%", "a%", "a_n", "*", "ANN", "ann' OR '1'='1", "ann "):
            assert store.conversations(owner=owner) == store.search("locker", owner=owner) == []
        assert [each.id for each in store.conversations(owner="ann")] == ["a2", "a1"]
        assert [(hit.conversation, hit.ref) for hit in store.search("locker", owner="ann")] == [("a1", "m1")]
        assert len(store.search("locker")) == 3
        with pytest.raises(InvalidRequestError, match="an owner must be"):
            store.search("locker", owner="")


@pytest.mark.parametrize("owner", ["bob", None])
def test_an_id_cannot_be_opened_under_another_owner(people, owner):
    with pytest.raises(InvalidRequestError, match="belongs to an"):
        Conversation("a1", store=people, owner=owner)


def test_of_two_owners_who_open_a_new_id_only_the_first_to_write_gets_it(open_chat):
    ann, bob = open_chat(owner="ann"), open_chat(owner="bob")
    ann.add(h.user("Mine."))
    for act in (bob.history, lambda: bob.add(h.user("x")), lambda: bob.prepare(h.request("chat", [h.user("x")]))):
        with pytest.raises(InvalidRequestError, match="another owner"):
            act()


def test_a_conversation_without_an_owner_gets_one_only_by_being_assigned(people):
    assert "5555" in tool(people, "n1", None, "history_search", query="locker", mode="ranked")
    say(people, "helper", None, "The locker is blue.", parent="n1")
    with pytest.raises(InvalidRequestError, match=r"has no owner.*Store\.assign"):
        say(people, "n1", "cat", "I have signed in.")
    with Store(people) as store, Conversation("n1", store=people) as still_open:
        store.assign("n1", owner="cat")
        store.assign("n1", owner="cat")
        assert {hit.conversation for hit in store.search("locker", owner="cat")} == {"n1", "helper"}
        with pytest.raises(InvalidRequestError, match="another owner"):
            store.assign("n1", owner="bob")
        with pytest.raises(NotFoundError):
            store.assign("n9", owner="bob")
        with pytest.raises(InvalidRequestError, match="belongs to an owner"):
            still_open.add(h.user("Anyone there?"))
    assert "5555" in say(people, "n1", "cat", "I have signed in.")


def test_a_missing_user_id_never_means_everyone(store):
    say(store, "a1", "ann", "My locker code is 4711.")
    with Store(store) as opened:
        for act in (
            lambda: opened.conversations(owner=None),
            lambda: opened.search("locker", owner=None),
            lambda: opened.delete("a1", owner=None),
            lambda: opened.delete(None, owner="ann"),
            lambda: opened.profile(owner=None),
            lambda: opened.assign("a1", owner=None),
        ):
            with pytest.raises(InvalidRequestError):
                act()
        assert len(opened.conversations()) == 1
    # Where a conversation is opened, None means that it has no owner, so it reaches nobody's and nobody reaches it.
    assert "4711" not in say(store, "n1", lambda _: None, "What is my locker code?")
    with pytest.raises(InvalidRequestError, match="belongs to an owner"):
        say(store, "a1", lambda _: None, "Hello.")


def test_a_handle_reaches_only_its_own_owner(people):
    engine = Engine({"store": people})
    chat = engine.by_handle(engine.store.get("a2").secret)
    found = chat.run_tool("history_search", {"query": "locker", "scope": "owner"})
    engine.close()
    assert ("4711" in found, "9999" in found) == (True, False)


def test_an_owners_pins_reach_all_their_conversations_until_unpinned(people):
    with Store(people) as store:
        pin = store.pin("Allergic to nuts.", owner="ann")
        assert pin in say(people, "a1", "ann", "Dinner?")
        assert pin in say(people, "a3", "ann", "Lunch?")
        assert pin not in say(people, "b1", "bob", "Dinner?") + say(people, "n1", None, "Dinner?")
        store.unpin(pin, owner="ann")
        assert pin not in say(people, "a1", "ann", "Breakfast?")


def test_a_parents_pins_reach_its_sub_agent_whose_history_it_can_search(any_store):
    with Conversation("lead", store=any_store) as lead:
        lead.add(h.user("Audit."))
        lead.pin("Never push.")
        assert "Never push." in say(any_store, "helper", None, "The leak is in pool.py.", parent="lead")
        assert "Never push." not in say(any_store, "stranger", "bob", "The leak is mine.", parent="lead")
        (line,) = lead.run_tool("history_search", {"query": "leak"}).splitlines()[1:]
    assert line.startswith("helper:m1")
    with Store(any_store) as store:
        store.delete(owner="bob")
        store.delete("lead")
    assert names(any_store) == []


def test_deleting_an_owner_empties_their_part_of_the_index(people):
    with Store(people) as store:
        store.pin("Allergic to nuts.", owner="ann")
        with pytest.raises(NotFoundError, match="that owner has no"):
            store.delete("b1", owner="ann")
        store.delete(owner="ann")
        assert (names(people), store.pins(owner="ann")) == (["b1", "n1"], [])
        assert len(store.search("locker", owner="bob")) == 1
        store.delete(owner="bob")
    assert query(people, "SELECT COUNT(*) FROM backscroll_entries") == [(0,)]
    if people.endswith(".db"):
        assert query(people, "SELECT COUNT(*) FROM backscroll_word_list") == [(0,)]
        with opened(people) as database:
            assert database.check() == []


def test_an_owner_is_exported_imported_and_removed(people, tmp_path):
    with Store(people) as store:
        store.pin("Allergic to nuts.", owner="ann")
    cli("export", "--owner", "ann", "--store", people, "-o", "ann.json")
    cli("import", "ann.json", "--store", copy := str(tmp_path / "copy.db"))
    with Store(copy) as store:
        assert [hit.text for hit in store.search("locker", owner="ann")] == ["My locker code is 4711."]
        assert store.pins(owner="ann") == ["Allergic to nuts."]
    cli("rm", "--owner", "ann", "--store", people)
    assert names(people) == ["b1", "n1"]
    assert "has nothing" in cli("rm", "--owner", "ann", "--store", people, code=1).err


def test_an_adapter_can_work_out_the_owner_from_the_thread(store):
    engine = Engine({"store": store, "owner": lambda thread: thread.partition("/")[0], "share_with_subagents": True})
    engine.conversation("ann/1").add(h.user("Hi"))
    engine.conversation("sub", parent="ann/1").add(h.user("Hi"))
    assert {(each.name, each.parent) for each in engine.store.owned_by("ann")} == {("ann/1", None), ("sub", "ann/1")}
    engine.close()
