import gzip
import json
import socket
import threading
from types import SimpleNamespace

import anthropic
import httpx2
import openai
import pytest

from backscroll.errors import SettingsError
from backscroll.proxy.upstream import Upstream
from backscroll.wire import route_of
from backscroll.wire.transport import Route
from kit import histories
from kit.histories import user
from proxy import rig
from proxy.rig import CODINGS, ID, PATHS, PATIENCE, Agent, event, long_history

CHAT = PATHS["chat"]
HELLO = {"model": "scripted", "messages": [user("Hello")]}
TEXT = event({"choices": [{"index": 0, "delta": {"content": "hi"}}]})
USAGE = event({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}})
DONE = b"data: [DONE]\n\n"


@pytest.mark.parametrize("stream", [False, True])
def test_the_official_sdks_run_to_three_times_the_window(serve, provider, events, stack, wire, stream):
    url = str(serve(provider).base_url)
    options = {"api_key": "k", "http_client": stack.enter_context(rig.client())}
    sdk = anthropic.Anthropic(base_url=url, **options) if wire == "anthropic" else None
    sdk = sdk or openai.OpenAI(base_url=f"{url}/v1", **options)
    api = sdk.messages if wire == "anthropic" else sdk.responses if wire == "responses" else sdk.chat.completions
    items = [user("Refactor the billing module.")]
    for number in range(25):
        # As `extra_body`, the history is spared the SDKs' slow walk over its types.
        short, whole = histories.request(wire, items[:1]), histories.request(wire, items)
        response = api.create(**short, stream=stream, extra_body=whole)
        if stream and wire == "chat":
            assert [len(chunk.choices) for chunk in response] == [1, 1]
        elif stream:
            assert list(response)[-1].type in ("message_stop", "response.completed")
        items += histories.round_(wire, number, histories.filler(9_000, number))
    seen = provider.providers[wire]
    assert (seen.invalid, seen.overflows) == ([], 0)
    assert 0 < seen.cache_breaks <= len(events.of("compaction.after"))
    assert [each["input_tokens"] for each in events.of("usage")] == seen.sizes


def test_a_request_that_fits_goes_on_as_the_same_bytes_and_headers(serve, upstream):
    data = b'{ "model":"m", "big": 123456789012345678901234567890, "messages":[{"role":"user","content":"\\u00e9"}] }'
    headers = [("x-trace", "1"), ("x-trace", "2"), (ID, "task"), ("connection", "x-hop"), ("x-hop", "1")]
    serve(upstream).post(f"{CHAT}?api-version=7", content=data, headers=headers)
    (seen,) = upstream.calls
    assert (seen.content, seen.url.raw_path) == (data, b"/v1/chat/completions?api-version=7")
    assert (seen.headers.get_list("x-trace"), seen.headers["authorization"]) == (["1", "2"], "Bearer sk-test-key")
    assert ID not in seen.headers
    assert "x-hop" not in seen.headers


def test_unknown_fields_survive_a_compaction(serve, upstream, wire):
    items = long_history(wire, 40)
    items[-1] = items[-1] | {"x_item": [10**30, "é😀"]}
    serve(upstream).post(PATHS[wire], json=histories.request(wire, items, x_field={"seed": 10**30}))
    sent = json.loads(upstream.calls[0].content)
    history = sent.get("messages") or sent["input"]
    assert len(history) < len(items)
    assert (sent["x_field"], history[-1]["x_item"]) == ({"seed": 10**30}, [10**30, "é😀"])


@pytest.mark.parametrize("status", [201, 302, 401, 429, 500])
def test_status_headers_and_body_come_back_as_they_are(serve, upstream, status):
    headers = [("retry-after", "7"), ("set-cookie", "a=1"), ("set-cookie", "b=2"), ("location", "/v1/elsewhere")]
    upstream.answer = lambda call: call.reply(b"not  json", status, headers)
    client = serve(upstream)
    response = client.post(CHAT, json=HELLO)
    assert (response.status_code, response.content) == (status, b"not  json")
    assert [pair for pair in response.headers.multi_items() if pair[0] in dict(headers)] == headers
    client.cookies.clear()
    client.post(CHAT, json=HELLO)
    assert ["cookie" in call.headers for call in upstream.calls] == [False, False]


