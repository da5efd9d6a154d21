"""Runs an ASGI application until it is told to stop, and lets calls in progress finish."""

import gc
import hmac
import ipaddress
import signal
import socket
import sys

import uvicorn
from starlette.datastructures import Headers
from starlette.types import ASGIApp

from backscroll.errors import SettingsError

_STOP_SECONDS = 60
# Longer than clients and load balancers keep a connection, so that they are the ones who close it.
_KEEP_ALIVE_SECONDS = 120
_BACKLOG = 2_048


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
    # Streams get their turn sooner while a thread fits a large request.
    sys.setswitchinterval(0.001)
    gc.freeze()  # A full collection stops every stream, so it skips the modules that are loaded by now.
    # uvicorn raises the signal again once it has stopped, and a stop that was asked for is no failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    server.run([listener])
