"""Which requests hold a history."""

from typing import NamedTuple


class Route(NamedTuple):
    wire: str
    counts: bool = False


ROUTES = {
    "/chat/completions": Route("chat"),
    "/responses": Route("responses"),
    "/responses/compact": Route("responses"),
    "/responses/input_tokens": Route("responses", counts=True),
    "/messages": Route("anthropic"),
    "/messages/count_tokens": Route("anthropic", counts=True),
}


def route_of(path: str) -> Route | None:
    """By the path's end, since clients put deployments, gateways' names and spare slashes before it."""
    path = "".join(f"/{part}" for part in path.split("/") if part)
    for ending, route in ROUTES.items():
        # Other APIs have messages too, such as /v1/threads/ID/messages.
        if path == ending or path.endswith(f"/v1{ending}" if route.wire == "anthropic" else ending):
            return route
    return None
