"""Cuts what left the request into runs of lines, values each, and leaves out what is known to be stale."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from backscroll.core.digest.actions import MOST_CHARS, Action
from backscroll.core.digest.heat import Heat, file_key, recency
from backscroll.core.entries import Spot
from backscroll.core.names import names_in
from backscroll.core.recall import OWN_TOOLS
from backscroll.core.text import one_line
from backscroll.core.tune import T

_LINE_NUMBER = re.compile(r"^ *(\d+)(?:→|\t|\| ?|: ?(?=\s|$))", re.MULTILINE)
_LONGEST_LINE = 400
_TRIVIAL_LINE = 20


@dataclass
class Source:
    """A text that left: what a call returned, or what the model wrote in it."""

    spot: Spot
    title: str
    text: str
    worth: float
    file: str | None = None
    caveat: str = ""
    stale: frozenset[str] = frozenset()
    edited: frozenset[str] = frozenset()


class Run(NamedTuple):
    density: float
    source: Source
    start: int
    lines: list[str]
    number: str  # The file's own number of the first line, if the tool gave one.


def sources(actions: Sequence[Action], whole: set[tuple[int, int]], heat: Heat) -> Iterator[Source]:
    """Newest first, so that each is known to be superseded or not. `whole` are the parts still in view."""
    repeated: set[tuple[str, str]] = set()
    rewritten: set[str] = set()
    stale: dict[str, frozenset[str]] = {}
    edited: dict[str, frozenset[str]] = {}
    changed_at: dict[str, str] = {}
    last_change = ""
    for action in reversed(actions):
        exchange, key = action.exchange, file_key(action.file or "")
        signature = (exchange.name, action.command or exchange.input)
        if signature in repeated or key in rewritten or exchange.name.endswith(OWN_TOOLS):
            continue
        repeated.add(signature)
        worth = recency(action.age)
        if action.file:
            worth = worth ** T["spow"] * heat.files[key] ** T["fpow"]
            caveat = f"the file was changed later, last in {changed_at[key]}" if key in changed_at else ""
        else:
            caveat = f"files were changed later, last in {last_change}" if last_change and action.failed else ""
        known: dict[str, Any] = {
            "file": action.file,
            "caveat": caveat,
            "stale": stale.get(key, frozenset()),
            "edited": edited.get(key, frozenset()),
        }
        what = action.file or one_line(" ".join(text[:100] for _, text in action.arguments[:4]), 80)
        if exchange.result and exchange.result.key not in whole and "\n" in action.output.strip():
            title = f"{'error from ' if action.failed else ''}{exchange.name} {what}"
            share = 1 if action.file else T["err"] if action.failed else T["other"]
            yield Source(exchange.result, title, action.output, worth * share, **known)
        if exchange.call and exchange.call.key not in whole and action.new_text:
            title = f"text written to {action.file}" if action.changes else f"arguments of {exchange.name}"
            title += ", which failed" if action.failed else ""
            share = T["own"] if action.changes else T["retry"] if action.failed else T["cmd"]
            yield Source(exchange.call, title, action.new_text, worth * share, **known)
        for path in action.changes:
            key, kept = file_key(path), {line.removeprefix("+").strip() for line in action.new_text.split("\n")}
            touched = {line for raw in action.removed if len(line := raw.strip()) > 3}
            stale[key] = stale.get(key, frozenset()) | {mark + line for line in touched - kept for mark in ("", "+")}
            edited[key] = edited.get(key, frozenset()) | {line for line in touched if len(line) >= _TRIVIAL_LINE}
            changed_at.setdefault(key, exchange.last.ref)
            last_change = last_change or exchange.last.ref
            if action.rewrites:
                rewritten.add(key)


def plain_lines(text: str) -> set[str]:
    return set(map(str.strip, _LINE_NUMBER.sub("", text).split("\n")))


def runs(source: Source, heat: Heat, known: set[str]) -> Iterator[Run]:
    """`known` are the lines that the request or a newer source has. This source's are added to it."""
    text = source.text[:MOST_CHARS]
    numbered = text.split("\n")
    is_numbered = len(_LINE_NUMBER.findall(text[:2_000])) > min(len(numbered), 20) / 2
    lines = _LINE_NUMBER.sub("", text).split("\n") if is_numbered else numbered
    bare = list(map(str.strip, lines))
    near = {
        at + d
        for at, line in enumerate(bare)
        if line in source.edited
        for d in range(-int(T["reach"]), int(T["reach"]) + 1)
    }
    size, start = int(T["block"]), 0
    while start < len(lines):
        end, fresh = start, 0.0
        while (
            end < min(len(lines), start + size) and bare[end] not in source.stale and len(lines[end]) <= _LONGEST_LINE
        ):
            if len(bare[end]) >= _TRIVIAL_LINE and bare[end] not in known:
                known.add(bare[end])
                fresh += source.worth + T["again"] * heat.lines.get(bare[end], 0)
            end += 1
        if fresh:
            block = "\n".join(lines[start:end])
            relevance = sum(heat.used.get(name, 0) for name in names_in(block))
            value = fresh * (1 + T["nameb"] * math.log1p(relevance)) * (1 + T["near"] * (start in near))
            number = _LINE_NUMBER.match(numbered[start]) if is_numbered else None
            yield Run(value / (len(block) + 40), source, start, lines[start:end], number[1] if number else "")
        start = max(end, start + 1)
