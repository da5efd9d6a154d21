"""The commands, run as a user runs them."""

import json
import subprocess
import sys

import pytest

from kit import histories as h
from kit.provider import Provider

HOSTILE = "\x1b]0;title\x07 [bold]x[/bold] \x9b2J E4012"


def run(*arguments, code=0, given=None):
    command = [sys.executable, "-m", "backscroll", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, input=given, check=False)
    assert done.returncode == code, done.stderr
    assert b"Traceback" not in done.stderr
    return (done.stderr if code else done.stdout).decode()


def test_the_demo_outgrows_its_window_and_recovers_a_fact(store):
    result = json.loads(run("demo", "--store", store, "--json"))
    assert result["history_tokens"] > 5 * result["window"] > 5 * result["largest_request"]
    assert result["scripted"] is result["fact_recovered"] is result["rule_kept"] is True


def test_fit_then_ls_show_and_search(store, tmp_path):
    items = [
        h.user("Go."),
        *h.round_("chat", 0, HOSTILE),
        *(item for n in range(1, 60) for item in h.round_("chat", n)),
    ]
    (path := tmp_path / "request.json").write_text(json.dumps(h.request("chat", items)), "utf-16")
    fitted = json.loads(run("fit", path, "--window", 8_000, "--store", store, "--id", "job"))
    assert Provider("chat", 8_000)(fitted)

    (listed,) = json.loads(run("ls", "--store", store, "--json"))
    assert (listed["id"], listed["entries"], listed["compactions"]) == ("job", 121, 1)
    assert json.loads(run("show", "job", "m3", "--store", store, "--json"))["text"] == HOSTILE
    (hit,) = json.loads(run("search", "e4012", "--store", store, "--json"))
    assert (hit["conversation"], hit["ref"]) == ("job", "m3")
    for command in (["show", "job"], ["show", "job", "m3"], ["search", "job", "E4012"]):
        shown = run(*command, "--store", store)
        assert "[bold]x[/bold]" in shown
        assert not {"\x1b", "\x07", "\x9b"} & set(shown)
    assert "there is no conversation 'other'" in run("show", "other", "--store", store, code=1)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (b"", "is empty"),
        (b'{"messages": [', "not valid JSON"),
        (b"\xe9t\xe9", "not UTF-8"),
        (b"[" * 99_999, "too deeply"),
    ],
    ids=["empty", "cut off", "latin-1", "deep"],
)
def test_a_bad_file_is_named(given, cause):
    assert cause in run("fit", "-", given=given, code=1)


def test_reading_does_not_create_a_store(tmp_path):
    assert "there is no store at" in run("ls", "--store", tmp_path / "typo.db", code=1)
    assert not (tmp_path / "typo.db").exists()
