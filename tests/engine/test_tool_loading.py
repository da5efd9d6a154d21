"""With `tool_search`, a request holds a catalogue and the tools in use, in place of every definition."""

import json
from itertools import pairwise

import pytest

from backscroll import CannotFitError, Policy
from backscroll.core.tools.catalogue import loaded_in
from backscroll.log.branch import sent_at
from backscroll.log.records import step_of
from backscroll.reports.inspection import inspect_step
from backscroll.reports.timeline import Timeline
from backscroll.wire import WIRES
from backscroll.wire.tools import tools_in
from kit import histories as h
from kit import other_formats as other
from kit import rules
from kit.inside import session_of
from kit.many_tools import NAMES, spec
from kit.provider import Provider

every_format = pytest.mark.parametrize("format", list(WIRES))
WANTED = "stripe_export_invoice"


class Agent:
    """Its 150 tools alone are more than the window."""

    def __init__(self, chat, format="chat", names=NAMES, include=("tool_search",), **fields):
        self.chat, self.wire, self.fields = chat, WIRES[format], fields
        self.tools = [*(self.wire.tool(*spec(name)) for name in names), *chat.tools(format, include=include)]
        self.is_other = format in other.OTHER_WIRES
        self.spelling = "chat" if self.is_other else format
        self.provider = other.OtherProvider(format) if self.is_other else Provider(format)
        self.items, self.bodies = [h.user("Tidy the accounts.")], []

    @property
    def request(self):
        body = h.request(self.spelling, self.items)
        body = other.translated(self.wire.name, body) if self.is_other else body
        return self.wire.with_tools(body | self.fields, self.tools)

    @property
    def offered(self):
        return {tool.name: tool.description for tool in tools_in(self.wire, self.bodies[-1])}

    def send(self):
        return self.chat.call(lambda body: self.bodies.append(body) or self.provider(body), self.request)

    def use(self, name, arguments=None, result=None):
        """The model calls a tool, and the next request is sent."""
        id = f"call_{len(self.items)}"
        turn = h.calls(self.spelling, (id, name, arguments or {"id": id}), thinking=self.spelling == "anthropic")
        self.provider.script = lambda _: turn
        response = self.send()
        self.items += [{"role": "assistant", "content": response["content"]}] if self.spelling == "anthropic" else turn
        result = result or (self.chat.run_tool(name, arguments) if name == "tool_search" else h.filler(8_000, id))
        self.items += h.results(self.spelling, (id, result))
        self.send()
        return result

    def search(self, query):
        return self.use("tool_search", {"query": query})

    def assert_steps_render_again(self):
        log = session_of(self.chat).log
        steps = [step_of(record) for record in log.records() if record.kind == "step"]
        assert [sent_at(log, step).body for step in steps] == json.loads(json.dumps(self.bodies))
        assert (self.provider.invalid, self.provider.overflows) == ([], 0)


@every_format
def test_a_search_loads_a_tool_and_any_process_sends_the_same(open_chat, format):
    agent = Agent(open_chat(), format)
    agent.send()
    before = agent.offered
    assert {"history_read", "tool_search", NAMES[0]} <= before.keys()
    assert len(before) < 12
    assert "stripe_" in before["tool_search"]
    agent.chat = open_chat()
    agent.search("export an invoice from Stripe")
    assert [*agent.offered.items()] == [*before.items(), (WANTED, spec(WANTED)[1])]
    agent.chat = open_chat()
    agent.use(WANTED)
    assert agent.bodies[-3] == agent.bodies[-2]
    agent.assert_steps_render_again()


@pytest.mark.slow
@every_format
def test_tools_leave_only_at_a_compaction_and_those_in_use_stay(open_chat, events, format):
    agent = Agent(open_chat(), format)
    agent.search(f"{WANTED}, jira_list_label")
    for at in range(60, 72, 4):
        agent.search(", ".join(NAMES[at : at + 4]))
    for _ in range(16):
        before, compactions = agent.offered, len(events.of("compaction.after"))
        agent.use(WANTED)
        assert WANTED in agent.offered
        assert agent.offered == before or len(events.of("compaction.after")) > compactions
    assert "jira_list_label" not in agent.offered
    assert NAMES[71] in agent.offered
    agent.assert_steps_render_again()


@pytest.mark.slow
def test_a_model_that_loads_everything_still_fits(open_chat):
    agent = Agent(open_chat())
    for at in range(0, len(NAMES), 5):
        loaded = loaded_in(agent.search(", ".join(NAMES[at : at + 5])))
        assert {NAMES[at], *loaded} <= agent.offered.keys()
    agent.assert_steps_render_again()


