"""Things that are too large."""

import json
import re

import pytest

from backscroll import CannotFitError, Policy
from kit import histories as h
from kit import rules
from kit.histories import Agent
from kit.provider import ProviderError


def read_whole(chat, ref):
    pages, offset = [], 0
    while True:
        text = chat.run_tool("history_read", {"ref": ref, "offset": offset}).partition("\n")[2]
        more = re.search(r"\n\[more follows: offset=(\d+)\]\Z", text)
        pages.append(text[: more.start()] if more else text)
        if not more:
            return "".join(pages)
        offset = int(more[1])


@pytest.mark.parametrize(("window", "chars"), [(16_000, 12_000), (128_000, 70_000)])
@h.in_several_formats
def test_eight_parallel_results_share_a_budget_and_each_keeps_a_preview(wire, window, chars, open_chat):
    agent = Agent(open_chat(window=window), wire, window)
    agent.items += h.calls(wire, *((f"c{n}", "fetch", {"n": n}) for n in range(8)))
    agent.items += h.results(wire, *((f"c{n}", f"head_of_{n}\n{h.filler(chars, n)}") for n in range(8)))
    agent.send()
    assert all(f"head_of_{n}" in agent.text for n in range(8))
    assert 0 < agent.text.count("only a preview follows") < 8
    assert agent.provider.sizes[0] < 65_000
    assert agent.provider.overflows == 0


@pytest.mark.parametrize("can_read_back", [False, True])
def test_a_result_that_fits_is_whole_unless_the_model_can_read_it_back(can_read_back, open_chat):
    text = h.filler(150_000)
    agent = Agent(open_chat(window=200_000), window=200_000, tools=can_read_back).work(1, text)
    agent.send()
    assert (text in agent.text) != can_read_back


def test_in_a_small_window_older_work_makes_way_for_a_file_that_was_just_asked_for(open_chat):
    agent = Agent(open_chat(), task="Never touch the tests.").work(12)
    agent.work(1, text := h.filler(38_000, 77)).send()
    assert agent.provider.sizes[-1] > 10_000
    assert text in agent.text
    assert "Never touch the tests." in agent.text
    assert agent.work(3).provider.overflows == 0


def test_a_flood_of_parallel_results_leaves_room_for_the_record(open_chat):
    agent = Agent(open_chat(), tools=False).work(30)
    agent.items += h.calls("chat", *((f"c{n}", "fetch", {"n": n}) for n in range(30)))
    agent.items += h.results("chat", *((f"c{n}", h.filler(2_500, n)) for n in range(30)))
    agent.send()
    assert len(re.search(r"(?s)<bs:record>.*</bs:record>", agent.text)[0]) > 5_000


def test_a_call_whose_result_came_late_is_no_longer_told_as_cancelled(wire, open_chat):
    agent = Agent(open_chat(), wire)
    agent.items += [*h.calls(wire, ("p", "pay", {"invoice": 7})), h.user("Are you there?")]
    agent.work(1, thinking=True).send()
    assert "cancelled" in agent.text
    agent.items += [h.reply(wire, "Yes."), *h.results(wire, ("p", "Receipt R-991"))]
    agent.send()
    assert "cancelled" not in agent.text
    assert re.search(r"(?s)still running.*Late output of your call m2: pay .*Receipt R-991", agent.text)
    assert agent.provider.invalid == []


@pytest.mark.slow
@h.in_several_formats
def test_five_megabytes_on_one_line(wire, open_chat):
    text = "ab0 " * 700_000 + "NEEDLE-77" + " cd1" * 550_000
    agent = Agent(open_chat(), wire).work(1, text)
    agent.send()
    assert agent.provider.sizes[-1] < 3_500
    hit = agent.chat.run_tool("history_search", {"query": "needle-77"})
    assert "offset 2800000" in hit
    assert "NEEDLE-77" in hit
    assert len(hit) < 500
    assert "\nNEEDLE-77 cd1" in agent.chat.run_tool("history_read", {"ref": "m3", "offset": 2_800_000})


