"""Works out which of a request's tools may be left out."""

from dataclasses import replace
from fnmatch import fnmatchcase

from backscroll import jsonio
from backscroll.core.catalogue import Definition, Shelf
from backscroll.core.draft import Limits
from backscroll.core.tools.specs import TOOL_SEARCH
from backscroll.core.view import View
from backscroll.engine.options import Config, Hints
from backscroll.engine.state.budget import Preamble
from backscroll.log.redaction import redact_value
from backscroll.wire.identity import digest_of
from backscroll.wire.preamble import preamble_tokens
from backscroll.wire.request import Request
from backscroll.wire.tools import forced_names, tools_in, without_tools


class Shelves:
    """Reads a conversation's tools, and does not count them again while they stay the same."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._preamble: Preamble | None = None
        self._shelf: Shelf | None = None

    def read(self, request: Request, preamble: Preamble, budget: int, hints: Hints) -> Shelf | None:
        """None if all tools are sent: they are within their share, or the model could not load one that is not."""
        share = budget * self._config.policy.tool_share
        if preamble.tools <= share:
            return None
        if preamble is not self._preamble:
            self._preamble, self._shelf = preamble, _shelf_of(request, preamble, self._config)
        if (shelf := self._shelf) is None:
            return None
        # Tools that always stay take from the share, but must leave the catalogue and loaded tools some of it.
        room = max(share / 2, share - (shelf.base - preamble.system))
        may_defer = self._config.policy.defer_tools and hints.defers_tools
        defers = may_defer and request.wire.defers_tools(request.fields, request.model)
        return replace(shelf, defers=defers, room=room, forced=(*hints.keeps, *forced_names(request.fields)))


def with_offered_tools(limits: Limits, view: View) -> Limits:
    """The limits of a request that offers the tools that the last one did."""
    return replace(limits, fixed=limits.shelf.fixed(view.tools)) if limits.shelf and view.tools else limits


def _shelf_of(request: Request, preamble: Preamble, config: Config) -> Shelf | None:
    wire, fields = request.wire, request.fields
    search = preamble.own.offered_as(TOOL_SEARCH)
    tools = tools_in(wire, fields) if search else []
    if not any(each.name == search for each in tools):
        return None
    definitions = {
        # The catalogue is stored, so it is written from redacted text.
        name: Definition(name, redact_value(description, config.redact), config.count(jsonio.to_text(definition)))
        for name, description, definition, _ in tools
        if not preamble.own.usual_name(name) and not any(fnmatchcase(name, each) for each in config.policy.keep_tools)
    }
    always = tuple(sorted({each.name for each in tools} - definitions.keys()))
    identity = digest_of(jsonio.dumps([search, always, sorted(each[:2] for each in definitions.values())]))[:8].hex()
    rest = replace(request, fields=without_tools(wire, fields, definitions))
    return (
        Shelf(definitions, always, identity, search, sum(preamble_tokens(rest, config.count))) if definitions else None
    )
