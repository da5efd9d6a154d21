"""Previews source code by its declarations, which say more than the lines that happen to mention errors."""

from itertools import accumulate

from backscroll.core.declarations import declaration_lines
from backscroll.core.names import names_in
from backscroll.core.previews.base import Preview, ToolOutput
from backscroll.core.previews.document import sections_in_play
from backscroll.core.previews.log import chosen_lines
from backscroll.core.text import LINE_NUMBER, without_line_numbers

_MOST_CODE_LINES = 20_000
_DECLARATIONS_SHARE, _IN_PLAY_SHARE = 0.5, 0.7


def code_preview(output: ToolOutput) -> Preview | None:
    outline = declaration_lines(output.lines[:_MOST_CODE_LINES])
    if len(outline) <= max(5, min(len(output.lines), _MOST_CODE_LINES) / 100):
        return None
    lines = _unnumbered(output.lines, set(outline))
    in_play = sections_in_play(lines, outline, output.said, names_in)

    def preview(chars: int) -> str:
        sizes = accumulate(len(lines[at]) + 1 for at in in_play)
        bodies = in_play[: sum(size <= chars * _IN_PLAY_SHARE for size in sizes)]
        share = _DECLARATIONS_SHARE + sum(len(lines[at]) + 1 for at in bodies) / max(1, chars)
        return chosen_lines(lines, chars, list(dict.fromkeys([*bodies, *outline])), min(1.0, share))

    return preview


def _unnumbered(lines: list[str], outline: set[int]) -> list[str]:
    """A number on every line can be a quarter of the tokens, so only declarations keep theirs."""
    if not all(map(LINE_NUMBER.match, (lines[index] for index in outline))):
        return lines
    bare = without_line_numbers("\n".join(lines)).split("\n")
    return [lines[index] if index in outline else line for index, line in enumerate(bare)]
