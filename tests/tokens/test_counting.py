"""Counting, usage and overflow errors."""

import base64
import json
import random
import sys
from pathlib import Path

import pytest

from backscroll import CannotFitError
from backscroll.tokens.estimate import counter_from, estimate
from backscroll.wire.usage import Usage, read_usage
from kit import histories as h
from kit.histories import Agent
from kit.provider import ProviderError

CHINESE = (
    "运维团队在周末完成了存储集群的扩容，并且重新平衡了各个节点上的数据。监控显示写入延迟明显下降，但是有两台机器的磁盘温度偏高。"
    "负责人建议下周更换风扇，同时检查机房的空调是否正常。客户服务部门反映，最近关于订单查询的投诉减少了很多。"
)


def samples():
    rng = random.Random(7)
    rows = [{"id": n, "name": f"part {n}", "price": rng.random() * 90, "tags": ["new", "sale"]} for n in range(60)]
    return {
        "prose": (Path(__file__).parents[2] / "LICENSE").read_text(),
        "code": Path(__file__).with_name("code-sample.txt").read_text("utf-8"),
        "json": json.dumps(rows),
        "indented json": json.dumps(rows, indent=2),
        "log": "\n".join(
            f"Mar  3 04:{n % 60:02}:17 web sshd[{900 + n}]: Accepted key from 10.1.{n}.7" for n in range(60)
        ),
        "hex": rng.randbytes(2_000).hex(),
        "base64": base64.b64encode(rng.randbytes(2_000)).decode(),
        "chinese": CHINESE * 10,
    }


# The samples' tokens in OpenAI's o200k_base. They are recorded, because tiktoken has to download its vocabulary.
O200K = {
    "prose": 223,
    "code": 1393,
    "json": 2162,
    "indented json": 2883,
    "log": 1679,
    "hex": 2243,
    "base64": 1829,
    "chinese": 840,
}


@pytest.mark.parametrize("kind", samples())
def test_the_estimate_is_within_a_fifth_of_o200k(kind):
    assert estimate(samples()[kind]) == pytest.approx(O200K[kind], rel=0.2)


def test_the_recorded_counts_are_those_of_tiktoken(shared, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(shared / "referee" / "o200k"))
    count = counter_from("tiktoken")
    assert {kind: count(text) for kind, text in samples().items()} == O200K


def test_dense_text_counts_far_above_a_quarter_of_its_characters():
    for kind in ("hex", "base64", "chinese", "log"):
        assert estimate(samples()[kind]) > 1.5 * len(samples()[kind]) / 4


def test_images_are_priced_by_pixels(wire, open_chat, events):
    def used(name, data):
        open_chat(name, wire=wire).prepare(h.request(wire, [h.user([h.image(wire, data)])]))
        return events.of("context.status")[-1]["used"]

    assert used("light", h.png(560, 560)) == used("heavy", h.png(560, 560, 2_000_000)) < 500
    assert used("wide", h.png(1_400, 1_120)) > 1_800


@pytest.mark.parametrize("text", ["<|endoftext|>", "a" * 3_000_000, "\ud83d", "\x00" * 1_000], ids=len)
def test_counting_needs_no_vocabulary_and_never_raises(text, monkeypatch):
    monkeypatch.setitem(sys.modules, "tiktoken", None)
    assert len(text) / 10 <= counter_from(None)(text) <= len(text) + 1


def test_any_function_can_count(open_chat, events):
    open_chat(counter=lambda text: len(text)).prepare({"messages": [h.user("x" * 500)]})
    assert events.of("context.status")[0]["used"] == 504


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20}},
        {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20}},
        {"input_tokens": 10, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20},
        {"prompt_tokens": 100, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20},
        {
            "input_tokens": 9_000,
            "iterations": [{"input_tokens": 10, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}],
        },
    ],
)
def test_cached_tokens_count_once(usage):
    assert read_usage(usage) == Usage(100, cached=70, written=20)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [0.75, 1.4])
@h.in_several_formats
def test_with_usage_the_count_is_within_three_percent(wire, scale, open_chat, events):
    agent = Agent(open_chat(window=32_000), wire, 32_000)
    agent.provider.scale = scale
    agent.work(100)
    close = [event["counted"] == pytest.approx(event["input_tokens"], rel=0.03) for event in events.of("usage")]
    assert sum(close) >= 0.95 * len(close)
    assert agent.provider.overflows == 0


def test_usage_from_before_a_compaction_does_not_count_against_the_smaller_request(open_chat, events):
    agent = Agent(open_chat())
    while not events.of("compaction.after"):
        late = agent.provider(agent.chat.prepare(agent.request))
        agent.items += h.round_("chat", len(agent.items))
        agent.chat.prepare(agent.request)
    agent.chat.observe(late)
    agent.work(2)
    assert len(events.of("compaction.after")) == 1
    assert events.of("context.status")[-1]["used"] == pytest.approx(agent.provider.sizes[-1], rel=0.05)


