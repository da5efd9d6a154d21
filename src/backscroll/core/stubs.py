"""Writes the text that is sent in place of a part. It always says what is missing and how to read the original."""

import re
from collections.abc import Callable
from typing import Any

from backscroll import jsonio
from backscroll.core.charter.instructions import abridged, instructions
from backscroll.core.draft import Draft
from backscroll.core.entries import PartRef
from backscroll.core.previews import previewer
from backscroll.core.text import PLACEHOLDER, ends, inert, within, without_label
from backscroll.core.view import Edit

_PATH_KEY = re.compile(r"path|file|dir|url|uri|cwd", re.IGNORECASE)
_SAID_ENTRIES, _SAID_CHARS = 8, 8_000
_CAUTION = "Read it before you rely on exact details."


def shortened(draft: Draft, part_ref: PartRef, tokens: float, why: str) -> Edit:
    """The part cut to about `tokens`, or to just the note about it if that is longer. `why` is stored in the edit."""
    part, count = part_ref.part, draft.limits.count
    chars = tokens * len(part.text) / max(1, part.tokens)
    if part.kind == "media":
        return media_stub(draft, part_ref)
    if part.kind == "call":
        text = within(tokens, count, lambda chars: _arguments(draft, part_ref, chars), chars)
    elif part.kind == "result":
        text = within(tokens, count, _result(draft, part_ref), chars)
    else:
        rules = instructions(part.text) if part_ref.entry.from_user else []
        note = (
            f"{PLACEHOLDER} this text of {_extent(part.text)} is shortened. {draft.how_to_read(part_ref)}. {_CAUTION}]"
        )
        text = within(tokens, count, lambda chars: f"{abridged(part.text, chars, rules)}\n{note}", chars)
    return Edit(text, count(text), why)


def stub(draft: Draft, part_ref: PartRef, keeps: int) -> Edit:
    """An old call or result, cut to its first `keeps` characters."""
    if part_ref.part.kind == "call":
        text = _arguments(draft, part_ref, keeps)
    else:
        label, body = without_label(part_ref)
        missing = f"{len(body) - keeps:,} more characters left out"
        text = f"{label}{inert(body[:keeps])}\n{PLACEHOLDER} {missing}. {draft.how_to_read(part_ref)}.]"
    return Edit(text, draft.limits.count(text), "stub")


def media_stub(draft: Draft, part_ref: PartRef) -> Edit:
    text = f"{PLACEHOLDER} {inert(part_ref.part.description)} left out. {draft.how_to_read(part_ref)}.]"
    return Edit(text, draft.limits.count(text), "media")


def _extent(text: str) -> str:
    lines = text.count("\n") + 1
    return f"{len(text):,} characters" + (f" in {lines:,} lines" if lines > 1 else "")


def _result(draft: Draft, part_ref: PartRef) -> Callable[[int], str]:
    label, body = without_label(part_ref)
    exchange = next((each for each in draft.rounds.exchanges if each.last.key == part_ref.key and each.call), None)
    tool, arguments = (exchange.name, exchange.input) if exchange else ("", "")
    spoken = [entry for entry in draft.entries if entry.from_user or entry.role == "model"]
    said = "\n".join(entry.text[:_SAID_CHARS] for entry in spoken[-_SAID_ENTRIES:])
    preview = previewer(body, tool, arguments, draft.limits.recall.query_call(part_ref.ref), said)
    extent = _extent(body)

    def in_about(chars: int) -> str:
        shown = inert(preview(chars)) if chars > 0 else ""
        state = "only a preview follows" if shown else "it is left out"
        note = f"{PLACEHOLDER} this result is {extent}; {state}. {draft.how_to_read(part_ref)}. {_CAUTION}]"
        return f"{label}{note}\n{shown}".rstrip()

    return in_about


def _arguments(draft: Draft, part_ref: PartRef, chars: int) -> str:
    """Valid JSON with the same keys and its paths whole, in about `chars` characters of values."""
    part = part_ref.part
    note = f"{PLACEHOLDER} shortened from {len(part.text):,} characters. {draft.how_to_read(part_ref)}.]"
    if part.freeform:
        return f"{ends(part.text, chars)}\n{note}"
    arguments = {"malformed_arguments": part.text} if part.malformed else jsonio.parse(part.text) or {}
    notes = [note]

    def cut(key: str, value: Any, allowed: int) -> Any:
        text = value if isinstance(value, str) else jsonio.to_text(value)
        if len(text) <= max(allowed, 80) or (isinstance(value, str) and len(text) < 1000 and _PATH_KEY.search(key)):
            return value
        if isinstance(value, dict) and len(value) <= 30:
            return {name: cut(name, item, allowed // len(value)) for name, item in value.items()}
        if isinstance(value, list) and len(value) <= 3:
            return [cut(key, item, allowed // len(value)) for item in value]
        marker = notes.pop() if notes else f"{PLACEHOLDER} shortened]"
        if isinstance(value, list):
            return [cut(key, item, allowed // 3) for item in value[:3]] + [marker]
        if isinstance(value, dict):
            return {name[:100]: cut(name, value[name], allowed // 10) for name in list(value)[:10]} | {"…": marker}
        return f"{ends(text, allowed) if allowed else ''} {marker}".lstrip()

    if len(arguments) > 30:
        return jsonio.to_text(cut("", arguments, chars))
    long = sum(len(jsonio.to_text(value)) > 200 for value in arguments.values()) or 1
    return jsonio.to_text({key: cut(key, value, chars // long) for key, value in arguments.items()})
