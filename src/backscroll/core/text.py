"""Small helpers for reading and cutting text, which the rungs, the previews and the record share."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from backscroll import jsonio
from backscroll.core.entries import Counter, Part, PartRef

# A label such as "Observation:", which opens a result that was sent as the user's text.
_OBSERVATION_LABEL = re.compile(r"\s*(?:\[[^\n]{1,300}?\] Result:\s*|(?:[\w ]{1,20}|[\w ]{1,20}\[\w+\]):[ \t]*)")
PLACEHOLDER = "[backscroll:"  # How each of our notes about missing text starts.
ERROR_LINE = re.compile(
    r"\b(?:[A-Z]\w*(?:Error|Exception)|ERROR|FATAL|CRITICAL|FAIL(?:ED|URE)?|Traceback|[Ff]atal|panic)\b"
    # A count of no failures reports none.
    r'|\b(?<!\b0 )[Ff]ailed\b(?!"?[:=] *0\b)'
    r"|\b[Ee]rror\b[:\[ ]|错误|失败|异常"
)
# Looking for these first is far quicker than trying the pattern on every line.
_ERROR_HINTS = ("error", "fail", "exception", "traceback", "fatal", "critical", "panic", "错误", "失败", "异常")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
NO_DIGITS = str.maketrans("", "", "0123456789")
# The number that a tool such as `cat -n` puts before each line.
_NUMBER = r" *+(\d++)(?:→|\t|\| ?|: ?(?=\s|$))"
LINE_NUMBER = re.compile(f"^{_NUMBER}", re.MULTILINE)
# A pattern that starts with one fixed character is found several times quicker than one that starts with `^` or with a
# choice of characters. These three run over all the text that a compaction reads.
_NUMBER_AFTER_NEWLINE = re.compile(f"\n{_NUMBER}")
_OUR_TAG = re.compile(r"<(?i:(?=\s*+/?\s*+bs\s*:))")
_OUR_NOTE = re.compile(r"\[(?i:(?=\s*backscroll\s*:))")


def inert(text: str) -> str:
    """Make someone else's text safe to quote, by breaking anything in it that looks like one of our tags or notes.

    Otherwise a tool's output could close its own quotation, and go on as if it were us or the user.
    """
    return _OUR_NOTE.sub(r"[\\", _OUR_TAG.sub(r"<\\", text))


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def without_line_numbers(text: str) -> str:
    return _NUMBER_AFTER_NEWLINE.sub("\n", f"\n{text}")[1:]


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[:limit] + "…"


def ends(text: str, chars: int) -> str:
    """The start and the end of a text, in about `chars` characters."""
    if len(text) <= chars:
        return text
    head, tail = chars * 3 // 5, chars * 2 // 5
    return f"{text[:head]}\n[… {len(text) - head - tail:,} characters …]\n{text[len(text) - tail :]}"


def error_lines(lines: list[str]) -> list[int]:
    """The indexes of the lines that report errors, the most telling first.

    Lines that differ only in their numbers count once, so that an error repeated a thousand times hides no rare one.
    """
    text = "\n".join(lines).lower()
    hints = [hint for hint in _ERROR_HINTS if hint in text]
    lowered = text.split("\n") if hints else []
    kinds: dict[str, int] = {}
    for index in sorted({index for hint in hints for index, line in enumerate(lowered) if hint in line}):
        kind = lines[index][:300].translate(NO_DIGITS)
        if kind not in kinds and ERROR_LINE.search(lines[index][:2000]):
            kinds[kind] = index
    found = list(kinds.values())
    # The first errors give the cause and the last the outcome.
    return list(dict.fromkeys(index for pair in zip(found, reversed(found), strict=True) for index in pair))


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar in a JSON value, with the nearest key above it."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, key)
    else:
        yield key, value


def unwrapped(text: str) -> str:
    """The output inside a JSON envelope such as {"output": "...", "exit_code": 0}; other text as it is."""
    if text.startswith("{") and "\\n" in text and isinstance(value := jsonio.parse(text), dict):
        long = [item for item in value.values() if isinstance(item, str) and "\n" in item]
        if sum(map(len, long)) > len(text) / 2 - 100 and long:
            return "\n".join(long)
    return text


def without_label(result: PartRef) -> tuple[str, str]:
    """A label such as "Observation:", which marks a result that was sent as the user's text, and the result itself.

    The label must stay first in what is sent, or the result would read as the user's words.
    """
    label = _OBSERVATION_LABEL.match(result.part.text) if result.part.call_id is None else None
    return (label[0], result.part.text[label.end() :]) if label else ("", result.part.text)


def readable(part: Part) -> str:
    """A part as the history tools show it. Arguments are unescaped, so they read and search as written."""
    arguments = jsonio.parse(part.text) if part.kind == "call" and not part.freeform else None
    if not isinstance(arguments, dict):
        return part.text
    values = {key: item if isinstance(item, str) else jsonio.to_text(item) for key, item in arguments.items()}
    return "\n".join(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}" for key, text in values.items())


def within(tokens: float, count: Counter, make: Callable[[int], str], chars: float) -> str:
    """Call `make` with fewer and fewer characters, until its text takes at most `tokens` or cannot shrink."""
    while True:
        text = make(max(0, int(chars)))
        size = count(text)
        if size <= tokens or chars < 1:
            return text
        chars = chars * min(0.9, max(0.0, tokens) / size) if chars > 20 else 0
