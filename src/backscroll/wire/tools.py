"""Reads and changes the definitions of tools, which all formats write alike but for what they wrap them in."""

from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from backscroll import jsonio
from backscroll.core.entries import Entry, Path
from backscroll.core.layout import Inserted, Kept
from backscroll.core.text import leaves
from backscroll.core.view import Offer
from backscroll.jsonio import Json
from backscroll.wire.base import TOOL_WRAPPERS, Rendered, Wire
from backscroll.wire.blocks import at_path, field_of

_CHOICES = ("tool_choice", "toolConfig", "tool_config")


class Tool(NamedTuple):
    """A tool that the caller runs, as opposed to one that the provider hosts or defers for the caller."""

    name: str
    description: str
    definition: Json
    path: Path  # Where the definition has the name and the description.


def read_tool(definition: Any) -> Tool | None:
    if not isinstance(definition, dict) or definition.get("defer_loading"):
        return None
    if definition.get("type") not in (None, "function", "custom"):
        return None
    path: Path = next(((key,) for key in TOOL_WRAPPERS if definition.get(key)), ())
    path = (*path, 0) if isinstance(at_path(definition, path), list) else path
    name, description = (field_of(at_path(definition, path), key) for key in ("name", "description"))
    return Tool(name, str(description or ""), definition, path) if isinstance(name, str) else None


def tools_in(wire: Wire, fields: Json) -> list[Tool]:
    return list(filter(None, map(read_tool, wire.tool_list(fields))))


def forced_names(fields: Json) -> Iterator[str]:
    """Every string in the request's choice of tools, and so the names of any that it forces or allows."""
    for holder in (fields, fields.get("config")):
        for choice in filter(None, (field_of(holder, key) for key in _CHOICES)):
            # Bedrock keeps the tools themselves beside the choice.
            choice = choice.get("toolChoice") if isinstance(choice, dict) and "toolChoice" in choice else choice
            if not (isinstance(choice, dict) and "tools" in choice and "type" not in choice):
                yield from (value for _, value in leaves(choice) if isinstance(value, str))


def without_tools(wire: Wire, fields: Json, names: Container[str]) -> Json:
    listed = wire.tool_list(fields)
    return wire.with_tools(fields, [each for each in listed if not ((tool := read_tool(each)) and tool.name in names)])


def as_offered(wire: Wire, fields: Json, offer: Offer, entries: Sequence[Entry]) -> Json:
    """The fields with the catalogue and only the tools that are offered.

    Tools follow in the order in which they were loaded, so that a prefix cache still holds those from before a load.
    """
    sent: list[Json] = []
    shelved: dict[str, Json] = {}
    marker: Json = {}
    for definition in wire.tool_list(fields):
        tool = read_tool(definition)
        if isinstance(definition, dict) and not definition.keys().isdisjoint(wire.marker_keys):
            marker = {key: value for key, value in definition.items() if key in wire.marker_keys}
            definition = {key: value for key, value in definition.items() if key not in marker}
        if tool and tool.name == offer.search:
            sent.append(copy := jsonio.plain(definition, "tool"))
            at_path(copy, tool.path)["description"] = tool.description + offer.catalogue
        elif tool and tool.name not in offer.always:
            shelved[tool.name] = definition
        elif definition:
            sent.append(definition)
    sent += [shelved.pop(name) for name in offer.in_front if name in shelved]
    if marker:
        sent = wire.with_tools_marked(sent, marker)
    if offer.defers and not wire.has_tools_item:
        # The provider refuses a call to a deferred tool that nothing has loaded, but not one to a tool that it lacks.
        lost = {each.part.name for entry in entries for each in entry.part_refs("call")} - {*offer.names}
        sent += [definition | {"defer_loading": True} for name, definition in shelved.items() if name not in lost]
    return wire.with_tools(fields, sent)


def with_references(wire: Wire, rendered: list[Rendered], offer: Offer) -> list[Rendered]:
    """The items with the provider's references in place of the answers to searches."""

    def loading(each: Rendered) -> Rendered:
        for number, call_id, names in offer.loadings:
            if isinstance(each.slot, Kept) and each.slot.entry.number == number:
                each = Rendered(wire.with_tool_references(each.item, call_id, names), each.slot)
        return each

    return list(map(loading, rendered))


def with_definitions(wire: Wire, rendered: list[Rendered], offer: Offer, fields: Json) -> list[Rendered]:
    """The items with the tools that each search loaded, after the results of its round."""
    defined = {tool.name: tool.definition for tool in tools_in(wire, fields)}
    loaded = {each.number: each.names for each in offer.loadings}
    placed, names = list[Rendered](), list[str]()
    for each, following in zip(rendered, [*rendered[1:], None], strict=True):
        placed.append(each)
        names += loaded.get(each.slot.entry.number, ()) if isinstance(each.slot, Kept) else ()
        if names and not (following and wire.speaker(following.item) == "tool"):
            item = wire.tools_item(jsonio.encodable([defined[name] for name in names]))
            placed.append(Rendered(item, Inserted("note", "")))
            names = []
    return placed
