"""Anthropic caches only at breakpoints, so this models them: entries exist only where a request marked."""

import copy
import itertools
import json

import pytest

from kit import histories as h
from kit import rules
from kit.histories import Agent

LOOK_BACK = 20


class BreakpointCache:
    def __init__(self):
        self.entries = set()

    def read(self, body):
        """The blocks that were served from the cache, and all the blocks."""
        blocks = [*body.get("tools", []), *rules.blocks({"content": body.get("system")})]
        blocks += [block for message in body["messages"] for block in rules.blocks(message)]
        prefixes = list(itertools.accumulate(map(rules.canonical, blocks), lambda *pair: hash(pair)))
        marks = [at for at, block in enumerate(blocks) if "cache_control" in block]
        assert len(marks) <= 4
        hits = [
            at + 1 for mark in marks for at in range(max(0, mark - LOOK_BACK), mark + 1) if prefixes[at] in self.entries
        ]
        self.entries.update(prefixes[mark] for mark in marks)
        return max(hits, default=0), len(blocks)


def marked(message, **marker):
    *blocks, last = copy.deepcopy(rules.blocks(message))
    return message | {"content": [*blocks, last | {"cache_control": {"type": "ephemeral", **marker}}]}


@pytest.mark.slow
def test_breakpoints_are_placed_where_the_caller_set_none(open_chat, events):
    agent, cache, before = Agent(open_chat(), "anthropic").work(1), BreakpointCache(), 0
    for number in range(80):
        if number % 9 == 0:  # More blocks than the provider looks back over.
            agent.items += h.calls("anthropic", *((f"p{number}_{n}", "run", {}) for n in range(15)))
            agent.items += h.results("anthropic", *((f"p{number}_{n}", "ok") for n in range(15)))
        compactions = len(events.of("compaction.after"))
        cached, total = cache.read(agent.work(1).provider.requests[-1])
        # After a compaction the tools and the system prompt are still cached, and from the second the charter too.
        assert cached == (before if len(events.of("compaction.after")) == compactions else 5 if compactions else 4)
        before = total
    assert compactions > 2
    assert "cache_control" not in json.dumps(agent.items)


@pytest.mark.slow
@pytest.mark.parametrize("in_place", [False, True])
def test_a_callers_moving_markers_are_not_edits_and_keep_working(in_place, open_chat, events):
    chat, cache, items, before = open_chat(), BreakpointCache(), [marked(h.user("The task."), ttl="1h")], 0
    for number in range(80):
        if in_place and number:
            del items[-1]["content"][-1]["cache_control"]
        items += h.round_("anthropic", number, h.filler(90_000) if number == 5 else None)
        history = items if in_place else list(items)
        history[-1] = marked(history[-1])
        compactions = len(events.of("compaction.after"))
        body = chat.prepare(h.request("anthropic", history))
        cached, total = cache.read(body)
        markers = [b["cache_control"] for item in body["messages"] for b in rules.blocks(item) if "cache_control" in b]
        assert markers == [{"type": "ephemeral", "ttl": "1h"}, {"type": "ephemeral"}]
        assert cached == before or len(events.of("compaction.after")) > compactions
        before = total
    assert compactions > 1
    assert chat.history() == history
    assert chat.run_tool("history_read", {"ref": "m162"}).startswith("Error")


@pytest.mark.slow
@h.in_several_formats
def test_a_changed_system_prompt_is_not_an_edit(wire, open_chat):
    agent = Agent(open_chat(), wire).work(40)
    front = agent.sent[1 if agent.provider.wire == "chat" else 0]
    agent.fields["system"] = "It is now Tuesday."
    agent.work(1)
    assert front in agent.sent
    assert "It is now Tuesday." in agent.text
    assert agent.chat.run_tool("history_read", {"ref": "m82"}).startswith("Error")
