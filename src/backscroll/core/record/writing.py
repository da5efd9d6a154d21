"""Lays the story out as text. Only our own lines start at the margin, and what we say of a step is in brackets."""

import collections
import re
from collections.abc import Iterator, Mapping, Sequence

from backscroll.core.text import inert, one_line
from backscroll.core.view import Source

_HEADING = (
    "What happened in m{}-m{}, oldest first, so a later line overrides an earlier one. Lesser steps are left out, and "
    '"…" marks a cut. A quoted line that had no indent has one space.'
)
_NEWER = (
    " [see …] points to a later step on the same thing, here or in the messages below. It may have outdated this one, "
    "and small edits are already applied to the lines shown."
)
_BREAK = re.compile(r"[\r\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")
_MARGIN = re.compile(r"\n(?![ \t])")
_LIKE_OURS = re.compile(r"\n(?=[^\w\n]{0,80}m\d+(?:\.\d+)? )")
_LONG_PATH, _MOST_TOOLS = 40, 6


def story_text(sources: Sequence[Source], span: tuple[int, int], calls: Mapping[str, int], today: str) -> str:
    """`span` numbers the first and the last of the entries that it stands for, and `calls` counts their calls."""
    heading = _HEADING.format(*span) + _NEWER * any(each.newer for each in sources)
    shown = collections.Counter(tool for tool, _ in {(each.tool, each.ref) for each in sources})
    # A list of payments that lacks some must not pass for the whole.
    left_out = (collections.Counter(calls) - shown).most_common(_MOST_TOOLS)
    tally = ", ".join(f"{times} to {one_line(tool, 60)}" for tool, times in left_out)
    lines = [heading, *_lines(sources, span[1], today), *[f"Calls that are not shown include {tally}."] * bool(tally)]
    return "<bs:story>\n" + inert("\n".join(lines)) + "\n</bs:story>"


def _lines(sources: Sequence[Source], last: int, today: str) -> Iterator[str]:
    day = today if all(each.day in ("", today) for each in sources) else ""
    named = set[tuple[str, str]]()
    for source in sources:
        if source.day not in ("", day):
            yield f"On {(day := source.day)}:"
        text, expected = "", 0
        for each in source.candidates:
            text += " …" * (each.at > expected and not text.endswith("…")) + each.text
            expected = each.at + 1
        text += " …" * (expected < source.length and not text.endswith("…"))
        if (naming := (source.candidates[0].kind, source.subject)) in named:
            text = text.replace(source.subject, "…/" + "/".join(source.subject.split("/")[-2:]), 1)
        elif len(source.subject) > _LONG_PATH and source.subject.count("/") > 2:
            named.add(naming)
        # The messages that are still in the request do not show their references.
        newer = "below" if source.newer and int(source.newer[1:].partition(".")[0]) > last else source.newer
        marks = ", ".join(["failed"] * source.failed + [f"see {newer}"] * bool(newer))
        quoted = _MARGIN.sub("\n ", _LIKE_OURS.sub("\n> ", _BREAK.sub(" ", text.replace("\r\n", "\n"))))
        yield f"{source.ref} {f'[{marks}] ' * bool(marks)}{quoted}"
