import contextlib

import pytest

from backscroll.proxy.app import Proxy
from kit.server import Server
from proxy import rig


@pytest.fixture
def stack():
    with contextlib.ExitStack() as entered:
        yield entered


@pytest.fixture
def provider(stack):
    """The strict provider, with a window of 16,000."""
    return stack.enter_context(Server())


@pytest.fixture
def upstream(stack):
    return stack.enter_context(rig.Upstream())


@pytest.fixture
def serve(stack, store, events):
    """Starts a proxy before a server, and gives a client of it that has the proxy as `app`."""

    def serve_(server, path="/v1", options=None, **arguments):
        given = {"store": store, "window": 16_000, "on_event": events.append} | (options or {})
        app = Proxy(server.url + path, given, **arguments)
        url = stack.enter_context(rig.running(app))
        headers = {"authorization": "Bearer sk-test-key"}
        client = stack.enter_context(rig.client(url, headers=headers))
        client.app = app
        return client

    return serve_
