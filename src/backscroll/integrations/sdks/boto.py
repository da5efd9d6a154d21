"""Wraps boto3's bedrock-runtime client. A request is fitted before boto3 signs it."""

from collections.abc import Iterator
from typing import Any

from backscroll.integrations.sdks.calls import Calls, named_in, without_ours
from backscroll.jsonio import Json
from backscroll.wire import WIRES
from backscroll.wire.transport import Route


class _Response(dict[str, Any]):
    """A plain dict cannot be referred to weakly, which `conversation_of` needs."""


def recognises(client: Any) -> bool:
    return all(callable(getattr(type(client), name, None)) for name in ("converse", "converse_stream"))


def wrapped(client: Any, calls: Calls) -> Any:
    plain = getattr(client, "_backscroll_plain", client)

    def call(method: Any, arguments: Json) -> Json:
        # boto3 takes no extra headers, so the conversation and its owner are named in the request's metadata.
        if names := named_in(metadata := arguments.get("requestMetadata")):
            del arguments["requestMetadata"]
            arguments |= {"requestMetadata": others} if (others := without_ours(metadata)) else {}
        if WIRES["bedrock"].has_no_history(arguments):
            return _Response(method(**arguments))
        response = _Response()

        def send(body: Json) -> Any:
            response.update(whole := method(**body))
            return _events(whole["stream"]) if "stream" in whole else whole

        origin, reply = calls.make(arguments, calls.hints(Route("bedrock")), names, send)
        fitted: Json = origin.of(_Response(response | {"stream": reply} if "stream" in response else reply))
        return fitted

    def converse(**arguments: Any) -> Json:
        return call(plain.converse, arguments)

    def converse_stream(**arguments: Any) -> Json:
        return call(plain.converse_stream, arguments)

    def close() -> None:
        calls.close()
        plain.close()

    # boto3 looks up unknown attributes through ones that a half-made copy lacks, so `copy.copy` cannot be used.
    fitted = object.__new__(type(plain))
    vars(fitted).update(
        vars(plain), _backscroll_plain=plain, converse=converse, converse_stream=converse_stream, close=close
    )
    return fitted


def _events(stream: Any) -> Iterator[Json]:
    try:
        yield from stream
    finally:
        stream.close()
