"""Keeps other sites, other machines and this machine's other users away from the histories."""

import hashlib
import hmac
import re
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from backscroll.errors import SettingsError
from backscroll.serving import HOST, address_of, host_in, is_authorised, is_loopback

STATUS_STREAM = "/events"
# This token opens every history. That of the proxy and of the MCP server opens none by itself, so it may be shorter.
_SHORTEST_TOKEN = 16
_ORIGIN = re.compile(r"https?://" + HOST.pattern)
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


@dataclass(frozen=True)
class Access:
    token: str
    host: str = "127.0.0.1"
    hosts: Sequence[str] = ()  # Further names that the server goes by.
    origins: Sequence[str] = ()  # Pages elsewhere that may read the status stream, and nothing else.

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", self.token):
            raise SettingsError(f"the token must be at least {_SHORTEST_TOKEN} ASCII characters, without spaces")
        if not all(map(_ORIGIN.fullmatch, self.origins)):
            raise SettingsError("--allow-origin takes a scheme, host and port, such as http://localhost:3000")

    def knows(self, header: str) -> bool:
        """A name that we were not given may be a stranger's, pointed at us. An address cannot be."""
        if not (name := host_in(header)):
            return False
        named = name in [each.lower() for each in (self.host, *self.hosts)]
        return named or is_loopback(name) or (not is_loopback(self.host) and address_of(name) is not None)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":  # The server's start and stop. WebSockets are turned off.
            await self._app(scope, receive, send)
            return
        request = Request(scope)
        origin = request.headers.get("origin")
        invited = origin in self._access.origins and scope["path"] == STATUS_STREAM

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                shared = {"access-control-allow-origin": origin or ""} if invited else {}
                MutableHeaders(scope=message).update(_HEADERS | shared)
            await send(message)

        app = self._refusal(request, None if invited else origin) or self._login(request) or self._app
        await app(scope, receive, send_guarded)

    def _refusal(self, request: Request, origin: str | None) -> Response | None:
        host = request.headers.get("host", "")
        if not self._access.knows(host):
            return PlainTextResponse("This Host is not known here. Name it with --allow-host.", 403)
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Requests from another Origin are refused.", 403)
        return None

    def _login(self, request: Request) -> Response | None:
        """A token in the page's address becomes a cookie, so that it does not stay in the address bar."""
        token = self._access.token
        proof = hashlib.sha256(token.encode()).hexdigest()
        cookie = f"backscroll-{(request.scope.get('server') or ('', 0))[1]}"
        in_address = _same(request.query_params.get("token", ""), token)
        if in_address and request.scope["path"] == "/":
            response = RedirectResponse("./", 303)
            response.set_cookie(cookie, proof, httponly=True, samesite="lax")
            return response
        if in_address or is_authorised(request.headers, token):
            return None
        if _same(request.cookies.get(cookie, ""), proof):
            return None
        advice = "Open the address that `backscroll ui` printed, or send the header Authorization: Bearer TOKEN."
        return PlainTextResponse(advice, 401, {"www-authenticate": "Bearer"})


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode("utf-8", "replace"), secret.encode())
