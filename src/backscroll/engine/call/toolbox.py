"""Runs our tools for a model. A tool never raises: a failure is its answer."""

from typing import Any

from backscroll import jsonio
from backscroll.core.text import one_line
from backscroll.core.ways_back import QUERY
from backscroll.engine.state.pins import Pins
from backscroll.engine.state.position import Position
from backscroll.errors import BackscrollError, InvalidRequestError
from backscroll.log.branch import request_of
from backscroll.recall.query import query
from backscroll.recall.read import parts_named
from backscroll.recall.specs import COMPACT, PIN, SPECS, TOOL_SEARCH
from backscroll.recall.tool_search import search_tool_in, search_tools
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
    """An agent may have a `tool_search` of its own, and then answers calls to it itself."""
    return name in SPECS and (name != TOOL_SEARCH or search_tool_in(_last_tools(position)) == name)


def _last_tools(position: Position) -> list[Tool]:
    """All that the caller gave in the last request, including those that were not sent."""
    with position.session.journal.reading() as log:
        request = request_of(log, step) if (step := log.step_at(position.tip(log))) else None
    return tools_in(request.wire, request.fields) if request else []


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
    tokens = max(200, min(PAGE_TOKENS, position.room() * _PAGE_SHARE))
    if name == TOOL_SEARCH:
        listed = [each for each in _last_tools(position) if not each.name.endswith(tuple(SPECS))]
        return Reply(search_tools(listed, text_argument(arguments, "query"), round(tokens * _CHARS_PER_TOKEN)))
    config = position.session.config
    tools = HistoryTools(position.branch(), config.count, tokens, wire, config.embedder)
    if name == QUERY:
        queried = parts_named(*tools.resolve(text_argument(arguments, "ref")))
        return Reply(query(queried, text_argument(arguments, "sql"), tokens, config.count))
    return tools.run(name, arguments)
