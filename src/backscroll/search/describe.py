"""Names entries and parts for a model or a person."""

from collections.abc import Callable, Iterable, Iterator

from backscroll.core.entries import Entry, PartRef
from backscroll.core.text import one_line, readable


def label(part_ref: PartRef) -> str:
    part = part_ref.part
    if part.kind == "call":
        return f"call to {one_line(part.name, 60)}"
    if part.kind == "text":
        role = {"model": "assistant", "system": "system"}.get(part_ref.entry.role, "user")
        return f"{role} {part_ref.entry.speaker}".rstrip()
    return {"result": "tool result", "opaque": one_line(part.name, 60) or "item"}.get(part.kind, part.kind)


def shown(entry: Entry) -> Iterator[PartRef]:
    """The parts worth showing when an entry is read whole."""
    return (part_ref for part_ref in entry.part_refs() if part_ref.part.kind == "result" or part_ref.part.text)


def transcript(entries: Iterable[Entry], describe: Callable[[PartRef], str] = label) -> Iterator[str]:
    return (
        f"[{part_ref.ref} {describe(part_ref)}]\n{readable(part_ref.part)}"
        for entry in entries
        for part_ref in shown(entry)
    )