@pytest.mark.parametrize("coding", CODINGS)
def test_compressed_bodies_are_fitted_and_read_and_stay_compressed(serve, upstream, events, coding):
    pack, unpack = CODINGS[coding]
    answer = pack(json.dumps({"usage": {"prompt_tokens": 9_000}}).encode())
    upstream.answer = lambda call: call.reply(answer, headers=[("content-encoding", coding)])
    data = pack(json.dumps(histories.request("chat", long_history("chat", 40))).encode())
    headers = {"content-encoding": coding, "accept-encoding": f"br, {coding}"}
    with serve(upstream).stream("POST", CHAT, content=data, headers=headers) as response:
        assert b"".join(response.iter_raw()) == answer
    (seen,) = upstream.calls
    assert b"<bs:notice>" in unpack(seen.content)
    assert (seen.headers["content-encoding"], seen.headers["accept-encoding"]) == (coding, coding)
    assert events.of("usage")[0]["input_tokens"] == 9_000


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_usage_is_read_however_a_stream_is_cut_and_shown_only_if_asked_for(serve, upstream, events, coding, asks):
    whole = (b": comment\n\n" + TEXT + USAGE + DONE).replace(b"\n", b"\r\n")

    def answer(call):
        call.open_stream([("content-encoding", coding)])
        for byte in gzip.compress(whole) if coding == "gzip" else whole:
            call.chunk(bytes([byte]))
        call.chunk(b"")

    upstream.answer = answer
    options = {"stream_options": {"include_usage": True}} if asks else {}
    response = serve(upstream).post(CHAT, json=HELLO | {"stream": True} | options)
    assert response.content == (whole if asks else whole.replace(USAGE.replace(b"\n", b"\r\n"), b""))
    assert [each["input_tokens"] for each in events.of("usage")] == [9]


def test_a_client_that_turns_usage_off_is_not_overruled(serve, upstream):
    received = []

    def answer(call):
        received.append(json.loads(call.data))
        call.reply({})

    upstream.answer = answer
    body = HELLO | {"stream": True, "stream_options": {"include_usage": False}}
    serve(upstream).post(CHAT, json=body)
    assert received[-1] == body


def test_a_server_that_refuses_stream_options_gets_the_request_without(serve, upstream):
    def answer(call):
        refuses = b"stream_options" in call.data
        call.reply(
            {"detail": "stream_options: extra inputs are not permitted"} if refuses else {}, 422 if refuses else 200
        )

    upstream.answer = answer
    assert serve(upstream).post(CHAT, json=HELLO | {"stream": True}).status_code == 200


@pytest.mark.parametrize(("path", "is_labelled"), [(CHAT, True), (CHAT, False), ("/v1/audio/speech", False)])
def test_each_chunk_arrives_before_the_next_is_written(serve, upstream, path, is_labelled):
    arrived = threading.Semaphore(0)

    def answer(call):
        call.open_stream() if is_labelled else call.start(200, [("transfer-encoding", "chunked")])
        for _ in range(3):
            call.chunk(TEXT)
            assert arrived.acquire(timeout=PATIENCE)
        call.chunk(b"")

    upstream.answer, chunks = answer, []
    with serve(upstream).stream("POST", path, json=HELLO | {"stream": True}) as response:
        for chunk in response.iter_raw():
            chunks.append(chunk)
            arrived.release()
    assert chunks == [TEXT] * 3


@pytest.mark.parametrize("has_begun", [False, True])
@pytest.mark.parametrize("path", [CHAT, "/v1/embeddings"])
def test_a_client_that_hangs_up_cancels_the_upstream_call(serve, upstream, path, has_begun):
    asked, closed = threading.Event(), threading.Event()

    def answer(call):
        if has_begun:
            call.open_stream()
            call.chunk(TEXT)
        asked.set()
        if call.rfile.read(1) == b"":
            closed.set()

    upstream.answer, data = answer, json.dumps(HELLO).encode()
    with socket.create_connection(("127.0.0.1", serve(upstream).base_url.port)) as client:
        client.sendall(
            b"POST %b HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%b" % (path.encode(), len(data), data)
        )
        assert asked.wait(PATIENCE)
        assert not has_begun or client.recv(100).startswith(b"HTTP/1.1 200")
    assert closed.wait(PATIENCE)


