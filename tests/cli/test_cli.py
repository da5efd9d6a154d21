"""The commands, run as a user runs them."""

import io
import json
import lzma
import os
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from backscroll.lab import textfile
from kit import histories as h
from kit import stores as common
from kit.provider import Provider
from kit.server import Server
from kit.stores import cli, python

HOSTILE = "\x1b]0;title\x07 [bold]x[/bold] \x9b2J E4012"


def run(*arguments, code=0):
    ran = cli(*arguments, code=code)
    return ran.err if code else ran.out


@pytest.fixture
def pipe_in(monkeypatch):
    return lambda data: monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.slow
def test_the_demo_outgrows_its_window_and_takes_only_the_store_from_the_settings():
    with Server(window=16_000) as server:
        mine = 'store = "mine.db"\nfiles = "steps"\nwire = "anthropic"\npolicy = "deepagents"\ntemporary = true\n'
        Path("backscroll.toml").write_text(f'{mine}[summarizer]\nurl = "{server.url}/v1"\nmodel = "dear"')
        result = cli("demo", "--json").json
    assert result["history_tokens"] > 5 * result["window"] > 5 * result["largest_request"]
    assert result["scripted"] is result["fact_recovered"] is result["rule_kept"] is True
    assert result["fact_recalled_unasked"] is True
    assert any("wait for approval" in line for line in result["story"])
    assert common.names("mine.db") == [result["id"]]
    assert not server.headers
    assert not Path("steps").exists()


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
        (b"", "empty"),
        (b'{"messages": [', "not valid JSON or JSON Lines: it is cut off"),
        (b"```json", "not valid JSON or JSON Lines: line 1: Expecting value at '```json'"),
        (b"\xe9t\xe9", "not UTF-8"),
        (b"[" * 99_999, "nested too deeply"),
    ],
    ids=["empty", "cut off", "fenced", "latin-1", "deep"],
)
def test_a_bad_file_is_named(given, cause, pipe_in):
    pipe_in(given)
    assert f"standard input is {cause}" in run("fit", "-", code=1)


def test_reading_says_when_it_upgrades_a_store_and_an_empty_owner_is_not_everyone(store, command, caplog):
    Path(store).write_bytes(lzma.decompress((Path(__file__).parents[1] / "release/0.2.0/store.db.xz").read_bytes()))
    assert json.loads(command("ls", "--json"))
    assert "was upgraded from format 2" in caplog.text
    for line in (["ls"], ["search", "e"]):
        assert "the owner is empty" in command(*line, "--owner", "", code=1)


def test_reading_does_not_create_a_store(tmp_path):
    assert "there is no store at" in run("ls", "--store", tmp_path / "typo.db", code=1)
    assert not (tmp_path / "typo.db").exists()


def test_input_over_the_limit_is_refused_and_not_cut(pipe_in, monkeypatch):
    monkeypatch.setattr(textfile, "MAX_FILE_BYTES", 10)
    pipe_in(b"[1]" + b" " * 8)
    for source in ("-", "/dev/zero"):
        assert "over the limit of 10 bytes" in run("fit", source, code=1)


def test_fit_takes_a_bare_list_in_any_format(wire):
    Path("list.json").write_text(json.dumps(items := [h.user("Go."), *h.round_(wire, 0, "ok")]))
    ((key, fitted),) = cli("fit", "list.json", "--window", 8_000).json.items()
    assert (key, len(fitted)) == ("input" if wire == "responses" else "messages", len(items))


def test_a_row_is_one_line_even_on_a_narrow_terminal(store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    Path("request.json").write_text(json.dumps([h.user("one\r\ntwo")]))
    run("fit", "request.json", "--window", 8_000, "--id", name := "7" * 32, "--store", store)
    assert cli("ls", "--store", store, terminal=True).out.splitlines()[1].split()[:2] == [name, "1"]
    found = run("search", r"one\s+two", "--mode", "regex", "--store", store)
    assert found.splitlines()[1:] == [f"{name}  m1   user    1     one two"]


def test_a_dash_as_the_output_is_standard_output(store):
    common.run(store, "job")
    assert cli("export", "job", "--output", "-", "--store", store).json["id"] == "job"
    assert not Path("-").exists()


def test_the_version_and_a_help_of_whole_sentences():
    assert run("--version") == f"backscroll {version('backscroll')}\n"
    assert "..." not in run("--help").partition("Commands:")[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "status", "said"), [("full", 1, "backscroll: [Errno 28] No space left on device\n"), ("closed", 0, "")]
)
def test_output_that_cannot_be_written_gives_no_traceback(output, status, said, store):
    if not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    common.run(store, "job")
    with open("/dev/full", "w") as full:
        how = {"stdout": full} if output == "full" else {"preexec_fn": lambda: os.closerange(0, 2)}
        process = python("-m", "backscroll", "ls", "--json", "--store", store, stderr=subprocess.PIPE, **how)
    assert (process.communicate()[1], process.returncode) == (said, status)


def test_a_page_or_an_owner_that_cannot_exist_is_an_ordinary_miss(store):
    common.run(store, "job")
    assert run("search", "e", "--page", 10**20, "--store", store).startswith("No matches on page")
    assert "has nothing in" in run("rm", "--owner", "\udcff", "--store", store, code=1)
