"""The one server that the proxy talks to. Nothing in a request can choose another."""

import functools
import ssl
from collections.abc import AsyncIterator, Collection, Iterable
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
from starlette.requests import Request

from backscroll.errors import SettingsError
from backscroll.jsonio import Json
from backscroll.proxy.callers import CONVERSATION_HEADER, OWNER_HEADER
from backscroll.proxy.errors import RefusedError
from backscroll.wire import route_of
from backscroll.wire.base import Wire

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade", b"expect", b"host"}
_HOP_BY_HOP |= {b"proxy-authorization", b"proxy-authenticate", b"proxy-connection"}
_HOP_BY_HOP |= {CONVERSATION_HEADER.encode(), OWNER_HEADER.encode()}
# A model may think for as long as its client will wait.
_TIMEOUT = httpx2.Timeout(None, connect=30).as_dict()


class Upstream:
    def __init__(self, url: str, *, keeps_paths: bool = False) -> None:
        """With `keeps_paths`, a client's base URL has this one's path, so its requests' paths need no change."""
        self._keeps_paths = keeps_paths
        try:
            self._url = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise SettingsError(f"upstream: {error}") from None
        if self._url.scheme not in ("http", "https") or not self._url.host or (self._url.port or 0) > 65_535:
            raise SettingsError("upstream: expected a URL such as http://127.0.0.1:8080/v1")
        if self._url.userinfo:
            raise SettingsError("upstream: the URL may not hold a credential; each client sends its own")
        if route_of(self._url.path) and not keeps_paths:
            raise SettingsError("upstream: give the base URL, such as http://127.0.0.1:8080/v1, and not one endpoint's")
        self._base = self._url.raw_path.partition(b"?")[0].rstrip(b"/")

    @functools.cached_property
    def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            # Loading the certificates is slow, and plain HTTP needs none.
            verify=self._url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=4),
            # One tenant's cookies are not ours to keep.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
        )

    def url(self, wire: Wire, path: bytes, query: bytes = b"") -> httpx2.URL:
        """Where a client's path and query go."""
        fixed = [pair for pair in self._url.query.split(b"&") if pair not in query.split(b"&")]
        query = b"&".join(filter(None, (*fixed, query)))
        return self._url.copy_with(raw_path=wire.upstream_path(self._base, path) + (b"?" + query if query else b""))

    async def send(
        self, request: Request, headers: Headers, content: bytes | AsyncIterator[bytes] | None, wire: Wire
    ) -> httpx2.Response:
        """The response is open: read it or close it."""
        path = request.scope["raw_path"]
        if not path.startswith(b"/") or ".." in request.scope["path"].replace("\\", "/").split("/"):
            raise RefusedError(400, "the path must stay below the upstream's URL")
        try:
            query = request.scope["query_string"]
            whole = path + b"?" + query if query else path
            url = self._url.copy_with(raw_path=whole) if self._keeps_paths else self.url(wire, path, query)
        except (httpx2.InvalidURL, UnicodeError):
            raise RefusedError(400, "the path is not valid in a URL") from None
        sent = httpx2.Request(request.method, url, headers=headers, content=content, extensions={"timeout": _TIMEOUT})
        return await self._client.send(sent, stream=True)

    async def ask(
        self, url: httpx2.URL, headers: list[tuple[str, str]], body: Json | None, seconds: float
    ) -> httpx2.Response:
        """A request of the proxy's own: a POST if it has a body, and otherwise a GET."""
        raw = [(name.encode(), value.encode("latin-1")) for name, value in headers]
        return await self._client.request("POST" if body else "GET", url, headers=raw, json=body, timeout=seconds)

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.aclose()


def end_to_end(headers: Iterable[tuple[bytes, bytes]], without: Collection[bytes] = ()) -> Headers:
    """The headers that are not about one connection, in their order and with their repeats."""
    lowered = [(name.lower(), value) for name, value in headers]
    named = {each.strip().lower() for name, value in lowered if name == b"connection" for each in value.split(b",")}
    dropped = {*_HOP_BY_HOP, *named, *without}
    return [(name, value) for name, value in lowered if name not in dropped]
