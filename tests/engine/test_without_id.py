"""Histories without an id meet in one conversation for as long as they are equal, so it may hold nobody's values."""

from contextlib import closing

import pytest

from backscroll import InvalidRequestError
from backscroll.engine import Engine, Hints
from kit import histories as h

HELLO = {"model": "gpt-4o", "messages": [h.user("Hi")]}


def after(*texts):
    return HELLO | {"messages": [h.user("Hi"), *(item for t in texts for item in (h.reply("chat", t), h.user("Go.")))]}


@pytest.fixture
def engine(store):
    with closing(Engine({"store": store})) as opened:
        yield opened


def test_pins_and_state_are_refused_with_the_remedy(engine):
    found, _ = engine.begin(HELLO, Hints())
    for chat in (found, engine.conversation(found.id)):
        with pytest.raises(InvalidRequestError, match="give it an id"):
            chat.pin("ACCT-1")
        with pytest.raises(InvalidRequestError, match="give it an id"):
            chat.state["account"] = "ACCT-1"
        assert "give it an id" in chat.run_tool("pin_note", {"note": "ACCT-1"})
    assert engine.begin(HELLO, Hints())[1].body == HELLO


def test_an_id_that_only_starts_like_ours_takes_pins(engine):
    engine.conversation("auto-repair").pin("Check the brakes.")
    assert "brakes" in str(engine.begin(HELLO, Hints(), "auto-repair")[1].body)


def test_programs_with_different_pins_do_not_meet(engine, store):
    with closing(Engine({"store": store, "pins": ["ACCT-1"]})) as pinning:
        assert "ACCT-1" in str(pinning.begin(HELLO, Hints())[1].body)
    assert engine.begin(HELLO, Hints())[1].body == HELLO


def test_state_that_an_earlier_release_stored_stays_with_its_history(engine, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("backscroll.engine.state.pins.is_found_by_content", lambda _: False)
        earlier.setattr("backscroll.log.ingest.holds_private_values", lambda *_: False)
        engine.begin(HELLO, Hints())[0].state["account"] = "ACCT-1"
        engine.begin(after("Hello"), Hints())
    for stranger in (HELLO, after("Good day"), after("Good day", "More")):
        assert engine.begin(stranger, Hints())[1].body == stranger
    assert "ACCT-1" in str(engine.begin(after("Hello", "More"), Hints())[1].body)
