import json
import re
from pathlib import Path

import pytest

from backscroll import Policy
from backscroll.cli.replay import sparkline
from backscroll.lab.replay import Setup, replay
from backscroll.lab.transcripts.read import read_file
from kit.histories import Agent, reply, user
from kit.server import Server

SMALL = ("--window", 8_000)
LONG = ("cclog-4", "codex-1")


def by_policy(result):
    return {row["policy"]: row for row in result.json["results"]}


def test_the_bill_is_what_a_prefix_cache_would_charge():
    said = [user("a" * 96), reply("chat", "b" * 46), user("c" * 46), reply("chat", "d")]
    Path("run.json").write_text(json.dumps(said))
    result = replay(read_file(Path("run.json")), None, Setup(counter=len, model="claude-sonnet-4-5"))
    assert result.sizes == [100, 200]
    assert result.bill == pytest.approx(100 * 1.25 + 100 * 0.1 + 100 * 1.25)
    assert result.account.cost.dollars == pytest.approx((result.bill * 3 + (50 + 5) * 15) / 1e6)


@pytest.mark.slow
def test_policies_stand_beside_no_management(run, recording, wire):
    rows = by_policy(run("replay", recording(wire), *SMALL, "--policy", "default,window", "--policy", "lean", "--json"))
    assert list(rows) == ["none", "default", "window", "lean"]
    whole = rows.pop("none")
    assert (whole["steps"], whole["needy_steps"]) == (41, 25)
    assert whole["missed_steps"] == whole["compactions"] == whole["cache_breaks"] == 0
    assert whole["over_window"] == sum(tokens > 7_000 for tokens in whole["tokens"]) > 0
    assert rows["window"]["missed_steps"] > 10
    for row in rows.values():
        assert row["cache_breaks"] == row["compactions"] > 0
        assert (row["over_window"], row["dollars"]) == (0, None)
        assert row["peak_tokens"] <= 7_000


def test_a_run_that_fits_costs_the_same_and_misses_nothing(run, recording, wire):
    whole, managed = run("replay", recording(wire, rounds=20), "--window", 100_000, "--json").json["results"]
    assert managed | {"policy": "none"} == whole


def test_a_recent_name_is_no_miss(run, recording):
    row = by_policy(run("replay", recording(reach=1), *SMALL, "--policy", "window", "--json"))["window"]
    assert (row["needy_steps"], row["missed_steps"], bool(row["compactions"])) == (39, 0, True)


def test_the_report_has_money_a_chart_and_harmless_names(run, recording):
    result = run("replay", recording(name="a\x1b[31m[bold].json", model="gpt-4o"), *SMALL)
    assert re.search(r"^default +[\d,]+ +\$0\.\d+ +-?\$0\.\d+ \(-?\d+%\) +[\d.]+% \(\d+/25\)", result.out, re.MULTILINE)
    assert re.search(r"^none +▁.*█$", result.out, re.MULTILINE)
    assert "a\\x1b[31m[bold].json: request body, gpt-4o, 41 steps, window 8,000" in result.out
    assert not result.err


