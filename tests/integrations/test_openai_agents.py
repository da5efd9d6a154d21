import json
from unittest.mock import AsyncMock, MagicMock

import agents
import pytest

from integrations.apps import OpenAIAgents
from integrations.scripts import NEEDLE, TASK, call, fetch, play, reading, reading_then_recalling, recalling, say
from kit.histories import image, png
from kit.stores import cli

WIRE = "responses"
PIN = "Answer in French."
QUIET = {"tracing_disabled": True}


def names(events):
    return sorted({event["conversation"] for event in events.of("context.status")})


@pytest.fixture
def app(open_app):
    return open_app(OpenAIAgents)


def run(app, agent, given=TASK, **arguments):
    return app.wait(app.adapter.run(agent, given, **{"max_turns": 50, "run_config": QUIET} | arguments))


def test_a_model_given_by_name_is_fitted_and_the_group_id_is_the_thread(app, events):
    play(app.provider, reading_then_recalling(WIRE, 7, size=10_000, thinking=True))
    agent = app.agent.clone(model="scripted")
    provider = agents.OpenAIProvider(openai_client=app.agent.model._client)
    result = run(app, agent, run_config=agents.RunConfig(group_id="g1", model_provider=provider, **QUIET))
    assert (result.final_output, names(events), app.provider.invalid) == (NEEDLE, ["g1"], [])
    assert any(item.get("encrypted_content") == "x" for item in app.provider.requests[7]["input"])


@pytest.mark.parametrize("wrapped", [lambda agent: agent, agents.handoff])
def test_a_handoff_goes_on_in_the_same_conversation(app, events, wrapped):
    def moves():
        yield from reading(WIRE, 7, size=10_000)
        yield call(WIRE, "transfer_to_expert")
        yield from recalling(WIRE)

    expert = app.agent.clone(name="expert", tools=[])
    play(app.provider, moves())
    result = run(app, app.agent.clone(handoffs=[wrapped(expert)]))
    assert (result.final_output, len(names(events))) == (NEEDLE, 1)
    assert result.last_agent is expert


def test_an_agent_used_as_a_tool_has_a_conversation_of_its_own(open_app, events, store):
    app = open_app(OpenAIAgents, store=store)

    def moves():
        yield call(WIRE, "read", input="Find the code.")
        yield from reading_then_recalling(WIRE, 7, size=10_000)
        yield from recalling(WIRE)

    play(app.provider, moves())
    boss = app.agent.clone(name="boss", tools=[app.agent.as_tool("read", "Reads logs.", max_turns=50)])
    result = run(app, boss, session=agents.SQLiteSession("t1"))
    assert (result.to_input_list()[2]["output"], result.final_output) == (NEEDLE, "not found")
    assert [name[:3] for name in names(events)] == ["t1", "t1/"]
    assert sorted(each["id"] for each in cli("rm", "t1", "--store", store, "--json").json["removed"]) == names(events)


def test_a_run_that_waited_for_approval_goes_on(app, events):
    agent = app.agent.clone(tools=[agents.function_tool(fetch, needs_approval=True)])
    play(app.provider, reading_then_recalling(WIRE, 1, first=2))
    session = agents.SQLiteSession("t1")
    paused = run(app, agent, session=session)
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    assert run(app, agent, state, session=session).final_output == NEEDLE
    assert names(events) == ["t1"]


def test_the_agent_is_as_before_under_the_sdks_own_runner(app, events):
    run(app, app.agent)
    run(app, app.agent)
    assert len(app.provider.requests[-1]["tools"]) == 4
    events.clear()
    app.wait(agents.Runner.run(app.agent, TASK, run_config=QUIET))
    assert [tool["name"] for tool in app.provider.requests[-1]["tools"]] == ["fetch"]
    assert events == []


def test_a_history_that_the_provider_holds_passes_through_with_a_warning(app, events):
    unseen = app.provider({"model": "scripted", "input": "Hi"})["id"]
    run(app, app.agent, previous_response_id=unseen)
    assert app.provider.requests[-1]["input"][2:] == [{"role": "user", "content": TASK}]
    assert len(events.of("history.unmanaged")) == 1


def test_an_image_that_left_comes_back_as_an_image(app):
    data = png(800, 600, padding=5_000)

    def moves():
        body = yield from reading(WIRE, 8, size=10_000)
        assert data not in json.dumps(body)
        yield call(WIRE, "history_read", ref="m1.2")
        yield say(WIRE, "Done.")

    play(app.provider, moves())
    run(app, app.agent, [{"role": "user", "content": [{"type": "input_text", "text": TASK}, image(WIRE, data)]}])
    assert app.provider.requests[-1]["input"][-1]["output"][1] == image(WIRE, data)


def test_a_tool_agent_that_resumes_first_does_not_take_the_threads_conversation(app):
    def moves():
        yield call(WIRE, "read", input="Find the code.")
        yield call(WIRE, "fetch", page=2)
        yield say(WIRE, "Found.")
        yield say(WIRE, "Done.")

    reader = app.agent.clone(tools=[agents.function_tool(fetch, needs_approval=True)])
    boss, session = app.agent.clone(name="boss", tools=[reader.as_tool("read", "Reads.")]), agents.SQLiteSession("t1")
    app.adapter.conversation("t1").pin(PIN)
    play(app.provider, moves())
    state = run(app, boss, session=session).to_state()
    state.approve(state.get_interruptions()[0])
    run(app, boss, state, session=session)
    assert [PIN in str(request) for request in app.provider.requests] == [True, False, False, True]


def test_nor_does_a_guardrails_agent(app):
    @agents.input_guardrail(run_in_parallel=False)
    async def check(context, agent, given):
        await agents.Runner.run(agent.clone(input_guardrails=[]), given, run_config=QUIET)
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

    app.adapter.conversation("t1").pin(PIN)
    run(app, app.agent.clone(input_guardrails=[check]), session=agents.SQLiteSession("t1"))
    assert [PIN in str(request) for request in app.provider.requests] == [False, True]


def test_a_session_that_gets_its_id_from_the_provider_names_the_thread(app, events):
    remote = AsyncMock()
    remote.conversations.create.return_value.id = "conv_1"
    remote.conversations.items.list = MagicMock()
    run(app, app.agent, session=agents.OpenAIConversationsSession(openai_client=remote))
    assert names(events) == ["conv_1"]


def test_the_callers_hooks_are_called_and_checked(app):
    class Hooks(agents.RunHooks):
        async def on_llm_start(self, context, agent, system_prompt, input_items):
            seen.append(len(input_items))

        async def on_agent_end(self, context, agent, output):
            seen.append(output)

    seen = []
    run(app, app.agent, hooks=Hooks())
    assert seen == [1, "ok"]
    with pytest.raises(TypeError, match="RunHooks"):
        run(app, app.agent, hooks=agents.AgentHooks())


def test_claudes_thinking_is_kept_until_a_compaction_makes_it_stale(open_app):
    def script(body):
        return [act(body)[0] | {"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]}]

    async def watched(**call):
        counts.append(sum(item.get("type") == "reasoning" for item in call["input"]))
        return await respond(**call)

    app, counts = open_app(OpenAIAgents, "chat"), []
    play(app.provider, reading_then_recalling("chat", 10, size=10_000))
    act, respond = app.provider.script, app.agent.model.get_response
    app.provider.script, app.agent.model.get_response = script, watched
    assert run(app, app.agent).final_output == NEEDLE
    stripped = counts.index(0, 1)
    assert (counts[:3], counts[stripped : stripped + 3]) == ([0, 1, 2], [0, 1, 2])
