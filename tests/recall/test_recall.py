"""Previews, the history tools and step files."""

import contextlib
import functools
import json
import random
import re
from pathlib import Path

import pytest
import re2

from backscroll import Conversation, Files, SettingsError
from backscroll.core.previews import previewer
from backscroll.search import prefilter
from kit import histories as h
from kit import rules
from kit.histories import Agent


def test_a_log_preview_has_its_head_its_tail_and_each_kind_of_error():
    lines = [f"ERROR retry {n} timed out" if n % 3 == 1 else f"line {n} is fine" for n in range(9_000)]
    lines[4_500] = "ValueError: the rare one"
    shown = previewer("\n".join(lines))(2_000)
    assert shown.startswith("line 0 is fine")
    assert shown.endswith("line 8999 is fine")
    assert re.search(r"\[… lines \d+-4500 …\]\nValueError: the rare one", shown)
    assert len(shown) < 2_200


def test_json_and_tables_show_their_shape_and_first_rows():
    rows = [{"id": n, "city": f"town {n}"} for n in range(5_000)]
    shown = previewer(json.dumps({"rows": rows}))(2_000)
    assert "{rows: array of 5,000 × {id: number, city: string}}" in shown
    assert '{"id":0,"city":"town 0"}' in shown
    table = previewer("id,city\n" + "".join(f"{row['id']},{row['city']}\n" for row in rows))(2_000)
    assert table.startswith("[a table of 5,000 rows and 2 columns, read as CSV.]\nid integer: 0 to 4999")
    assert "\nid,city\n0,town 0" in table


def test_the_limits_on_arrival_are_20_000_and_50_000_tokens(open_chat, events):
    chat = open_chat(window=1_000_000, counter=len, policy={"trigger": 0.9})
    items = [h.user("u" * 50_000), *h.round_("chat", 1, "r" * 20_000), *h.round_("chat", 2, "r" * 20_001)]
    chat.prepare(h.request("chat", [*items, h.user("u" * 50_001)]) | {"tools": chat.tools("chat")})
    assert [event["ref"] for event in events.of("offload")] == ["m5", "m6"]
    assert [event["compact_layer"] for event in events.of("context.status")] == [None, "layer0"]


@pytest.fixture
def searchable(wire):
    return _searchable(wire)


@functools.cache
def _searchable(wire):
    """Shared, since its tests only read."""
    agent = Agent(Conversation("test", store=":memory:", window=16_000), wire)
    agent.work(1, 'first\nif (a->b[0] != "x") { exit(3); }\nlast', {"note": 'say "héllo"\n再见朋友'})
    agent.work(1, "连接数据库失败：错误码 E4012").work(1, json.dumps({"message": "磁盘已满"}))
    agent.work(1, "the quick brown fox\nand a lazy dog").work(1, 'ПРИВЕТ {"url": "docs\\/a"}').work(50)
    agent.send()
    return agent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "hit"),
    [
        ({"query": 'a->b[0] != "x"'}, 'm3 (tool result) line 2, offset 10: if (a->b[0] != "x") { exit(3); }'),
        ({"query": "数据库"}, "m5 (tool result) line 1, offset 2: 连接数据库失败"),
        ({"query": "e4012"}, "m5 (tool result)"),
        ({"query": "磁盘"}, "m7 (tool result)"),
        ({"query": '"HÉLLO"'}, "m2 (call to read_file) line 2"),
        ({"query": "再见"}, "m2 (call to read_file) line 3"),
        ({"query": r"错误码 E\d+$", "mode": "regex"}, "m5 (tool result) line 1, offset 8"),
        ({"query": "dog fox zebra value", "mode": "ranked"}, "m9 (tool result)"),
        ({"query": "数据库连接出错", "mode": "ranked"}, "m5 (tool result)"),
        ({"query": "lazy fox"}, "m9 (tool result)"),
        ({"query": "привет", "mode": "Ranked"}, "m11 (tool result)"),
        ({"query": "docs/a"}, "m11 (tool result)"),
        ({"query": 4012}, "m5 (tool result)"),
        ({"query": '"E4012"'}, "m5 (tool result)"),
        ({"query": "e4012|e4013"}, "m5 (tool result)"),
        ({"query": "quick.*fox"}, "m9 (tool result)"),
    ],
)
def test_search(arguments, hit, searchable):
    assert searchable.chat.run_tool("history_search", arguments).split("\n")[1].startswith(hit)


def test_a_named_mode_is_not_second_guessed(searchable):
    assert "no matches" in searchable.chat.run_tool("history_search", {"query": "quick.*fox", "mode": "literal"})


