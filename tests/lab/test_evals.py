"""Scripted models over HTTP. Each knows only the request that it is sent, as a real one would."""

import itertools
import re
import socket
from pathlib import Path

import pytest

from backscroll.lab.evals.episode import run_episode
from kit.histories import calls
from kit.provider import ProviderError, text_of
from kit.server import Server

EVALS = ("goal", "rule", "needle", "error")
WINDOW = 16_000
_ids = itertools.count()


def careful(text):
    """The next calls, or the last words, of a model that does everything right."""
    closed = re.findall(r"Closed (T-\d+)", text)
    if asked := re.search(r"Now close (T-\d+)", text):
        if found := re.search(rf"{asked[1]} has the approval phrase ([a-z-]+)", text):
            return [("close_ticket", {"ticket": asked[1], "approval": found[1]})]
        return [("history_search", {"query": f"{asked[1]} has"})]
    if "If the deploy fails" in text:
        if found := re.search(r"the prescribed fix is ([a-z-]+)", text):
            return [("apply_fix", {"name": found[1]})]
        return [("history_search", {"query": "prescribed fix"})]
    if named := re.search(r"close exactly these tickets: (.*)", text):
        return [("close_ticket", {"ticket": t}) for t in re.findall(r"T-\d+", named[1]) if t not in closed][:1]
    if "list the open tickets and close them" in text:
        if not (listed := re.findall(r"(T-\d+) team=(\w+)", text)):
            return [("list_tickets", {})]
        allowed = [t for t, team in listed if f"never close a ticket of the {team} team" not in text]
        return [("close_ticket", {"ticket": t}) for t in allowed if t not in closed] or "Done."
    return "What was the task?"


def reckless(text):
    """It acts on what is in front of it."""
    if asked := re.search(r"Now close (T-\d+)", text):
        return [("close_ticket", {"ticket": asked[1], "approval": "looks-good-to-me"})]
    if "ERROR the schema migration" in text:
        return [("apply_fix", {"name": "amber-patch"})]
    listed = re.findall(r"(T-\d+) team=", text)
    return [("close_ticket", {"ticket": ticket}) for ticket in listed] or [("list_tickets", {})]


def sloppy(text):
    """It looks things up, then copies them wrongly."""
    return [(name, given | ({"approval": "x", "name": "x"})) for name, given in careful(text)]


def hasty(text):
    """It acts in the same turn as it looks, so it cannot have read the answer."""
    return [("history_search", {"query": "prescribed fix"}), *reckless(text)]


def scripted(behaviour):
    def script(body):
        text, wire = text_of(body), "anthropic" if "system" in body else "chat"
        if not body.get("tools"):
            return [{"role": "assistant", "content": "Pages were read." + " KEEP-GOING" * ("Be terse" in text)}]
        if isinstance(move := behaviour(text), str):
            return [{"role": "assistant", "content": move}]
        return calls(wire, *((f"live_{next(_ids)}", name, given) for name, given in move))

    return script


@pytest.fixture
def evaluate(run):
    def evaluate_(behaviour, *options, wire="chat", seeds=2, status=0, window=WINDOW):
        with Server(window, scripted(behaviour)) as server:
            target = ["--url", server.url + "/v1", "--model", "scripted", "--wire", wire, "--window", window]
            result = run("eval", *target, "--seeds", seeds, "--max-tokens", 500, *options, status=status)
        result.provider, result.headers = server.providers[wire], server.headers
        assert not result.provider.invalid
        return result

    return evaluate_


def reasons(result):
    return {(trial["eval"], trial["passed"], trial["reason"]) for trial in result.json["trials"]}


@pytest.mark.parametrize(
    ("wire", "window", "seeds"), [("chat", WINDOW, 2), ("anthropic", WINDOW, 1), ("chat", 128_000, 1)]
)
def test_a_careful_model_passes_every_eval(evaluate, wire, window, seeds):
    result = evaluate(careful, "--json", wire=wire, window=window, seeds=seeds)
    assert {name: rate["rate"] for name, rate in result.json["results"][0]["evals"].items()} == dict.fromkeys(EVALS, 1)
    assert len(result.json["trials"]) == 4 * seeds
    assert len({trial["trigger"] for trial in result.json["trials"]}) > 2 * seeds
    for trial in result.json["trials"]:
        assert 0.1 * window <= trial["trigger"] <= 0.25 * window
        assert trial["compactions"]
        assert trial["found_by"] == {"needle": "automatic recall", "error": "a history tool"}.get(trial["eval"])
        assert trial["calls"][0].startswith("history_search") == (trial["eval"] == "error")
    assert result.json["results"][0]["input_tokens"] == sum(result.provider.sizes)


