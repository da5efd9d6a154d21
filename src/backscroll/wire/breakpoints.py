"""Chooses where cache breakpoints go. Some providers cache a request only up to the places that it marks."""

from collections.abc import Sequence

from backscroll.core.layout import Inserted
from backscroll.jsonio import Json
from backscroll.wire.base import Rendered, Wire
from backscroll.wire.identity import Marker
from backscroll.wire.request import Request


def are_needed(request: Request, tokens: int) -> bool:
    """Whether a request of this size, whose history has no markers, would be cached less well without ours."""
    wire = request.wire
    if wire.shortest_cached is None or tokens < wire.shortest_cached or not wire.own_marker(request.model, "5m"):
        return False
    return not wire.has_markers(request.fields) and not any(wire.unmark(item)[1] for item in request.leading)


def move_to_front(wire: Wire, rendered: Sequence[Rendered], items: list[Json], markers: Sequence[Marker]) -> None:
    """Put the markers of items that have left on what replaced them: the end of the charter and of the record."""
    for index, marker in zip(_front_ends(rendered)[-len(markers) :], markers, strict=False):
        items[index] = wire.with_breakpoint(items[index], marker)


def place(wire: Wire, body: Json, rendered: Sequence[Rendered], rendering: int, marker: Marker) -> Json:
    """Mark the preamble, the charter, and the ends of this request and the last.

    The last request's end is marked because a provider looks back only so far for a prefix that it has cached. Where
    the provider sees to both ends, the charter's first message is marked instead, since it seldom changes.
    """
    items = list(body[wire.key])
    leading = len(items) - len(rendered)
    if wire.marks_its_end(marker):
        if rendering < 2:
            return body
        slots = enumerate((each.slot for each in rendered), leading)
        charter = [index for index, slot in slots if isinstance(slot, Inserted) and slot.kind == "charter"]
        places = {*charter[:1], *charter[-1:]}
    else:
        charter = [leading + index for index in _front_ends(rendered)[:1]]
        turns = [index for index, item in enumerate(items) if item.get("role") == wire.model_role]
        places = {*charter, *(index - 1 for index in turns[-1:] if index), len(items) - 1}
    for index in places:
        while rendering >= 2 and index and not wire.takes_breakpoint(items[index]):
            index -= 1
        if rendering < 3 or wire.takes_breakpoint(items[index]):
            items[index] = wire.with_breakpoint(items[index], marker)
    return wire.with_preamble_breakpoint(body | {wire.key: items}, marker)


def _front_ends(rendered: Sequence[Rendered]) -> list[int]:
    ends = {each.slot.kind: index for index, each in enumerate(rendered) if isinstance(each.slot, Inserted)}
    return [ends[kind] for kind in ("charter", "record") if kind in ends]
