"""Wraps boto3's bedrock-runtime client. A request is fitted before boto3 signs it."""

import functools
from collections.abc import Iterator
from typing import Any

from backscroll.integrations.sdks.calls import Call, Calls, named_in, without_ours
from backscroll.jsonio import Json
from backscroll.wire import WIRES
from backscroll.wire.transport import Route

_METHODS = ("converse", "converse_stream")


class _Response(dict[str, Any]):
    """A plain dict cannot be referred to weakly, which `conversation_of` needs."""


def recognises(client: Any) -> bool:
    return all(callable(getattr(type(client), name, None)) for name in _METHODS)


def wrapped(client: Any, calls: Calls) -> Any:
    plain = getattr(client, "_backscroll_plain", client)

    def call(method: Any, /, **arguments: Any) -> Any:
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

        reply = (made := Call(calls, arguments, Route("bedrock"), names)).run(send)
        return made.own(_Response(response | {"stream": reply} if "stream" in response else reply))

    def close() -> None:
        calls.close()
        plain.close()

    # boto3 looks up unknown attributes through ones that a half-made copy lacks, so `copy.copy` cannot be used.
    fitted = object.__new__(type(plain))
    fitted_methods = {name: functools.partial(call, getattr(plain, name)) for name in _METHODS}
    vars(fitted).update(vars(plain), _backscroll_plain=plain, close=close, **fitted_methods)
    return fitted


def _events(stream: Any) -> Iterator[Json]:
    try:
        yield from stream
    finally:
        stream.close()
