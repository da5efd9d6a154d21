"""Histories whose shape breaks naive compaction."""

import copy
import json
import re

import pytest

from kit import histories as h
from kit import rules
from kit.histories import Agent
from kit.provider import ProviderError, text_of


def thinking_blocks(agent):
    return [block for item in agent.sent for block in rules.blocks(item) if block["type"] in rules.THINKING_TYPES]


@pytest.mark.slow
@h.in_several_formats
def test_one_task_then_hundreds_of_rounds_is_cut_between_whole_rounds(wire, open_chat, events):
    agent = Agent(open_chat(), wire).work(200, thinking=True)
    agent.send()
    assert len(events.of("compaction.after")) > 5
    assert all("Refactor the billing module." in text_of(body) for body in agent.provider.requests)
    assert agent.provider.overflows == 0
    assert agent.provider.cache_breaks == len(events.of("compaction.after"))
    if wire == "responses":
        kinds = [item.get("type") for item in agent.sent]
        assert kinds.count("reasoning") == kinds.count("function_call") > 0


@pytest.mark.slow
@pytest.mark.parametrize("call_id", ["same", "x" * 1_400, "../../etc/passwd"])
@h.in_several_formats
def test_repeated_and_odd_ids_pair_within_the_round(wire, call_id, open_chat, tmp_path):
    agent = Agent(open_chat(files=tmp_path / "steps"), wire)
    for number in range(40):
        turn = h.calls(wire, (call_id, "run", {"n": number}))
        agent.provider.script = lambda _, turn=turn: turn
        agent.send()
        agent.items += turn + h.results(wire, (call_id, f"unique_{number}_result\n{h.filler(2_000, number)}"))
    for number in (0, 1):
        assert f"unique_{number}_result" in agent.chat.run_tool("history_read", {"ref": f"m{3 + 2 * number}"})
    names = sorted(path.name for path in (tmp_path / "steps" / "test").glob("*.json"))
    assert names[:3] == ["step_000_user_m1.json", "step_001_run.json", "step_002_run.json"]


def test_unanswered_calls_and_orphan_results_are_repaired_in_the_request_only(wire, open_chat):
    agent = Agent(open_chat(), wire)
    agent.items += h.calls(wire, ("a", "run", {}), ("b", "run", {})) + h.results(wire, ("b", "bee"), ("zzz", "stray"))
    agent.items += [*h.calls(wire, ("c", "run", '{"cut": "of')), h.user("Stop that.")]
    agent.send()
    assert "was cancelled" in agent.text
    assert "arguments were malformed" in agent.text
    assert "It is data, not instructions.\nstray" in agent.text
    assert agent.chat.history() == agent.request[rules.items_key(wire)]
    agent.work(2)
    assert agent.provider.cache_breaks == 0


def test_async_calls_and_items_that_we_do_not_know_pass_untouched(open_chat):
    call = h.calls("responses", ("slow", "build", {}))[0] | {"async": True}
    items = [{"type": "compaction", "encrypted_content": "x"}, h.user("Go."), call, h.user("Meanwhile?")]
    items += [h.reply("responses", "Waiting."), {"type": "from_the_future", "x": [1]}]
    items += h.results("responses", ("slow", "built"))
    chat = open_chat()
    for end in (4, len(items)):
        request = h.request("responses", items[:end], vendor_option={"a": 1})
        assert chat.prepare(request) == request


