"""Applies the changes that were decided for an entry to a copy of its item."""

from collections.abc import Sequence
from dataclasses import replace

from backscroll import jsonio
from backscroll.core.entries import Entry, Part, Path
from backscroll.core.layout import Kept
from backscroll.jsonio import Json
from backscroll.wire.base import Wire
from backscroll.wire.blocks import at_path
from backscroll.wire.shrinking import shrink


def altered(wire: Wire, slot: Kept, item: Json, rendering: int) -> Json | None:
    """The item to send for a slot, or None if nothing is left of it. `item` is the entry as the caller spells it."""
    entry = slot.entry
    if slot.changes:
        parts = wire.parse(item, "item").parts if wire.is_respelled(item, entry.item) else entry.parts
        if (patched := _patched(wire, item, parts, slot, rendering)) is None:
            return None
        item = wire.checkpoint_of(patched) if slot.standing else patched
    if slot.opens_with:
        item = _opened(wire, item, slot.opens_with)
    return jsonio.encodable(item) if entry.unusual or slot.opens_with else item


def _patched(wire: Wire, original: Json, parts: Sequence[Part], slot: Kept, rendering: int) -> Json | None:
    item: Json = jsonio.plain(original, "item")
    removed: set[Path] = set()
    for at, text in slot.changes.items():
        part = parts[at]
        if part.whole and part.since > rendering:  # The earlier rules took a document made of blocks for media.
            part = replace(part, kind="media", whole=False)
        if text is not None and part.whole:
            shrink(at_path(item, part.paths[0]), jsonio.encodable(text))
        elif text is not None:
            removed.update(wire.write(item, part, jsonio.encodable(text)))
        elif part.kind == "thinking" and part.paths:
            removed.add(part.paths[0])
        elif part.block:
            removed.add(part.block)
        elif part.kind in ("result", "reasoning", "thinking"):
            return None
    # Removing a block moves those after it, so the last goes first.
    for path in sorted(removed, reverse=True):
        del at_path(item, path[:-1])[path[-1]]
    return item if item.get(wire.content_key) != [] else None


def _opened(wire: Wire, item: Json, opener: Entry) -> Json:
    thinking = [at_path(opener.item, part_ref.part.paths[0]) for part_ref in opener.part_refs("thinking")]
    return item | {wire.content_key: jsonio.plain(thinking, "thinking") + wire.blocks(item[wire.content_key])}
