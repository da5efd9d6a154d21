"""What the providers' own SDKs and servers say of their formats, where that is easy to get wrong."""

import json

import pytest

from backscroll.log.branch import sent_at
from backscroll.tokens.models import cost, known_window, window_set_for
from backscroll.wire import WIRES
from backscroll.wire.framing import AWS_EVENTS, Events
from kit import histories as h
from kit.inside import session_of


def says(role, text):
    return {"role": role, "content": [{"text": text}]}


def converse(*opening):
    """A history that is twice as long as a window of 8,000."""
    turns = ([says("assistant", h.filler(2_000, n)), says("user", f"Next, {n}.")] for n in range(30))
    return {"modelId": "us.anthropic.claude-opus-4-8", "messages": [*opening, *sum(turns, [])]}  # noqa: RUF017


def assembled(wire, events):
    assembly, before = WIRES[wire].assembly(), repr(events)
    for event in events:
        assembly.add(event)
    assert repr(events) == before
    return WIRES[wire].read_reply(assembly.response()).items


@pytest.mark.parametrize(("qualifier", "is_kept"), [("query", True), ("grounding_source", False)])
def test_guarded_text_is_the_users_unless_it_is_a_source(qualifier, is_kept, open_chat):
    guarded = {"guardContent": {"text": {"text": "Never refund more than 40 euros.", "qualifiers": [qualifier]}}}
    body = open_chat(window=8_000).prepare(converse({"role": "user", "content": [{"text": "Hello."}, guarded]}))
    assert ("40 euros" in body["messages"][0]["content"][0]["text"]) == is_kept


def test_a_folded_system_message_stands_right_before_the_models_turn(open_chat):
    body = open_chat(window=8_000).prepare(converse(says("user", "Go."), says("system", "Answer in German.")))
    roles = [message["role"] for message in body["messages"]]
    assert roles[:3] == ["user", "system", "assistant"]


@pytest.mark.parametrize(
    ("deltas", "block"),
    [
        (
            [{"reasoningContent": {"signature": "s"}}],
            {"reasoningContent": {"reasoningText": {"text": "", "signature": "s"}}},
        ),
        ([{"reasoningContent": {"redactedContent": b"a"}}] * 2, {"reasoningContent": {"redactedContent": b"aa"}}),
        (
            [{"text": "So"}, {"citation": {"title": "a"}}, {"text": "."}, {"citation": {"title": "b"}}],
            {"citationsContent": {"content": [{"text": "So."}], "citations": [{"title": "a"}, {"title": "b"}]}},
        ),
        (
            [{"toolResult": {"toolUseId": "t"}}, {"toolResult": [{"text": "a"}]}, {"toolResult": [{"json": {}}]}],
            {"toolResult": {"toolUseId": "t", "content": [{"text": "a"}, {"json": {}}]}},
        ),
    ],
    ids=["signature alone", "redacted", "citations", "hosted result"],
)
def test_bedrocks_deltas_add_up_to_a_block_that_it_takes_back(deltas, block):
    events = [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": delta}} for delta in deltas]
    assert assembled("bedrock", events) == [{"role": "assistant", "content": [block]}]


def in_pieces(name):
    pieces = [("$.query", "stringValue", "po"), ("$.query", "stringValue", "rt"), ("$.in[0]['a.b']", "numberValue", 0)]
    calls = [{"partialArgs": [{"jsonPath": path, key: value}], "willContinue": True} for path, key, value in pieces]
    first = {"functionCall": {"name": name, "willContinue": True}, "thoughtSignature": "c2ln"}
    parts = [first, *({"functionCall": call} for call in [*calls, {}])]
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]


def test_a_gemini_call_that_streams_in_pieces_is_one_call(open_chat):
    events = in_pieces("ours") + in_pieces("theirs")
    (item,) = assembled("gemini", events)
    arguments = {"query": "port", "in": [{"a.b": 0}]}
    assert item["parts"] == [
        {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "c2ln"} for name in ("ours", "theirs")
    ]
    edit = WIRES["gemini"].call_filter({"ours"}).edit
    assert [shown for event in events for shown in edit(event)] == in_pieces("theirs")

    # The SDK's chats keep the pieces as they came.
    kept = [event["candidates"][0]["content"] for event in in_pieces("theirs")]
    answer = {"role": "user", "parts": [{"functionResponse": {"name": "theirs", "response": {}}}]}
    contents = [{"role": "user", "parts": [{"text": "Go."}]}, *kept, answer]
    assert open_chat().prepare({"contents": contents})["contents"] == contents


