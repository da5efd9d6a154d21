"""Lays the story out as text. Only our own lines start at the margin, and what we say of a step is in brackets."""

import collections
import re
from collections.abc import Iterator, Mapping, Sequence

from backscroll.core.text import inert, one_line
from backscroll.core.view import Source

_HEADING = (
    "What happened in m{}-m{}, oldest first, so a later line overrides an earlier one. Lesser steps are left out, and "
    '"…" marks a cut. Quoted lines are indented by one space.'
)
_NEWER = " [see m9] names a later step on the same thing, which may have outdated it."
_BREAK = re.compile(r"[\r\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")
_LIKE_OURS = re.compile(r"\n(?=[^\w\n]{0,80}m\d+(?:\.\d+)? )")
_LONG_PATH, _MOST_TOOLS = 40, 6


def story_text(sources: Sequence[Source], span: tuple[int, int], calls: Mapping[str, int], today: str) -> str:
    """`span` numbers the first and the last of the entries that it stands for, and `calls` counts their calls."""
    heading = _HEADING.format(*span) + _NEWER * any(each.newer for each in sources)
    shown = collections.Counter(tool for tool, _ in {(each.tool, each.ref) for each in sources})
    # A list of payments that lacks some must not pass for the whole.
    left_out = (collections.Counter(calls) - shown).most_common(_MOST_TOOLS)
    tally = ", ".join(f"{times} to {one_line(tool, 60)}" for tool, times in left_out)
    lines = [heading, *_lines(sources, today), *[f"Calls that are not shown include {tally}."] * bool(tally)]
    return "<bs:story>\n" + inert("\n".join(lines)) + "\n</bs:story>"


def _lines(sources: Sequence[Source], today: str) -> Iterator[str]:
    day = today if all(each.day in ("", today) for each in sources) else ""
    named = set[str]()
    for source in sources:
        if source.day not in ("", day):
            yield f"On {(day := source.day)}:"
        text, expected = "", 0
        for each in source.candidates:
            text += " …" * (each.at > expected and not text.endswith("…")) + each.text
            expected = each.at + 1
        text += " …" * (expected < source.length and not text.endswith("…"))
        if source.subject in named:
            text = text.replace(source.subject, "…/" + "/".join(source.subject.split("/")[-2:]), 1)
        elif len(source.subject) > _LONG_PATH and source.subject.count("/") > 2:
            named.add(source.subject)
        marks = ", ".join(["failed"] * source.failed + [f"see {source.newer}"] * bool(source.newer))
        quoted = _LIKE_OURS.sub("\n> ", _BREAK.sub(" ", text.replace("\r\n", "\n"))).replace("\n", "\n ")
        yield f"{source.ref} {f'[{marks}] ' * bool(marks)}{quoted}"