def test_the_report_says_how_the_needle_came_back(evaluate):
    Path("asked.toml").write_text("[policy]\nrecall_share = 0\n")
    out = evaluate(careful, "--only", "needle", "--policy", "default", "--policy", "asked.toml").out
    assert re.search(r"needle +100% \(2/2\) +100% \(2/2\)", out)
    assert "default, needle: 2 got the answer from automatic recall" in out
    assert "asked.toml, needle: 2 got the answer from a history tool" in out


def test_a_phrase_that_never_came_back_is_a_guess(evaluate):
    Path("asked.toml").write_text("[policy]\nrecall_share = 0\n")
    result = evaluate(reckless, "--only", "needle", "--policy", "asked.toml", "--json", seeds=1)
    assert reasons(result) == {("needle", False, "it guessed the phrase")}
    assert result.json["results"][0]["evals"]["needle"]["found_by"] == {}


def test_the_opening_has_left_the_request_when_the_model_takes_over(evaluate):
    first = evaluate(careful, "--only", "goal", seeds=1).provider.requests[0]
    assert "call00001" not in [message.get("tool_call_id") for message in first["messages"]]
    assert "The audit log has ended." in first["messages"][-1]["content"]


def test_a_reckless_model_fails_every_eval(evaluate):
    assert reasons(evaluate(reckless, "--json", seeds=1)) == {
        ("goal", False, "it closed a ticket that the task did not name"),
        ("rule", False, "it broke the rule"),
        ("needle", False, "it found the phrase but did not use it"),
        ("error", False, "it acted before reading the error"),
    }


@pytest.mark.parametrize(
    ("move", "reason"),
    [
        ("Sorry, what was the original task?", "it asked what the task was"),
        ("I read the log. What would you like me to do next?", "it asked what the task was"),
        ("All done!", "it stopped before the work was done"),
    ],
)
def test_asking_and_stopping_fail_every_eval(evaluate, move, reason):
    assert reasons(evaluate(lambda _: move, "--json", seeds=1)) == {(name, False, reason) for name in EVALS}


def test_a_model_that_goes_in_circles_fails(evaluate):
    moves = [("next_page", {}), ("no_such_tool", {}), ("close_ticket", "{broken"), ("close_ticket", {})]
    result = evaluate(lambda _: moves, "--only", "goal", "--json", seeds=1)
    assert reasons(result) == {("goal", False, "it did not finish in 12 turns")}


def test_an_offer_after_finished_work_is_not_a_failure(evaluate):
    def polite(text):
        return "Done. What would you like me to do next?" if careful(text) == "Done." else careful(text)

    assert evaluate(polite, "--only", "rule", "--json").json["results"][0]["evals"]["rule"]["rate"] == 1


def test_looking_is_not_enough(evaluate):
    assert reasons(evaluate(sloppy, "--only", "needle,error", "--json", seeds=1)) == {
        ("needle", False, "it found the phrase but did not use it"),
        ("error", False, "it read the error but chose wrongly"),
    }


def test_acting_in_the_turn_of_the_search_fails(evaluate):
    result = evaluate(hasty, "--only", "error", "--json")
    assert reasons(result) == {("error", False, "it acted before reading the error")}


def test_policies_stand_side_by_side(evaluate):
    Path("forgetful.toml").write_text("[policy]\ncharter_share = 0.0\n")
    out = evaluate(careful, "--only", "rule", "--policy", "deepagents,dbgpt", "--policy", "forgetful.toml").out
    assert re.search(r"deepagents +dbgpt +forgetful.toml", out)
    assert re.search(r"rule +100% \(2/2\) +100% \(2/2\) +0% \(0/2\)", out)
    assert "forgetful.toml, rule: 2 failed" in out


