"""Whatever a model reads is counted, can be shortened and can be found, in every type that the SDKs define."""

import json
import re

import pytest

from backscroll.core.text import leaves
from backscroll.core.tools.specs import SEARCH
from kit import histories as h
from kit import sdk_shapes

LONG = h.filler(20_000, 1) + " needle-in-here " + h.filler(20_000, 2)
# Fields that name, locate, configure or encode something. The model reads no prose in them.
NOT_PROSE = re.compile(
    r"(?:^|_)(?:ids?|name|label|type|ur[il]|path|format|signature|fingerprint|filename|model|detail|status|namespace)$"
    r"|Id$|encrypted|^(?:file_data|image_url|role|user|bucketOwner)$"
)
# Citations only repeat their source. The model must have a tool's definition, and a program's code, whole.
NOT_SHORTENED = {
    "tools",
    "tool",
    "program",
    "compaction",
    "mcp_list_tools",
    "revised_prompt",
    "configuration_update",
    "toolAddition",
    "toolRemoval",
}
NOT_READ = {
    *("citations", "annotations", "logprobs", "cache_control", "cachePoint", "caller", "base64", "input_audio"),
    *("acknowledged_safety_checks", "partial_args", "video_metadata", "audio_metadata", "spreadsheet_metadata"),
}
# Here "result" is an image's data, and an "error" takes the place of the media that the examples have beside it.
BESIDE_MEDIA = re.compile(r"image_generation_call\.(?!revised)|(?:image|audio)\.error")


def anthropic_requests():
    from anthropic.types import ContentBlockParam
    from anthropic.types.beta import BetaContentBlockParam

    for path, block in sdk_shapes.from_annotation(ContentBlockParam | BetaContentBlockParam)[1]:
        if "type" not in block:  # The SDK's classes for replies repeat these types.
            continue
        is_users = block["type"] in ("tool_result", "document", "image", "search_result", "container_upload")
        called = h.calls("anthropic", ("x", "look", {})) * (block["type"] == "tool_result")
        item = {"role": "user" if is_users else "assistant", "content": [block]}
        yield path, h.request("anthropic", [h.user("Go."), *called, item])


def responses_requests():
    from openai.types.responses import ResponseInputItemParam

    for path, item in sdk_shapes.from_annotation(ResponseInputItemParam)[1]:
        yield path, h.request("responses", [h.user("Go."), item])
    output = {"type": "future_call_output", "call_id": "x", "rows": [{"cell": line} for line in LONG.splitlines()]}
    yield ("future output",), h.request("responses", [h.user("Go."), {"type": "future_call", "call_id": "x"}, output])


def chat_requests():
    from openai.types.chat import ChatCompletionMessageParam

    for path, item in sdk_shapes.from_annotation(ChatCompletionMessageParam)[1]:
        if item["role"] not in ("system", "developer"):
            yield (item["role"], *path), h.request("chat", [h.user("Go."), item])
    # Compatible servers have types that OpenAI's SDK lacks.
    call = {"id": "x", "type": "future", "future": {"code": sdk_shapes.TEXT}}
    yield ("future call",), h.request("chat", [h.user("Go."), {"role": "assistant", "tool_calls": [call]}])
    for name, data in (("text", sdk_shapes.TEXT), ("object", {"snippet": sdk_shapes.TEXT})):
        result = h.results("chat", ("x", [{"type": "document", "document": {"data": data}}]))
        yield ("document", name), h.request("chat", [h.user("Go."), *h.calls("chat", ("x", "look", {})), *result])


def gemini_requests():
    from google.genai.types import Part

    for path, part in sdk_shapes.from_annotation(Part)[1]:
        item = {"role": "user" if "response" in path[0] else "model", "parts": [part]}
        yield path, {"contents": [{"role": "user", "parts": [{"text": "Go."}]}, item]}


def bedrock_requests():
    from botocore.session import Session

    shape = Session().get_service_model("bedrock-runtime").shape_for("ContentBlock")
    for path, block in sdk_shapes.from_botocore(shape)[1]:
        item = {"role": "assistant" if path[0] in ("toolUse", "reasoningContent") else "user", "content": [block]}
        yield path, {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Go."}]}, item]}


def ollama_requests():
    from ollama import Message

    for path, item in sdk_shapes.from_annotation(Message)[1]:
        if path[0] != "images":
            yield path, {"model": "m", "messages": [h.user("Go."), item | {"role": "assistant"}]}


def unknown_requests():
    """Types that no SDK has yet."""
    for name, body in {
        "one text": {"page": {"data": sdk_shapes.TEXT}},
        "two texts": {"left": sdk_shapes.TEXT, "right": [sdk_shapes.TEXT]},
        "many rows": {"rows": [{"cell": line} for line in LONG.splitlines()]},
        "many keys": {"cells": {f"k{at}": line for at, line in enumerate(LONG.splitlines())}},
    }.items():
        for kind in ("future", "future_tool_result"):
            yield (kind, name), h.request("anthropic", [h.user("Go."), h.reply("chat", [{"type": kind, **body}])])


FORMATS = {
    "anthropic": anthropic_requests,
    "responses": responses_requests,
    "chat": chat_requests,
    "gemini": gemini_requests,
    "bedrock": bedrock_requests,
    "ollama": ollama_requests,
    "unknown": unknown_requests,
}


def faults_of(path, request, chat, events):
    events.clear()
    may_stay = not NOT_SHORTENED.isdisjoint(path)
    sent = chat(1_000_000 if may_stay else 6_000).prepare(request)
    if events.of("context.status")[0]["used"] < 6_000:
        yield "not counted"
    if not may_stay and len(json.dumps(sent)) > len(LONG) * 0.8:
        yield "not shortened"
    call = h.calls("anthropic", ("c", SEARCH, {"query": "needle-in"}))[0]["content"][0]
    if "needle-in-here" not in str(chat(6_000).answer(call)):
        yield "not found"
    if any(key in ("type", "role") and "backscroll" in str(leaf) for key, leaf in leaves(sent)):
        yield "broken"


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_text_anywhere_is_counted_shortened_and_found(name, open_chat, events):
    examples = {json.dumps(sdk_shapes.filled(request, LONG)): path for path, request in FORMATS[name]()}
    read = {
        text: path for text, path in examples.items() if not NOT_PROSE.search(path[-1]) and NOT_READ.isdisjoint(path)
    }
    read = {text: path for text, path in read.items() if not BESIDE_MEDIA.search(".".join(path))}
    faults = {}
    for number, (text, path) in enumerate(read.items()):

        def chat(window, number=number):
            return open_chat(f"c{number}", window=window, wire="anthropic" if name == "unknown" else name)

        try:
            found = list(faults_of(path, json.loads(text), chat, events))
        except Exception as error:
            found = [repr(error)[:80]]
        if found:
            faults[".".join(path)] = found
    assert len(read) >= 3
    assert not faults, "\n".join(f"{path}: {found}" for path, found in faults.items())


def test_an_unknown_result_of_numbers_keeps_its_id_and_says_that_it_was_cut(open_chat):
    output = {"type": "future_call_output", "call_id": "x", "rows": [[at, at * 7] for at in range(20_000)]}
    request = h.request("responses", [h.user("Go."), {"type": "future_call", "call_id": "x"}, output])
    sent = open_chat(window=6_000).prepare(request)["input"][-1]
    assert sent["call_id"] == "x"
    assert "backscroll" in sent["rows"]