def test_a_stream_that_breaks_off_does_not_look_whole(serve, upstream, events):
    def answer(call):
        call.open_stream()
        call.chunk(TEXT)
        call.close_connection = True

    upstream.answer = answer
    with pytest.raises(httpx2.RemoteProtocolError):
        serve(upstream).post(CHAT, json=HELLO | {"stream": True})
    assert events.of("proxy.upstream_failed")


def test_an_upstream_that_does_not_answer_is_a_502(serve, upstream):
    upstream.answer = lambda call: setattr(call, "close_connection", True)
    response = serve(upstream).post(PATHS["anthropic"], json=HELLO)
    assert (response.status_code, response.json()["error"]["type"]) == (502, "api_error")


def test_a_failed_connection_says_why(serve, upstream):
    response = serve(SimpleNamespace(url=upstream.url.replace("http:", "https:"))).post(CHAT, json=HELLO)
    assert response.status_code == 502
    assert "ConnectError: [SSL" in response.json()["error"]["message"]


def test_an_error_that_comes_with_the_usage_is_not_taken_out_with_it(serve, upstream):
    whole = TEXT + event({"error": {"message": "overloaded"}, "usage": {"prompt_tokens": 9}})
    upstream.answer = lambda call: (call.open_stream(), call.chunk(whole), call.chunk(b""))
    assert serve(upstream).post(CHAT, json=HELLO | {"stream": True}).content == whole


@pytest.mark.parametrize("stream", [False, True])
def test_an_overflow_is_retried_before_the_client_sees_a_byte(serve, provider, events, wire, stream):
    agent = Agent(serve(provider, options={"window": 100_000}), wire, stream=stream)
    response = agent.send(long_history(wire, 50))
    assert provider.providers[wire].overflows == len(events.of("overflow")) == 1
    assert "error" not in response.text
    assert response.text.count('"type": "response.created"') == (stream and wire == "responses")


def test_an_overflow_that_cannot_be_mended_reaches_the_client_in_the_upstreams_words(serve, upstream):
    error = {"error": {"message": "prompt is too long: 9 tokens > 5 maximum"}}
    upstream.answer = lambda call: call.reply(error, 400)
    response = serve(upstream).post(CHAT, json=HELLO)
    assert (response.status_code, response.json()) == (400, error)


def test_an_error_event_that_is_no_overflow_is_passed_on(serve, upstream):
    whole = event({"type": "response.created"}) + event({"type": "error", "message": "overloaded"})
    upstream.answer = lambda call: (call.open_stream(), call.chunk(whole), call.chunk(b""))
    assert serve(upstream).post(PATHS["responses"], json={"input": "Hi", "stream": True}).content == whole
    assert len(upstream.calls) == 1


def test_shadow_measures_and_changes_nothing(serve, upstream, events, tmp_path):
    upstream.answer = lambda call: call.reply({"error": {"code": "context_length_exceeded"}}, 400)
    client = serve(upstream, options={"files": tmp_path / "steps"}, shadow=True)
    bodies = [json.dumps(histories.request("chat", long_history("chat", 40), stream=True)).encode(), b"{"]
    assert [client.post(CHAT, content=data).status_code for data in bodies] == [400, 400]
    assert [call.content for call in upstream.calls] == bodies
    assert events.of("compaction.after")
    assert not (tmp_path / "steps").exists()


def test_shadow_reports_all_usage_but_learns_only_from_requests_that_were_ours_too(serve, provider, events):
    (seen := provider.providers["chat"]).window = 100_000
    agent = Agent(serve(provider, shadow=True)).work(1)
    for _ in range(2):
        agent.send(long_history("chat", 40))
    assert [each["input_tokens"] for each in events.of("usage")] == seen.sizes
    assert events.of("usage")[1]["counted"] == events.of("usage")[2]["counted"] < seen.sizes[1] / 2


def test_a_fault_of_ours_forwards_the_clients_request_and_says_so(serve, provider, events, monkeypatch):
    monkeypatch.setattr("backscroll.engine.step.step.decide", lambda *_: 1 / 0)
    client = serve(provider)
    assert client.post(CHAT, json=HELLO).status_code == 200
    assert provider.providers["chat"].requests == [HELLO]
    assert "ZeroDivisionError" in events.of("proxy.fault")[0]["message"]
    assert 'proxy.fault"} 1.0' in client.get("/metrics").text


def test_a_store_that_fails_does_not_stop_requests_and_shows_in_healthz(serve, provider):
    client = serve(provider)
    assert client.get("/healthz").status_code == 200
    client.app.engine.store.close()
    assert client.post(CHAT, json=HELLO).status_code == 200
    assert client.get("/healthz").status_code == 503


