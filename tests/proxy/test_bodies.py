import itertools
import json
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.errors import InvalidRequestError
from backscroll.proxy import bodies
from backscroll.proxy.bodies import Bodies
from backscroll.wire.request import read_request
from kit import histories
from proxy.rig import CODINGS, PATHS, PATIENCE, long_history

LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4)


def parse(cache, body, **style):
    parsed, history = cache.parse(json.dumps(body, **style).encode(), "messages", "tenant")
    cache.remember("tenant", history, lambda: None)
    return parsed


@settings(max_examples=30, deadline=None)
@given(st.lists(st.lists(VALUES, max_size=3), max_size=3), VALUES, st.booleans(), st.sampled_from([None, 1]))
def test_a_body_parses_as_json_does_whatever_came_before(endings, other, escapes, indent):
    cache = Bodies()
    for ending in [[1], [12], *endings]:
        body = {"é": other, "messages": long_history("chat", 2) + ending, "after": other}
        assert json.dumps(parse(cache, body, ensure_ascii=escapes, indent=indent)) == json.dumps(body)


def test_items_that_came_before_are_not_parsed_again():
    cache, items = Bodies(), long_history("chat", 5)
    first = parse(cache, {"messages": items})["messages"]
    items[6] = items[6] | {"cache_control": {}}
    second = parse(cache, {"messages": items + items[-2:]})["messages"]
    assert [index for index, item in enumerate(first) if item is not second[index]] == [6]


def test_the_cache_lets_go_of_the_oldest_histories(monkeypatch):
    monkeypatch.setattr(bodies, "_REMEMBERED_BYTES", 12_000)
    cache, dropped = Bodies(), []
    for tenant in range(5):
        history = cache.parse(json.dumps({"messages": long_history("chat", 2)}).encode(), "messages", tenant)[1]
        cache.remember(tenant, history, lambda tenant=tenant: dropped.append(tenant))
    assert dropped == [0, 1, 2]


def test_a_history_larger_than_the_cache_is_let_go_and_pushes_out_no_other(monkeypatch):
    monkeypatch.setattr(bodies, "_REMEMBERED_BYTES", 12_000)
    cache, dropped = Bodies(), []
    for rounds in (2, 20):
        history = cache.parse(json.dumps({"messages": long_history("chat", rounds)}).encode(), "messages", rounds)[1]
        cache.remember(rounds, history, lambda rounds=rounds: dropped.append(rounds))
    assert dropped == [20]


def test_parsing_stops_at_the_first_item_over_the_limit(monkeypatch):
    monkeypatch.setattr(bodies, "MAX_ITEMS", 3)
    assert len(Bodies().parse(b'{"input":[{},{},{}]}', "input", "")[0]["input"]) == 3
    with pytest.raises(InvalidRequestError, match=r"^input has too many items; the limit is 3$"):
        Bodies().parse(b'{"input":[{},{},{},what follows is never read', "input", "")


def test_the_library_stops_there_too():
    with pytest.raises(InvalidRequestError, match="the limit is 1,000,000"):
        read_request({"messages": itertools.repeat({})}, "chat")


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"[]",
        b"{",
        b"{1:2}",
        b'{"a":1,}',
        b'{"a" 1}',
        b"{} x",
        b'{"a":NaN}',
        b'{"a":"\xff"}',
        b'{"messages":[{},]}',
    ],
)
def test_what_is_not_a_json_object_is_refused(data):
    with pytest.raises(InvalidRequestError):
        Bodies().parse(data, "messages", "")


def assert_refused(response, wire, status):
    body = response.json()
    assert response.status_code == status
    assert body["error"]["message"].startswith("backscroll: ")
    assert (body.get("type"), "code" in body["error"]) == (("error", False) if wire == "anthropic" else (None, True))


def test_malformed_bodies_get_an_error_in_the_providers_shape(serve, upstream, wire):
    client = serve(upstream)
    wrong = [[], 7, [7], [{"role": "user"}], [{"role": "\ud800", "content": "x"}]]
    for data in [b"{", b'{"a":' + b"[" * 100_000, *(json.dumps({"messages": x, "input": x}) for x in wrong)]:
        assert_refused(client.post(PATHS[wire], content=data), wire, 400)
    assert_refused(client.post(PATHS[wire], content=b"{}", headers={"content-encoding": "gzip"}), wire, 400)
    assert (upstream.calls, client.app.engine.store.conversations()) == ([], [])


def test_oversized_bodies_are_refused_however_they_come(serve, upstream, wire):
    client, data = serve(upstream, max_body=10_000), b" " * 20_000
    assert_refused(client.post(PATHS[wire], content=data), wire, 413)
    assert_refused(client.post(PATHS[wire], content=iter([data])), wire, 413)
    for coding, (pack, _) in CODINGS.items():
        assert_refused(client.post(PATHS[wire], content=pack(data), headers={"content-encoding": coding}), wire, 413)
    assert upstream.calls == []


def test_an_oversized_body_is_refused_before_it_is_sent(serve, upstream):
    with socket.create_connection(("127.0.0.1", serve(upstream).base_url.port), PATIENCE) as client:
        client.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: 999999999\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_a_request_that_can_never_fit_is_refused_as_an_overflow(serve, upstream):
    body = histories.request("chat", [histories.user("Hi")], system=histories.filler(100_000))
    error = serve(upstream).post(PATHS["chat"], json=body).json()["error"]
    assert error["code"] == "context_length_exceeded"
    assert "the system prompt and tools take" in error["message"]


def test_an_encoding_that_we_cannot_read_is_forwarded(serve, upstream, events):
    serve(upstream).post(PATHS["chat"], content=b"\x01\x02", headers={"content-encoding": "br"})
    assert upstream.calls[0].content == b"\x01\x02"
    assert events.of("proxy.fault")
