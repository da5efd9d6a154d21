"""What single providers and clients ask of a model call. The SDKs are real, and the replies are scripted."""

import base64
import json

import anthropic
import httpx
import httpx2
import ollama
import pytest
from google import genai

import backscroll
from backscroll.engine.call.lookups import MOST_ROUNDS
from backscroll.errors import StoreError
from backscroll.wire.bedrock import EventStream
from kit import histories as h

URL = "http://mock.invalid"
CLAUDE = {"model": "claude-opus-4-7", "max_tokens": 99, "messages": [h.user("Hi")]}
SEARCH = {"type": "tool_use", "id": "t1", "name": "history_search", "input": {"query": "port"}}


def replying(library, *replies):
    """A transport that gives these replies in turn, and the list of the bodies that it got."""
    sent = []

    def answer(request):
        sent.append(json.loads(request.content))
        reply = replies[len(sent) - 1]
        return reply if isinstance(reply, library.Response) else library.Response(200, json=reply)

    return library.MockTransport(answer), sent


def message(*content, **fields):
    return {"id": "m", "type": "message", "role": "assistant", "content": list(content), **fields}


def claude(*replies, kind=anthropic.Anthropic, **keys):
    transport, sent = replying(httpx2, *replies)
    return kind(base_url=URL, http_client=httpx2.Client(transport=transport), **keys or {"api_key": "k"}), sent


def gemini(*replies):
    transport, sent = replying(httpx, *replies)
    options = {"base_url": URL, "httpx_client": httpx.Client(transport=transport)}
    return genai.Client(api_key="k", http_options=options), sent


def test_anthropics_client_for_vertex_is_fitted(open_chat):
    plain, _ = claude(message(), kind=anthropic.AnthropicVertex, region="r", project_id="p", access_token="t")
    backscroll.wrap(plain, chat := open_chat()).messages.create(**CLAUDE)
    assert chat.history() == CLAUDE["messages"]


def test_anthropics_client_for_bedrock_streams_through_a_hidden_round(open_chat):
    def stream(block):
        events = [
            {"type": "message_start", "message": message()},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
            {"type": "message_stop"},
        ]
        chunks = ({"chunk": {"bytes": base64.b64encode(json.dumps(each).encode()).decode()}} for each in events)
        kind = {"content-type": "application/vnd.amazon.eventstream"}
        return httpx2.Response(200, headers=kind, content=b"".join(map(EventStream().frame, chunks)))

    keys = {"aws_access_key": "k", "aws_secret_key": "s", "aws_region": "us-east-1"}
    plain, _ = claude(stream(SEARCH), stream({"type": "text", "text": "8080"}), kind=anthropic.AnthropicBedrock, **keys)
    events = list(backscroll.wrap(plain, open_chat(), recall=True).messages.create(**CLAUDE, stream=True))
    assert (len(events), events[1].content_block.text) == (5, "8080")


def test_a_hidden_round_goes_on_in_the_same_container(open_chat):
    plain, sent = claude(message(SEARCH, container={"id": "c1"}), message({"type": "text", "text": "Done."}))
    backscroll.wrap(plain, open_chat(), recall=True).messages.create(**CLAUDE)
    assert [body.get("container") for body in sent] == [None, "c1"]


def test_the_tools_that_thinking_is_signed_over_stay_while_lookups_are_ruled_out(open_chat):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    searches = (message(thought, SEARCH | {"id": f"t{number}"}) for number in range(MOST_ROUNDS + 1))
    plain, sent = claude(*searches, message({"type": "text", "text": "No."}))
    reply = backscroll.wrap(plain, open_chat(), recall=True).messages.create(**CLAUDE)
    assert (reply.content[0].text, sent[-1]["tools"]) == ("No.", sent[0]["tools"])
    assert [body.get("tool_choice") for body in sent[-2:]] == [None, {"type": "none"}]


def test_results_follow_the_order_of_their_calls(open_chat):
    calls = [{"function": {"name": name, "arguments": {"query": "x"}}} for name in ("mine", "history_search", "other")]
    asking = {"message": {"role": "assistant", "content": "", "tool_calls": calls}, "done": True}
    transport, sent = replying(httpx, asking, {"message": {"role": "assistant", "content": "ok"}, "done": True})
    only_chat = httpx.MockTransport(lambda r: transport.handler(r) if "chat" in r.url.path else httpx.Response(404))
    client = backscroll.wrap(ollama.Client(URL, transport=only_chat), open_chat(), recall=True)
    items = [h.user("Hi"), client.chat("qwen3", [h.user("Hi")]).message]
    client.chat("qwen3", items + [{"role": "tool", "tool_name": name, "content": "1"} for name in ("mine", "other")])
    assert [each["tool_name"] for each in sent[-1]["messages"][2:]] == ["mine", "history_search", "other"]


def test_geminis_continuation_has_the_hidden_rounds_and_its_bill_is_in_a_header(open_chat):
    def reply(part, **fields):
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"} | fields
        return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 400, "candidatesTokenCount": 7}}

    search = reply({"functionCall": {"name": "history_search", "args": {"query": "x"}}})
    cut = reply({"text": "One, "}, finishReason="CONTINUATION", continuationToken="dG9r")
    plain, sent = gemini(search, cut, reply({"text": "two."}), search, reply({"text": "No."}))
    api = backscroll.wrap(plain, open_chat(), recall=True).models
    api.generate_content(model="gemini-3-pro", contents="Count.")
    assert (sent[2]["contents"], len(sent[2]["contents"])) == (sent[1]["contents"], 3)
    headers = api.generate_content(model="gemini-3-pro", contents="Well?").sdk_http_response.headers
    assert json.loads(headers["x-backscroll-usage"])["output_tokens"] == 14


@pytest.mark.filterwarnings("ignore")
def test_geminis_interactions_are_said_to_be_unmanaged(open_chat, events):
    assert backscroll.wrap(gemini()[0], open_chat()).interactions
    assert len(events.of("history.unmanaged")) == 1


@pytest.mark.parametrize("is_held", [False, True])
def test_a_reply_reaches_the_caller_although_the_store_fails_meanwhile(open_chat, events, monkeypatch, is_held):
    def fail(*_):
        raise StoreError("the disk is full")

    def send(_):
        monkeypatch.setattr("backscroll.store.base.Database.append", fail)
        return reply

    chat, reply = open_chat(), message({"type": "text", "text": "Paid for."})
    chat.add(*CLAUDE["messages"] * is_held)
    assert chat.call(send, CLAUDE | {"messages": CLAUDE["messages"] * (not is_held)}) is reply
    assert len(events.of("store.failed")) == 1
