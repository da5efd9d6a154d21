"""Previews a document by its outline, with the line at which each section starts, and the sections that are in play."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from backscroll.core.previews.base import Preview, ToolOutput
from backscroll.core.previews.log import chosen_lines
from backscroll.core.terms import query_terms
from backscroll.core.text import one_line, without_line_numbers

_MOST_LINES = 100_000
_FEWEST_HEADINGS, _LONGEST_HEADING = 3, 100
_OUTLINE_SHARE, _IN_PLAY_SHARE = 0.45, 0.6
_MARKED = re.compile(r"(#{1,6}|={2,6}) +\S|<[hH]([1-6])\b")
_UNDERLINE = re.compile(r"(?:={3,}|-{3,}|~{3,})\s*")
_NUMBERED = re.compile(r"\d+((?:\.\d+)*)[.)]? ")
# In prose, letters and spaces are at least this share of the characters. Logs and code have more digits and signs.
_PROSE_SHARE, _SAMPLE_CHARS = 0.82, 20_000


def document_preview(output: ToolOutput) -> Preview | None:
    lines = without_line_numbers("\n".join(output.lines[:_MOST_LINES])).split("\n")
    headings = _marked_headings(lines)
    if len(headings) < _FEWEST_HEADINGS and _is_prose(lines):
        headings = _bare_headings(lines)
    if len(headings) < _FEWEST_HEADINGS or len({lines[at] for at in headings}) < len(headings) / 10:
        return None
    in_play = sections_in_play(lines, list(headings), f"{output.arguments}\n{output.said}", query_terms)

    def preview(chars: int) -> str:
        outline = _outline(lines, headings, int(chars * _OUTLINE_SHARE))
        return f"{outline}\n{chosen_lines(output.lines, max(0, chars - len(outline)), in_play, _IN_PLAY_SHARE)}"

    return preview


def _marked_headings(lines: list[str]) -> dict[int, int]:
    """The level of each heading by its line, in Markdown, HTML, a wiki's markup or underlined."""
    found, in_code = {}, False
    for at, line in enumerate(lines):
        in_code ^= line.startswith("```")
        if in_code or len(line) > _LONGEST_HEADING or not line.strip():
            continue
        if marked := _MARKED.match(line):
            found[at] = len(marked[1]) if marked[1] else int(marked[2])
        elif at and _UNDERLINE.fullmatch(line) and any(map(str.isalpha, lines[at - 1][:_LONGEST_HEADING])):
            found.setdefault(at - 1, "=-~".index(line[0]) + 1)
    # The comments of a script look the same, but they all have one level and no prose follows them.
    return found if len({*found.values()}) > 1 or _is_prose(lines) else {}


def _bare_headings(lines: list[str]) -> dict[int, int]:
    """In text without markup, a heading is a short line that is no sentence, before a much longer one."""
    filled = [at for at, line in enumerate(lines) if line.strip()]
    found = {}
    for at, following in pairwise(filled):
        line = lines[at].strip()
        is_short = len(line) <= min(_LONGEST_HEADING, len(lines[following]) * 0.6)
        if is_short and line[-1] not in ".,;!。，；" and line[0].isalnum() and not line[0].islower():
            numbered = _NUMBERED.match(line)
            found[at] = 1 + (numbered[1].count(".") if numbered else 0)
    return found


def _is_prose(lines: list[str]) -> bool:
    sample = "".join(line.strip() for line in lines[:1_000])[:_SAMPLE_CHARS]
    return sum(each.isalpha() or each == " " for each in sample) >= len(sample) * _PROSE_SHARE


def _outline(lines: list[str], headings: dict[int, int], chars: int) -> str:
    """The deepest levels go first. If the others are still too many, an even sample of them stays."""
    rows = {at: f"line {at + 1}: {one_line(lines[at], _LONGEST_HEADING)}" for at in headings}
    shown = list(rows)
    for level in sorted({*headings.values()}, reverse=True):
        higher = [at for at in shown if headings[at] < level]
        if sum(len(rows[at]) + 1 for at in shown) > chars and len(higher) >= _FEWEST_HEADINGS:
            shown = higher
    shown = shown[:: sum(len(rows[at]) + 1 for at in shown) // max(1, chars) + 1]
    some = f"{len(shown):,} of " if len(shown) < len(rows) else ""
    return "\n".join([f"[outline: {some}{len(rows):,} headings]", *(rows[at] for at in shown), "[text]"])


def sections_in_play(lines: list[str], starts: list[int], said: str, words_in: Callable[[str], set[str]]) -> list[int]:
    """The lines of the sections whose headings were spoken of, by words that few other headings have."""
    spoken = words_in(said)
    words = {at: spoken & words_in(lines[at]) for at in starts}
    spread = Counter(word for each in words.values() for word in each)
    scores = {at: sum(len(word) / spread[word] for word in words[at]) for at in starts if words[at]}
    ends = dict(zip(starts, [*starts[1:], len(lines)], strict=True))
    return [line for at in sorted(scores, key=lambda at: -scores[at]) for line in range(at, ends[at])]