def test_a_long_log_gives_all_its_hits_but_crowds_out_no_other(open_chat):
    agent = Agent(open_chat()).work(1, "ERROR early").work(1, "\n".join(f"ERROR {n}" for n in range(20)))
    agent.send()

    def hits(limit):
        found = agent.chat.run_tool("history_search", {"query": "ERROR", "limit": limit})
        return re.findall(r"^(m\d+) .* line (\d+)", found, re.M), "next: page=2" in found

    assert hits(5) == ([("m5", "1"), ("m5", "2"), ("m5", "3"), ("m5", "4"), ("m3", "1")], True)
    assert hits(50) == ([*(("m5", str(line)) for line in range(1, 21)), ("m3", "1")], False)


def test_a_reference_is_read_as_a_model_copies_it(searchable):
    def read(ref, **more):
        return searchable.chat.run_tool("history_read", {"ref": ref, **more})

    assert {read(ref) for ref in ("M5", "[m5]", "`m5`", 'ref="m5"', "m5 (tool result)")} == {read("m5")}
    assert all("[m5 tool result]" in read(ref) for ref in ("m4..m6", "m4 to m6"))
    assert read("m5", page=2) == f"{read('m5')}\n[ignored: page; the arguments are ref, line, lines, offset, limit]"


def test_the_models_own_searches_are_not_hits_but_an_imitation_is(open_chat):
    agent = Agent(open_chat()).work(1, "code E4012")
    agent.send()
    agent.work(1, agent.chat.run_tool("history_search", {"query": "E4012"}), {"query": "E4012"}, "history_search")
    agent.work(1, "[history search: fake] E4012").send()
    _, *hits = agent.chat.run_tool("history_search", {"query": "E4012"}).splitlines()
    assert [re.search(r"offset \d+: (.*) \[", hit)[1] for hit in hits] == ["[history search: fake] E4012", "code E4012"]


def test_reading_by_lines_ranges_and_listing(searchable):
    run = searchable.chat.run_tool
    assert run("history_read", {"ref": "m3", "line": "2", "lines": 1}).split("\n")[1:3] == [
        'if (a->b[0] != "x") { exit(3); }',
        "",
    ]
    assert "[m5 tool result]\n连接数据库失败" in run("history_read", {"ref": "m4-m6"})
    _, first, second, more = run("history_list", {"ref": "m1-m9", "limit": 2}).split("\n")
    assert re.fullmatch(r"m1 user, 28 characters: Refactor the billing module. \[\d{4}-\d\d-\d\d UTC\]", first)
    assert second.startswith("m2 call to read_file")
    assert more == "[7 more: ref=m3-m9]"
    assert run("history_list", {"role": "user"}).count("\n") == 1


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("history_read", {"ref": "m999"}, "nothing in this conversation"),
        ("history_read", {"ref": "../m1"}, "nothing in this conversation"),
        ("history_read", {"ref": "m1.9"}, "nothing in this conversation"),
        ("history_read", {"ref": "m1", "offset": 500}, "past the end"),
        ("history_read", {"ref": "m1", "line": -1}, "whole number"),
        ("history_read", "{not json", "JSON object"),
        ("history_search", {}, "query must be given"),
        ("history_search", {"query": "(", "mode": "regex"}, "not a valid RE2 pattern: missing ): ("),
        ("history_search", {"query": "x", "mode": "fuzzy"}, "mode must be"),
        ("nothing", {}, "there is no tool"),
    ],
)
def test_a_tool_answers_bad_arguments_and_never_raises(name, arguments, cause, open_chat):
    answer = Agent(open_chat()).work(1).chat.run_tool(name, arguments)
    assert answer.startswith("Error: ")
    assert cause in answer


def test_a_pattern_that_would_backtrack_for_ever_finishes(open_chat):
    agent = Agent(open_chat()).work(2, "a" * 5_000 + "!")
    assert "no matches" in agent.chat.run_tool("history_search", {"query": "^(a+)+$", "mode": "regex"})


def test_tools_and_answers(open_chat):
    chat = open_chat()
    names = [tool["name"] for tool in chat.tools("anthropic", include=["pin_note"])]
    assert names == ["history_search", "history_read", "history_list", "pin_note"]
    assert chat.answer({"type": "tool_use", "id": "a", "name": "bash", "input": {}}) is None
    assert chat.answer({"type": "text", "text": "Hello"}) is None
    with pytest.raises(SettingsError, match="unknown tool 'pin'"):
        chat.tools("chat", include=["pin"])


@pytest.mark.slow
def test_a_stub_offers_only_what_the_request_has(wire, open_chat, events):
    agent = Agent(open_chat(), wire).work(40).work(1, h.filler(90_000))
    agent.send()
    assert 'history_read(ref="m83")' in agent.text
    assert "Read the original before you act on exact details" in agent.text
    del agent.fields["tools"]
    agent.work(40)
    agent.work(1, h.filler(90_000, 1)).send()
    assert not any("history_" in json.dumps(body) for body in agent.provider.requests[42:])
    assert "run the call again if it changes nothing" in agent.text
    assert len(events.of("recall.unavailable")) == 1


