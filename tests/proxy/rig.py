"""Real servers on loopback: the proxy, an upstream that a test writes by hand, and an agent that talks HTTP."""

import contextlib
import functools
import gzip
import json
import ssl
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import zstandard

from backscroll import serving
from backscroll.core.tools.specs import SPECS
from backscroll.wire import WIRES
from kit import histories

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
ID = "x-backscroll-conversation"
PATIENCE = 60
CODINGS = {
    "gzip": (gzip.compress, gzip.decompress),
    "deflate": (zlib.compress, zlib.decompress),
    "zstd": (zstandard.compress, zstandard.decompress),
}
_filler = functools.cache(histories.filler)


def client(url="", **options):
    """It loads no certificates, which would take longer than most of these tests."""
    no_trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx2.Client(base_url=url, timeout=PATIENCE, verify=no_trust, trust_env=False, **options)


@contextlib.contextmanager
def running(app):
    """The URL of an ASGI application, served from a thread."""
    server, listener = serving.server_for(app), serving.listen("127.0.0.1", 0)
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    try:
        yield serving.url_of(listener)
    finally:
        server.should_exit = True  # It then sleeps for a fifth of a second, which no test need wait for.


@contextlib.contextmanager
def command(*arguments, **options):
    """A `backscroll` server in its own process, with the URL that it announces."""
    line = [sys.executable, "-m", "backscroll", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            process.url = process.stdout.readline().split()[2]
            yield process
        finally:
            process.terminate()


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.data = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.calls.append(self.seen())
        self.server.answer(self)

    do_GET = do_DELETE = do_POST

    def seen(self):
        return httpx2.Request(
            self.command, f"http://upstream{self.path}", headers=self.headers.items(), content=self.data
        )

    def start(self, status, headers):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body, status=200, headers=()):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.start(status, [("content-type", "application/json"), ("content-length", len(data)), *headers])
        self.wfile.write(data)

    def open_stream(self, headers=()):
        self.start(200, [("content-type", "text/event-stream"), ("transfer-encoding", "chunked"), *headers])

    def chunk(self, data):
        """An empty one ends the stream."""
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


class Upstream(ThreadingHTTPServer):
    """`answer(call)` writes each response, and `calls` has the requests."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, answer=lambda call: call.reply({})):
        super().__init__(("127.0.0.1", 0), Call)
        self.answer, self.calls = answer, []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def event(value):
    return f"data: {json.dumps(value)}\n\n".encode()


def tools(wire, *names):
    """One that is named as MCP clients name ours has our description too."""
    described = ((name, SPECS.get(name.removeprefix("mcp__backscroll__"), ["A tool."])[0]) for name in names)
    return [WIRES[wire].tool(*each, {"type": "object", "properties": {}}) for each in described]


def long_history(wire, rounds, task="Refactor the billing module."):
    made = (histories.round_(wire, number, _filler(2_000, number)) for number in range(rounds))
    return [histories.user(task), *(item for each in made for item in each)]


class Agent:
    """Sends its whole history at every step. `name` is the conversation that the proxy last put it in."""

    def __init__(self, client, wire="chat", task="Refactor the billing module.", headers=None, seed=0, **fields):
        self.client, self.wire, self.headers, self.rounds = client, wire, headers or {}, seed
        self.fields = {"tools": tools(wire, "read_file", "mcp__backscroll__history_read")} | fields
        self.items, self.name = [histories.user(task)], None

    def post(self, items=None, path="", **fields):
        body = histories.request(self.wire, items or self.items, **self.fields | fields)
        body = {key: value for key, value in body.items() if value is not None}
        return self.client.post(PATHS[self.wire] + path, json=body, headers=self.headers)

    def send(self, items=None, **fields):
        response = self.post(items, **fields)
        assert response.status_code == 200, response.text
        self.name = response.headers[ID] if items is None else self.name
        return response

    def work(self, rounds=1, result=None):
        for _ in range(rounds):
            self.send()
            self.rounds += 1
            self.items += histories.round_(self.wire, self.rounds, result)
        return self
