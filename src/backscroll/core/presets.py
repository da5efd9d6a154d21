"""Named policies, as changes to the defaults."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "lean": {"trigger": [0.75, 46_000], "low_mark": 0.5},
    "deepagents": {
        "trigger": 0.85,
        "keep": 0.1,
        "low_mark": 0.99,
        "stub_after": 0.1,
        "stub_arguments_over": 2_000,
        "stub_results_over": None,
        "working_set_share": 0.0,
        "ledger_share": 0.04,
        "summary_share": 0.15,
        "summary": "wait",
        "default_window": 200_000,
        "unknown_window": {"trigger": 170_000, "keep": {"messages": 6}, "stub_after": {"messages": 6}},
    },
    "dbgpt": {
        "trigger": 0.7,
        "keep": {"rounds": 3, "tokens": 10_000},
        "low_mark": 0.9,
        "stub_after": {"rounds": 5},
        "stub_arguments_over": None,
        "stub_results_over": 200,
        "stub_keeps": 200,
        "working_set_share": 0.0,
        "ledger_share": 0.1,
        "summary_share": 0.15,
        "summary": "wait",
        "summary_trigger": 0.9,
        "overflow_keeps": 2,
    },
    "window": {
        "trigger": 0.9,
        "low_mark": 0.55,
        "stub_arguments_over": None,
        "stub_results_over": None,
        "stub_media": False,
        "working_set_share": 0.0,
        "ledger_share": 0.0,
        "summary": "off",
    },
}
