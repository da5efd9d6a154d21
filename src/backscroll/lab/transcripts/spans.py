"""OpenTelemetry spans in the GenAI conventions, as OTLP JSON or as the SDK's console exporter prints them.

The span of a model call holds its whole request. So a call belongs to the run whose history it continues, whatever
trace it is in, and a sub-agent or an agent's own compaction starts a new run.
"""

import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from backscroll import jsonio
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.lab.transcripts.chat_history import ChatHistory, inner, objects
from backscroll.lab.transcripts.transcript import Transcript
from backscroll.wire.usage import Usage

KIND = "OpenTelemetry spans"
_OPERATIONS = ("chat", "generate_content", "text_completion")
_INPUT, _CACHED = "gen_ai.input.messages", "gen_ai.usage.cache_read.input_tokens"
_NO_CONTENT = (
    f"no span of a model call has the attribute {_INPUT}. Most instrumentation records messages only if asked, as with "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only"
)


class _Span(NamedTuple):
    start: str
    end: str
    attributes: Json


class _Call(NamedTuple):
    attributes: Json
    length: int  # How many messages its request had, beside system messages.


def recognises(rows: list[Json]) -> bool:
    return any("resourceSpans" in row or ("span_id" in inner(row, "context") and "attributes" in row) for row in rows)


def transcripts(name: str, rows: list[Json]) -> list[Transcript]:
    answered = _answered_calls(rows)
    if not (calls := [each for each in answered if each.get(_INPUT)]):
        raise InvalidRequestError(_NO_CONTENT)
    runs: list[list[_Call]] = []
    ends: dict[int, list[_Call]] = {}  # Each run, by the hash of its latest history.
    for attributes in calls:
        # System prompts often change from one call to the next, so they do not tell runs apart.
        said = [jsonio.to_text(each) for each in _history(attributes).messages if each["role"] != "system"]
        starts = itertools.accumulate(said, lambda before, text: hash((before, text)), initial=0)
        *earlier, whole = starts
        if (run := next((ends.pop(start) for start in reversed(earlier) if start in ends), None)) is None:
            runs.append(run := [])
        run.append(_Call(attributes, len(said)))
        ends[whole] = run
    names = [name] if len(runs) == 1 else [f"{name}#{number}" for number in range(1, len(runs) + 1)]
    found = list(map(_transcript, names, runs))
    if missing := len(answered) - len(calls):
        found[-1].notes.append(f"{missing:,} model calls were left out, because their spans hold no messages")
    return found


def _answered_calls(rows: list[Json]) -> list[Json]:
    """The attributes of each model call that did not fail, in the order in which they began."""
    calls: list[Json] = []
    latest: dict[str, tuple[str, Json]] = {}  # By a response's id: when its call ended, and its attributes.
    for start, end, attributes in sorted(_spans(rows), key=lambda span: span.start):
        if attributes.get("gen_ai.operation.name") not in _OPERATIONS or "error.type" in attributes:
            continue
        response = str(attributes.get("gen_ai.response.id") or "")
        if response in latest and start <= latest[response][0]:  # A framework and its SDK both traced this call.
            outer = latest[response][1]
            outer.update(attributes | outer)
        else:
            calls.append(attributes)
            latest |= {response: (end, attributes)} if response else {}
    return calls


def _spans(rows: list[Json]) -> Iterator[_Span]:
    for row in rows:
        yield _Span(str(row.get("start_time")), str(row.get("end_time")), inner(row, "attributes"))
        for scope in (each for it in objects(row.get("resourceSpans")) for each in objects(it.get("scopeSpans"))):
            if inner(scope, "scope").get("name") != "backscroll":  # Our own spans repeat the SDK's, without text.
                for span in objects(scope.get("spans")):
                    start, end = (str(span.get(f"{each}TimeUnixNano")).zfill(20) for each in ("start", "end"))
                    yield _Span(start, end, _decoded({"kvlistValue": {"values": span.get("attributes")}}))


def _decoded(value: Json) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    if "kvlistValue" in value:
        pairs = objects(inner(value, "kvlistValue").get("values"))
        return {str(pair.get("key")): _decoded(inner(pair, "value")) for pair in pairs}
    if "arrayValue" in value:
        return list(map(_decoded, objects(inner(value, "arrayValue").get("values"))))
    return next(iter(value.values()), None)


def _listed(attributes: Json, key: str) -> list[Json]:
    """Where an SDK has no structured attributes, the conventions put JSON in a string."""
    value = attributes.get(key)
    try:
        return objects(json.loads(value) if value and isinstance(value, str) else value)
    except ValueError:
        raise InvalidRequestError(f"a span's {key} is not JSON; a limit on its length may have cut it") from None


def _history(attributes: Json, *, with_reply: bool = False) -> ChatHistory:
    history = ChatHistory()
    history.say("system", _texts(_listed(attributes, "gen_ai.system_instructions")))
    reply = _listed(attributes, "gen_ai.output.messages")[:1] if with_reply else []
    for message in _listed(attributes, _INPUT) + reply:
        role, parts = message.get("role"), objects(message.get("parts"))
        for part in parts:
            if part.get("type") == "tool_call_response":
                result = part.get("response", part.get("result"))  # Pydantic AI calls it "result".
                history.result(part.get("id"), result if isinstance(result, str) else jsonio.to_text(result))
        if role in ("assistant", "model"):
            made = [part for part in parts if part.get("type") == "tool_call"]
            history.reply(_texts(parts), [(part.get("id"), part.get("name"), part.get("arguments")) for part in made])
        else:
            history.say("system" if role in ("system", "developer") else "user", _texts(parts))
    return history


def _texts(parts: list[Json]) -> list[Any]:
    return [part.get("content") for part in parts if part.get("type") == "text"]


def _transcript(name: str, run: list[_Call]) -> Transcript:
    last = run[-1].attributes
    history = _history(last, with_reply=True)
    history.model = str(last.get("gen_ai.request.model") or last.get("gen_ai.response.model") or "")
    for tool in (inner(each, "function") or each for each in _listed(last, "gen_ai.tool.definitions")):
        schema = tool.get("parameters") or tool.get("input_schema") or {}
        function = {"name": tool.get("name"), "description": tool.get("description") or "", "parameters": schema}
        history.tools.append({"type": "function", "function": function})
    transcript = Transcript.of(name, KIND, history.request(), "chat")
    ends = [0, *(at for at, each in enumerate(history.messages, 1) if each["role"] != "system")]
    knows_cache, before = any(_CACHED in call.attributes for call in run), 0
    for attributes, length in run:
        names = ("input_tokens", "cache_read.input_tokens", "cache_creation.input_tokens", "output_tokens")
        size, cached, written, output = (_count(attributes.get(f"gen_ai.usage.{each}")) for each in names)
        if cached + written > size:  # Older instrumentation passes on Anthropic's figure, which leaves these out.
            size += cached + written
        usage = Usage(size, cached if knows_cache else min(before, size), written, output)
        transcript.recorded.append((ends[length], usage if size else None))
        before = size
    if before and not knows_cache:
        transcript.notes.append("its spans do not say how much was cached, so a working cache is assumed")
    return transcript


def _count(value: Any) -> int:
    """OTLP writes integers as strings."""
    return int(value) if str(value).isdecimal() and len(str(value)) < 10 else 0
