"""Writes the files in this folder: the spans that real instrumentation makes of one small run against a mock.

    pip install openai anthropic httpx 'pydantic-ai-slim[openai]' opentelemetry-exporter-otlp-json-file \\
        opentelemetry-instrumentation-openai-v2 opentelemetry-instrumentation-openai \\
        opentelemetry-instrumentation-anthropic
    python record.py openai-v2      # or openai-v2-no-content, openllmetry-openai, openllmetry-anthropic, pydantic-ai

Each instrumentation patches its SDK for good, so each needs a process of its own.
"""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

SYSTEM, TASK = "You run the returns desk.", "Refund the café's order."
CALLS = [("find_order", {"key": "café"}), ("refund", {"key": "order_4471"})]
RESULTS = {"find_order": "Found order_4471.", "refund": "Refunded."}
SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}}


class Mock(BaseHTTPRequestHandler):
    """Makes two calls and then answers. It reports 1,000 more input tokens each time, with the rest from its cache."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        name, arguments = CALLS[turn] if turn < len(CALLS) else (None, None)
        if self.path.endswith("/messages"):
            call = {"type": "tool_use", "id": f"c{turn}", "name": name, "input": arguments}
            usage = {"input_tokens": 1_000, "cache_read_input_tokens": turn * 1_000, "output_tokens": 20}
            reply = {"type": "message", "role": "assistant", "stop_reason": "tool_use" if name else "end_turn"}
            reply["content"] = [call if name else {"type": "text", "text": "Done."}]
        else:
            call = {
                "id": f"c{turn}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            usage = {"prompt_tokens": (turn + 1) * 1_000, "completion_tokens": 20, "total_tokens": turn * 1_000 + 1_020}
            usage["prompt_tokens_details"] = {"cached_tokens": turn * 1_000}
            message = {"role": "assistant", **({"tool_calls": [call]} if name else {"content": "Done."})}
            choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if name else "stop"}
            reply = {"object": "chat.completion", "created": 1, "choices": [choice]}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply | {"id": f"r{turn}", "model": body["model"], "usage": usage}).encode())

    def log_message(self, *_):
        pass


def with_openai(url):
    import openai

    client = openai.OpenAI(api_key="none", base_url=url)
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in RESULTS]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    while True:
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=tools).choices[0].message
        if not reply.tool_calls:
            return
        (call,) = reply.tool_calls
        result = {"role": "tool", "tool_call_id": call.id, "content": RESULTS[call.function.name]}
        messages += [reply.model_dump(exclude_none=True), result]


def with_anthropic(url):
    import anthropic

    client, messages = anthropic.Anthropic(api_key="none", base_url=url), [{"role": "user", "content": TASK}]
    tools = [{"name": name, "input_schema": SCHEMA} for name in RESULTS]
    while True:
        reply = client.messages.create(
            model="claude-haiku-4-5", max_tokens=500, system=SYSTEM, messages=messages, tools=tools
        )
        if (call := reply.content[0]).type != "tool_use":
            return
        result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULTS[call.name]}
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]


def with_pydantic_ai(url):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    Agent.instrument_all()
    tools = [Tool.from_schema(lambda key, text=text: text, name, name, SCHEMA) for name, text in RESULTS.items()]
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="none"))
    Agent(model, instructions=SYSTEM, tools=tools).run_sync(TASK)


def main(kind):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    if kind == "openai-v2":
        os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    server = HTTPServer(("127.0.0.1", 0), Mock)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    provider, out = TracerProvider(resource=Resource({})), Path(__file__).with_name(f"{kind}.json").open("w")
    # One file is as the SDK prints spans, and the others are OTLP, as a collector's file exporter writes it too.
    exporter = ConsoleSpanExporter(out=out) if kind == "openllmetry-openai" else FileSpanExporter(stream=out)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    if kind.startswith("openai-v2"):
        from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

        OpenAIInstrumentor().instrument()
    elif kind == "openllmetry-openai":
        from opentelemetry.instrumentation.openai import OpenAIInstrumentor

        OpenAIInstrumentor().instrument()
    elif kind == "openllmetry-anthropic":
        from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

        AnthropicInstrumentor().instrument()
    run = {"openllmetry-anthropic": with_anthropic, "pydantic-ai": with_pydantic_ai}.get(kind, with_openai)
    run(f"http://127.0.0.1:{server.server_port}")
    provider.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
