"""Names entries and parts for a model or a person."""

from collections.abc import Iterable, Iterator

from backscroll.core.entries import Entry, Spot
from backscroll.core.text import one_line, readable


def label(spot: Spot) -> str:
    part = spot.part
    if part.kind == "call":
        return f"call to {one_line(part.name, 60)}"
    if part.kind == "text":
        return {"model": "assistant", "system": "system"}.get(spot.entry.role, "user")
    return {"result": "tool result", "opaque": one_line(part.name, 60) or "item"}.get(part.kind, part.kind)


def shown(entry: Entry) -> Iterator[Spot]:
    """The parts worth showing when an entry is read whole."""
    return (spot for spot in entry.spots() if spot.part.kind == "result" or spot.part.text)


def transcript(entries: Iterable[Entry]) -> Iterator[str]:
    return (f"[{spot.ref} {label(spot)}]\n{readable(spot.part)}" for entry in entries for spot in shown(entry))