def test_a_terminal_gets_a_progress_bar(run, recording, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")  # Rich knows only this one before version 14.
    monkeypatch.setenv("TERM", "xterm")
    result = run("replay", recording(rounds=3), *SMALL, "--json")
    assert "Replaying" in result.err
    assert "100%" in result.err


def test_a_sparkline_samples_and_clips():
    assert sparkline([0, 0, 0, 40, 0, 500], 80, 3) == "▁▅█"


@pytest.mark.slow
def test_it_touches_nothing_that_the_settings_name(run, recording, tmp_path, monkeypatch):
    monkeypatch.setenv("BACKSCROLL_FILES", "steps")
    with Server(script=lambda _: [reply("chat", "Files were read.")]) as server:
        summarizer = f'[summarizer]\nurl = "{server.url}/v1"\nmodel = "scripted"\n'
        Path("backscroll.toml").write_text(f'store = "mine.db"\npolicy = "deepagents"\nwindow = 8000\n{summarizer}')
        plain = by_policy(run("replay", recording(), "--json"))["deepagents"]
        assert plain["compactions"]
        assert not server.headers
        asked = by_policy(run("replay", "run.json", "--summarize", "--json"))["deepagents"]
    assert asked["summaries"] == len(server.headers) > 0
    assert asked["bill"] > plain["bill"]
    assert {path.name for path in tmp_path.iterdir()} == {"backscroll.toml", "run.json"}


def test_a_kept_run_can_be_browsed(run, recording, monkeypatch):
    monkeypatch.setenv("BACKSCROLL_TEMPORARY", "true")
    row = by_policy(run("replay", recording(), *SMALL, "--store", "kept.db", "--json"))["default"]
    (listed,) = run("ls", "--store", "kept.db", "--json").json
    assert ([listed["id"]], listed["steps"], listed["compactions"]) == (row["stored"], 41, row["compactions"])


def test_a_stored_conversation_and_its_export_replay_alike(run, open_chat, store, wire):
    Agent(open_chat("job"), wire, tools=False).work(6).send()
    before = run("ls", "--store", store, "--json").json
    stored = run("replay", "--id", "job", "--from", store, *SMALL, "--json").json
    Path("job.json").write_text(run("export", "job", "--store", store).out)
    exported = run("replay", "job.json", *SMALL, "--json").json
    assert [each["inputs"][0]["wire"] for each in (stored, exported)] == [wire] * 2
    assert stored["inputs"][0]["steps"] == 7 >= exported["inputs"][0]["steps"] >= 6
    assert run("ls", "--store", store, "--json").json == before


def test_an_allowance_made_for_a_larger_window_is_replaced(run, recording):
    result = run("replay", recording("anthropic", rounds=3, max_tokens=32_000), "--window", 32_000, "--json")
    assert by_policy(result)["default"]["over_window"] == 0
    assert "output allowance of 32,000" in result.err


@pytest.mark.parametrize(("model", "too_long"), [("gpt-5", 1), ("another-model", 0)])
def test_too_long_is_judged_against_the_input_that_the_model_takes(model, too_long):
    """Of gpt-5's window of 400,000 tokens, input can use only 272,000."""
    Path("run.json").write_text(json.dumps([user("x" * 300), reply("chat", "Done.")]))
    setup = Setup(window=400_000, model=model, counter=lambda text: 1_000 * len(text))
    assert replay(read_file(Path("run.json")), None, setup).over_window == too_long


def test_steps_that_cannot_fit_are_reported_and_count_as_misses(run, recording):
    result = run("replay", recording(system="Obey rule_1. " * 4_000), *SMALL, "--json")
    row = by_policy(result)["default"]
    assert (row["over_window"], row["miss_rate"]) == (41, 1)
    assert "41 steps could not be fitted; run.json: the system prompt" in result.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["job"], "there is no file job; for a stored conversation, give --id"),
        (["--policy", "leen"], "unknown preset 'leen'"),
        (["--policy", "missing.toml"], "missing.toml"),
        (["--window", 0], "window"),
        (["--summarize"], "needs a [summarizer]"),
        (["--counter", "guess"], "counter"),
    ],
)
def test_a_wrong_option_names_its_cause(run, recording, options, cause):
    assert cause in run("replay", recording(rounds=1), *options, status=1).err


def test_none_may_be_named_among_the_policies(run, recording):
    assert list(by_policy(run("replay", recording(rounds=1), "--policy", "lean,none", "--json"))) == ["none", "lean"]


def test_it_agrees_with_an_independent_scorer(shared, monkeypatch):
    """Both count with one tokenizer, so that they compact at nearly the same steps."""
    pytest.importorskip("tiktoken")
    monkeypatch.syspath_prepend(shared)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")  # The scorer sets it, and this puts it back.
    from referee import provider, score

    paths = [shared / f"transcripts/chat/{name}.json" for name in LONG]
    theirs = score.score(paths, score.backscroll, 32_000)
    ours = replay([each for path in paths for each in read_file(path)], Policy(), Setup(32_000, counter=provider.count))
    for figure in ("steps", "bill_per_step", "cache_breaks"):
        assert ours.figures()[figure] == pytest.approx(theirs[figure], rel=0.1, abs=1)
    # One compaction a step apart changes a few misses either way.
    assert ours.miss_rate == pytest.approx(theirs["miss_rate"], abs=2 * ours.missed_steps**0.5 / ours.needy_steps)
