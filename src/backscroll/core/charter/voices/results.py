"""Tells a result that is sent as the user's text, and finds what in a result is more than data."""

import re

from backscroll.core.charter.voices.programs import any_of, each
from backscroll.core.charter.voices.spans import (
    RESULT_LABEL,
    Span,
    Voice,
    ends_in_prompt,
    in_output,
    spans_of,
    without_passing,
)
from backscroll.core.entries import Entry, Part
from backscroll.core.policy import Policy, is_observation
from backscroll.core.rounds import Exchange
from backscroll.core.text import one_line

_TEXT_CALL = any_of("calls", r"{}\s*\Z")
# A server's name may come before the tool's, as in "mcp__ui__ask_user".
_ASKS, _LOADS_SKILL = (any_of(tools, r"(?:.*(?:__|\.))?{}", re.IGNORECASE) for tools in ("asking_tools", "skill_tools"))
_READS, _FOLDER_RULES = any_of("reading_tools", flags=re.IGNORECASE), each("folder_rules")
# Not every format can mark a result as failed.
_ERROR = re.compile(r"\s*(?:<tool_use_error>|Error:)")
# Unmarked text after a call may be the user breaking in. People type little, so longer text is taken for output.
_LONGEST_TYPED = 600


def is_result(entry: Entry, previous: Entry | None, policy: Policy) -> bool:
    """Whether a message in the user's role holds a tool's result. `previous` is the entry before it."""
    if entry.role != "user" or not entry.has("text"):
        return False
    if is_observation(policy, entry.text) or RESULT_LABEL.match(entry.text):
        return True
    if previous is None or previous.role != "model":
        return False
    return ends_in_prompt(entry.text) or (policy.observation is not None and _ends_in_call(previous))


def spans_of_result(exchange: Exchange, policy: Policy) -> list[Span]:
    """What must outlast the round of a result: the user's words in it, or the instructions that it loaded."""
    if exchange.result is None:
        return []
    part, call = exchange.result.part, exchange.call
    tool = exchange.name if call and call.part.kind == "call" else ""
    if reported := [span for span in in_output(part.text, tool) if span.voice == "reported"]:
        return reported
    failed = part.failed or bool(_ERROR.match(part.text))
    if not failed and _ASKS.fullmatch(tool):
        return [Span("reported", without_passing(part.text), tool)]
    if not failed and (_LOADS_SKILL.fullmatch(tool) or tool in policy.exempt_tools):
        voice: Voice = "standing" if _LOADS_SKILL.fullmatch(tool) else "tool"
        return [Span(voice, without_passing(part.text), f"{tool} {one_line(exchange.input, 200)}")]
    if _READS.fullmatch(tool):
        # A file can imitate these, so they stay as quoted output and not as the program's instructions.
        found = (rules for pattern in _FOLDER_RULES for rules in pattern.finditer(part.text))
        return [Span("tool", rules["words"], f"{tool} {rules['name']}") for rules in found]
    if call and not tool and len(part.text) <= _LONGEST_TYPED and _ends_in_call(call.entry):
        message = Entry(0, "user", [Part("text", part.text)], {})
        if not is_observation(policy, part.text):
            return [Span("unsure", span.text) for span in spans_of(message) if span.voice == "user"]
    return []


def _ends_in_call(entry: Entry) -> bool:
    return entry.role == "model" and not entry.has("call") and bool(_TEXT_CALL.search(entry.text))
