"""Spans as the real OpenTelemetry SDK exports them."""

import asyncio
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from backscroll import CannotFitError
from kit import histories as h
from kit.histories import Agent


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)  # The real one can be set only once.
    return exporter.get_finished_spans


def test_spans_follow_the_conventions_and_hold_no_text(open_chat, events, spans):
    agent = Agent(open_chat(), "anthropic", task="private words", system="private rules")
    agent.work(18).work(2, "private" + h.filler(90_000), {"path": "private.py"}, "private_tool")
    agent.chat.compact("private focus")
    with trace.get_tracer("agent").start_as_current_span("task") as task:
        asyncio.run(agent.chat.acall(agent.provider, agent.request))
    fit, call, _ = spans()[-3:]
    assert (fit.name, call.name, call.kind) == ("fit_context scripted", "chat scripted", trace.SpanKind.CLIENT)
    assert fit.parent.span_id == call.parent.span_id == task.get_span_context().span_id
    assert fit.attributes["backscroll.compaction.tokens_after"] == events.of("compaction.after")[0]["tokens_after"]
    assert [event.attributes["backscroll.alert"] for event in fit.events] == ["repeated_call"]
    assert call.attributes["gen_ai.usage.input_tokens"] == agent.provider.sizes[-1]
    assert call.attributes["gen_ai.usage.cache_read.input_tokens"] == events.of("usage")[-1]["cached_tokens"]
    assert (call.attributes["gen_ai.provider.name"], call.attributes["gen_ai.conversation.id"]) == ("anthropic", "test")
    compacted = "gen_ai.conversation.compacted"  # It is in the conventions, but not yet in their Python package.
    assert (call.attributes[compacted], compacted in spans()[1].attributes) == (True, False)
    assert all(name in (compacted, *vars(gen_ai_attributes).values()) for name in call.attributes)
    assert not any("private" in span.to_json() for span in spans())


def test_failures_are_marked_by_their_class_alone(open_chat, spans):
    agent = Agent(open_chat()).work(15)
    agent.provider.window = 6_000
    agent.send()
    with pytest.raises(CannotFitError):
        Agent(open_chat(), system=h.filler(200_000)).send()
    failed = [span for span in spans() if not span.status.is_ok]
    assert [span.attributes["error.type"] for span in failed] == ["ProviderError", "CannotFitError"]
    assert not any(span.events or span.status.description for span in failed)


def test_a_stream_ends_its_span_when_its_usage_arrives(open_chat, spans):
    chunks = [{"choices": []}, {"usage": {"prompt_tokens": 30, "completion_tokens": 2}}]
    stream = open_chat().call(lambda _: iter(chunks), h.request("chat", [h.user("Go.")]))
    assert len(spans()) == 1
    assert list(stream) == chunks
    assert spans()[1].attributes["gen_ai.usage.output_tokens"] == 2


@pytest.mark.slow
def test_an_untraced_step_imports_no_exporter():
    code = """import sys, backscroll
backscroll.Conversation(store=":memory:", window=9000).prepare({"messages": [{"role": "user", "content": "Go."}]})
print({"opentelemetry", "prometheus_client", "starlette"} & sys.modules.keys())"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
