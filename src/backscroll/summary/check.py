"""Rejects a summary that would do harm, and flags what it may have invented."""

import re
from typing import Any

from backscroll import jsonio
from backscroll.core.entries import REF, Counter
from backscroll.core.names import names_in

_TOOL_CALL = re.compile(r"\s*<(?:tool_call|function_calls?|invoke|\|tool)", re.IGNORECASE)
_HEADING = re.compile(r"^#+ *(.+?)\s*$", re.MULTILINE)


class SummaryRejectedError(Exception):
    pass


def checked(reply: Any, span: str, instructions: str, count: Counter) -> str:
    if not isinstance(reply, str):
        raise SummaryRejectedError(f"it returned {type(reply).__name__}, not text")
    text = reply.strip()
    if not text:
        raise SummaryRejectedError("it returned nothing")
    as_json = jsonio.parse(text)
    if _TOOL_CALL.match(text) or (isinstance(as_json, dict) and {"tool_calls", "arguments", "input"} & as_json.keys()):
        raise SummaryRejectedError("it called a tool")
    if count(text) >= count(span):
        raise SummaryRejectedError("it returned more than it was given")
    if _is_cut_off(text, _HEADING.findall(instructions)):
        raise SummaryRejectedError("it was cut off")
    return text


def _is_cut_off(text: str, asked: list[str]) -> bool:
    """It began the structure that was asked for and did not finish it."""
    given = [heading.lower() for heading in _HEADING.findall(text)]
    began = bool(asked and given) and given[0] == asked[0].lower()
    unfinished = began and asked[-1].lower() not in text.lower()
    return unfinished or text.count("```") % 2 == 1 or text.rpartition("\n")[2].startswith("## ")


def unsourced(summary: str, span: str) -> list[str]:
    return [name for name in sorted(names_in(summary)) if name not in span and not REF.match(name)]
