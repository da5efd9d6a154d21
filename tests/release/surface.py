"""A program that uses Backscroll's public surface and lists what it finds, one fact to a line.

A release keeps its promise to older programs if every fact that they recorded is still found. Additions only add facts.
"""

import contextlib
import importlib
import inspect
import io
import json
import logging
import os
import subprocess
import sys
import threading
import typing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import httpx2
import typer

from backscroll import Conversation, Policy
from backscroll.cli import main as cli
from kit import histories as h
from kit.provider import ProviderError

ADAPTERS = ("langchain", "langgraph", "openai_agents", "pydantic_ai")
MODULES = ("backscroll", *(f"backscroll.integrations.{name}" for name in ADAPTERS))
SPECIAL_METHODS = ("__init__", "__enter__", "__exit__", "__aenter__", "__aexit__")
# Under these keys stands the user's own data, or the packed log.
OPAQUE = ("request", "history", "log")
NAME = "ordinary-chat"


def shape(label, value):
    """The path and type of everything in a JSON value. A null says only that its key is there."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from shape(f"{label}.{key}", None if key in OPAQUE else inner)
    elif isinstance(value, list):
        for inner in value:
            yield from shape(f"{label}[]", inner)
    if value is not None:
        yield f"{label} is {'number' if type(value) in (int, float) else type(value).__name__}"
    else:
        yield f"{label} is there"


def signature(label, function):
    yield f"{label} is {'async' if inspect.iscoroutinefunction(function) else 'sync'}"
    for at, (name, each) in enumerate(inspect.signature(function).parameters.items()):
        if each.kind is each.VAR_KEYWORD and typing.get_origin(each.annotation) is typing.Unpack:
            yield from (f"{label} takes {option}=" for option in typing.get_args(each.annotation)[0].__annotations__)
        elif each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            yield f"{label} takes any {each.kind.description}"
        elif name != "self":
            if each.kind is not each.POSITIONAL_ONLY:
                yield f"{label} takes {name}="
            if each.kind is not each.KEYWORD_ONLY:
                yield f"{label} takes {name} at {at}"
            if each.default is each.empty:
                yield f"{label} requires {name}"


def _members(label, kind):
    """What a class inherits from a framework is the framework's to keep."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("backscroll")]
    yield from (
        f"{label} is a {base.__name__}" for base in kind.__mro__ if base not in ours or issubclass(base, Exception)
    )
    if kind is Policy:
        yield from (f"{label} takes {name}=" for name in Policy.model_fields)
        return
    for name in {name for base in ours for name in vars(base) if name[0] != "_" or name in SPECIAL_METHODS}:
        yield f"{label}.{name}"
        if inspect.isfunction(member := getattr(kind, name, None)):
            yield from signature(f"{label}.{name}", member)


def names(_):
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, label = getattr(module, name), f"{module.__name__}.{name}"
            yield from (_members if inspect.isclass(value) else signature)(label, value)


def tools(store):
    with Conversation(store=store) as chat:
        for tool in chat.tools("anthropic", include=["pin_note", "compact_conversation"]):
            yield f"{tool['name']} is offered"
            yield from (f"{tool['name']} takes {name}" for name in tool["input_schema"]["properties"])
            yield from (f"{tool['name']} requires {name}" for name in tool["input_schema"].get("required", ()))


def flags(_):
    root = typer.main.get_command(cli.app)
    for name, command in {"backscroll": root, **root.commands}.items():
        yield f"{name} is a command"
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            if each in arguments:
                spellings, takes = [f"argument {arguments.index(each) + 1}"], "a value"
            else:
                spellings, takes = each.opts, "no value" if each.is_flag else "a value"
            yield from (f"{name} {spelling} takes {takes}" for spelling in spellings)
            if each.multiple or each.nargs == -1:
                yield f"{name} {spellings[0]} repeats"
            if each.required:
                yield f"{name} requires {spellings[0]}"


def run_command(*arguments):
    """What a command prints with --json."""
    out, argv = io.StringIO(), ["backscroll", *map(str, arguments), "--json"]
    handlers = mock.patch.object(logging.getLogger("backscroll"), "handlers", [])
    with (
        mock.patch.object(sys, "argv", argv),
        handlers,
        contextlib.redirect_stdout(out),
        contextlib.suppress(SystemExit),
    ):
        cli.main()
    return json.loads(out.getvalue())


def commands(store):
    items = [h.user("Hello."), *h.round_("chat", 1, "ok"), h.reply("chat", "Done."), h.user("Thanks.")]
    Path("run.json").write_text(json.dumps(h.request("chat", items)))
    for line in (
        "ls",
        f"show {NAME}",
        f"show {NAME} m2",
        f"show {NAME} --step 18",
        "search E4012",
        "doctor",
        "verify",
        f"export {NAME}",
        f"export {NAME} --output one.json",
        "import one.json --as copy",
        "rm copy",
        "gc --older-than 1s --dry-run",
        "fit run.json --window 8000",
        "replay run.json --window 8000",
    ):
        yield from shape(f"{line}: ", run_command(*line.split(), "--store", store))
    yield from shape("tune: ", run_command("tune", "run.json", "--window", 8_000))


