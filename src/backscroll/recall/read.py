"""Resolves a reference on a branch and reads it back exactly, a page at a time."""

import re
from collections.abc import Callable
from typing import NamedTuple

from backscroll.core.entries import REF, PartRef
from backscroll.core.text import one_line, readable
from backscroll.errors import InvalidRequestError, NotFoundError
from backscroll.log.branch import Branch
from backscroll.search.describe import label, shown, transcript

_RANGE = re.compile(r"m(\d{1,9})(?:\.\d+)?\s*(?:[-–]|\.\.|to)\s*m?(\d{1,9})(?:\.\d+)?")
_SUMMARY = re.compile(r"s(\d{1,9})")


class Original(NamedTuple):
    ref: str
    source: str
    text: str
    media: list[PartRef]


class Page(NamedTuple):
    text: str
    offset: int
    line: int


def _bare(ref: str) -> str:
    """Models copy a reference with what stood around it: [m3], ref="m3" or m3 (tool result)."""
    return re.sub(r"^ref=|\(.*\)$", "", ref.strip().lower()).strip(" []`'\"#")


def numbers_in(branch: Branch, ref: str) -> list[int]:
    ref = _bare(ref)
    if span := _RANGE.fullmatch(ref):
        numbers = [number for number in branch.lineage if int(span[1]) <= number <= int(span[2])]
    else:
        single = REF.fullmatch(ref)
        numbers = [int(single[1])] if single and int(single[1]) in branch.members else []
    if not numbers:
        raise _unknown(ref)
    return numbers


def part_index(ref: str) -> int | None:
    """The index of the part that a reference such as m12.2 names."""
    single = REF.fullmatch(_bare(ref))
    return int(single[2]) - 1 if single and single[2] else None


def parts_named(branch: Branch, ref: str) -> list[PartRef]:
    """The one part that a reference such as m12.2 names, or all the parts of m12."""
    if not (single := REF.fullmatch(_bare(ref))):
        raise _unknown(ref)
    (entry,) = branch.log.entries(numbers_in(branch, ref), media=True)
    if single[2] and not 1 <= int(single[2]) <= len(entry.parts):
        raise _unknown(ref)
    return [PartRef(entry, int(single[2]) - 1)] if single[2] else list(shown(entry))


def original(branch: Branch, ref: str, describe: Callable[[PartRef], str] = label) -> Original:
    ref = _bare(ref)
    if summary := _SUMMARY.fullmatch(ref):
        if int(summary[1]) not in branch.summary_numbers:
            raise _unknown(ref)
        (found,) = branch.log.summaries([int(summary[1])])
        return Original(ref, f"summary of m{found.first}-m{found.last}", found.text, [])
    if not REF.fullmatch(ref):
        numbers = numbers_in(branch, ref)
        return Original(ref, f"{len(numbers)} items", "\n".join(transcript(branch.log.entries(numbers), describe)), [])
    part_refs = parts_named(branch, ref)
    media = [part_ref for part_ref in part_refs if part_ref.part.kind == "media"]
    if len(part_refs) == 1:
        return Original(ref, describe(part_refs[0]), readable(part_refs[0].part), media)
    return Original(
        ref, f"{len(part_refs)} parts", "\n".join(transcript([each.entry for each in part_refs[:1]], describe)), media
    )


def page(text: str, chars: int, *, offset: int | None, line: int | None, lines: int | None) -> Page:
    start = offset or 0
    if line and not offset:
        start = _after_lines(text, 0, line - 1)
    if start and start >= len(text):
        size = f"{len(text):,} characters in {text.count(chr(10)) + 1:,} lines"
        raise InvalidRequestError(f"that is past the end: the text has {size}")
    end = min(start + chars, _after_lines(text, start, lines) if lines else len(text))
    if line and end < len(text) and text[end - 1] != "\n":
        end = text.rfind("\n", start, end) + 1 or end
    return Page(text[start:end], start, text.count("\n", 0, start) + 1)


def _after_lines(text: str, start: int, lines: int) -> int:
    for _ in range(lines):
        start = text.find("\n", start) + 1
        if not start:
            return len(text)
    return start


def _unknown(ref: str) -> NotFoundError:
    return NotFoundError(f"nothing in this conversation has the reference {one_line(ref, 60)!r}; they look like m12")