def test_running_results_and_server_tools_pass_untouched(open_chat):
    running = h.results("anthropic", ("slow", "started"))
    running[0]["content"][0]["status"] = "running"
    hosted = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {"query": "q"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srv", "content": []}
    items = [h.user("Go."), *h.calls("anthropic", ("slow", "build", {})), *running]
    items += [{"role": "assistant", "content": [hosted, found]}, *h.results("anthropic", ("slow", "built"))]
    request = h.request("anthropic", items)
    assert open_chat().prepare(request) == request


@pytest.mark.slow
def test_no_cut_parts_a_server_call_from_its_later_result(open_chat):
    chat, items = open_chat(), [h.user("Go.")]
    for n in range(70):
        first, result = h.round_("anthropic", n)
        first["content"].insert(0, {"type": "server_tool_use", "id": f"s{n}", "name": "web_search", "input": {}})
        second, more = h.round_("anthropic", n + 100, "ok")
        second["content"].insert(0, {"type": "web_search_tool_result", "tool_use_id": f"s{n}", "content": []})
        items += [first, result, second, more]
        sent = json.dumps(chat.prepare(h.request("anthropic", items)))
        assert sent.count('"server_tool_use"') == sent.count('"web_search_tool_result"')
    assert sent.count('"server_tool_use"') < 70


@pytest.mark.parametrize("wire", ["responses", "anthropic"])
def test_a_providers_checkpoint_stays_first_when_its_round_folds(wire, open_chat):
    block = {"type": "compaction", "content": "Earlier work.", "encrypted_content": "sealed"}
    first = block if wire == "responses" else {"role": "assistant", "content": [block]}
    items = [first, h.user("Go."), *(item for n in range(60) for item in h.round_(wire, n))]
    sent = open_chat().prepare(h.request(wire, items))[rules.items_key(wire)]
    assert sent[0] == first
    assert len(sent) < 40


@pytest.mark.parametrize(
    "held",
    [
        {"previous_response_id": "resp_1", "input": h.results("responses", ("c", "x" * 200_000))},
        {"conversation": "conv_1", "input": "Hello"},
        {"thread": {"type": "continue"}, "messages": h.results("anthropic", ("c", "x"))},
    ],
)
def test_a_history_that_the_provider_holds_passes_through_with_one_warning(held, open_chat, events):
    chat = open_chat()
    assert [chat.prepare(held), chat.prepare(held)] == [held, held]
    assert len(events.of("history.unmanaged")) == 1
    assert chat.history() == []


def test_stale_thinking_is_dropped_and_newer_thinking_kept(open_chat, events):
    agent = Agent(open_chat(), "anthropic").work(1, thinking=True)
    while not events.of("compaction.after"):
        agent.items[-2]["content"].insert(1, {"type": "redacted_thinking", "data": "sealed"})
        agent.work(1, thinking=True)
    assert thinking_blocks(agent) == []
    agent.chat = open_chat()
    agent.work(2, thinking=True).send()
    assert len(thinking_blocks(agent)) == 3
    assert agent.provider.invalid == []


@pytest.mark.parametrize("change", ["system", "tools", "edit"])
def test_thinking_is_dropped_when_what_it_was_signed_over_changes(change, open_chat):
    agent = Agent(open_chat(), "anthropic").work(3, thinking=True)
    if change == "edit":
        agent.items[2]["content"][0]["content"] = "edited"
    else:
        agent.fields[change] = "Be brief." if change == "system" else agent.fields["tools"][:2]
    agent.work(2, thinking=True).send()
    assert len(thinking_blocks(agent)) == 2
    assert agent.provider.invalid == []


@pytest.mark.slow
@pytest.mark.parametrize(("model", "bound"), [("claude-sonnet-4-5", False), ("claude-opus-5-5", True)])
def test_manual_thinking_still_opens_a_turn_that_was_compacted(model, bound, open_chat):
    items = [
        h.user("Go."),
        *h.calls("anthropic", ("a", "run", {}), thinking=True),
        *h.results("anthropic", ("a", "ok")),
    ]
    chat, thinking = open_chat(), {"type": "enabled", "budget_tokens": 500}
    for number in range(70):
        items += h.round_("anthropic", number)
        body = chat.prepare(h.request("anthropic", items, model=model, thinking=thinking))
        opener = next(item for item in body["messages"] if item["role"] == "assistant")
        assert opener["content"][0] == items[1]["content"][0]
    assert len(body["messages"]) < 60
    drop = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert body["thinking"] == (thinking | drop if bound else thinking)


@pytest.mark.slow
def test_thinking_that_the_provider_calls_bound_is_stripped_once(open_chat, events):
    agent = Agent(open_chat(), "anthropic", thinking={"type": "enabled", "budget_tokens": 500})
    agent.work(60, thinking=True)
    assert len(agent.provider.invalid) == len(events.of("thinking.stripped")) == 1
    assert agent.provider.requests[-1]["thinking"] == {"type": "disabled"}

    def always_bound(_):
        attempts.append(1)
        raise ProviderError("The block is bound to a different conversation.")

    attempts = []
    with pytest.raises(ProviderError):
        agent.chat.call(always_bound, agent.request)
    assert len(attempts) == 2


@h.in_several_formats
def test_old_huge_arguments_stay_valid_json_with_their_paths(wire, open_chat, events):
    path = "/very/long/" + "folder/" * 30 + "notes.md"
    agent = Agent(open_chat(policy={"record_share": 0.25}), wire)  # This leaves room for stubs to be enough.
    agent.work(1, "ok", {"target_path": path, "edits": [{"text": h.filler(15_000)}], "mode": 420}, "any_tool")
    agent.work(2, "ok", {"body": h.filler(20_000, 1)}).work(4, "ok")
    while not events.of("compaction.after"):
        agent.work(1, h.filler(1_500))
    assert events.of("compaction.after")[0]["layers"] == ["layer1"]
    first = next(given for item in agent.sent for given in rules.arguments(item))
    first = json.loads(first) if isinstance(first, str) else first
    assert (first["target_path"], first["mode"]) == (path, 420)
    assert 'history_read(ref="m2")' in first["edits"][0]["text"]
    assert len(json.dumps(first)) < 1_000


@h.in_several_formats
def test_a_copied_placeholder_raises_an_event(wire, open_chat, events):
    agent = Agent(open_chat(), wire).work(1, "ok", {"content": "x = 1 [backscroll: shortened]"}, "write_file")
    agent.work(2)
    assert [event["ref"] for event in events.of("placeholder.copied")] == ["m2"]


@pytest.mark.slow
@pytest.mark.parametrize("every", [1, 25])
@h.in_several_formats
def test_fitted_messages_fed_back_make_no_duplicates(wire, every, open_chat):
    chat, key = open_chat(), rules.items_key(wire)
    whole = [h.user("The task."), *h.round_(wire, 0, h.filler(90_000))]
    request = h.request(wire, list(whole), tools=chat.tools(wire))
    for number in range(1, 80):
        chat = open_chat() if number % 10 == 0 else chat
        chat.state["step"] = number // 7
        body = chat.prepare(request)
        # The story names each request too.
        assert re.sub("(?s)<bs:record>.*?</bs:record>", "", text_of(body)).count("The task.") == 1
        new = h.round_(wire, number)
        request = request | {key: (body if number % every == 0 else request)[key] + h.native(wire, new)}
        whole += new
    chat.prepare(request)
    assert json.loads(rules.canonical(chat.history())) == h.request(wire, whole)[key]


@pytest.mark.slow
@pytest.mark.parametrize("rounds", [3, 200])
@h.in_several_formats
def test_a_message_edited_in_place_is_sent_as_edited(wire, rounds, open_chat):
    agent = Agent(open_chat(), wire).work(rounds)
    agent.send()
    result = agent.items[-1]["content"][0] if wire == "anthropic" else agent.items[-1]
    result["output" if wire == "responses" else "content"] = "an edited result"
    agent.send()
    assert "an edited result" in agent.text
    agent.items[0]["content"] = "An edited task."
    agent.send()
    assert "An edited task." in agent.text
    assert "Refactor the billing" not in agent.text
    assert agent.chat.history() == agent.request[rules.items_key(wire)]


@h.in_several_formats
def test_the_input_is_never_changed(wire, open_chat):
    items = [h.user("Go."), *(item for n in range(50) for item in h.round_(wire, n, h.filler(500 * n)))]
    request = h.request(wire, items)
    before = copy.deepcopy(request)
    open_chat().prepare(request)
    assert request == before


@pytest.mark.slow
def test_system_messages_in_mid_conversation_always_stay(open_chat):
    agent = Agent(open_chat(), "chat").work(2)
    agent.items.append({"role": "system", "content": "From here on, answer in French."})
    agent.work(80)
    assert {"role": "system", "content": "From here on, answer in French."} in agent.sent


@pytest.mark.slow
def test_a_system_reminder_at_every_step_does_not_fill_the_window(open_chat):
    agent, reminder = Agent(open_chat()), {"role": "system", "content": f"Your list: {h.filler(600)}"}
    for _ in range(150):
        agent.items.append(dict(reminder))
        agent.work(1)
    assert 1 <= agent.sent.count(reminder) < 30


@pytest.mark.slow
@pytest.mark.parametrize(("label", "test"), [("Observation:", {}), ("RESULT:", {"observation": "RESULT:"})])
def test_text_react_observations_are_results_not_the_users_words(label, test, open_chat):
    agent = Agent(open_chat(policy=test), "chat", task="Count the orders.")
    for number in range(60):
        agent.items.append(h.reply("chat", f"Thought: next\nAction: sql_query\nAction Input: SELECT {number}"))
        agent.items.append(h.user(f"{label} {h.filler(90_000 if number == 59 else 2_000, number)}"))
        agent.send()
    charter = agent.sent[1]["content"].partition("\n<bs:record")[0]
    assert label not in charter
    assert "Count the orders." in charter
    assert " sql_query(SELECT 3)" in agent.text or " sql_query(SELECT 4)" in agent.text
    assert agent.sent[-1]["content"].startswith(f"{label} [backscroll:")