@contextlib.contextmanager
def _serving(*arguments, token=""):
    """A client for a command that listens on a free loopback port."""
    line = [sys.executable, "-m", "backscroll", *map(str, arguments), "--port", "0"]
    environment = os.environ | {"PYTHONUNBUFFERED": "1"} | ({"BACKSCROLL_TOKEN": token} if token else {})
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url = next(word for word in process.stdout.readline().split() if word.startswith("http://"))
            headers = {"authorization": f"Bearer {token}"} if token else {}
            with httpx2.Client(base_url=url.partition("?")[0], headers=headers, trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.kill()


def _answer(label, response):
    yield f"{label} answers {response.status_code}"
    yield from (f"{label} sets {name}" for name in response.headers if name.startswith("x-backscroll"))
    if "json" in response.headers["content-type"]:
        yield from shape(f"{label}: ", response.json())
    elif label == "/metrics":
        yield from (f"/metrics has {line[7:]}" for line in response.text.splitlines() if line.startswith("# TYPE"))


def dashboard(store):
    with _serving("ui", "--store", store, token="a-token-for-this-test") as client:
        for path in ("/", "/metrics"):
            yield from _answer(path, client.get(path))
        with client.stream("GET", path := f"/events?conversation={NAME}") as stream:
            data = next(line for line in stream.iter_lines() if line.startswith("data:"))
            yield from shape(f"{path}: ", json.loads(data[5:]))


class _Upstream(BaseHTTPRequestHandler):
    """Answers with the size of what it got, and hangs up on a GET."""

    def do_POST(self):
        body = json.dumps({"size": len(self.rfile.read(int(self.headers["content-length"])))}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        pass

    def log_message(self, *_):
        pass


def proxy(store):
    routes = {"chat/completions": "chat", "messages": "anthropic", "messages/count_tokens": "anthropic"}
    routes |= dict.fromkeys(("responses", "responses/compact", "responses/input_tokens"), "responses")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Upstream) as upstream:
        threading.Thread(target=upstream.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{upstream.server_address[1]}"
        with _serving("serve", "--upstream", url, "--store", store, "--window", 8_000) as client:
            for route, wire in routes.items():
                body = h.request(wire, [h.user(route), *h.round_(wire, 1, "a line\n" * 10_000)])
                response = client.post(f"/v1/{route}", json=body, headers={"x-backscroll-conversation": wire})
                yield from _answer(route, response)
                yield f"{route} is {'fitted' if response.json()['size'] < 40_000 else 'passed on'}"
                too_long = h.request(wire, [h.user("Hello.")], "word " * 20_000)
                yield from _answer(f"{route}, too long,", client.post(f"/v1/{route}", json=too_long))
            for path in ("/healthz", "/metrics", "/v1/models"):
                yield from _answer(path, client.get(path))
        upstream.shutdown()


def _refusing_once(message):
    errors = [ProviderError(message)]

    def send(_):
        if errors:
            raise errors.pop()

    return send


def events(store):
    heard = []

    def opened(name, **options):
        return Conversation(name, **{"store": store, "window": 6_000, "on_event": heard.append} | options)

    with opened("summarised", policy=Policy(summary="wait"), summarizer=lambda _: "The agent read files.") as chat:
        agent = h.Agent(chat, window=6_000).work(1, "a line\n" * 9_000).work(14)
        for number in range(8):
            agent.hear(h.filler(2_500, number))
        agent.work(1, "Written.", {"content": "[backscroll: elided"}, "write_file")
        chat.call(_refusing_once("prompt is too long: 6100 tokens > 6000 maximum"), agent.request)
    Path("taken").touch()
    with opened("failing", policy=Policy(summary="wait", summary_failures=1), summarizer=lambda _: 1 / 0) as chat:
        h.Agent(chat, window=6_000, tools=False).work(14)
    with opened("no files", files="taken/steps") as chat:
        h.Agent(chat, window=6_000).work(14)
    with opened("thinking") as chat:
        agent = h.Agent(chat, "anthropic").work(1, thinking=True)
        chat.call(_refusing_once("bound to a different conversation"), agent.request)
    with opened("unknown", window=None) as chat:
        chat.call(lambda _: {"usage": {"prompt_tokens": 2_048}}, {"messages": [h.user(h.filler(40_000))]})
    with opened("held") as chat:
        chat.prepare({"input": "Hello.", "previous_response_id": "resp_1"})
    with opened("thinking", temporary=True) as chat:
        chat.prepare(agent.request)
    for event in heard:
        yield from shape(f"{event['type']}: ", event)


PARTS = (names, tools, flags, commands, dashboard, proxy, events)


def broken(recorded, found):
    """The facts that no longer hold, and what has become required of something that was there before."""
    recorded, found = set(recorded), set(found)
    found |= {fact.rpartition(" is ")[0] + " is there" for fact in found}
    subjects = {fact.split()[0] for fact in recorded}
    lost = {fact for fact in recorded - found if " requires " not in fact}
    demanded = {fact for fact in found - recorded if " requires " in fact and fact.split()[0] in subjects}
    return sorted(lost | demanded)
