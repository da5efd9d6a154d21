"""The routes, and the server that runs them."""

import contextlib
import inspect
import json
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from backscroll import serving
from backscroll.dashboard import feeds, views
from backscroll.dashboard.guard import STATUS_STREAM, Access, Guard
from backscroll.dashboard.reader import Reader
from backscroll.errors import BackscrollError, InvalidRequestError, NotFoundError, SettingsError
from backscroll.jsonio import Json

_STATIC = Path(__file__).with_name("static")
# Not left to `mimetypes`, which on some systems calls a script plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def make_app(reader: Reader, access: Access, stopping: Callable[[], bool] = lambda: False) -> ASGIApp:
    def feed(path: str, start: Callable[[str], feeds.Poll]) -> Route:
        def endpoint(request: Request) -> Response:
            poll = start(request.query_params.get("conversation", ""))
            return StreamingResponse(feeds.stream(poll, stopping), media_type="text/event-stream")

        return Route(path, endpoint)

    def metrics(_: Request) -> Response:
        body, content_type = reader.metrics()
        return Response(body, media_type=content_type)

    routes = [
        *(_page(reader, view) for view in views.PAGES),
        feed("/api/changes", lambda _: feeds.changes(reader)),
        feed(STATUS_STREAM, lambda name: feeds.statuses(reader, name)),
        Route("/metrics", metrics),
        *(_file(path) for path in _STATIC.iterdir() if path.suffix in _TYPES),
    ]
    return Guard(Starlette(routes=routes, exception_handlers={BackscrollError: _failure}), access)


def _page(reader: Reader, view: Callable[..., Json]) -> Route:
    _, *parameters = inspect.signature(view).parameters.values()

    def endpoint(request: Request) -> Response:
        query = request.query_params
        given = {each.name: _value(each, query[each.name]) for each in parameters if each.name in query}
        return _json(view(reader, **given))

    return Route(f"/api/{view.__name__}", endpoint)


def _value(parameter: inspect.Parameter, text: str) -> str | int:
    if parameter.annotation is not int:
        return text
    if not (text.isascii() and text.isdigit() and len(text) < 12):
        raise InvalidRequestError(f"{parameter.name} must be a whole number")
    return int(text)


def _file(path: Path) -> Route:
    address = "/" if path.name == "index.html" else f"/{path.name}"
    return Route(address, lambda _: Response(path.read_bytes(), media_type=_TYPES[path.suffix]))


def _json(value: Json, status: int = 200) -> Response:
    # People read an exact request in the browser, so only what UTF-8 cannot hold is escaped: lone surrogates.
    body = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    return Response(body, status, media_type="application/json")


def _failure(_: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, NotFoundError) else 400 if isinstance(error, InvalidRequestError) else 503
    return _json({"error": str(error)}, status)


class Dashboard:
    """It listens from the moment that it is made. Port 0 takes any free one."""

    def __init__(self, location: str | None, port: int, access: Access) -> None:
        self.reader = Reader(location)
        # A name such as localhost means its IPv4 address, which every client tries.
        family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
        try:
            self._socket = serving.listen(access.host, port, family)
        except SettingsError:
            self.reader.close()
            raise
        self.url = serving.url_of(self._socket, serving.LOOPBACK_OF_WILDCARD.get(access.host, access.host)) + "/"
        app = make_app(self.reader, access, lambda: self._server.should_exit)
        self._server: uvicorn.Server = serving.server_for(app)

    def run(self) -> None:
        with contextlib.closing(self.reader), self._socket, contextlib.suppress(KeyboardInterrupt):
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
