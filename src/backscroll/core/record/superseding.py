"""One rule keeps the story true: a later step on the same subject supersedes an earlier one.

What the later step is known to have replaced is replaced, or leaves. The earlier step is marked with the later one's
reference, unless it is known to be untouched.
"""

import bisect
import collections
import posixpath
from collections.abc import Iterable, Iterator, Sequence

from backscroll.core.record.calls import Change
from backscroll.core.view import Candidate, Source

# An edit may replace part of a line. A shorter part than this could stand in any line.
_SHORTEST_PART = 8
_MOST_CHANGES = 100
_LONGEST_IN_PLACE = 400  # Longer new text is told only by the step that wrote it.


def _last_name(subject: str) -> str:
    return subject.replace("\\", "/").rpartition("/")[2]


def is_same(one: str, other: str) -> bool:
    """Agents mix absolute and relative paths, so a subject is the same as a longer one that it ends."""
    if one == other:
        return True
    shorter, longer = sorted((posixpath.normpath(each.replace("\\", "/")) for each in (one, other)), key=len)
    return f"/{longer}".endswith(f"/{shorter}")


def superseded(sources: Iterable[Source], changes: Sequence[tuple[int, str, Change]]) -> Iterator[Source]:
    """Each of `changes` comes with the number of the entry in which it was made, and the reference of its step."""
    by_name = collections.defaultdict[str, list[tuple[int, str, Change]]](list)
    # Of the same change, such as a poll that was made again and again, the last says all.
    for each in sorted({each[2]: each for each in changes}.values(), key=lambda each: each[0]):
        by_name[_last_name(each[2].subject)].append(each)
    for source in sources:
        near = by_name.get(_last_name(source.subject), [])
        later = near[bisect.bisect(near, source.number, key=lambda each: each[0]) :]
        if len(later) > _MOST_CHANGES:  # Little of it can still be true, and following them all would take long.
            later = [(number, ref, Change(change.subject, is_whole=True)) for number, ref, change in later[-1:]]
        for _, ref, change in later:
            if is_same(change.subject, source.subject):
                source = _after(source, ref, change)
        yield source


def _after(source: Source, ref: str, change: Change) -> Source:
    if change.is_whole:
        return source._replace(candidates=source.candidates[:1], newer=ref)
    if not (change.old or change.new):
        return source._replace(newer=ref)
    text = "".join([each.text for each in source.candidates[1:]])
    if not (gone := [line for line in change.removed if line in text]):
        return source
    return source._replace(candidates=tuple(_edited(each, change, gone) for each in source.candidates), newer=ref)


def _edited(candidate: Candidate, change: Change, gone: Sequence[str]) -> Candidate:
    if not candidate.at or candidate.kind in ("label", "replaced") or not any(each in candidate.text for each in gone):
        return candidate
    # A change that is still in the request comes up again at the next compaction.
    if change.new.strip() and change.new in candidate.text and change.old in change.new:
        return candidate
    if len(change.old) >= _SHORTEST_PART and len(change.new) <= _LONGEST_IN_PLACE and change.old in candidate.text:
        return candidate._replace(text=candidate.text.replace(change.old, change.new))
    lines = [
        "…" if any(each == line.strip() or (len(each) >= _SHORTEST_PART and each in line) for each in gone) else line
        for line in candidate.text.split("\n")
    ]
    text = "\n".join(line for at, line in enumerate(lines) if line != "…" or not at or lines[at - 1] != "…")
    # It stays in its place even if nothing is left of it, since others may stand under it.
    return candidate._replace(text=text, kind=candidate.kind if any(map(str.isalnum, text)) else "label")
