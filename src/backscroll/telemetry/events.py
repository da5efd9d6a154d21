"""Delivers events, which are plain dicts with a `type`. docs/events.md lists them."""

import logging
from collections.abc import Callable, Iterable

from backscroll.jsonio import Json

Listener = Callable[[Json], object]
logger = logging.getLogger("backscroll")


def deliver(listeners: Iterable[Listener], event: Json) -> None:
    if event.get("level") == "warning":
        # One process may serve many conversations, and its log may be all that anyone reads.
        where = f"(conversation {event['conversation']!r})" if event.get("conversation") else None
        logger.warning("%s: %s", event["type"], " ".join(filter(None, (event["message"], event.get("advice"), where))))
    for listener in listeners:
        try:
            listener(dict(event))
        except Exception:  # Watching a run must never stop it.
            logger.exception("an event listener failed on %s", event["type"])


def warning(kind: str, message: str, **details: object) -> Json:
    return {"type": kind, "level": "warning", "message": message, **details}
