"""A scripted model behind `wrap` or the proxy."""

import contextlib

import pytest

import backscroll
from backscroll.proxy.app import Proxy
from kit import models
from proxy import rig

WINDOW = 7_000
SEARCH = ("s1", "history_search", {"query": "vault_pin"})
streaming = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
doors = pytest.mark.parametrize("door", ["wrap", "proxy"])


@contextlib.contextmanager
def connecting(store, events, usual_recall):
    """Its function gives a provider and a maker of clients. Each has its own engine, as another process would."""
    with contextlib.ExitStack() as stack:

        def connect_(wire, door="wrap", recall=usual_recall, **more):
            server = stack.enter_context(models.serving(wire, WINDOW))
            options = {"store": store, "window": WINDOW, "on_event": events.append} | more

            def client():
                if door == "wrap":
                    return backscroll.wrap(models.client_for(wire, server.url), recall=recall, **options)
                url = stack.enter_context(rig.running(Proxy(server.url, options, recall=recall)))
                return models.with_bearer_key(url) if wire == "bedrock" else models.client_for(wire, url)

            client.url = server.url
            return server.providers[wire], client

        yield connect_


def scripted(provider, *turns):
    replies = iter(turns)
    provider.script = lambda _: next(replies)
