"""Reported usage is evidence: it is charged to what caused it, and is not believed where it cannot be a measure."""

import base64
import json

import pytest
from genai_prices import Usage as PricedUsage
from genai_prices import calc_price

from backscroll.reports.prices import price
from backscroll.tokens.calibration import Calibration
from backscroll.wire import WIRES
from backscroll.wire.usage import Usage, read_usage
from kit import histories as h
from kit.histories import Agent

FULL = "model_context_window_exceeded"


def last(events, kind="usage"):
    return events.of(kind)[-1]


def think(chat, steps, seal, tokens, reads=lambda thoughts: thoughts):
    """An agent whose every thought takes `tokens`, however long its `seal` is. Returns the requests' true sizes."""
    items, sizes = [h.user("Fix the bug.")], []

    def provider(body):
        thoughts = [item for item in body["input"] if item.get("type") == "reasoning"]
        visible = len(json.dumps([item for item in body["input"] if item not in thoughts])) // 4
        sizes.append(visible + tokens * len(reads(thoughts)))
        return {"usage": {"input_tokens": sizes[-1], "output_tokens": tokens + 20}}

    for step in range(steps):
        chat.call(provider, h.request("responses", items))
        thought = {"type": "reasoning", "id": f"rs_{step}", "summary": [], **seal}
        items = [*items, thought, *h.round_("responses", step, h.filler(600, step))]
    return sizes


@pytest.mark.slow
@pytest.mark.parametrize("seal", [{}, {"encrypted_content": "g" * 40}, {"encrypted_content": "g" * 30_000}], ids=len)
def test_hidden_reasoning_never_overflows_the_window(seal, open_chat, events):
    sizes = think(open_chat(window=32_000), 60, seal, 2_000)
    assert 20_000 < max(sizes) <= 31_000
    assert last(events, "context.status")["budget"] == 31_000
    assert not events.of("input.truncated")


def test_reasoning_that_the_provider_does_not_read_again_takes_no_room(open_chat, events):
    think(open_chat(window=32_000), 30, {"encrypted_content": "g" * 10_000}, 2_000, lambda thoughts: thoughts[-1:])
    assert not events.of("compaction.after")
    assert not events.of("input.truncated")


def test_charges_are_stored(open_chat, events):
    items = [h.user(h.filler(2_000)), {"type": "item_reference", "id": "msg_1"}, h.user("Go on.")]
    open_chat().call(lambda _: {"usage": {"input_tokens": 9_000}}, h.request("responses", items))
    open_chat().prepare(h.request("responses", [*items, h.reply("responses", "Yes."), h.user(h.filler(4_000))]))
    assert last(events, "context.status")["used"] == pytest.approx(9_900, rel=0.03)


