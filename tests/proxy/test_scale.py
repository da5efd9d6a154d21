import contextlib
import gc
import json
import os
import re
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx2
import pytest

from backscroll import serving
from backscroll.cli import serve as cli
from backscroll.engine import Hints
from backscroll.engine.call import attempt
from backscroll.errors import SettingsError
from backscroll.proxy.callers import Caller
from backscroll.proxy.fitting import Fitter
from backscroll.wire import route_of
from kit import histories
from kit.provider import Provider
from proxy import rig
from proxy.rig import ID, PATHS, PATIENCE, Agent, command, event

CHAT = PATHS["chat"]


def saying(text, **fields):
    return histories.request("chat", [histories.user(text)], **fields)


@pytest.mark.parametrize("headers", [{}, {ID: "task"}], ids=["chain", "named"])
def test_two_proxies_used_in_turn_send_the_same_bytes_as_one(serve, upstream, postgres_url, headers):
    def sent(clients):
        provider = Provider("anthropic", scale=1.2)
        upstream.answer, upstream.calls = lambda call: call.reply(provider(json.loads(call.data))), []
        agent = Agent(None, "anthropic", headers=headers)
        for step in range(16):
            agent.client = clients[step % len(clients)]
            agent.work(result=histories.filler(9_000, step))
        secret = clients[0].app.engine.store.find(agent.name).secret
        assert secret.encode() in upstream.calls[-1].content
        clients[0].app.engine.store.delete(agent.name)
        return [call.content.replace(secret.encode(), b"HANDLE") for call in upstream.calls]

    one, *two = (serve(upstream, options={"store": postgres_url}) for _ in range(3))
    assert sent(two) == sent([one])


def test_200_concurrent_streams_finish_whole(serve, upstream):
    all_open = threading.Barrier(200, timeout=PATIENCE)

    def chunks(text):
        return [event({"choices": [{"delta": {"content": f"{text} {number}"}}]}) for number in range(5)]

    def answer(call):
        first, *rest = chunks(json.loads(call.data)["messages"][-1]["content"])
        call.open_stream()
        call.chunk(first)
        all_open.wait()
        for chunk in [*rest, event({"choices": [], "usage": {"prompt_tokens": 20}}), b""]:
            call.chunk(chunk)

    def ask(text):
        with contextlib.closing(HTTPConnection("127.0.0.1", port, PATIENCE)) as connection:
            connection.request("POST", CHAT, json.dumps(saying(text, stream=True)))
            return connection.getresponse().read()

    upstream.answer, texts, port = answer, [f"Task {number}" for number in range(200)], serve(upstream).base_url.port
    with ThreadPoolExecutor(200) as pool:
        assert list(pool.map(ask, texts)) == [b"".join(chunks(text)) for text in texts]


def test_memory_stays_bounded_over_1000_conversations(serve, upstream):
    fitter, blocks = Fitter(serve(upstream, options={"store": ":memory:"}).app.engine, 10**6), {}
    work = histories.round_("chat", 1, "ok")
    for number in range(1, 1_001):
        data = json.dumps(histories.request("chat", [histories.user(f"Task {number}"), *work])).encode()
        fitter.fit(fitter.read(route_of("/chat/completions"), Caller("", None), data, "identity"), Hints())
        if number in (300, 1_000):
            gc.collect()
            blocks[number] = sys.getallocatedblocks()
    # The fixture's list of events takes about five for each. A conversation that stayed would take hundreds.
    assert blocks[1_000] - blocks[300] < 700 * 20


def test_a_request_that_is_slow_to_fit_does_not_hold_up_other_streams(serve, provider, monkeypatch):
    fitting, finish, prepare = threading.Event(), threading.Event(), attempt.take_step

    def slowly(session, call):
        if call.request.model == "large":
            fitting.set()
            assert finish.wait(PATIENCE)
        return prepare(session, call)

    monkeypatch.setattr(attempt, "take_step", slowly)
    client = serve(provider)
    with ThreadPoolExecutor() as pool:
        large = pool.submit(client.post, CHAT, json=saying("Large", model="large"))
        assert fitting.wait(PATIENCE)
        assert client.post(CHAT, json=saying("Small", stream=True)).text.endswith("[DONE]\n\n")
        assert not large.done()
        finish.set()
        assert large.result().status_code == 200


def test_the_command_outgrows_a_low_limit_on_files_and_lets_a_stream_finish_when_stopped(upstream, store, stack):
    stopping, text = threading.Event(), event({"choices": [{"delta": {"content": "hi"}}]})

    def answer(call):
        call.open_stream()
        call.chunk(text)
        call.close_connection = b"Break off" in call.data
        if not call.close_connection:
            assert stopping.wait(PATIENCE)
            call.chunk(text)
            call.chunk(b"")

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    upstream.answer = answer
    arguments = ["serve", "--upstream", upstream.url, "--store", store, "--window", 16_000, "--policy", "lean"]
    with command(*arguments, stderr=subprocess.PIPE, preexec_fn=few_files) as process:
        assert process.stdout.readline() == f"Store: {store}\n"
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+", process.url)
        client, *others = (stack.enter_context(rig.client(process.url)) for _ in range(41))
        assert [each.get("/healthz").status_code for each in others] == [200] * 40
        with pytest.raises(httpx2.RemoteProtocolError):
            client.post(f"{CHAT}?key=sk-in-query", json=saying("Break off", stream=True))
        with client.stream("POST", CHAT, json=saying("Hi")) as response:
            os.kill(process.pid, signal.SIGTERM)
            with pytest.raises(httpx2.TransportError):  # noqa: PT012
                while True:
                    client.get("/healthz")
            stopping.set()
            assert response.read() == text * 2
        warning = "backscroll: proxy.upstream_failed: the upstream broke off: RemoteProtocolError\n"
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, warning)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_command_refuses_to_be_its_own_upstream(store, monkeypatch, host):
    listener = serving.listen("127.0.0.1", 0)
    port = listener.getsockname()[1]
    assert not serving.is_reached_by(listener, f"http://{host}:{port + 1}")
    monkeypatch.setattr(serving, "listen", lambda *_: listener)
    monkeypatch.setattr(serving, "run", lambda *_: None)
    with pytest.raises(SettingsError, match="own address"):
        cli.serve(f"http://{host}:{port}/v1", store=store)