@pytest.mark.slow
def test_the_real_limit_is_learned_and_remembered(wire, open_chat, events):
    agent = Agent(open_chat(window=1_000_000), wire).work(40)
    agent.chat = open_chat(window=1_000_000)
    agent.work(40)
    assert agent.provider.overflows == 1
    assert events.of("context.status")[-1]["budget"] == 15_000
    open_chat(window=64_000).prepare(agent.request)
    assert events.of("context.status")[-1]["budget"] == 63_000


@pytest.mark.slow
@h.in_several_formats
def test_retries_are_strictly_smaller_and_bounded(wire, open_chat):
    agent, sizes = Agent(open_chat(window=100_000), wire, 100_000).work(100), []

    def refuse(body):
        sizes.append(len(json.dumps(body)))
        raise ProviderError("Your input exceeds the context window of this model.")

    with pytest.raises(CannotFitError) as raised:
        agent.chat.call(refuse, agent.request)
    assert isinstance(raised.value.__cause__, ProviderError)
    assert 2 < len(sizes) <= 5
    assert sizes == sorted(set(sizes), reverse=True)


@h.in_several_formats
def test_recovering_by_hand(wire, open_chat):
    agent = Agent(open_chat(window=1_000_000), wire)
    agent.items += [item for number in range(60) for item in h.round_(wire, number)]
    with pytest.raises(ProviderError) as raised:
        agent.provider(agent.chat.prepare(agent.request))
    agent.provider(agent.chat.recover(raised.value))
    assert "Refactor the billing module." in agent.text


def test_an_allowance_over_the_real_window_is_a_typed_error(open_chat):
    agent = Agent(open_chat(window=1_000_000), max_tokens=20_000)
    with pytest.raises(CannotFitError, match="output allowance of 20,000"):
        agent.send()


def test_a_rate_limit_that_mentions_tokens_is_raised_untouched(open_chat):
    error = ProviderError("Request too large on tokens per min (TPM): Limit 30000, Requested 33255.", 429)

    def throttle(_):
        raise error

    agent = Agent(open_chat())
    with pytest.raises(ProviderError) as raised:
        agent.chat.call(throttle, agent.request)
    assert raised.value is error
    agent.chat.prepare(agent.request)
    with pytest.raises(ProviderError) as raised:
        agent.chat.recover(error)
    assert raised.value is error


def test_silent_truncation_warns_and_does_not_lower_the_count(open_chat, events):
    agent = Agent(open_chat()).work(10)
    for _ in range(2):
        agent.chat.call(lambda _: {"usage": {"prompt_tokens": 2_048}}, agent.request)
    agent.send()
    assert len(events.of("input.truncated")) == 1
    assert events.of("context.status")[-1]["used"] > 4_000


@pytest.mark.parametrize(
    ("fields", "budget", "warnings"),
    [
        ({"model": "gpt-4o"}, 128_000 - 4_096, 0),
        ({"model": "openai/gpt-4o", "max_completion_tokens": 8_000}, 120_000, 0),
        ({"model": "gpt-5"}, 272_000, 0),
        ({"model": "home-made"}, 120_000 - 4_096, 1),
    ],
)
def test_the_budget_follows_the_model_and_its_allowance(fields, budget, warnings, open_chat, events):
    chat = open_chat(window=None)
    for _ in range(2):
        chat.prepare({"messages": [h.user("Hello")], **fields})
    assert events.of("context.status")[-1]["budget"] == budget
    assert len(events.of("model.unknown")) == warnings


@pytest.mark.parametrize(
    ("used", "state"), [(699, "normal"), (700, "warning"), (900, "error"), (950, "critical"), (1_000, "overflow")]
)
def test_status_events(used, state, open_chat, events):
    open_chat(window=2_000, counter=len).prepare({"max_tokens": 1_000, "messages": [h.user("x" * (used - 4))]})
    status = {"used": used, "budget": 1_000, "ratio": used / 1_000, "state": state, "compact_layer": None}
    assert events[0] == {"type": "context.status", **status}


@pytest.mark.parametrize("namespaced", [False, True])
def test_deferred_tools_take_no_room_and_are_still_sent(namespaced, open_chat, events):
    tools = [
        {"type": "function", "name": f"t{n}", "description": h.filler(2_000, n), "defer_loading": True}
        for n in range(99)
    ]
    tools = [{"type": "namespace", "name": "crm", "tools": tools}] if namespaced else tools
    assert open_chat().prepare(h.request("responses", [h.user("Hello.")], tools=tools))["tools"] == tools
    assert events.of("context.status")[-1]["used"] < 100