@h.in_several_formats
def test_pages_add_up_to_the_original_and_are_not_offloaded_again(wire, open_chat, events):
    text = h.filler(120_000) + "\r\n\x00 终"
    agent = Agent(open_chat(policy=Policy(offload_results_over=500)), wire).work(1, text)
    agent.send()
    assert read_whole(agent.chat, "m3") == text
    page = agent.chat.run_tool("history_read", {"ref": "m3"})
    agent.work(1, page, {"ref": "m3"}, "history_read").send()
    assert page in agent.text
    assert len(events.of("offload")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("later_rounds", [0, 3])
@pytest.mark.parametrize("kind", ["message", "argument"])
@h.in_several_formats
def test_a_600_kb_message_or_argument_keeps_its_start_and_end(wire, kind, later_rounds, open_chat):
    text = f"THE START {h.filler(600_000)} THE END"
    agent = Agent(open_chat(), wire)
    agent.items += [h.reply(wire, "Yes?"), h.user(text)] if kind == "message" else h.round_(wire, 99, "ok", {"x": text})
    agent.items += [item for number in range(later_rounds) for item in h.round_(wire, number)]
    agent.send()
    assert "THE START" in agent.text
    assert "THE END" in agent.text
    assert text in read_whole(agent.chat, "m3" if kind == "message" else "m2")


@pytest.mark.slow
@h.in_several_formats
def test_ten_windows_at_once_and_a_smaller_model_each_fit_in_one_pass(wire, open_chat, events):
    agent = Agent(open_chat(window=64_000), wire, 64_000)
    agent.items += [item for number in range(1_300) for item in h.round_(wire, number)]
    agent.send()
    agent.chat, agent.provider.window = open_chat(window=6_000), 6_000
    agent.send()
    assert (agent.provider.overflows, len(events.of("compaction.after"))) == (0, 2)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [{"max_images": 10}, {"max_bytes": 300_000}])
def test_screenshots_are_evicted_oldest_first_in_batches(wire, limit, open_chat, events):
    agent = Agent(open_chat(window=200_000, policy=Policy(**limit)), wire, 200_000)
    for number in range(40):
        newest = h.png(200, 200, 20_000, number)
        agent.items += [h.reply(wire, "Next."), h.user([h.image(wire, newest)])]
        agent.send()
        assert list(rules.pieces(agent.sent)).count(None) <= 10
        assert len(json.dumps(agent.sent)) < 300_000
        assert newest in json.dumps(agent.sent)
    assert 2 <= len(events.of("compaction.after")) <= 7


@pytest.mark.slow
def test_media_is_stored_once_and_reads_back(wire, open_chat, store):
    from pathlib import Path

    block = h.image(wire, h.png(64, 64, 300_000))
    agent = Agent(open_chat(), wire)
    text_type = "input_text" if wire == "responses" else "text"
    for number in range(8):
        agent.items += [h.reply(wire, "Next."), h.user([{"type": text_type, "text": f"shot {number}"}, block])]
    agent.send()
    (call,) = h.calls(wire, ("r", "history_read", {"ref": "m3.2"}))
    answer = agent.chat.answer(call.get("tool_calls", call.get("content") or [call])[0])
    if wire == "chat":
        assert read_whole(agent.chat, "m3.2") == block["image_url"]["url"]
    else:
        assert answer["output" if wire == "responses" else "content"][1] == block
    assert agent.chat.history()[-1] == agent.items[-1]
    agent.chat.close()
    assert Path(store).stat().st_size < 450_000


@pytest.mark.parametrize("wire", ["anthropic", "responses"])
def test_an_offloaded_result_keeps_its_other_blocks(wire, open_chat):
    block, kind = h.image(wire, h.png(64, 64)), "text" if wire == "anthropic" else "input_text"
    content = [{"type": kind, "text": h.filler(90_000)}, block, {"type": kind, "text": "the last words"}]
    agent = Agent(open_chat(), wire).work(1, content)
    agent.send()
    sent = agent.sent[-1]["content"][0]["content"] if wire == "anthropic" else agent.sent[-1]["output"]
    assert sent[1:] == [block]
    assert sent[0]["text"].endswith("the last words")


def test_a_system_prompt_over_the_window_is_a_typed_error_with_sizes(wire, open_chat):
    agent = Agent(open_chat(), wire, system=h.filler(100_000))
    with pytest.raises(CannotFitError, match=r"system prompt and tools take [\d,]+ tokens.*16,000.*15,000"):
        agent.send()
    assert agent.chat.history() == agent.provider.requests == []


@h.in_several_formats
def test_an_exempt_tool_is_not_offloaded_until_it_cannot_fit(wire, open_chat):
    agent = Agent(open_chat(policy=Policy(exempt_tools=["read_file"])), wire).work(1, h.filler(30_000))
    agent.send()
    assert h.filler(30_000) in agent.text
    agent.work(1, h.filler(300_000, 1)).send()
    assert "only a preview" in agent.text
    assert agent.provider.overflows == 0


@pytest.mark.slow
def test_a_byte_limit_is_learned_without_shrinking_the_window(open_chat, events):
    agent = Agent(open_chat(window=200_000), "anthropic", 200_000)

    def gateway(body):
        if len(json.dumps(body)) > 500_000:
            raise ProviderError("Request exceeds the maximum allowed number of bytes.", 413)
        return agent.provider(body)

    for number in range(30):
        agent.items += h.round_("anthropic", number, [h.image("anthropic", h.png(64, 64, 60_000, number))])
        agent.chat.call(gateway, agent.request)
    assert len(events.of("overflow")) == 1
    assert {event["budget"] for event in events.of("context.status")} == {199_000}
