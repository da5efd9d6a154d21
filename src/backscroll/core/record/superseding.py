"""One rule keeps the story true: a later step on the same subject supersedes an earlier one.

What the later step is known to have replaced leaves. What remains is marked with the later step's reference.
"""

import collections
import posixpath
from collections.abc import Iterable, Iterator, Sequence

from backscroll.core.record.calls import Change
from backscroll.core.view import Candidate, Source

# An edit may replace part of a line. A shorter part than this could stand in any line.
_SHORTEST_PART = 8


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
    by_name = collections.defaultdict(list)
    for each in changes:
        by_name[_last_name(each[2].subject)].append(each)
    for source in sources:
        near = by_name.get(_last_name(source.subject), ())
        later = {
            ref: each for number, ref, each in near if number > source.number and is_same(each.subject, source.subject)
        }
        if not later:
            yield source
            continue
        kept = source.candidates[:1] if any(each.is_whole for each in later.values()) else source.candidates
        if removed := frozenset[str]().union(*(each.removed for each in later.values())):
            kept = tuple(_without(each, removed) for each in kept)
        yield source._replace(candidates=kept, newer=[*later][-1])


def _without(candidate: Candidate, removed: frozenset[str]) -> Candidate:
    if not candidate.at or candidate.kind in ("label", "replaced"):
        return candidate
    if not (gone := [each for each in removed if each in candidate.text]):
        return candidate
    lines = [
        "…" if any(each == line.strip() or (len(each) >= _SHORTEST_PART and each in line) for each in gone) else line
        for line in candidate.text.split("\n")
    ]
    text = "\n".join(line for at, line in enumerate(lines) if line != "…" or not at or lines[at - 1] != "…")
    # It stays in its place even if nothing is left of it, since others may stand under it.
    return candidate._replace(text=text, kind=candidate.kind if any(map(str.isalnum, text)) else "label")