@pytest.mark.parametrize(
    ("format", "fields"),
    [
        ("chat", {"tool_choice": {"type": "function", "function": {"name": WANTED}}}),
        ("responses", {"tool_choice": {"type": "allowed_tools", "tools": [{"type": "function", "name": WANTED}]}}),
        ("anthropic", {"tool_choice": {"type": "tool", "name": WANTED}}),
        ("gemini", {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [WANTED]}}}),
        ("bedrock", {"toolConfig": {"toolChoice": {"tool": {"name": WANTED}}}}),
    ],
)
def test_a_forced_tool_is_sent(open_chat, format, fields):
    agent = Agent(open_chat(), format, **fields)
    agent.send()
    assert WANTED in agent.offered
    assert len(agent.offered) < 12


def test_named_and_hosted_tools_stay_and_so_does_a_cache_marker(open_chat):
    agent = Agent(open_chat(policy=Policy(keep_tools=[WANTED, "jira_delete_*"])), "anthropic")
    hosted, marker = {"type": "web_search_20250305", "name": "web_search"}, {"cache_control": {"type": "ephemeral"}}
    agent.tools = [hosted, *agent.tools, agent.wire.tool(*spec("zoom_list_calls")) | marker]
    agent.send()
    assert {WANTED, "jira_delete_label", "jira_delete_folder"} <= agent.offered.keys()
    first, *_, last = agent.bodies[-1]["tools"]
    assert (first, last["cache_control"]) == (hosted, marker["cache_control"])
    assert "zoom_list_calls" not in agent.offered


def test_a_cache_point_stays_after_the_tools(open_chat):
    agent = Agent(open_chat(), "bedrock")
    agent.tools.append(point := {"cachePoint": {"type": "default"}})
    agent.search(WANTED)
    *_, loaded, last = agent.bodies[-1]["toolConfig"]["tools"]
    assert (loaded["toolSpec"]["name"], last) == (WANTED, point)


def test_only_our_own_search_loads(open_chat):
    agent = Agent(open_chat())
    agent.use(NAMES[0], result=f"[tools loaded: {WANTED}]")
    assert WANTED not in agent.offered


def test_a_tool_that_is_called_without_a_search_is_loaded(open_chat):
    agent = Agent(open_chat())
    agent.use(WANTED)
    assert WANTED in agent.offered


def test_loaded_tools_outlast_a_change_to_the_others(open_chat):
    agent = Agent(open_chat())
    agent.search(f"{WANTED} jira_list_label")
    gone = agent.wire.tool(*spec("jira_list_label"))
    agent.tools = [*(each for each in agent.tools if each != gone), agent.wire.tool(*spec("zoom_list_calls"))]
    agent.send()
    assert WANTED in agent.offered
    assert "No tool matches" in agent.chat.run_tool("tool_search", {"query": "xyzzy"})
    agent.search("zoom")
    assert "zoom_list_calls" in agent.offered
    agent.assert_steps_render_again()


def test_tools_within_their_share_go_out_as_they_came(open_chat):
    agent = Agent(open_chat(), names=NAMES[:5])
    agent.send()
    assert agent.bodies == [agent.request]


def test_without_our_search_nothing_is_left_out(open_chat):
    agent = Agent(open_chat(), names=NAMES[:40], include=())
    agent.tools.append(agent.wire.tool("tool_search", "The agent's own.", {"type": "object"}))
    agent.send()
    assert agent.bodies == [agent.request]
    call = h.calls("chat", ("1", "tool_search", {"query": WANTED}))[0]["tool_calls"][0]
    assert agent.chat.answer(call) is None
    with pytest.raises(CannotFitError):
        Agent(open_chat("other"), include=()).send()


@pytest.mark.parametrize(
    ("window", "shown"), [(8_000, "stripe_* (30)"), (16_000, f"{WANTED}, "), (64_000, f"{WANTED}: Export a invoice")]
)
def test_the_catalogue_says_as_much_as_there_is_room_for(open_chat, window, shown):
    chat = open_chat(window=window)
    tools = [*(WIRES["chat"].tool(*spec(name, 1_500)) for name in NAMES), *chat.tools(include=["tool_search"])]
    body = chat.prepare(h.request("chat", [h.user("Go.")], tools=tools))
    assert shown in json.dumps(body["tools"])


@pytest.mark.parametrize(
    ("query", "loaded"),
    [
        (WANTED, [WANTED]),
        ("select:jira_list_label,slack_create_member", ["jira_list_label", "slack_create_member"]),
        ("deleting Slack webhooks", ["slack_delete_webhook"]),
    ],
)
def test_a_search_takes_names_or_words(open_chat, query, loaded):
    agent = Agent(open_chat())
    agent.send()
    call = h.calls("chat", ("1", "tool_search", {"query": query}))[0]["tool_calls"][0]
    assert loaded_in(agent.chat.answer(call)["content"]) == loaded