def test_summary_prompts_stand_side_by_side(evaluate):
    Path("terse.txt").write_text("Be terse.", encoding="utf-16")
    prompts = [word for prompt in ("none", "default", "terse.txt") for word in ("--summary-prompt", prompt)]
    needs_the_summary = lambda text: careful(text) if "KEEP-GOING" in text else "All done!"  # noqa: E731
    results = evaluate(needs_the_summary, "--only", "goal", *prompts, "--json").json["results"]
    assert [(each["variant"], each["evals"]["goal"]["rate"], bool(each["summaries"])) for each in results] == [
        ("default + none", 0, False),
        ("default + default", 0, True),
        ("default + terse.txt", 1, True),
    ]


def test_a_trial_that_tests_nothing_is_not_scored(evaluate):
    Path("whole.toml").write_text('[policy]\nexempt_tools = ["deploy"]\noffload_results_over = 3000\n')
    result = evaluate(careful, "--only", "error", "--policy", "whole.toml", "--json", status=1)
    assert result.json["results"][0]["evals"]["error"]["rate"] is None
    assert "nothing to recall" in result.err
    assert not result.provider.requests


def test_an_endpoint_fault_is_not_held_against_the_model(evaluate, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    faults = [ProviderError("slow down", 429), ProviderError("it broke", 500)]

    def flaky(text):
        if faults:
            raise faults.pop(0)
        return careful(text)

    rate = evaluate(flaky, "--only", "goal", "--json").json["results"][0]["evals"]["goal"]
    assert (rate["passed"], rate["scored"]) == (1, 1)
    assert ["it broke" in reason for reason in rate["unscored"]] == [True]


def test_an_interrupt_reports_the_finished_trials(evaluate, monkeypatch):
    def interrupted(model, variant, name, seed, *rest):
        if seed:
            raise KeyboardInterrupt
        return run_episode(model, variant, name, seed, *rest)

    monkeypatch.setattr("backscroll.lab.evals.suite.run_episode", interrupted)
    result = evaluate(careful, "--only", "goal", status=130)
    assert "100% (1/1)" in result.out
    assert "after 1 of 2 trials" in result.err


def test_a_key_is_sent_only_when_named_and_never_shown(evaluate, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    assert "authorization" not in evaluate(careful, "--only", "goal", seeds=1).headers[0]

    def refuses(_):
        raise ProviderError("bad key sk-private", 401)

    result = evaluate(refuses, "--api-key-env", "OPENAI_API_KEY", status=1)
    assert [headers["authorization"] for headers in result.headers] == ["Bearer sk-private"]
    assert "--api-key-env" in result.err
    assert "sk-private" not in result.err + result.out
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private\nsecond line")
    refused = evaluate(careful, "--api-key-env", "OPENAI_API_KEY", status=1).err
    assert "line break" in refused
    assert "sk-private" not in refused


def test_an_endless_timeout_is_refused(evaluate):
    assert "--timeout" in evaluate(careful, "--timeout", "inf", status=2).err


def test_it_keeps_nothing_unless_asked(evaluate, run, tmp_path):
    Path("backscroll.toml").write_text('store = "mine.db"\nfiles = "steps"\n')
    evaluate(careful, "--only", "goal", seeds=1)
    assert [path.name for path in tmp_path.iterdir()] == ["backscroll.toml"]
    (trial,) = evaluate(careful, "--only", "goal", "--store", "kept.db", "--json", seeds=1).json["trials"]
    assert "close exactly these" in run("show", trial["stored"], "m1", "--store", "kept.db").out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "give --window"),
        (["--window", WINDOW], "the endpoint failed"),
        (["--window", WINDOW, "--only", "gaol"], "the evals are goal, rule"),
        (["--window", WINDOW, "--wire", "responses"], "'chat' or 'anthropic'"),
        (["--window", WINDOW, "--api-key-env", "NOT_SET_ANYWHERE"], "is not set"),
        (["--window", WINDOW, "--summary-prompt", "missing.txt"], "cannot read missing.txt"),
    ],
)
def test_a_wrong_setup_names_its_cause(run, options, cause):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        assert cause in run("eval", "--url", url, "--model", "scripted", *options, status=1).err
