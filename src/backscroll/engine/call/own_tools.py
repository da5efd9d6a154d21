"""Adds our tools to a client's request, for the doors that run them without the client's help."""

from collections.abc import Mapping
from typing import Any

from backscroll import jsonio
from backscroll.core.ways_back import OUR_PREFIX, OWN_TOOLS, QUERY
from backscroll.jsonio import Json
from backscroll.recall.specs import SPECS, TOOL_SEARCH, tool_specs
from backscroll.wire.base import Wire
from backscroll.wire.request import Request

_MANY_TOOLS_BYTES = 6_000  # Under this size a client's tools are all sent, so there is nothing to search for.


def offer_tools(wire: Wire, request: Mapping[str, Any], model: str = "") -> tuple[Json, dict[str, str]]:
    """The request with our tools added, and the usual name of each by the name that it has there.

    Nothing is added where we could not go on with the reply, or where the client runs the history tools itself.
    """
    body = dict(request)
    fields = jsonio.plain({key: value for key, value in body.items() if key != wire.key}, "the request")
    wire.check(fields)
    given, taken = wire.tool_list(fields), set(wire.tool_names(fields))
    written = jsonio.dumps(given)
    is_wired = all(jsonio.dumps(SPECS[name][0]) in written for name in OWN_TOOLS)
    if is_wired or wire.held_by_provider(fields) or not wire.takes_added_tools(fields, model):
        return body, {}
    specs = tool_specs([QUERY, *[TOOL_SEARCH] * (len(written) > _MANY_TOOLS_BYTES)])
    names = {OUR_PREFIX + name if name in taken else name: name for name, _, _ in specs}
    ours = [wire.tool(offered, *spec[1:]) for offered, spec in zip(names, specs, strict=True)]
    return body | wire.with_tools(fields, [*given, *ours]), names


def client_tools(request: Request) -> set[str]:
    """The names of a request's tools, without ours."""
    return {name for name in request.wire.tool_names(request.fields) if name.removeprefix(OUR_PREFIX) not in SPECS}


def has_client_tools(request: Request) -> bool:
    wire, fields = request.wire, request.fields
    # A tool that the provider hosts may have no name.
    ours = len(wire.tool_names(fields)) - len(names := client_tools(request))
    return bool(names) or (wire.has_tools(fields) and (not ours or len(wire.tool_list(fields)) > ours))


def without_our_tools(wire: Wire, body: Json, names: Mapping[str, str]) -> Json:
    """A fitted body in which the model can no longer call our tools."""
    others = [
        tool for tool in wire.tool_list(body) if names.keys().isdisjoint(wire.tool_names(wire.with_tools({}, [tool])))
    ]
    return wire.with_tools(body, others) if others else wire.forbidding_calls(body)
