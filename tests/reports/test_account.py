"""One account of cost: every command and page gives the same figures, and they are what the provider billed."""

import json
import os
import re
import subprocess
import sys

import pytest

from backscroll import wrap
from backscroll.engine import Engine, Hints, begin, configure
from backscroll.reports.account import account_of
from backscroll.reports.prices import Cost
from backscroll.tokens.models import cost
from kit import histories as h
from kit import models, stores
from kit.provider import Provider
from kit.server import Server

MODEL = "gpt-4o"
# It sends each start of a history that ends before a turn of the model, as an agent would have.
AGENT = """
import json, os, sys, urllib.request
body = json.load(sys.stdin)
for end in range(2, len(body["messages"]) + 1, 2):
    data = json.dumps(body | {"messages": body["messages"][:end]}).encode()
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", data).read()
"""


def history(rounds):
    items = [h.user("Audit the hosts."), *(item for number in range(rounds) for item in h.round_("chat", number))]
    return h.request("chat", items, model=MODEL)


def starts(body):
    return [body | {"messages": body["messages"][:end]} for end in range(2, len(body["messages"]) + 1, 2)]


class Billing(Provider):
    """Adds up its own bill at list prices."""

    dollars = 0.0

    def __call__(self, body):
        response = super().__call__(body)
        self.dollars += cost(MODEL, input_tokens=self.sizes[-1], cached=self.cached, output_tokens=5)
        return response


def unmanaged_bill(body):
    provider = Billing("chat", 10**6)
    for each in starts(body):
        provider(each)
    return provider.dollars


@pytest.mark.slow
def test_every_command_agrees_with_the_provider_in_a_managed_run_and_in_its_shadow(store, serve, command, tmp_path):
    body, billed, rows = history(45), {}, {}
    for mode in ("managed", "shadow"):
        with Server() as server:
            provider = server.providers["chat"] = Billing("chat", 10**6)
            names = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST")
            environment = dict.fromkeys(names, f"{server.url}/v1") | {"PATH": os.defpath, "HOME": str(tmp_path)}
            line = [sys.executable, "-m", "backscroll", "run", "--store", store, "--window", "16000"]
            line += [*["--shadow"] * (mode == "shadow"), "--", sys.executable, "-c", AGENT]
            ran = subprocess.run(line, input=json.dumps(body), env=environment, capture_output=True, text=True)
        (row,) = json.loads(command("ls", "--json"))
        billed[mode], rows[mode], figures = provider.dollars, row, ("cost", "unmanaged", "saving")
        with_us, without, saving = (str(Cost(**row[name])) for name in figures)
        assert row["steps"] == 46 > row["compactions"] > 0, ran.stderr

        told = f"Cost: {with_us} with Backscroll, {without} without; {'would have ' * (mode == 'shadow')}saved {saving}"
        assert told in ran.stderr
        assert told in command("show", row["id"])
        assert f"{with_us}  {saving} (" in command("ls")
        client = serve()
        for page in ("overview", "conversation"):
            shown = client.get(f"/api/{page}", params={"id": row["id"]}).json()
            assert [shown[name] for name in figures] == [row[name] for name in figures]
        series = dict(re.findall(r'backscroll_cost\{of="(\w+)",unit="dollars"\} (\S+)', client.get("/metrics").text))
        assert [float(series[of]) for of in ("managed", *figures[1:])] == [row[name]["dollars"] for name in figures]

        replayed = stores.cli("replay", "--id", row["id"], "--from", store, "--window", 16_000, "--json").json
        whole, fitted = replayed["results"]
        assert whole["dollars"] == pytest.approx(row["unmanaged"]["dollars"])
        # A replay of a shadow run is that run again. One of a managed run estimates what the provider measured.
        assert fitted["dollars"] == pytest.approx(row["cost"]["dollars"], rel=0.001 if mode == "shadow" else 0.03)
        command("rm", row["id"])

    assert rows["managed"]["cost"]["dollars"] == pytest.approx(billed["managed"])
    assert rows["shadow"]["unmanaged"]["dollars"] == pytest.approx(billed["shadow"])
    # Each run's estimate is what the other one really paid.
    assert rows["managed"]["unmanaged"]["dollars"] == pytest.approx(billed["shadow"], rel=0.02)
    assert rows["shadow"]["cost"]["dollars"] == pytest.approx(billed["managed"], rel=0.03)


@pytest.mark.slow
def test_hidden_rounds_and_our_tools_count_against_us_and_a_loss_is_a_loss(store, command):
    body = history(8)
    with Server() as server:
        provider = server.providers["chat"] = Billing("chat")
        search = h.calls("chat", ("s1", "history_search", {"query": "cache"}))
        turns = [[each] for each in body["messages"][2::2]]
        replies = iter([*turns[:2], search, *turns[2:], None])
        provider.script = lambda _: next(replies)
        client = wrap(models.client_for("chat", server.url), store=store, window=16_000, recall=True)
        for each in starts(body):
            client.chat.completions.create(**each)
    (row,) = json.loads(command("ls", "--json"))
    assert (row["steps"], row["hidden_rounds"], row["lookups"]) == (10, 1, 1)
    assert row["cost"]["dollars"] == pytest.approx(provider.dollars)
    assert row["unmanaged"]["dollars"] == pytest.approx(unmanaged_bill(body), rel=0.05)
    loss = Cost(**row["cost"]) - Cost(**row["unmanaged"])
    assert f"without; lost {loss} (" in command("show", row["id"])
    assert f"-{loss} (-" in command("ls")


def test_an_account_can_start_at_a_time(store):
    engine = Engine(configure({"store": store, "window": 16_000}))
    times = []
    for each in starts(history(2)):
        begin(engine.conversation("job"), each, Hints())
        times.append(engine.store.get("job").updated)
    assert [account_of(engine.store, ["job", "unknown"], since).steps for since in (0, *times)] == [3, 2, 1, 0]
    engine.close()