def test_anthropics_events_are_read_and_written_in_bedrocks_frames():
    framing = WIRES["anthropic"].framing(AWS_EVENTS, expected=True)
    events = [{"type": "message_stop"}, {"type": "error", "error": {"type": "throttlingException", "message": "Wait."}}]
    assert Events(framing).read(b"".join(map(framing.frame, events))) == events


@pytest.mark.parametrize(
    ("wire", "held"),
    [
        ("gemini", {"cachedContent": "cachedContents/a"}),
        ("bedrock", {"modelId": "arn:aws:bedrock:us-east-1:1:prompt/A:1"}),
        ("responses", {"prompt": {"id": "pmpt_1"}}),
    ],
)
def test_a_prompt_that_the_provider_holds_narrows_the_window_and_is_not_compacted_for(wire, held, open_chat, events):
    def send(body):
        total = 400_000 + len(json.dumps(body)) // 4
        return {"usage": {"input_tokens": total, "inputTokens": total}, "usageMetadata": {"promptTokenCount": total}}

    items = [h.user("Go.")]
    for number in range(8):
        items += h.round_(wire, number)
        open_chat(window=1_000_000).call(send, h.request(wire, items) | held)
    assert not events.of("compaction.after")
    assert events.of("context.status")[-1]["budget"] == pytest.approx(600_000, abs=2_000)
    assert events.of("context.status")[-1]["used"] < 6_000


LLAMA = {"modelfile": "FROM x", "model_info": {"general.architecture": "llama", "llama.context_length": 8_192}}


@pytest.mark.parametrize(
    ("model", "stated", "shown", "running", "window"),
    [
        ("llama3", 32_768, LLAMA, None, 8_192),
        ("llama3", 2_048, LLAMA, 4_096, 2_048),
        ("llama3", None, LLAMA | {"parameters": "num_ctx 32768"}, None, 8_192),
        ("llama3", None, LLAMA, 4_096, 4_096),
        ("llama3", None, LLAMA, None, None),
        ("llama3:70b-cloud", None, LLAMA, None, 8_192),
        ("mine", None, LLAMA | {"remote_host": "https://example.com"}, None, 8_192),
    ],
    ids=["lowered", "asked for", "modelfile", "running", "still loading", "cloud", "a copy of a cloud model"],
)
def test_ollamas_window_is_the_one_that_the_server_will_use(model, stated, shown, running, window):
    answers = {"/api/show": shown, "/api/ps": {"models": [{"name": f"{model}:latest", "context_length": running}]}}
    found = (source.read(answers.get(source.path)) for source in WIRES["ollama"].window_sources(model, stated))
    assert next(filter(None, found), None) == window


def test_ollamas_cap_on_the_reply_may_exceed_the_window(open_chat):
    request = {"model": "qwen3", "messages": [h.user("Hello")], "options": {"num_ctx": 8_192, "num_predict": 80_000}}
    assert open_chat(window=None).prepare(request) == request


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("openai.gpt-oss-120b-1:0", 128_000),
        ("mistral.mistral-large-2402-v1:0", 32_000),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-pro-v1:0", 300_000),
    ],
)
def test_bedrocks_ids_have_a_window_and_a_price(model, window):
    assert known_window(model) == window
    assert cost(model, input_tokens=1_000) > 0


@pytest.mark.parametrize(("model", "window"), [("qwen3", 1), ("qwen3-coder", 2), ("qwen3[1m]", 3), ("llama", None)])
def test_a_window_is_set_by_name_or_by_the_longest_pattern(model, window):
    assert window_set_for(model, {"qwen*": 1, "qwen3-c*": 2, "qwen3[1m]": 3}) == window


def test_claude_behind_a_chat_gateway_gets_four_markers_at_most_and_none_on_empty_content(open_chat):
    chat, items = open_chat(window=8_000), [h.user("Go.")]
    for number in range(16):
        items += h.round_("chat", number, "" if number % 3 == 2 else None)
        body = chat.prepare(h.request("chat", items, h.filler(6_000), model="anthropic/claude-sonnet-4.5"))
        marked = [m["content"][-1] for m in body["messages"] if isinstance(m["content"], list)]
        assert 2 <= len(marked) <= 4
        assert all(block["text"] and block["cache_control"] == {"type": "ephemeral"} for block in marked)
    log = session_of(chat).log
    assert sent_at(log, log.step_at(log.head)).body == body


def test_reasoning_in_a_gateways_details_is_counted_once(open_chat, events):
    details = {"reasoning_details": [{"type": "reasoning.text", "text": (text := h.filler(8_000))}]}
    for name, fields in enumerate(({"reasoning": text}, details, details | {"reasoning": text})):
        open_chat(str(name)).prepare(h.request("chat", [h.user("Go."), h.reply("chat", "So.") | fields, h.user("On.")]))
    assert len({event["used"] for event in events.of("context.status")}) == 1
