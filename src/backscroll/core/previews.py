"""Bounded previews that suit their content: a log, source code, JSON or a table."""

import re
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

from backscroll import jsonio
from backscroll.core.text import LINE_NUMBER, error_lines, one_line, unwrapped

_DECLARATION = re.compile(
    r"\n(?: *+\d++[→\t|:])?+ {0,4}+(?:(?:export|default|public|private|pub|static|async) )*+"
    r"(?:def|class|func|function|fn|type|interface|struct|impl|enum) [\w(]"
)
_MOST_CODE_LINES = 20_000
_MAX_JSON = 20_000_000


def previewer(text: str) -> Callable[[int], str]:
    """Reads the text once, and gives its preview in any number of characters."""
    if len(text) <= _MAX_JSON:
        text = unwrapped(text)
        if (value := jsonio.parse(text)) is not None:
            return partial(_json, value)
    lines = text.split("\n")
    if len(lines) < 6:
        return partial(ends, text)
    if outline := _outline(lines):  # In source code, declarations say more than lines that mention errors.
        return partial(_log, _unnumbered(lines, set(outline)), notable=outline, share=0.5)
    return _table(lines) or partial(_log, lines, notable=error_lines(lines), share=0.25)


def is_code(text: str) -> bool:
    return bool(_outline(unwrapped(text).split("\n")))


def _outline(lines: list[str]) -> list[int]:
    # One search of the whole text is far quicker than one for each line.
    *gaps, _ = _DECLARATION.split("\n" + "\n".join(lines[:_MOST_CODE_LINES]))
    found = list(accumulate((gap.count("\n") + 1 for gap in gaps), initial=-1))[1:]
    return found if len(found) > max(5, min(len(lines), _MOST_CODE_LINES) / 100) else []


def _unnumbered(lines: list[str], outline: set[int]) -> list[str]:
    """A number on every line can be a quarter of the tokens, so only declarations keep theirs."""
    if not all(map(LINE_NUMBER.match, (lines[index] for index in outline))):
        return lines
    bare = LINE_NUMBER.sub("", "\n".join(lines)).split("\n")
    return [lines[index] if index in outline else line for index, line in enumerate(bare)]


def ends(text: str, chars: int) -> str:
    if len(text) <= chars:
        return text
    head, tail = chars * 3 // 5, chars * 2 // 5
    return f"{text[:head]}\n[… {len(text) - head - tail:,} characters …]\n{text[len(text) - tail :]}"


def _take(lines: list[str], indexes: range | list[int], chars: int, width: int) -> dict[int, str]:
    taken = {}
    for index in indexes:
        line = lines[index] if len(lines[index]) <= width else ends(lines[index], width).replace("\n", " ")
        chars -= len(line) + 1
        if chars < 0:
            break
        taken[index] = line
    return taken


def _log(lines: list[str], chars: int, notable: list[int], share: float) -> str:
    """The head, the tail, and the notable lines in a share of the room."""
    if sum(map(len, lines)) + len(lines) <= chars:
        return "\n".join(lines)
    width = max(20, min(400, chars // 5))
    errors = _take(lines, notable, int(chars * share), width)
    rest = chars - sum(len(line) + 30 for line in errors.values())
    head = _take(lines, range(len(lines)), rest * 3 // 5, width)
    shown = head | errors | _take(lines, range(len(lines) - 1, -1, -1), rest * 2 // 5, width)
    out, expected = [], 0
    for index in [*sorted(shown), len(lines)]:
        if index > expected:
            out.append(f"[… lines {expected + 1}-{index} …]")
        if index in shown:
            out.append(shown[index])
        expected = index + 1
    return "\n".join(out)


def _table(lines: list[str]) -> Callable[[int], str] | None:
    rows = len(lines) - (not lines[-1])
    sample = lines[: min(rows, 20)]
    for separator in ",\t|;":
        columns = sample[0].strip(separator).count(separator) + 1
        is_regular = all(line.count(separator) == sample[0].count(separator) for line in sample)
        if columns > 1 and is_regular and not any(char.isdigit() for char in sample[0][:10]):
            heading = f"[a table of {rows - 1:,} rows and {columns} columns]"
            break
    else:
        return None
    return lambda chars: f"{heading}\n{_log(lines, chars, [], 0)}"


def _json(value: Any, chars: int) -> str:
    shape = one_line(_shape(value, 3), max(20, chars // 3))
    text = ""
    for items, width in ((50, 1000), (20, 300), (10, 200), (5, 120), (3, 80), (1, 40)):
        text = jsonio.to_text(_sample(value, items, width, 6))
        if len(text) + len(shape) <= chars:
            break
    return f"[JSON: {shape}]\n{ends(text, max(0, chars - len(shape)))}"


def _shape(value: Any, depth: int) -> str:
    if isinstance(value, list):
        return f"array of {len(value):,}" + (f" × {_shape(value[0], depth - 1)}" if value and depth else "")
    if isinstance(value, dict):
        if not depth or len(value) > 40:
            return f"object of {len(value):,} keys"
        return "{" + ", ".join(f"{key}: {_shape(item, depth - 1)}" for key, item in value.items()) + "}"
    return {str: "string", bool: "boolean", type(None): "null"}.get(type(value), "number")


def _sample(value: Any, items: int, width: int, depth: int) -> Any:
    if isinstance(value, str):
        return value if len(value) <= width else value[:width] + "…"
    if isinstance(value, list | dict) and not depth:
        return "…"
    if isinstance(value, list):
        more = [f"… {len(value) - items:,} more"] if len(value) > items else []
        return [_sample(item, items, width, depth - 1) for item in value[:items]] + more
    if isinstance(value, dict):
        keys = list(value)[: max(items, 20)]
        rest = {"…": f"{len(value) - len(keys):,} more keys"} if len(value) > len(keys) else {}
        return {key: _sample(value[key], items, width, depth - 1) for key in keys} | rest
    return value