def test_a_long_conversation_goes_on_while_the_store_is_down(serve, provider, events, wire):
    client, seen = serve(provider), provider.providers[wire]
    agent = Agent(client, wire, headers={ID: "task"}, seed=60)
    agent.items = long_history(wire, 60)
    agent.work(1)
    client.app.engine.store.close()
    agent.work(1)
    assert (seen.overflows, seen.cache_breaks, len(events.of("store.failed"))) == (0, 0, 1)
    agent.work(3, histories.filler(16_000))
    agent.items += long_history(wire, 130)[-60:]
    agent.send()
    assert events.of("proxy.fault")
    assert seen.invalid == []


def test_other_routes_and_provider_held_histories_pass_through(serve, upstream):
    client = serve(upstream, max_body=200)
    client.get("/v1/models?limit=2")
    client.delete("/v1/files/a%2Fb")
    client.post("/v1/files", content=b"x" * 1_000)
    client.get("/")
    held = b'{"previous_response_id": "r1", "input": [{"type": "function_call_output", "call_id": "c", "output": ""}]}'
    client.post("/v1/responses", content=held)
    assert [(call.method, call.url.raw_path, call.content) for call in upstream.calls] == [
        ("GET", b"/v1/models?limit=2", b""),
        ("DELETE", b"/v1/files/a%2Fb", b""),
        ("POST", b"/v1/files", b"x" * 1_000),
        ("GET", b"/", b""),
        ("POST", b"/v1/responses", held),
    ]


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("/v1/", "/v1/chat/completions", "/v1/chat/completions"),
        ("/v1", "/chat/completions", "/v1/chat/completions"),
        ("/v1", "/v1/messages", "/v1/messages"),
        ("", "/v1/messages", "/v1/messages"),
        ("", "/v1/responses", "/v1/responses"),
        ("/api/anthropic", "/v1/messages", "/api/anthropic/v1/messages"),
        ("/v1beta/openai", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
        ("/openai/v1?api-version=1", "/v1/responses", "/openai/v1/responses?api-version=1"),
        ("/v1?api-version=1", "/v1/responses?api-version=1&a=2", "/v1/responses?api-version=1&a=2"),
        ("", "/openai/deployments/d/chat/completions", "/openai/deployments/d/chat/completions"),
    ],
)
def test_the_upstream_gets_the_url_that_the_client_used_before(serve, upstream, base, path, expected):
    response = serve(upstream, base).post(path, json=HELLO | {"input": "Hello"})
    assert upstream.calls[0].url.raw_path.decode() == expected
    assert ID in response.headers


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("//v1//chat/completions/", Route("chat")),
        ("/api/v1/chat/completions", Route("chat")),
        ("/openai/responses", Route("responses")),
        ("/anthropic/v1/messages/count_tokens", Route("anthropic", counts=True)),
        ("/messages", Route("anthropic")),
        ("/v1/threads/t1/messages", None),
        ("/v1/chat/completions/c1", None),
        ("/v1/responses/r1/cancel", None),
        ("/v1/completions", None),
    ],
)
def test_a_model_call_is_known_by_the_end_of_its_path(path, route):
    assert route_of(path) == route


def test_a_path_cannot_leave_the_upstreams_url(serve, upstream):
    assert serve(upstream, "/team/v1").get("/v1/%2e%2e/%2e%2e/other").status_code == 400
    assert upstream.calls == []


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8080",
        "ftp://127.0.0.1",
        "http://user:key@127.0.0.1",
        "http://127.0.0.1:port",
        "",
        "http://127.0.0.1:99999",
        "http://127.0.0.1/v1/chat/completions",
    ],
)
def test_a_wrong_upstream_is_refused_at_the_start(url):
    with pytest.raises(SettingsError, match=r"^upstream: "):
        Upstream(url)


def test_a_websocket_client_is_told_to_use_http(serve, upstream):
    assert serve(upstream).get("/v1/responses", headers={"upgrade": "websocket"}).status_code == 426


def test_metrics_can_need_a_token(serve, upstream):
    client = serve(upstream, token="secret")
    assert client.get("/metrics").status_code == 401
    assert "backscroll_" in client.get("/metrics", headers={"authorization": "Bearer secret"}).text