def test_a_new_pdf_is_sent_whatever_we_guess_and_then_costs_what_it_did(open_chat, events):
    data = base64.b64encode(b"%PDF-1.4\n" + b"<</Type /Page>>\n" * 45).decode()
    deck = {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{data}"}}
    chat, items = open_chat(), [h.user([deck, deck])]
    assert json.dumps(chat.prepare(h.request("chat", items))).count(data) == 2
    chat.observe({"usage": {"prompt_tokens": 4_000}})
    assert data in json.dumps(chat.prepare(h.request("chat", [*items, h.reply("chat", "Read."), h.user("More.")])))
    assert last(events, "context.status")["used"] == pytest.approx(4_000, rel=0.05)


@pytest.mark.parametrize(
    ("factor", "usage", "beside"),
    [
        (4, {"server_tool_use": {"web_search_requests": 3}}, {}),
        (1.4, {}, {"output": [{"type": "web_search_call"}]}),
        (1.4, {"num_sources_used": 5}, {}),
        (1.4, {}, {"output": [{"type": "x_search_call"}]}),
        (4, {}, {}),
        (0.2, {}, {"context_management": {"applied_edits": [{"cleared_input_tokens": 1}]}}),
    ],
    ids=["counted searches", "a hosted call", "counted sources", "another search", "no sign", "edited"],
)
def test_usage_that_is_no_measure_of_the_request_changes_no_count(factor, usage, beside, open_chat, events):
    agent = Agent(open_chat()).work(12)
    reported = int(agent.provider.sizes[-1] * factor)
    agent.chat.call(lambda _: {"usage": {"input_tokens": reported, **usage}, **beside}, agent.request)
    agent.work(1)
    assert last(events)["counted"] == pytest.approx(last(events)["input_tokens"], rel=0.03)
    assert not events.of("input.truncated")


def test_a_surprising_report_is_believed_once_the_next_agrees(open_chat, events):
    agent = Agent(open_chat(window=100_000), window=100_000).work(5)
    agent.provider.scale = 2
    agent.work(4)
    assert last(events)["counted"] == pytest.approx(last(events)["input_tokens"], rel=0.1)


def test_every_pass_is_paid_for_and_the_first_measures_the_request():
    passes = [
        {"type": kind, "input_tokens": n, "output_tokens": 7} for kind, n in (("message", 100), ("fallback", 900))
    ]
    usage = read_usage({"input_tokens": 900, "iterations": passes})
    assert (usage.input, usage.output, usage.size) == (1_000, 14, 100)


@pytest.mark.slow
@pytest.mark.parametrize("cap", [2_048, 9_000])
def test_a_server_that_caps_its_input_is_noticed_and_the_window_holds(cap, open_chat, events):
    agent = Agent(open_chat())
    for number in range(70):
        agent.items += h.round_("chat", number)
        agent.chat.call(
            lambda body: {"usage": {"prompt_tokens": min(cap, agent.provider(body)["usage"]["prompt_tokens"])}},
            agent.request,
        )
    assert agent.provider.overflows == 0
    assert len(events.of("input.truncated")) == 1


@pytest.mark.parametrize(
    ("wire", "reply"),
    [
        ("anthropic", {"content": [], "stop_reason": FULL}),
        ("anthropic", {"type": "message_delta", "delta": {"stop_reason": FULL}}),
        ("chat", {"choices": [{"message": {"content": None}, "finish_reason": FULL}]}),
        ("bedrock", {"output": {"message": {"content": []}}, "stopReason": FULL}),
    ],
)
def test_an_empty_reply_that_stopped_for_the_window_is_an_error(wire, reply):
    assert WIRES[wire].error_in(reply)
    assert not WIRES[wire].error_in(json.loads(json.dumps(reply).replace(FULL, "end_turn")))


def test_a_reply_that_the_window_cut_is_returned_and_the_next_request_is_smaller(open_chat, events):
    agent = Agent(open_chat(window=100_000), "anthropic", 100_000).work(20)
    cut = agent.chat.call(lambda body: agent.provider(body) | {"stop_reason": FULL}, agent.request)
    assert cut["content"]
    assert len(events.of("window.full")) == 1
    assert agent.work(2).provider.sizes[-1] < max(agent.provider.sizes) * 0.8


@pytest.mark.parametrize(("size", "long"), [(98_000, 0), (100_001, 0), (50_000, 40_000)])
def test_prices_agree_with_genai_prices_at_a_tiers_edge_and_for_the_longer_cache(size, long):
    true = PricedUsage(input_tokens=size, cache_write_tokens=long, cache_write_1h_tokens=long)
    ours = price("claude-haiku-5-5", Usage(size, written=long, written_long=long))
    assert ours.dollars == pytest.approx(float(calc_price(true, model_ref="claude-haiku-5-5").total_price))


def test_a_legacy_function_call_is_shortened_and_named_like_any_other(open_chat):
    def legacy(text):
        call = {"name": "save_file", "arguments": json.dumps({"text": text})}
        return [
            {"role": "assistant", "function_call": call},
            {"role": "function", "name": "save_file", "content": text},
        ]

    items = [h.user("Write."), *(item for n in range(30) for item in legacy(h.filler(2_000, n)))]
    sent = open_chat().prepare(h.request("chat", items + legacy(h.filler(200_000))))["messages"]
    assert "save_file" in json.dumps([item for item in sent if item["role"] == "user"])
    assert "text" in json.loads(sent[-2]["function_call"]["arguments"])


def test_a_low_scale_from_a_request_of_tools_does_not_outlast_it_among_images():
    calibration = Calibration().learn(500, 200, "first")
    calibration = calibration.learn(10_500, 10_200, "first", media=2_000)
    assert calibration.apply(5_000, "compacted") == pytest.approx(4_700, rel=0.05)
