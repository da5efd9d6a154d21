"""Turns what was decided into a request body. Untouched items go out as they came.

A store keeps each step's decision and not its bytes, so the bytes that were sent are found by rendering the step
again. That only holds while the rules stay the same. So the rules have a version, each step records the one that made
it, and every function that shapes a request receives it as `rendering`: the layout, patching, and the breakpoints,
and a format's `tidy` and `finish`.

To change what is rendered for a decision, add one to `RENDERING` and put the new behaviour behind
`if rendering >= N`. The old behaviour stays for old steps. A method that lacks the argument gains it with its first
change. The same care applies to `Wire.parse`, since a stored decision names an item's parts by their order. A change
to what is decided needs no new version, because decisions are stored.

A step that a newer release recorded is rendered by the newest rules that this one has.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from backscroll import jsonio
from backscroll.core.entries import Entry
from backscroll.core.layout import Contents, Inserted, Kept, layout
from backscroll.jsonio import Json
from backscroll.wire import breakpoints
from backscroll.wire.base import Rendered
from backscroll.wire.identity import Marker
from backscroll.wire.patching import altered
from backscroll.wire.request import Request
from backscroll.wire.tools import as_offered, with_definitions, with_references
from backscroll.wire.turns import keep_turns

RENDERING = 3


class Sent(NamedTuple):
    """A request's body, and where each item of its history came from."""

    body: Json
    rendered: list[Rendered]  # One for each item after the leading system messages.


def render(
    request: Request,
    contents: Contents,
    source: Callable[[Entry], Json],
    markers: Mapping[int, Sequence[Marker]],
    *,
    place_breakpoints: bool,
    cache_ttl: str,
    rendering: int,
) -> Sent:
    """`source` gives an entry as the caller spells it now. `markers` are the caller's, by entry number."""
    wire, view = request.wire, contents.view
    rendered = []
    for slot in layout(contents, rendering):
        if isinstance(slot, Kept):
            if not (slot.changes or slot.opens_with or slot.entry.unusual):
                rendered.append(Rendered(source(slot.entry), slot))
            elif (item := altered(wire, slot, source(slot.entry), rendering)) is not None:
                rendered.append(Rendered(item, slot))
        elif isinstance(slot, Inserted):
            # The charter and the record are long, and were made encodable when they were written.
            text = slot.text if slot.kind in ("charter", "record") else jsonio.encodable(slot.text)
            rendered.append(Rendered(wire.message(text), slot))
        else:
            rendered.append(Rendered(jsonio.encodable(wire.repair(slot.call, slot.text)), slot))
    if view.tools and view.tools.loadings and not wire.has_tools_item:
        rendered = with_references(wire, rendered, view.tools)
    rendered = wire.tidy(rendered, request.model, rendering)
    if request.opens_apart and rendered and isinstance(slot := rendered[0].slot, Inserted) and slot.kind == "note":
        del rendered[0]  # The format wanted the user to speak first, and the opening has done that.
    gone = [markers[number] for number in sorted(markers) if number <= view.folded and number not in view.standing]
    if moved := [marker for each in gone for marker in each if marker.value]:
        items = [each.item for each in rendered]
        breakpoints.move_to_front(wire, rendered, items, moved)
        rendered = [Rendered(item, each.slot) for each, item in zip(rendered, items, strict=True)]
    if rendering >= 2:
        rendered = keep_turns(wire, rendered, request.model, rendering, after_user=request.opens_apart)
    if view.tools and view.tools.loadings and wire.has_tools_item:
        rendered = with_definitions(wire, rendered, view.tools, request.fields)
    items = [each.item for each in rendered]
    fields, leading = request.fields, request.leading
    if view.tools:
        fields = as_offered(wire, fields, view.tools, contents.entries)
    if jsonio.is_unusual(jsonio.dumps([fields, leading])):
        fields, leading = jsonio.encodable([fields, leading])
    body = wire.finish(fields | {wire.key: request.spelled(leading + items)}, view, rendering)
    if place_breakpoints and (own := wire.own_marker(request.model, cache_ttl)):
        body = breakpoints.place(wire, body, rendered, rendering, own)
    return Sent(body | request.transport, rendered)
