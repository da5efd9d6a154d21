import pytest

from backscroll.proxy import windows
from proxy.rig import Agent

LLAMA = {"/props": {"default_generation_settings": {"n_ctx": 9_000}}, "/v1/models": {"data": [{"id": "scripted"}]}}
VLLM = {"/v1/models": {"data": [{"id": "other", "max_model_len": 1}, {"id": "scripted", "max_model_len": 9_000}]}}
ANTHROPIC = {"/v1/models": {"data": [{"id": "scripted", "max_input_tokens": 9_000}]}}


@pytest.mark.parametrize("pages", [LLAMA, VLLM, ANTHROPIC])
def test_the_window_is_asked_of_the_upstream_once(serve, upstream, events, pages):
    upstream.answer = lambda call: call.reply(pages.get(call.path, {}))
    Agent(serve(upstream, options={"window": None})).work(3)
    assert {each["budget"] for each in events.of("context.status")} == {8_000}
    asked = [call for call in upstream.calls if call.method == "GET"]
    assert sorted(call.url.path for call in asked) == sorted(pages)
    assert {call.headers["authorization"] for call in asked} == {"Bearer sk-test-key"}


@pytest.mark.parametrize("page", [b"<html>", [], {"data": 7}, {"default_generation_settings": {"n_ctx": "0"}}])
def test_an_upstream_that_does_not_say_leaves_the_window_unknown(serve, upstream, events, page):
    upstream.answer = lambda call: call.reply(page)
    Agent(serve(upstream, options={"window": None})).work()
    assert events.of("model.unknown")


def test_a_server_that_is_still_loading_is_asked_again(serve, upstream, events):
    upstream.answer = lambda call: call.reply({}, 503)
    agent = Agent(serve(upstream, options={"window": None}))
    assert agent.post().status_code == 503
    upstream.answer = lambda call: call.reply(LLAMA.get(call.path, {}))
    agent.send()
    assert events.of("context.status")[-1]["budget"] == 8_000


def test_a_known_window_outlasts_a_server_that_restarts(serve, upstream, events, monkeypatch):
    monkeypatch.setattr(windows, "_FRESH_SECONDS", -1)
    agent = Agent(serve(upstream, options={"window": None}))
    for status, pages in [(200, LLAMA), (503, {}), (503, {}), (200, {})]:
        upstream.answer = lambda call, status=status, pages=pages: call.reply(pages.get(call.path, {}), status)
        assert agent.post().status_code == status
    assert [each["budget"] for each in events.of("context.status")] == [8_000] * 4
