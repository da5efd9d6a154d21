"""Recorded runs of real agents. benchmarks/ scores them; here they must only keep the guarantees."""

import itertools
import json

import pytest

from kit import rules
from kit.provider import Provider

LONG = ["entire-1", "entire-3", "entire-6", "pi-2", "cclog-2", "cclog-4", "codex-1"]
RULES = ["Never touch the auth schema.", "所有提交信息必须用中文。", "Do not add dependencies."]


def steps(items):
    """The history before each of the model's turns."""
    length = 0
    for is_reply, run in itertools.groupby(items, rules.from_model):
        if is_reply and length:
            yield items[:length]
        length += len(list(run))


@pytest.mark.parametrize("name", LONG)
def test_rules_in_the_first_a_middle_and_the_last_message_reach_the_final_request(name, shared, open_chat):
    items = json.loads((shared / "transcripts" / "chat" / f"{name}.json").read_text())["messages"]
    said = [item for item in items if item["role"] == "user"]
    for item, rule in zip((said[0], said[len(said) // 2], said[-1]), RULES, strict=True):
        item["content"] = [*rules.blocks(item), {"type": "text", "text": rule}]
    chat = open_chat(window=32_000)
    for history in [*list(steps(items))[::5], items]:
        body = chat.prepare({"messages": history})
    assert all(rule in rules.text_of(body) for rule in RULES)


def test_every_transcript_fits_is_valid_and_reads_back(wire, shared, open_chat):
    key = rules.items_key(wire)
    paths = sorted((shared / "transcripts" / wire).glob("*.json"))
    assert paths
    for path in paths:
        request = json.loads(path.read_text()) | {"max_tokens" if key == "messages" else "max_output_tokens": 4_096}
        chat, provider = open_chat(f"{path.stem}"), Provider(wire)
        for history in list(steps(request[key]))[::-23][::-1]:
            # The recorded signatures are not this provider's, so the first refusal strips them.
            chat.call(provider, request | {key: history})
        assert chat.history() == history
        assert all("thinking" in fault for fault in provider.invalid)
