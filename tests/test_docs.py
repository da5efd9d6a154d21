"""Runs every snippet in the manual against a scripted endpoint, and checks its links and commands."""

import os
import re
import shlex
import subprocess
import sys
from difflib import SequenceMatcher
from pathlib import Path

import pytest
import typer.main

from backscroll import Policy
from backscroll.cli.main import app
from backscroll.settings.model import load_settings
from integrations.scripts import OFFLINE, call, play, say
from kit import histories as h
from kit.other_formats import OtherServer
from kit.provider import text_of
from kit.server import Server
from readme_example import before_and_after

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def run(page, server):
    """Every SDK gets a made-up key and the address of a scripted provider."""
    Path("snippets.py").write_text("\n".join(blocks(page, "python")))
    with OtherServer(window=1_000_000) as others:
        urls = {"OPENAI_BASE_URL": f"{server.url}/v1", "ANTHROPIC_BASE_URL": server.url}
        urls |= dict.fromkeys(("GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "OLLAMA_HOST"), others.url)
        keys = dict.fromkeys(("GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "unused")
        done = subprocess.run(
            [sys.executable, "snippets.py"], env=os.environ | OFFLINE | urls | keys, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    return done.stdout


# The recipes need their frameworks, so `make frameworks` runs them.
WITH_SNIPPETS = [page for page in PAGES[1:] if blocks(page, "python") and page.name != "frameworks.md"]


@pytest.mark.parametrize("page", WITH_SNIPPETS, ids=lambda page: page.name)
def test_python_snippets_run(page):
    with Server(window=1_000_000) as server:
        run(page, server)


def test_the_readmes_wrapped_client_reads_back_its_history():
    def script(body):
        last = body["messages"][-1]
        if "[history " not in last["content"]:
            return h.calls("chat", ("recall", "history_read", {"ref": "m1"}))
        return [h.reply("chat", f"Recalled: {last['content']}")]

    Path("backscroll.toml").write_text("window = 8000")  # The tools join once something has left the request.
    with Server(window=128_000, script=script) as server:
        assert "Recalled: [history m1: user" in run(PAGES[0], server)


def test_the_readme_shows_what_its_example_makes():
    (before, after), (real_before, real_after) = blocks(PAGES[0], "text")[:2], before_and_after()
    assert before == real_before
    for fact in ("Never offer a voucher.", "Over 200 EUR, ask a supervisor.", "RF-7919"):
        assert fact in after
        assert fact in real_after
    # A few of the record's words may change before the README must follow.
    assert SequenceMatcher(None, after.split(), real_after.split()).ratio() > 0.9, "run `make readme`"


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text().partition("## Documentation")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def tutorials_model():
    """It reads the twelve pages, and then knows the host only if the request has it."""
    for page in range(1, 13):
        body = yield call("chat", "read_log", page=page)
    assert "db-9750" not in text_of(body)
    body = yield say("chat", "There were no errors.")
    found = re.search(r"shard 250 to host (db-\d+)", text_of(body))
    yield say("chat", f"It was {found[1]}." if found else "I do not know.")


def test_the_tutorials_agent_compacts_and_recalls_a_fact():
    with Server(window=12_000) as server:
        play(server.providers["chat"], tutorials_model())
        printed = run(ROOT / "docs" / "tutorial.md", server)
    assert "compacted" in printed
    assert printed.endswith("It was db-9750.\n")


@pytest.mark.parametrize("text", blocks(ROOT / "docs" / "settings.md", "toml"), ids=len)
def test_settings_snippets_load(text):
    Path("backscroll.toml").write_text(text)
    assert load_settings({})[0].model_fields_set


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_links_exist(page):
    commands = typer.main.get_command(app).commands
    for line in "".join(blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ").splitlines():
        if found := re.match(r"(?:\$ )?(?:\w+=\S+ )*(?:\S*/)?backscroll (.*)", line):
            name, *words = shlex.split(re.split(r" [|>&]| -- ", found[1])[0], comments=True)
            options = {
                option for parameter in commands[name].params for option in (*parameter.opts, *parameter.secondary_opts)
            }
            assert {word.partition("=")[0] for word in words if word.startswith("--")} <= options, line
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_command_and_policy_field_is_documented():
    commands, fields = ((ROOT / "docs" / name).read_text() for name in ("cli.md", "policies.md"))
    assert [name for name in typer.main.get_command(app).commands if f"`{name}" not in commands] == []
    assert [name for name in Policy.model_fields if f"`{name}`" not in fields] == ["preset"]
