"""Triggers, amounts, rungs and presets."""

import pytest

from backscroll import CannotFitError, Policy
from kit import histories as h
from kit.histories import Agent


def until_compacted(agent, events, **work):
    while not events.of("compaction.after"):
        agent.work(1, **work)
    return events.of("compaction.after")[0]


@pytest.mark.parametrize(
    ("trigger", "rounds"),
    [
        (0.5, 15),
        (5_000, 10),
        (("messages", 13), 6),
        ({"tokens": 5_000, "messages": 41}, 20),
        ([0.5, {"messages": 17}], 8),
        ([{"fraction": 0.5, "messages": 5}, {"messages": 99}], 15),
    ],
)
def test_triggers(trigger, rounds, open_chat, events):
    chat, items = open_chat(policy=Policy(trigger=trigger), counter=len), [h.user("Go")]
    while not events.of("compaction.after"):
        items += h.round_("chat", 1, "x" * 462)
        chat.prepare(h.request("chat", items, "s"))
    assert len(items) // 2 == rounds


@pytest.mark.parametrize(
    ("keep", "rounds"),
    [(0.1, 3), (2_400, 5), (("messages", 8), 4), ({"rounds": 6, "tokens": 900}, 6), ([{"rounds": 6}, 900], 2)],
)
def test_keep(keep, rounds, open_chat):
    chat = open_chat(policy=Policy(keep=keep, stub_results_over=None), counter=len)
    items = [h.user("Go"), *(item for _ in range(40) for item in h.round_("chat", 1, "x" * 462))]
    assert sum(item["role"] == "tool" for item in chat.prepare(h.request("chat", items))["messages"]) == rounds


@pytest.mark.slow
def test_the_ladder_stops_at_the_first_rung_that_is_enough(wire, open_chat, events):
    agent = Agent(open_chat(window=64_000, policy=Policy(record_share=0.25)), wire, 64_000).work(5, h.filler(40_000))
    assert until_compacted(agent, events, result=h.filler(5_000))["layers"] == ["layer1"]
    assert len(agent.sent) >= len(agent.items) - 2
    assert 'more characters left out. To read the original, call history_read(ref="m3")' in agent.text


@pytest.mark.slow
def test_every_rung_can_be_turned_off(open_chat):
    off = dict.fromkeys(("offload_results_over", "offload_user_over", "stub_arguments_over", "stub_results_over"))
    agent = Agent(open_chat(policy=Policy(fold=False, stub_media=False, **off))).work(1, h.filler(40_000))
    assert h.filler(40_000) in agent.work(1).text
    agent.items += [item for number in range(3, 600) for item in h.round_("chat", number)]
    with pytest.raises(CannotFitError):
        agent.send()


@pytest.mark.slow
def test_deepagents_shortens_arguments_then_summarises_and_waits(open_chat, events):
    agent = Agent(open_chat(policy="deepagents", window=100_000, summarizer=lambda _: "The summary."), window=100_000)
    agent.work(1, "ok", {"content": h.filler(60_000)}, "write_file")
    first = until_compacted(agent, events, result=h.filler(8_000))
    assert first["layers"] == ["layer1"]
    assert first["tokens_before"] == pytest.approx(0.86 * 99_000, rel=0.015)
    events.clear()
    assert until_compacted(agent, events, result=h.filler(8_000))["layers"][-2:] == ["layer2", "layer3"]
    assert "The summary." in agent.text
    assert sum(item["role"] == "tool" for item in agent.sent) == 6


@pytest.mark.slow
def test_deepagents_without_a_known_window(open_chat, events):
    agent = Agent(open_chat(policy="deepagents", window=None), window=200_000)
    assert 170_000 <= until_compacted(agent, events, result=h.filler(40_000))["tokens_before"] < 182_000
    assert [item["role"] for item in agent.sent[-7:]] == ["user", *["assistant", "tool"] * 3]


@pytest.mark.slow
def test_dbgpt_climbs_its_four_layers(open_chat, events):
    agent = Agent(open_chat(policy="dbgpt", window=40_000, summarizer=lambda _: "The summary."), window=40_000)
    first = until_compacted(agent, events, result=h.filler(6_000))
    assert first["layers"] == ["layer1"]
    assert 0.7 <= first["tokens_before"] / 39_000 < 0.75
    results = [item["content"] for item in agent.sent if item["role"] == "tool"]
    assert results[-5:] == [h.filler(6_000)] * 5
    assert results[-6].startswith(h.filler(200) + "\n[backscroll:")

    while "m1 user:" not in agent.text:
        agent.work(1, h.filler(6_000), {"sql": h.filler(1_500)})
    assert events.of("compaction.after")[-1]["layers"][-1] == "layer2"
    assert events.of("compaction.after")[-1]["tokens_after"] > 10_000

    agent.items += [item for number in range(500, 560) for item in h.round_("chat", number, None, {"q": h.filler(900)})]
    agent.send()
    assert "The summary." in agent.text
    assert events.of("context.status")[-1]["compact_layer"] == "layer3"

    agent.provider.window = 10_000
    agent.send()
    assert sum(item["role"] == "tool" for item in agent.sent) == 2
    assert events.of("context.status")[-1]["compact_layer"] == "layer4"


def test_window_keeps_only_the_charter_and_the_newest_rounds(open_chat):
    agent = Agent(open_chat(policy="window")).work(60)
    assert "Refactor the billing module." in agent.text
    assert not any(text in agent.text for text in ("<bs:story>", "<bs:names>", "[backscroll:", "→"))
