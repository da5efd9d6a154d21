"""The adapters store a reply when it arrives, and so can manage a chain of responses. The model is scripted."""

import pytest

import backscroll
from integrations.apps import LangChain, OpenAIAgents, PydanticAI
from integrations.scripts import NEEDLE, TASK, play, reading_then_recalling, say


@pytest.mark.parametrize("kind", [LangChain, OpenAIAgents, PydanticAI])
def test_the_last_reply_can_be_found_and_is_stored_once(open_app, store, kind):
    app = open_app(kind, owner="ann", store=store)
    for code in ("QX-5521", "QX-7730"):
        app.provider.script = lambda _, code=code: say(app.wire, f"Booked, confirmation {code}.")
        app.run("Book dinner.", "t1")
    with backscroll.Store(store) as opened:
        found = [hit.ref for code in ("QX-5521", "QX-7730") for hit in opened.search(code, owner="ann", mode="literal")]
    assert found == ["m2", "m4"]


def test_the_agents_sdk_can_leave_its_history_with_the_provider(open_app, events):
    app = open_app(OpenAIAgents)
    play(app.provider, reading_then_recalling("responses", 7, size=10_000))
    options = {"max_turns": 50, "run_config": {"tracing_disabled": True}}
    result = app.wait(app.adapter.run(app.agent, TASK, auto_previous_response_id=True, **options))
    app.provider.script = None
    app.wait(app.adapter.run(app.agent, "Thanks.", previous_response_id=result.last_response_id, **options))
    assert (result.final_output, app.provider.invalid, app.provider.overflows) == (NEEDLE, [], 0)
    assert (bool(events.of("compaction.after")), events.of("history.unmanaged")) == (True, [])


def test_langchain_can_leave_its_history_with_the_provider_until_a_compaction(open_app, events):
    app = open_app(LangChain, wire="responses", model={"use_previous_response_id": True})
    respond = app.provider._response  # LangChain goes on only from an id that starts as OpenAI's do.
    app.provider._response = lambda *given: (made := respond(*given)) | {"id": f"resp_{made['id']}"}
    play(app.provider, reading_then_recalling("responses", 7, size=10_000))
    assert (app.run(TASK).answer, app.provider.invalid, app.provider.overflows) == (NEEDLE, [], 0)
    links = ["previous_response_id" in body for body in app.provider.requests]
    assert (links[1], links[-1], bool(events.of("compaction.after"))) == (True, False, True)