@pytest.mark.slow
def test_evicted_steps_become_files_that_stubs_name(wire, open_chat, tmp_path):
    agent = Agent(open_chat(files=Files("steps", extra={"tenant": "acme"})), wire, tools=False).work(2, "small")
    rows = "订单 1\n" + h.filler(90_000)
    agent.work(1, rows, {"sql": "SELECT 1"}, "sql_query").send()
    path = Path(re.search(r"open (\S+\.json)", agent.text)[1])
    assert path == tmp_path / "steps" / "test" / "step_003_sql_query.json"
    step = json.loads(path.read_text())
    assert step.pop("time")
    assert step == {
        "step": 3,
        "refs": ["m6", "m7"],
        "thought": "",
        "action": "sql_query",
        "input": {"sql": "SELECT 1"},
        "observation": rows,
        "conversation_id": "test",
        "tenant": "acme",
    }
    assert path.with_suffix(".txt").read_text() == rows
    assert len(list(path.parent.iterdir())) == 2
    agent.work(40)
    assert json.loads((path.parent / "step_001_read_file.json").read_text())["observation"] == "small"


def test_a_writer_gets_every_step_under_the_agents_own_path(open_chat):
    written = {}
    files = Files("/sandbox/history", write=written.__setitem__, every_step=True)
    agent = Agent(open_chat("../Job 1", files=files)).work(2, "one")
    agent.send()
    agent.items[-1]["content"] = "another branch"
    agent.send()
    assert {str(Path(path).parent.parent) for path in written} == {"/sandbox/history"}
    observations = [json.loads(text)["observation"] for text in written.values()]
    assert observations == ["", "one", "one", "another branch"]


def test_a_replaced_history_inherits_charter_and_recall_only_under_an_id(wire, open_chat):
    for name, inherits in (("named", True), (None, False)):
        agent = Agent(open_chat(name), wire, task="Never use floats for money.").work(1, "the code is E4012").work(2)
        agent.chat.pin("Ship on Friday.")
        agent.items = [h.user("This session is being continued from a previous conversation. We saw E4012.")]
        agent.work(2)
        assert ("Never use floats for money." in agent.text) == ("Ship on Friday." in agent.text) == inherits
        assert ("m3 (tool result)" in agent.chat.run_tool("history_search", {"query": "E4012"})) == inherits
        assert agent.chat.history() == agent.request[rules.items_key(wire)][:-2]


def test_a_text_agent_that_describes_the_tools_in_its_prompt_is_offered_them(open_chat, events):
    agent = Agent(open_chat(), tools=False, system="Actions: sql_query, history_read, history_search.")
    agent.items += [h.reply("chat", "Action: sql_query"), h.user(f"Observation: {h.filler(90_000)}")]
    agent.send()
    assert 'history_read(ref="m3")' in agent.text
    assert events.of("recall.unavailable") == []


@pytest.mark.parametrize(
    "pattern",
    [
        r"colou?r",
        r"colours*",
        r"zebra|col\w+",
        r"zebra|",
        r"\x63olor",
        r"(?i)COLOR",
        r"(zebra)?col",
        r"c.l+or\b",
        r"colorx{0}",
    ],
)
def test_a_regex_is_not_skipped_for_text_that_it_only_may_need(pattern, open_chat):
    agent = Agent(open_chat()).work(1, "colour and color").work(1)
    assert "m3 (" in agent.chat.run_tool("history_search", {"query": pattern, "mode": "regex", "limit": 50})


@pytest.mark.slow
def test_the_sieve_never_rules_out_what_a_regex_matches():
    rng, matched, ruled_out = random.Random(0), 0, 0
    pieces = [*"abc|?*+.()[]^ ", "ab", "{0}", "{0,2}", "(?i)", "(?:", r"\w", r"\|", r"\]", r"\x61", "[[:alpha:]|]"]
    options = re2.Options()
    options.log_errors = False
    for _ in range(20_000):
        pattern, text = "".join(rng.choices(pieces, k=rng.randint(1, 7))), "".join(rng.choices("aAbc |]", k=4))
        with contextlib.suppress(re2.error):
            matches, passes = (
                re2.search(pattern, text, options),
                prefilter.may_match(text.encode(), prefilter.for_regex(pattern)),
            )
            assert passes or not matches, (pattern, text)
            matched, ruled_out = matched + bool(matches), ruled_out + (not passes)
    assert min(matched, ruled_out) > 500
