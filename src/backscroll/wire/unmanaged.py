"""Knows the routes on which a history reaches a model without being fitted, so that `wrap` and the proxy can say so."""

import re

_ROUTES = {
    "a batch": re.compile(r"/batches$|:batchGenerateContent$"),
    "a run of a thread": re.compile(r"/threads/(?:[^/]+/)?runs$"),
    "an interaction": re.compile(r"/interactions$"),
    "a text completion": re.compile(r"/v1/complet(?:e|ions)$|^/completions$"),
}


def unmanaged_at(path: str) -> str | None:
    """What a POST to this path is, if it gives a model a history that we cannot fit."""
    return next((name for name, route in _ROUTES.items() if route.search(path.rstrip("/"))), None)
