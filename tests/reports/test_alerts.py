"""Each alert has a run that raises it, and a like run that is healthy and raises nothing."""

import itertools
import json

import pytest

from backscroll import Policy
from backscroll.reports.alerts import watch
from backscroll.wire import WIRES
from kit import histories as h
from kit.histories import Agent
from kit.many_tools import NAMES, spec

CONFIG = {"path": "app/config.py"}
TEXT = h.filler(3_000, 999)


def thrashing(open_chat, sick):
    Agent(open_chat(policy=Policy(trigger=5_000, low_mark=0.98 if sick else 0.3, keep=5_000 if sick else None))).work(
        25
    )


def ceiling(open_chat, sick):
    chat = open_chat()
    agent = Agent(chat, system=h.filler(40_000), tools=False)
    agent.send()
    if sick:
        agent = Agent(open_chat(window=int(agent.provider.sizes[0] / 0.87) + 1_000), **agent.fields, tools=False)
    agent.work(11, result="ok")


def cache_falling(open_chat, sick):
    agent = Agent(open_chat()).work(9)
    for second in range(7):
        if sick:
            agent.fields["system"] = f"It is 12:00:{second:02}."
        agent.work()


def repeated_call(open_chat, sick):
    agent = Agent(open_chat()).work(1, TEXT, CONFIG).work(40 if sick else 2)
    agent.work(1, TEXT, CONFIG).work(1 if sick else 38)


def blind_action(open_chat, sick, wire="chat"):
    agent = Agent(open_chat(), wire).work(1, TEXT, CONFIG).work(40)
    if not sick:
        agent.work(1, agent.chat.run_tool("history_read", {"ref": "m3"}), {"ref": "m3"}, "history_read")
    agent.work(1, "Written.", CONFIG | {"content": "DEBUG = True"}, "write_file").send()


def summaries_failing(open_chat, sick):
    def summarizer(prompt):
        if sick:
            raise ConnectionError("no route")
        return "The agent read several source files about the cache, the index and the workers, and changed nothing."

    Agent(open_chat(summarizer=summarizer, policy=Policy(summary="wait"))).work(45, h.filler(4_000))


def count_drift(open_chat, sick):
    agent = Agent(open_chat())
    agent.provider.scale = 1.6 if sick else 1.15
    agent.work(15)


def many_tools(open_chat, sick):
    agent = Agent(open_chat(), tools=False)
    own = agent.chat.tools(include=[] if sick else ["tool_search"])
    agent.fields["tools"] = [*(WIRES["chat"].tool(*spec(name)) for name in NAMES[:60]), *own]
    agent.work(11, result="ok")


RUNS = [thrashing, ceiling, cache_falling, repeated_call, blind_action, summaries_failing, count_drift, many_tools]


def raised(events):
    return [event["alert"] for event in events.of("alert")]


def test_every_alert_has_its_runs():
    assert {run.__name__ for run in RUNS} == set(watch.alert_names())


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNS)
def test_a_sick_run_raises_its_alert_once_and_the_page_has_it(run, open_chat, events, serve):
    run(open_chat, sick=True)
    assert raised(events) == [run.__name__]
    (event,) = events.of("alert")
    assert event["setting"].removeprefix("policy.") in {
        *Policy.model_fields,
        "window",
        "state",
        "summarizer",
        "counter",
        "include",
    }
    assert event["setting"] in event["advice"]
    (shown,) = serve().get("/api/overview").json()["conversations"][0]["alerts"]
    assert shown | {"conversation": "test"} == event | {"times": 1, "active": True}


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNS)
def test_a_healthy_run_raises_nothing(run, open_chat, events):
    run(open_chat, sick=False)
    assert raised(events) == []


def test_doctor_and_the_log_name_the_alert_and_its_setting(open_chat, command, caplog):
    Agent(open_chat("well")).work(3)
    repeated_call(open_chat, sick=True)
    (alert,) = json.loads(command("doctor", "--json"))["alerts"]
    assert (alert["conversation"], alert["alert"], alert["refs"]) == ("test", "repeated_call", ["m84", "m3"])
    assert caplog.messages == [f"alert: {alert['message']} {alert['advice']} (conversation 'test')"]
    assert f"Setting: {alert['setting']}" in command("doctor", "test")
    assert command("doctor", "well") == "No alerts and no warnings in 1 conversation.\n"
    assert "there is no conversation" in command("doctor", "other", code=1)


@pytest.mark.slow
@pytest.mark.parametrize("wire", ["responses", "anthropic"])
def test_calls_are_judged_in_every_format(open_chat, events, wire):
    blind_action(open_chat, sick=True, wire=wire)
    assert raised(events) == ["blind_action"]


def test_a_new_process_remembers_what_was_evicted_and_what_was_raised(open_chat, events):
    agent = Agent(open_chat()).work(1, TEXT, CONFIG).work(1, TEXT, {"path": "b.py"}).work(40)
    for arguments in (CONFIG, {"path": "b.py"}):
        agent.work(1, TEXT, arguments).chat = open_chat()
        agent.send()
        assert raised(events) == ["repeated_call"]


@pytest.mark.slow
def test_a_repeat_with_a_new_result_is_healthy(open_chat, events):
    Agent(open_chat()).work(1, TEXT, CONFIG).work(40).work(1, TEXT + "\nchanged", CONFIG).send()
    assert raised(events) == []


@pytest.mark.parametrize(("result", "expected"), [("Edited.", []), ("Error: no match.", ["blind_action"])])
def test_an_accepted_edit_proves_that_the_old_text_was_known(open_chat, events, result, expected):
    edit = CONFIG | {"old_string": "CONNECTION_POOL_TIMEOUT_SECONDS = 30", "new_string": "TIMEOUT = 5"}
    Agent(open_chat()).work(1, TEXT, CONFIG).work(40).work(1, result, edit, "edit_file").send()
    assert raised(events) == expected


def test_a_repeat_after_a_preview_names_the_offload_setting(open_chat, events):
    Agent(open_chat()).work(2, h.filler(90_000), CONFIG).send()
    assert [event["setting"] for event in events.of("alert")] == ["policy.offload_results_over"]


def test_a_limit_that_keeps_falling_is_a_ceiling(open_chat, events):
    agent = Agent(open_chat()).work(20)
    for _ in range(3):
        agent.provider.window = agent.provider.sizes[-1] + 900
        agent.work(2)
    assert "The provider refused 3 " in next(e["message"] for e in events.of("alert") if e["alert"] == "ceiling")


def test_a_broken_rule_does_not_stop_the_run(open_chat, monkeypatch, caplog):
    monkeypatch.setattr(watch, "RULES", [lambda _: 1 / 0])
    assert len(Agent(open_chat()).work(6).provider.requests) == 6
    assert "an alert rule failed" in caplog.text


@pytest.mark.parametrize("name", ["cclog-2", "codex-1", "entire-6"])
def test_real_transcripts_are_quiet(open_chat, events, shared, monkeypatch, name):
    monkeypatch.syspath_prepend(shared)
    from referee import score, wire

    _, base, items = score.load(shared / f"transcripts/chat/{name}.json")
    chat, history = open_chat(window=64_000), []
    for is_reply, turn in itertools.groupby(items, wire.from_model):
        if is_reply and history:
            chat.prepare(base | {"messages": history})
        history += turn
    assert events.of("compaction.after")
    assert raised(events) == []
