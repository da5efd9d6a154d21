"""Whatever a caller passes, the answer is a request or one of our own errors."""

import copy
import json
import random

import pytest

from backscroll import BackscrollError
from backscroll.core.rounds import rounds_of
from backscroll.log.items import as_observation
from backscroll.wire import WIRES
from kit import histories as h
from kit import rules
from kit.histories import Agent

ODD = [None, True, 0, -1, 1.5, 2**70, "", " ", "text", "\ud800", [], [None], [[]], {}, {"type": "text"}, {"type": []}]
ODD += [[{"type": kind}] for kind in ("text", "image", "image_url", "input_image", "tool_use", "thinking", "document")]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def sample(wire):
    picture = h.user([h.image(wire, h.png(9, 9, 2_000))])
    items = [h.user("Go."), *h.calls(wire, ("a", "edit", {"path": "a.py", "old": "x", "new": "y"}), thinking=True)]
    items += [*h.results(wire, ("a", h.filler(9_000))), h.reply(wire, "Done."), picture]
    tools = [WIRES[wire].tool("edit", "Edits.", {})]
    return h.request(wire, items, tools=tools, thinking={"type": "enabled"}, metadata={"user": "u"})


@pytest.mark.slow
@pytest.mark.parametrize("later_rounds", [0, 8])
@h.in_several_formats
def test_damaged_requests(wire, later_rounds, open_chat):
    rng, key, answered = random.Random(later_rounds), rules.items_key(wire), 0
    for _ in range(150):
        request = sample(wire)
        holder, at = rng.choice(list(places(request)))
        if rng.random() < 0.2:
            del holder[at]
        else:
            holder[at] = copy.deepcopy(rng.choice(ODD))
        if isinstance(request.get(key), list):
            request[key] += [item for number in range(later_rounds) for item in h.native(wire, h.round_(wire, number))]
        chat = open_chat(store=":memory:", window=4_000, wire=rng.choice([wire, None]))
        try:
            body = chat.prepare(request)
        except BackscrollError:
            continue
        answered += 1
        assert json.dumps(body, ensure_ascii=False).encode()
        assert isinstance(request[key], str) or chat.history()[-1] == request[key][-1]
    assert 30 < answered < 150


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    ["<" + " " * 300_000, "[", "{", '{"a":', "never ", "\n", "1", "<system-reminder>", "a.", "Error "],
    ids=lambda unit: repr(unit[:8]),
)
def test_repetitive_text_is_no_harder_than_any_other(unit, open_chat):
    text = unit * (300_000 // len(unit)) or unit
    agent = Agent(open_chat()).work(1, text, {"command": text[:30_000]}).hear(f"Go {text}").work(30)
    assert agent.provider.invalid == []
    assert agent.chat.history() == agent.request["messages"][:-2]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
@h.in_several_formats
def test_rounds_are_the_same_scanned_whole_or_step_by_step(wire, seed):
    rng, entries, rounds = random.Random(seed), [], None
    for _ in range(40):
        made = [(rng.choice("abc"), "run", {}) for _ in range(rng.randint(1, 2))]
        answered = h.results(wire, *((id_, "ok") for id_, *_ in made))
        choices = [h.calls(wire, *made) + answered] * 12 + [h.calls(wire, *made), answered]
        choices += [[h.user("Go.")], [h.reply(wire, "Done.")], [h.user("Observation: 1")]]
        for item in h.native(wire, rng.choice(choices)):
            entry = WIRES[wire].parse(item, "item")
            entries.append(as_observation(entry) if entry.text.startswith("Observation") else entry)
            rounds = rounds_of(entries, rounds)
            assert rounds == rounds_of(entries)
