"""Previews source code by its declarations, which say more than the lines that happen to mention errors."""

from itertools import accumulate

from backscroll.core.declarations import declaration_lines, declarations
from backscroll.core.names import names_in
from backscroll.core.previews.base import Preview, ToolOutput
from backscroll.core.previews.log import chosen_lines
from backscroll.core.text import LINE_NUMBER, without_line_numbers

_MOST_CODE_LINES = 20_000
_DECLARATIONS_SHARE, _NAMED_SHARE = 0.5, 0.7


def code_preview(output: ToolOutput) -> Preview | None:
    if not (outline := _outline(output.lines)):
        return None
    lines = _unnumbered(output.lines, set(outline))
    named = _named_lines(output)

    def preview(chars: int) -> str:
        sizes = accumulate(len(lines[at]) + 1 for at in named)
        bodies = named[: sum(size <= chars * _NAMED_SHARE for size in sizes)]
        share = _DECLARATIONS_SHARE + sum(len(lines[at]) + 1 for at in bodies) / max(1, chars)
        return chosen_lines(lines, chars, list(dict.fromkeys([*bodies, *outline])), min(1.0, share))

    return preview


def _named_lines(output: ToolOutput) -> list[int]:
    """The indexes of the lines of the declarations that were spoken of, the one that came up most first."""
    if not (names := names_in(output.said)):
        return []
    bare = without_line_numbers("\n".join(output.lines[:_MOST_CODE_LINES])).split("\n")
    found = [each for each in declarations("", bare) if each.name in names]
    found.sort(key=lambda each: -output.said.count(each.name))
    return list(dict.fromkeys(at for each in found for at in range(each.start, each.end)))


def _outline(lines: list[str]) -> list[int]:
    """The indexes of the declarations, or none if they are too few for the text to be code."""
    found = declaration_lines(lines[:_MOST_CODE_LINES])
    return found if len(found) > max(5, min(len(lines), _MOST_CODE_LINES) / 100) else []


def _unnumbered(lines: list[str], outline: set[int]) -> list[str]:
    """A number on every line can be a quarter of the tokens, so only declarations keep theirs."""
    if not all(map(LINE_NUMBER.match, (lines[index] for index in outline))):
        return lines
    bare = without_line_numbers("\n".join(lines)).split("\n")
    return [lines[index] if index in outline else line for index, line in enumerate(bare)]
