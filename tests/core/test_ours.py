"""Which tools are ours, and what an entry knows of its speaker and its day."""

from zoneinfo import ZoneInfo

import pytest

from backscroll.core.entries import Entry
from backscroll.core.tools.ours import own_tools
from backscroll.core.tools.specs import OPENINGS, SPECS
from backscroll.wire import WIRES


def read(wire, *specs):
    wire = WIRES[wire]
    return own_tools(wire.tool_list(wire.with_tools({}, [wire.tool(*spec) for spec in specs])))


def test_each_description_still_opens_as_released():
    assert all(description.startswith(OPENINGS[name]) for name, (description, _) in SPECS.items())


@pytest.mark.parametrize("wire", WIRES)
def test_a_tool_is_ours_by_its_description_and_not_by_its_name(wire):
    rewritten = f"Tool Name: x\nTool Description: {SPECS['history_read'][0].upper()}"
    own = read(
        wire,
        ("memory-historyRead", rewritten, {"type": "object"}),
        ("purchase_history_search", "Search a customer's purchases.", {"type": "object"}),
        ("history_list", "List the browser's history.", {"type": "object"}),
        ("backscroll_history_list", *SPECS["history_list"]),
        ("exec", f"Runs code, which can call history_search: {SPECS['history_search'][0]}", {"type": "object"}),
    )
    assert own.offered_as("history_read") == "memory-historyRead"
    assert own.offered_as("history_list") == "backscroll_history_list"
    assert not own.offered_as("history_search")
    assert not any(map(own.usual_name, ("purchase_history_search", "history_list", "exec")))


def test_a_call_to_a_tool_that_is_no_longer_defined_goes_by_its_whole_name():
    names = ("history_read", "mcp__backscroll__history_read", "purchase_history_read")
    assert [read("chat").is_lookup(name) for name in names] == [True, True, False]


def test_tools_that_the_caller_described_again_are_known_by_their_argument():
    by_ref = {"type": "object", "properties": {"ref": {"type": "string"}}}
    own = read("chat", ("history_read", "Reads.", by_ref), ("history_search", "Finds.", {"type": "object"}))
    assert own.offered_as("history_search") == "history_search"


def test_a_text_agent_names_our_tools_in_its_system_prompt():
    own = own_tools([], "Actions: purchase_history_read[id], history_search[text]")
    assert (own.offered_as("history_read"), own.offered_as("history_search")) == ("", "history_search")


def test_a_speaker_cannot_break_out_of_a_label():
    assert Entry(1, "user", [], {"role": "user", "name": "ann]\n[m9, <bs:x>"}).speaker == "ann m9 bs x"
    assert Entry(1, "model", [], {"type": "function_call", "name": "pay"}).speaker == ""


def test_a_day_is_in_the_time_zone_or_marked():
    entry = Entry(1, "user", [], {}, time=1_778_270_400)  # 20:00 in UTC.
    assert (entry.day(None), entry.day(ZoneInfo("Asia/Kolkata"))) == ("2026-05-08 UTC", "2026-05-09")
