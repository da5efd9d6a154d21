"""Whether the model saw a text, against what the provider really got."""

import json

import pytest

from backscroll import Policy
from backscroll.wire import WIRES
from kit import histories as h
from kit.histories import Agent
from kit.many_tools import NAMES, spec


def find(command, text, *flags):
    return json.loads(command("show", "test", "--find", text, *flags, "--json"))


def reasons(command, text, step):
    found = find(command, text, "--step", step)
    assert (found["sent"], found["where"]) == (False, [])
    return [(each["reason"], each["step"]) for each in found["why_not"]]


def places(command, text, step):
    found = find(command, text, "--step", step)
    assert (found["sent"], found["why_not"]) == (True, [])
    return [each["place"] for each in found["where"]]


@pytest.mark.slow
def test_every_answer_agrees_with_the_requests_that_were_sent(open_chat, wire, command):
    summary = "The agent read several source files about the cache and the workers, and noted code SUM-1."
    agent = Agent(open_chat(summarizer=lambda _: summary, policy=Policy(summary="wait")), wire)
    agent.work(1, f"HEAD-1\n{h.filler(45_000, 1)} MID-2 {h.filler(45_000, 2)}").work(1, "error: DISK-3 is full")
    agent.chat.pin("Keep PIN-4.")
    agent.hear("Remember USER-5.").work(1, h.filler(900) + " PLAIN-6 " + h.filler(900)).work(28, thinking=True)
    agent.chat.unpin("Keep PIN-4.")
    agent.work(1, "LOST-7").work(2)
    del agent.items[-12:]
    agent.items = agent.items[: 1 + max(at for at, item in enumerate(agent.items) if "call_" in str(item))]
    agent.work(25).work(1, agent.chat.run_tool("history_search", {"query": "MID-2"}), name="history_search").work(2)
    bodies = list(map(json.dumps, agent.provider.requests))
    texts = ["HEAD-1", "MID-2", "DISK-3", "PIN-4", "USER-5", "PLAIN-6", "LOST-7", "SUM-1", "file_9.py", "careful agent"]
    for text in texts:
        spans = find(command, text)["steps"]
        claimed = [span["sent"] for span in spans for _ in range(span["first"], span["last"] + 1)]
        assert claimed == [text in body for body in bodies], text
        assert any(claimed), text
        for span in spans:
            found = find(command, text, "--step", span["last"])
            assert {each["place"] for each in found["where"]} == set(span["places"]), (text, span)
            assert bool(found["why_not"]) != span["sent"]


def test_text_beyond_a_preview_was_not_sent_until_the_model_read_it(open_chat, command):
    agent = Agent(open_chat()).work(1, f"{h.filler(45_000, 1)}\ntoken RB-77\n{h.filler(45_000, 2)}").work(1)
    agent.work(1, agent.chat.run_tool("history_search", {"query": "token RB"}), name="history_search").work(1)
    assert reasons(command, "rb-77", 1) == [("not_yet", None), ("sent_later", 4)]
    assert reasons(command, "rb-77", 3)[0] == ("preview", 2)
    assert places(command, "rb-77", 4) == ["read_back"]
    told = command("show", "test", "--step", 3, "--find", "RB-77")
    assert told.startswith("Not sent at step 3.\nm3 (tool result) was too large when it arrived at step 2")
    assert told.endswith("Step 4: sent in a history tool's answer.\n")


def test_a_compaction_says_what_it_removed_and_what_is_still_quoted(open_chat, events, command):
    agent = Agent(open_chat()).work(1, f"{h.filler(900)} plain old words {h.filler(900)}").work(55)
    spans = find(command, "plain old words")["steps"]
    left = spans[-1]["first"]
    assert "because the request reached" in command("show", "test", "--find", "plain old words")
    assert reasons(command, "plain old words", 56)[-1] == ("sent_earlier", left - 1)
    assert "charter" in places(command, "Refactor the billing", 56)
    steps = [at + 1 for at in range(1, 56) if agent.provider.sizes[at] < agent.provider.sizes[at - 1]]
    for step, event in zip(steps, events.of("compaction.after"), strict=True):
        shown = json.loads(command("show", "test", "--step", step, "--json"))
        assert [each["ref"] for each in shown["removed"]] == event["leaving"] + event["shortened"]
    assert len(steps) > 1


def test_the_message_is_named_and_so_is_a_later_one_that_repeats_it(open_chat, command):
    agent = Agent(open_chat(policy=Policy(preset="window"))).work(1, "code RB-77").work(25)
    agent.work(1, "again RB-77").work(10)
    sent = [(span["ref"], span["description"]) for span in find(command, "RB-77")["steps"] if span["ref"]]
    assert sent == [("m3", "m3 (tool result)"), ("m55", "m55 (tool result), which repeats the text of m3")]


def test_branches_spellings_and_bad_input(open_chat, command):
    agent = Agent(open_chat()).work(1, json.dumps({"note": 'say "café"\nto  them'})).work(1, "first try").work(1)
    del agent.items[3:]
    agent.work(2, "second try", {"path": "b"})
    assert places(command, 'SAY "café" to them', 2) == ["original"]
    assert places(command, "history_read", 1)[0] == "tools"
    assert reasons(command, "first try", 5) == [("other_branch", None), ("sent_earlier", 3)]
    assert reasons(command, "never said", 5) == [("unknown", None)]
    assert "between 1 and" in command("show", "test", "--step", 1, "--find", " ", code=1)
    assert "does not go with" in command("show", "test", "m1", "--find", "a", code=2)


def test_a_conversation_without_steps_says_so(open_chat, command):
    open_chat().add(h.user("RB-77"))
    assert "no steps" in command("show", "test", "--find", "RB-77")


def test_a_tool_counts_as_sent_only_once_it_is_loaded(open_chat, wire, command):
    chat = open_chat()
    agent = Agent(chat, wire, window=10**6)
    agent.fields["tools"] = [
        *(WIRES[wire].tool(*spec(name)) for name in NAMES),
        *chat.tools(wire, include=["tool_search"]),
    ]
    asked = {"query": "stripe_export_invoice"}
    agent.work(1).work(1, chat.run_tool("tool_search", asked), asked, "tool_search").work(1)
    words = spec("stripe_export_invoice")[2]["properties"]["id"]["description"][-60:]
    assert reasons(command, words, 1) == [("not_loaded", None), ("sent_later", 3)]
    assert places(command, words, 3) == ["tools"]
    listed = [json.loads(command("show", "test", "--step", step, "--json"))["tools"] for step in (1, 3)]
    assert ["stripe_export_invoice" in names for names in listed] == [False, True]


def test_json_is_found_however_it_is_spaced_or_escaped(open_chat, wire, command):
    result = '{"url":"/a?b=1\\u0026c=2"}\n证书 "old"'
    Agent(open_chat(), wire).work(1, result, {"path": "文件.py", "lines": [1, 2]}).work(1)
    arguments = ['"path": "文件.py"', '{"path":"文件.py","lines":[1,2]}', "path: 文件.py"]
    for text in (*arguments, '"url": "/a', "b=1&c=2", json.dumps('}\n证书 "old"')[1:-1]):
        assert places(command, text, 2) == ["original"], text
        assert [span["sent"] for span in find(command, text)["steps"]] == [False, True], text
    assert places(command, '"name": "history_read"', 1) == ["tools"]
    assert reasons(command, '"path": "other.py"', 2) == [("unknown", None)]
    assert reasons(command, "\\told", 2) == [("unknown", None)]
