"""The history and memory tools over MCP, for agents behind the proxy. A handle opens what its conversation may see."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, cast

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from backscroll.core.tools.specs import LOOKUPS, MEMORY_TOOLS, QUERY, SPECS
from backscroll.engine import Engine
from backscroll.errors import BackscrollError, InvalidRequestError, NotFoundError
from backscroll.jsonio import Json
from backscroll.proxy.callers import OUR_HEADERS
from backscroll.serving import foreign, is_authorised

_TOOLS = (*LOOKUPS, QUERY, *MEMORY_TOOLS)
_HANDLE = {"type": "string", "description": "The handle from this conversation's notice, profile or placeholders."}


def history_server(engine: Engine) -> Server[Any]:
    """An MCP server with the history tools. It works with both 1.x and 2.x of the `mcp` package.

    Those name the fields of their types differently in Python, so results are built from the protocol's own keys.
    """

    async def list_tools() -> types.ListToolsResult:
        # A client asks before it has a conversation, so all we can tell is whether the store has owners.
        has_owners = any(each.owner for each in await asyncio.to_thread(engine.store.conversations))
        tools = [_tool(name) for name in _TOOLS if has_owners or name not in MEMORY_TOOLS]
        return types.ListToolsResult.model_validate({"tools": tools})

    async def call_tool(params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text = await asyncio.to_thread(_run, engine, params.name, dict(params.arguments or {}))
        except BackscrollError as error:
            text = f"Error: {error}"
        result = {"content": [{"type": "text", "text": text}], "isError": text.startswith("Error: ")}
        return types.CallToolResult.model_validate(result)

    if not version("mcp").startswith("1."):
        return Server(
            "backscroll",
            version=version("backscroll"),
            on_list_tools=lambda *_: list_tools(),
            on_call_tool=lambda _, params: call_tool(params),
        )

    # In 1.x a handler is looked up by the type of the request, and its result goes in an envelope.
    server: Any = Server("backscroll", version=version("backscroll"))
    envelope: Any = types.ServerResult

    async def on_list(_: Any) -> Any:
        return envelope(await list_tools())

    async def on_call(request: Any) -> Any:
        return envelope(await call_tool(request.params))

    server.request_handlers |= {types.ListToolsRequest: on_list, types.CallToolRequest: on_call}
    return cast("Server[Any]", server)


async def over_stdio(engine: Engine) -> None:
    server = history_server(engine)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def over_http(engine: Engine, token: str | None, hosts: Collection[str] | None = ()) -> ASGIApp:
    """Serve at /mcp. It keeps no sessions, so any of several servers on one store can answer."""
    manager = StreamableHTTPSessionManager(history_server(engine), json_response=True, stateless=True)
    endpoint = _Guarded(manager.handle_request, token, hosts)
    return Starlette(routes=[Route("/mcp", endpoint)], lifespan=lambda _: manager.run())


@dataclass(frozen=True)
class _Guarded:
    """Checks the token, and that the request does not come from a web page of another site."""

    app: ASGIApp
    token: str | None
    hosts: Collection[str] | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(Headers(scope=scope)) or self.app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        if not is_authorised(headers, self.token):
            return JSONResponse({"error": "a bearer token is needed"}, 401, {"www-authenticate": "Bearer"})
        if refusal := foreign(headers, self.hosts):
            return JSONResponse({"error": refusal[1]}, refusal[0])
        if ours := next((name for name in headers if name.startswith(OUR_HEADERS)), None):
            return JSONResponse({"error": f"leave out {ours}: the handle names the conversation and its owner"}, 400)
        return None


def _tool(name: str) -> Json:
    description, schema = SPECS[name]
    needs_handle = {
        "properties": {"handle": _HANDLE, **schema["properties"]},
        "required": ["handle", *schema["required"]],
    }
    # Clients run a read-only tool without asking the user.
    annotations = {"readOnlyHint": name not in MEMORY_TOOLS, "destructiveHint": False, "openWorldHint": False}
    return {"name": name, "description": description, "inputSchema": schema | needs_handle, "annotations": annotations}


def _run(engine: Engine, name: str, arguments: Json) -> str:
    if name not in _TOOLS:
        raise InvalidRequestError(f"there is no such tool; the tools are {', '.join(_TOOLS)}")
    handle = arguments.pop("handle", None)
    chat = engine.by_handle(handle.strip()) if isinstance(handle, str) else None
    if chat is None:
        raise NotFoundError(
            "no conversation has this handle. Copy it from the notice or from a placeholder; "
            "if there is neither, nothing has left the context yet. If it is exact, tell the user that "
            "`backscroll mcp` needs the same --store as the proxy, or that the conversation was deleted"
        )
    return chat.run_tool(name, arguments)
