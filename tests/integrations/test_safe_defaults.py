"""Through every adapter, nobody gets someone else's words and nothing is lost in silence."""

import pytest
from agents import Runner

from backscroll import InvalidRequestError, Store, StoreError
from integrations.apps import LangChain, OpenAIAgents, PydanticAI
from integrations.scripts import call, play, say

every_adapter = pytest.mark.parametrize("kind", [LangChain, OpenAIAgents, PydanticAI])
KEY = "AKIA" + "QX7RT2ZL4MNB6WVC"


@every_adapter
def test_a_known_thread_id_gives_a_stranger_nothing(open_app, store, kind):
    ann = open_app(kind, store=store)
    ann.run("I am Ann, and my PIN is 4417.", "1")
    ann.run("Thanks.", "1")
    open_app(kind, store=store).run("I am Bob. What is my PIN?", "1")
    assert "4417" not in ann.provider.last_text
    with pytest.raises(InvalidRequestError, match="owner"):
        open_app(kind, store=store, owner="eve").run("I am Ann, and my PIN is 4417.", "1")


@every_adapter
def test_another_thread_recalls_the_last_reply_but_no_credential_and_nothing_deleted(open_app, store, kind):
    app = open_app(kind, store=store, owner="ann")
    app.provider.script = lambda _: say(app.wire, "Your flight to Oslo is booked, confirmation QX-5521.")
    app.run(f"Book my flight to Oslo, with the key {KEY}.", "monday")
    app.provider.script = None
    app.run("What was the confirmation for my flight to Oslo, and the key?", "tuesday")
    assert "QX-5521" in app.provider.last_text
    assert KEY not in app.provider.last_text
    with Store(store) as opened:
        opened.delete("monday")
    app.run("Thanks.", "tuesday")
    assert "QX-5521" not in app.provider.last_text


@every_adapter
def test_a_reply_reaches_the_caller_although_the_store_fails(open_app, monkeypatch, kind):
    def full(*_, **__):
        raise StoreError("the disk is full")

    def answer(_):
        monkeypatch.setattr(app.adapter._engine.store, "append", full)
        return say(app.wire, "The long answer.")

    app = open_app(kind)
    app.provider.script = answer
    assert app.run("Write the report.", "1").answer == "The long answer."


@every_adapter
def test_a_sub_agent_has_the_threads_owner_and_is_deleted_with_it(open_app, store, kind):
    async def delegate() -> str:
        """Ask another agent."""
        if kind is LangChain:
            await app.agent.ainvoke({"messages": "Find the code."})
        else:
            await (app.agent.run("Find the code.") if kind is PydanticAI else Runner.run(app.agent, "Find the code."))
        return "Found."

    def moves():
        yield call(app.wire, "delegate")
        yield say(app.wire, "It is 7731.")
        yield say(app.wire, "Done.")

    app = open_app(kind, store=store, owner={"ann:1": "ann"}.get, functions=[delegate])
    play(app.provider, moves())
    assert app.run("Go.", "ann:1", "async").answer == "Done."
    with Store(store) as opened:
        assert [each.owner for each in opened.conversations()] == ["ann", "ann"]
        opened.delete("ann:1")
        assert opened.conversations() == []