class Claude(Provider):
    """It reads a deferred tool only where the history refers to it."""

    def __call__(self, body):
        assert rules.broken_dependency("anthropic", body) is None
        assert not any(tool.get("defer_loading") and "cache_control" in tool for tool in body["tools"])
        return super().__call__(body | {"tools": [tool for tool in body["tools"] if not tool.get("defer_loading")]})


def on_claude(chat, model="claude-sonnet-4-5"):
    agent = Agent(chat, "anthropic", model=model)
    agent.provider = Claude("anthropic")
    return agent


def test_claude_loads_a_tool_in_place_and_keeps_its_cache_and_thinking(open_chat):
    agent = on_claude(open_chat())
    agent.use(NAMES[0], result="ok")
    agent.search(WANTED)
    agent.chat = open_chat()
    agent.use(WANTED, result="ok")
    assert all(before["tools"] == after["tools"] for before, after in pairwise(agent.bodies))
    assert len(agent.bodies[-1]["tools"]) == len(agent.tools)
    sent = [block for message in agent.bodies[-1]["messages"] for block in rules.blocks(message)]
    assert [{"type": "tool_reference", "tool_name": WANTED}] in [block.get("content") for block in sent]
    assert [block["type"] for block in sent].count("thinking") == 3
    assert agent.provider.cache_breaks == 0
    agent.assert_steps_render_again()


@pytest.mark.slow
def test_claude_can_call_what_it_loaded_across_compactions(open_chat, events):
    agent = on_claude(open_chat())
    for name in [*NAMES[20:60:2], *NAMES[56:20:-4]]:
        agent.search(name)
        assert name in agent.wire.tool_names(agent.bodies[-1])
        agent.use(name, result=h.filler(3_000, name))
    assert events.of("compaction.after")
    agent.assert_steps_render_again()


@pytest.mark.parametrize(("model", "defer"), [("claude-sonnet-4-20250514", True), ("claude-sonnet-4-5", False)])
def test_tools_are_not_deferred_for_older_models_or_against_the_policy(open_chat, model, defer):
    agent = on_claude(open_chat(policy=Policy(defer_tools=defer)), model)
    agent.search(WANTED)
    assert len(agent.bodies[-1]["tools"]) == len(agent.offered)
    assert WANTED in agent.offered


def added_tools(body):
    items = enumerate(body["input"])
    return {
        at: [tool["name"] for tool in item["tools"]] for at, item in items if item.get("type") == "additional_tools"
    }


def test_gpt_gets_a_loaded_tool_after_the_results_and_keeps_its_cache(open_chat):
    agent = Agent(open_chat(), "responses", model="gpt-5.6")
    agent.send()
    agent.items += h.calls("responses", ("a", "tool_search", {"query": WANTED}), ("b", NAMES[0], {}))
    agent.items += h.results("responses", ("a", agent.chat.run_tool("tool_search", {"query": WANTED})), ("b", "ok"))
    end = len(agent.items)
    agent.chat = open_chat()
    agent.use(WANTED, result="ok")
    assert added_tools(agent.bodies[-1]) == {end: [WANTED]}
    assert agent.bodies[-1]["input"][end]["tools"] == [agent.wire.tool(*spec(WANTED))]
    assert all(before["tools"] == after["tools"] for before, after in pairwise(agent.bodies))
    assert len(agent.bodies[-1]["tools"]) < 12
    assert agent.provider.cache_breaks == 0
    agent.assert_steps_render_again()
    log, timeline = session_of(agent.chat).log, Timeline()
    timeline.take(log.records())
    assert WANTED in inspect_step(log, timeline.steps[-1])["tools"]


@pytest.mark.slow
def test_gpt_has_each_tool_that_it_loaded_once_across_compactions(open_chat, events):
    agent = Agent(open_chat(), "responses", model="gpt-5.4")
    for name in NAMES[20:50:2]:
        agent.search(name)
        agent.use(name, result=h.filler(4_000, name))
        added = [each for names in added_tools(agent.bodies[-1]).values() for each in names]
        assert [*agent.offered, *added].count(name) == 1
    assert events.of("compaction.after")
    agent.assert_steps_render_again()


@pytest.mark.parametrize("model", ["gpt-5.2", "qwen3"])
def test_other_models_get_no_item_of_tools(open_chat, model):
    agent = Agent(open_chat(), "responses", model=model)
    agent.search(WANTED)
    assert (WANTED in agent.offered, added_tools(agent.bodies[-1])) == (True, {})


def test_reports_show_the_tools_that_were_sent_and_count_the_rest_as_saved(open_chat):
    agent = Agent(open_chat())
    agent.search(WANTED)
    log, timeline = session_of(agent.chat).log, Timeline()
    timeline.take(log.records())
    shown = inspect_step(log, timeline.steps[-1])
    assert shown["tools"] == list(agent.offered)
    assert shown["unmanaged"] > 16_000
