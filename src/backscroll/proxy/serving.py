"""Runs an ASGI application until it is told to stop, and lets calls in progress finish."""

import contextlib
import gc
import hmac
import ipaddress
import logging
import signal
import socket
import sys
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


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        bound = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError, UnicodeError) as error:
        raise SettingsError(f"cannot listen on {host} port {port}: {error}") from None
    # asyncio turns off the delay of small writes only on a socket that names its protocol.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def is_reached_by(listener: socket.socket, url: str) -> bool:
    """As far as the URL itself tells. No name is looked up."""
    (host, port), target = listener.getsockname()[:2], urlsplit(url)
    own = {host, {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host)}
    return target.port == port and not own.isdisjoint(
        ("127.0.0.1", "::1") if target.hostname == "localhost" else [target.hostname or ""]
    )


def is_authorised(headers: Headers, token: str | None) -> bool:
    given = headers.get("authorization", "").encode("latin-1")
    return not token or hmac.compare_digest(given, f"Bearer {token}".encode())


def server_for(app: ASGIApp) -> uvicorn.Server:
    """It adds no header and logs no request, since a URL may hold a credential."""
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
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    return uvicorn.Server(config)


def run(app: ASGIApp, listener: socket.socket) -> None:
    server = server_for(app)
    _allow_many_connections()
    # A reply is left unfinished on purpose when its upstream breaks off, which has its own warning.
    logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing response" not in str(record.msg))
    # Streams get their turn sooner while a thread fits a large request.
    sys.setswitchinterval(0.001)
    gc.freeze()  # A full collection stops every stream, so it skips the modules that are loaded by now.
    # uvicorn raises the signal again once it has stopped, and a stop that was asked for is no failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    server.run([listener])


def _allow_many_connections() -> None:
    """Each stream takes two files, and a shell may allow as few as 256 until asked for more."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
