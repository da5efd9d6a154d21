"""What the proxy, the MCP server and the dashboard share: listening, checking who calls, and running uvicorn."""

import contextlib
import gc
import hmac
import ipaddress
import logging
import re
import signal
import socket
import sys
from collections.abc import Collection
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.types import ASGIApp

from backscroll.errors import SettingsError

_STOP_SECONDS = 60
# Longer than clients and load balancers keep a connection, so that they are the ones who close it.
_KEEP_ALIVE_SECONDS = 120
_BACKLOG = 2_048
_OPEN_FILES = 10_240  # The most that macOS grants.
# A name or an address with an optional port, as in a Host header. An IPv6 address stands in brackets.
HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?")
# A server that listens on every address is reached from its own machine through loopback.
LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(host: str, port: int, family: socket.AddressFamily | None = None) -> socket.socket:
    """Open a listening socket. Port 0 takes any free port. Without `family`, the host's first address decides it."""
    try:
        family = family or socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        bound = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError, TypeError, UnicodeError) as error:
        raise SettingsError(f"cannot listen on {host} port {port}: {error}") from None
    # asyncio turns off the delay of small writes only on a socket that names its protocol.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())


def url_of(listener: socket.socket, host: str | None = None) -> str:
    """The listener's URL, under the name `host` if one is given."""
    address, port = listener.getsockname()[:2]
    host = host or address
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_reached_by(listener: socket.socket, url: str) -> bool:
    """Whether the URL leads to this listener, as far as the URL itself tells. No name is looked up."""
    (host, port), target = listener.getsockname()[:2], urlsplit(url)
    own = {host, LOOPBACK_OF_WILDCARD.get(host)}
    return target.port == port and not own.isdisjoint(
        ("127.0.0.1", "::1") if target.hostname == "localhost" else [target.hostname or ""]
    )


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """The host as an IP address, or None if it is a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    return address.is_loopback if (address := address_of(host)) else host.lower() == "localhost"


def host_in(header: str) -> str:
    """The name or address in a Host header, in lower case and without its port. Empty if the header is malformed."""
    match = HOST.fullmatch(header.lower())
    return (match[1] or match[2]) if match else ""


def foreign(headers: Headers, hosts: Collection[str] | None) -> tuple[int, str] | None:
    """The status and the reason for refusing a request that a web page of another site may have made, or None.

    Such a page can post to loopback, and can read the answers too once its own name points there. `hosts` are the
    names that the server goes by besides loopback's. None is for a server beyond loopback, whose names are not known.
    """
    if hosts is None:
        return None

    def is_ours(header: str) -> bool:
        return is_loopback(name := host_in(header)) or name in map(host_in, hosts)

    if not is_ours(headers.get("host", "")):
        return 421, "this Host is not known here; name it with --allow-host"
    if not all(is_ours(origin.partition("://")[2]) for origin in headers.getlist("origin")):
        return 403, "this Origin is another site; name its host with --allow-host"
    return None


def own_names(listener: socket.socket, allowed: Collection[str]) -> Collection[str] | None:
    """The `hosts` that `foreign` takes, from the names that the user allowed."""
    if not all(map(host_in, allowed)):
        raise SettingsError("--allow-host takes a name without a scheme, such as proxy.example.com")
    return allowed if allowed or is_loopback(listener.getsockname()[0]) else None


def is_authorised(headers: Headers, token: str | None) -> bool:
    """Whether a request carries the bearer token. If no token is set, every request is authorised."""
    if not token:
        return True
    scheme, _, given = headers.get("authorization", "").partition(" ")
    # Starlette decodes headers as Latin-1, so encoding them that way gives back the bytes that the client sent.
    is_same = hmac.compare_digest(given.encode("latin-1"), token.encode("utf-8", "surrogateescape"))
    return is_same and scheme.lower() == "bearer"


def server_for(app: ASGIApp, patience: int = _STOP_SECONDS) -> uvicorn.Server:
    """A server that adds no header and logs no request, since a URL may hold a credential or a search.

    When it stops, the calls in progress have `patience` seconds to end.
    """
    config = uvicorn.Config(
        app,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=patience,
    )
    return uvicorn.Server(config)


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve as the process's whole job until a signal comes, and then let the calls in progress finish."""
    server = server_for(app)
    _allow_many_connections()
    prepare_process()
    # uvicorn raises the signal again once it has stopped, and a stop that was asked for is no failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    server.run([listener])


def prepare_process() -> None:
    """Tune a process that does little else than serve."""
    # A reply is left unfinished on purpose when its upstream breaks off, which has its own warning.
    logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing response" not in str(record.msg))
    # Streams get their turn sooner while a thread fits a large request.
    sys.setswitchinterval(0.001)
    gc.freeze()  # A full collection stops every stream, so it skips the modules that are loaded by now.


def _allow_many_connections() -> None:
    """Each stream takes two files, and a shell may allow as few as 256 until asked for more."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
