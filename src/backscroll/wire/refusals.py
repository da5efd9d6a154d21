"""Reads a provider's error, in whatever shape an SDK or a stream gives it."""

from typing import Any

from backscroll.wire.blocks import field_of
from backscroll.wire.usage import is_empty_overflow
from backscroll.wire.wordings import Refusal, is_throttling, over_a_minute, refusal_in, states_overflow

__all__ = ["Refusal", "StreamRefusedError", "classify", "error_in", "rejection_status", "status_of", "words_of"]
# The statuses with which a server refuses a request for what it holds.
_REJECTIONS = (400, 413, 422)


class StreamRefusedError(Exception):
    """An error event that opened a stream, raised so that it takes the same path as an HTTP error."""

    def __init__(self, event: Any) -> None:
        self.body = event
        super().__init__(str(event)[:2000])


def classify(error: Any, sent: int = 0) -> Refusal | None:
    """What an error says was too much, if its words are certain.

    `error` is an SDK's exception, an HTTP error or response, an error body, or an error event. `sent` is
    the size of the request in tokens, for the rate limits that name only their limit.
    """
    status, words = status_of(error), words_of(error)
    text = f"{type(error).__name__}\n{words}"
    if status in (401, 402, 403):
        return None
    if status == 429 or is_throttling(text):
        return over_a_minute(text, sent) or states_overflow(words)
    return refusal_in(text)


def error_in(event: Any) -> Any:
    """The error that a response or an event carries although its status was 200."""
    if field_of(event, "type") == "error":
        return event
    if is_empty_overflow(event):
        return {"message": "the model's context window was exceeded, so it wrote nothing"}
    return field_of(event, "error") or field_of(field_of(event, "response"), "error")


def rejection_status(error: Any) -> int | None:
    """The status of an error that blames the request itself, for whatever reason. None for any other error."""
    status = status_of(error)
    return status if status in _REJECTIONS and not is_throttling(words_of(error)) else None


def status_of(error: Any) -> int | None:
    """Each SDK has its own place for the status, and an error inside a stream has only a code or a type."""
    for each in (error, getattr(error, "__cause__", None)):  # Frameworks raise errors of their own from the SDK's.
        response, body = field_of(each, "response"), field_of(each, "body") or each
        inner = field_of(body, "error") or field_of(response, "Error") or body
        for holder in (each, response, field_of(response, "ResponseMetadata"), inner):
            for name in ("status_code", "HTTPStatusCode", "status", "code"):
                if type(status := field_of(holder, name)) is int and 400 <= status < 600:
                    return status
        kind = str(field_of(inner, "type") or field_of(inner, "Code")).lower()
        if kind in ("invalid_request_error", "validationexception") or field_of(inner, "validationException"):
            return 400
    return None


def words_of(error: Any) -> str:
    """All that an error says, with the body of its response."""
    pieces = [str(error), str(field_of(error, "body") or "")]
    for response in (error, field_of(error, "response")):
        try:
            pieces.append(str(getattr(response, "text", "")))
        except RuntimeError:  # An HTTP client's response that was streamed and not read.
            continue
    return "\n".join(piece[:20_000] for piece in pieces)
