"""Runs each recipe of docs/frameworks.md with its real framework. `make frameworks` sets the scene for this."""

import json
import os
import re
import secrets
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from kit import models
from kit import server as kit_server
from kit.histories import filler
from kit.provider import text_of
from kit.stores import cli

HERE = Path(__file__).parent
ENVIRONMENTS = Path(os.environ.get("BACKSCROLL_TEST_FRAMEWORKS", HERE.parent / ".venv/frameworks"))
PAGE = (HERE.parent / "docs/frameworks.md").read_text()
SECTIONS = dict(re.findall(r"^## (.*)\n((?s:.*?))(?=^## |\Z)", PAGE, re.M))
# For each heading: the environment, the format that the recipe speaks, and whether it goes through the proxy.
RECIPES = {
    "CrewAI": ("crewai", "chat", True),
    "AutoGen": ("autogen", "chat", True),
    "Strands": ("strands", "chat", True),
    "Strands on Bedrock": ("strands", "bedrock", False),
    "Google ADK": ("adk", "gemini", True),
    "LiteLLM": ("litellm", "chat", True),
    "LiteLLM without the proxy": ("litellm", "chat", False),
}
WINDOW, FILES, RULE = 24_000, 54, "Never touch the auth schema."
PROMPTS = [f"Read the logs, and tell me what you find. {RULE}", "Thank you. Say goodbye."]
QUIET = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "AWS_EC2_METADATA_DISABLED": "true",
}
KEYS = dict.fromkeys(("OPENAI_API_KEY", "GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")


def block(text, language):
    found = re.search(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    return found and found[1]


class Model:
    """Reads every log, and then looks up two facts from early ones. Only a request can tell it those."""

    def __init__(self, wire, provider):
        self.wire, self.provider, self._moves = wire, provider, self._script()
        self.before_search = ""

    def __call__(self, _):
        return next(self._moves)

    def _script(self):
        for number in range(0, FILES, 3):
            yield self._turn("", read(number))
            yield self._turn("I will read two at once.", read(number + 1), read(number + 2))
        self.before_search = self.provider.last_text
        yield self._turn("I need the pins.", search("vault_pin"), read(FILES))
        vault = self._seen("vault_pin")
        yield self._turn("One more.", search("door_pin"))
        yield self._turn(f"The pins are {vault} and {self._seen('door_pin')}.")
        yield self._turn("Goodbye.")

    def _turn(self, text, *calls):
        step = len(self.provider.requests)
        return models.turn(self.wire, text, *((f"call_{step}_{at}", *call) for at, call in enumerate(calls)))

    def _seen(self, name):
        return "".join(re.findall(rf"{name} (\d+)", self.provider.last_text)[:1])


def read(number):
    return "read_file", {"path": f"{number}.log"}


def search(query):
    return "history_search", {"query": query}


@pytest.fixture(autouse=True)
def _text_apart_from_calls(monkeypatch):
    """OpenAI never streams both in one chunk, and AutoGen would lose the calls."""
    together = kit_server._EVENTS["chat"]

    def apart(response, body):
        first, *rest = together(response, body)
        (choice,) = first["choices"]
        calls = choice["delta"].pop("tool_calls", None)
        return [first, *[first | {"choices": [choice | {"delta": {"tool_calls": calls}}]}] * bool(calls), *rest]

    monkeypatch.setitem(kit_server._EVENTS, "chat", apart)


@contextmanager
def proxy(command, upstream, environment):
    """The page's own command, with the local endpoint in the provider's place."""
    line = [sys.executable, "-m", *shlex.split(re.sub(r"https://[^/\s]+", upstream, command))]
    with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "127.0.0.1:8787" in process.stdout.readline()
            yield
        finally:
            process.terminate()


def test_every_recipe_is_run_and_has_at_most_five_lines_of_public_names():
    recipes = {heading: code for heading, text in SECTIONS.items() if (code := block(text, "python"))}
    assert list(recipes) == list(RECIPES)
    assert PAGE.count("```python") == len(RECIPES)
    for code in recipes.values():
        assert len([line for line in code.splitlines() if line]) <= 5
        assert not re.search(r"\b_|;", code)


@pytest.mark.parametrize("mode", ["whole", "stream"])
@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_runs_to_three_windows_keeps_a_rule_and_recovers_facts(tmp_path, monkeypatch, heading, mode):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this must run where there is only loopback"
    monkeypatch.chdir(tmp_path)
    (framework, wire, proxied), section = RECIPES[heading], SECTIONS[heading]
    pins = {name: str(10**8 + secrets.randbelow(10**8)) for name in ("vault_pin", "door_pin")}
    facts = {number: f"\n{name} {pin}\n" for number, (name, pin) in enumerate(pins.items(), 1)}
    logs = [filler(3_500, n) + facts.get(n, "") + filler(3_500, -n - 100) for n in range(FILES + 1)]
    for number, log in enumerate(logs):
        Path(f"{number}.log").write_text(log)
    Path("recipe.py").write_text(block(section, "python"))
    Path("prompts.json").write_text(json.dumps(PROMPTS))

    environment = {
        "HOME": str(tmp_path),
        "PATH": "/usr/bin:/bin",
        "PYTHONPATH": str(HERE.parent / "src"),
        **QUIET,
        **KEYS,
    }
    environment |= {"BACKSCROLL_STORE": "store.db", "BACKSCROLL_WINDOW": str(WINDOW)}
    with models.serving(wire, WINDOW) as server:
        provider = server.providers[wire]
        model = provider.script = Model(wire, provider)
        direct = {} if proxied else {"OPENAI_BASE_URL": f"{server.url}/v1", "AWS_ENDPOINT_URL": server.url}
        line = [ENVIRONMENTS / framework / "bin/python", HERE / f"drivers/drive_{framework}.py", mode]
        command = block(section, "sh") or block(PAGE, "sh")
        with proxy(command, server.url, environment) if proxied else nullcontext():
            subprocess.run(line, env=environment | direct, stdin=subprocess.DEVNULL, timeout=300, check=True)

    assert (provider.invalid, provider.overflows) == ([], 0)
    assert server.streams == [mode == "stream"] * len(provider.requests)
    assert sum(provider.tokens(json.dumps(log)) for log in logs) >= 3 * WINDOW

    answers = json.loads(Path("answers.json").read_text())
    if mode == "stream":  # Text streams at once, so what the model said before a lookup comes first.
        answers[0] = answers[0].removeprefix("One more.").lstrip()
    assert answers == ["The pins are {vault_pin} and {door_pin}.".format(**pins), "Goodbye."]
    for pin in pins.values():
        assert pin in text_of(provider.requests[2])
        assert pin not in model.before_search

    # CrewAI starts a new history for each task.
    histories = 2 if framework == "crewai" else 1
    assert all(RULE in text_of(request) for request in provider.requests[: -1 if histories == 2 else None])
    conversations = cli("ls", "--json", "--store", "store.db").json
    assert len(conversations) == histories
    # So the hidden rounds kept their places, however the framework rewrote the replies.
    assert provider.cache_breaks == sum(each["compactions"] for each in conversations) + histories - 1
