"""Runs our tools for a model. A tool never raises: a failure is its answer."""

from typing import Any

from backscroll import jsonio
from backscroll.core.text import one_line
from backscroll.core.tools.ours import OwnTools
from backscroll.core.tools.specs import COMPACT, FORGET, KEEP, PIN, SPECS, TOOL_SEARCH
from backscroll.engine.state.pins import Pins
from backscroll.engine.state.position import Position
from backscroll.errors import BackscrollError, InvalidRequestError
from backscroll.log.branch import request_of
from backscroll.log.own_tools import own_tools_in
from backscroll.recall.tool_search import search_tools
from backscroll.recall.tools import PAGE_TOKENS, HistoryTools, Reply, text_argument
from backscroll.telemetry.events import logger
from backscroll.wire.tools import Tool, tools_in

_PAGE_SHARE = 0.2
_CHARS_PER_TOKEN = 4


def run_tool(position: Position, name: str, arguments: Any, wire: str | None = None) -> Reply:
    """With `wire`, media comes back as that format's blocks."""
    try:
        reply = _run(position, name, _read_arguments(arguments), wire)
    except Exception as error:
        if not isinstance(error, BackscrollError):
            logger.exception("the tool %s failed", name)
        reply = Reply(f"Error: {error}" + (". Nothing was removed." if name == COMPACT else ""))
    return Reply(jsonio.encodable(reply.text), reply.media)


def is_ours(position: Position, name: str) -> bool:
    """An agent may have a tool of its own with one of our names, and then answers calls to it itself."""
    if name not in SPECS:
        return False
    own, _ = _last_tools(position)
    # A provider's own tool search has this name and no definition.
    return own.offered_as(name) == name if name == TOOL_SEARCH else own.usual_name(name) == name


def _last_tools(position: Position) -> tuple[OwnTools, list[Tool]]:
    """All that the caller gave in the last request, including those that were not sent."""
    with position.session.journal.reading() as log:
        request = request_of(log, step) if (step := log.step_at(position.tip(log))) else None
    return (own_tools_in(request), tools_in(request.wire, request.fields)) if request else (OwnTools(), [])


def _read_arguments(arguments: Any) -> jsonio.Json:
    if not arguments:
        return {}
    value = jsonio.parse(arguments) if isinstance(arguments, str) else jsonio.plain(arguments, "arguments")
    if not isinstance(value, dict):
        raise InvalidRequestError("the arguments must be a JSON object")
    return value


def _run(position: Position, name: str, arguments: jsonio.Json, wire: str | None) -> Reply:
    if name not in SPECS:
        raise InvalidRequestError(f"there is no tool {one_line(str(name), 60)!r}; the tools are {', '.join(SPECS)}")
    if name == PIN:
        Pins(position).pin(text_argument(arguments, "note"), by_model=True)
        return Reply("Pinned as your own note.")
    if name == COMPACT:
        return Reply(Pins(position).ask_to_compact(text_argument(arguments, "focus", ""), "model"))
    if name == KEEP:
        topic, quote = (text_argument(arguments, each) for each in ("topic", "quote"))
        return Reply(position.session.profile.keep(position.branch(), topic, quote))
    if name == FORGET:
        topic, ref = (text_argument(arguments, each, "") for each in ("topic", "ref"))
        return Reply(position.session.profile.forget(position.branch(), topic, ref))
    tokens = max(200, min(PAGE_TOKENS, position.room() * _PAGE_SHARE))
    if name == TOOL_SEARCH:
        own, given = _last_tools(position)
        listed = [each for each in given if not own.usual_name(each.name)]
        return Reply(search_tools(listed, text_argument(arguments, "query"), round(tokens * _CHARS_PER_TOKEN)))
    config = position.session.config
    tools = HistoryTools(position.branch(), config.count, tokens, wire, config.embedder, config.timezone)
    return tools.run(name, arguments)
