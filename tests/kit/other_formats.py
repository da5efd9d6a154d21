"""Gemini, Bedrock and Ollama for the tests, apart from the product.

A test writes its history as Chat Completions and `translated` puts it into one of these formats. `OtherProvider` checks
a request by that format's own rules, and leaves counting, caching and the script to the Chat Completions provider.
"""

import json
import struct
import zlib
from http.server import BaseHTTPRequestHandler
from itertools import pairwise

from kit import rules
from kit.provider import Provider, ProviderError
from kit.server import Server

OTHER_WIRES = ("gemini", "bedrock", "ollama")
MODELS = {"gemini": "gemini-3-pro", "bedrock": "us.meta.llama4-scout-v1:0", "ollama": "qwen3"}
PICTURE = {"type": "image_url", "image_url": {"url": "picture"}}


def items_key(wire):
    return "contents" if wire == "gemini" else "messages"


def translated(wire, request):
    """A Chat Completions request in another format. Its tools must be in that format already."""
    (system, *messages), allowance, tools = request["messages"], request["max_tokens"], request.get("tools")
    items = translated_items(wire, messages)
    if wire == "ollama":
        body = {"model": MODELS[wire], "messages": [system, *items], "options": {"num_predict": allowance}}
    elif wire == "gemini":
        body = {"model": MODELS[wire], "systemInstruction": {"parts": [{"text": system["content"]}]}, "contents": items}
        body["generationConfig"] = {"maxOutputTokens": allowance}
    else:
        body = {"modelId": MODELS[wire], "system": [{"text": system["content"]}], "messages": items}
        body["inferenceConfig"] = {"maxTokens": allowance}
    return body | ({} if not tools else {"toolConfig": {"tools": tools}} if wire == "bedrock" else {"tools": tools})


def translated_items(wire, messages):
    items, names, key = [], {}, "parts" if wire == "gemini" else "content"
    for before, message in pairwise([{}, *messages]):
        calls = [
            (c["id"], c["function"]["name"], json.loads(c["function"]["arguments"]))
            for c in message.get("tool_calls") or []
        ]
        names = {id: name for id, name, _ in calls} or names
        text = "\n".join(block["text"] for block in rules.blocks(message) if block["type"] == "text")
        images = [b["image_url"]["url"].partition(",")[2] for b in rules.blocks(message) if b["type"] == "image_url"]
        result = (id := message.get("tool_call_id")) and (id, names.get(id, "unknown"))
        item = {"gemini": _gemini, "bedrock": _bedrock, "ollama": _ollama}[wire](
            message["role"], text, images, calls, result
        )
        if wire != "ollama" and message["role"] == before.get("role") == "tool":
            items[-1][key] += item[key]
        else:
            items.append(item)
    return items


def _gemini(role, text, images, calls, result):
    if result:
        return {"role": "user", "parts": [{"functionResponse": {"name": result[1], "response": {"output": text}}}]}
    parts = [{"text": text}] * bool(text) + [{"inlineData": {"mimeType": "image/png", "data": data}} for data in images]
    made = [{"functionCall": {"name": name, "args": given}} for _, name, given in calls]
    made[:1] = [call | {"thoughtSignature": "c2lnbmVk"} for call in made[:1]]
    return {"role": "model" if role == "assistant" else role, "parts": parts + made}


def _bedrock(role, text, images, calls, result):
    if result:
        return {"role": "user", "content": [{"toolResult": {"toolUseId": result[0], "content": [{"text": text}]}}]}
    blocks = [{"text": text}] * bool(text) + [
        {"image": {"format": "png", "source": {"bytes": data}}} for data in images
    ]
    made = [{"toolUse": {"toolUseId": id, "name": name, "input": given}} for id, name, given in calls]
    return {"role": role, "content": blocks + made}


def _ollama(role, text, images, calls, result):
    made = [{"function": {"name": name, "arguments": given}} for _, name, given in calls]
    more = {"images": images, "tool_calls": made, "tool_name": result and result[1]}
    return {"role": role, "content": text} | {key: value for key, value in more.items() if value}


def fault(wire, body):
    """Why the provider would refuse a request, beyond the pairing of calls and results."""
    if wire == "ollama":
        return (
            None if all(isinstance(m.get("content", ""), str) for m in body["messages"]) else "content is not a string"
        )
    items, key = body[items_key(wire)], "parts" if wire == "gemini" else "content"
    if items[0]["role"] != "user" or any(a["role"] == b["role"] == "user" for a, b in pairwise(items)):
        return "the roles must alternate, starting with the user"
    for blocks in (item[key] for item in items):
        if not blocks or any(block.keys() == {"text"} and not block["text"].strip() for block in blocks):
            return "a message or a text is empty"
        results = [block for block in blocks if block.keys() & {"toolResult", "functionResponse"}]
        if results and len(results) != len([block for block in blocks if "cachePoint" not in block]):
            return "results must stand alone"
        if not all(isinstance(b["functionResponse"]["response"], dict) for b in results if wire == "gemini"):
            return "a response must be an object"
        if not all("thoughtSignature" in call for call in [b for b in blocks if "functionCall" in b][:1]):
            return "a function call is missing its thought_signature"
        if results and wire == "bedrock" and "toolConfig" not in body:
            return "toolConfig must be defined when using toolUse and toolResult"
    return None


def as_chat(wire, body):
    """What the model reads in a request, as Chat Completions with a message for each block."""
    system = body.get("system") or body.get("systemInstruction", {}).get("parts") or []
    messages = [{"role": "system", "content": block["text"]} for block in system if "text" in block]
    for item in body[items_key(wire)]:
        role, calls = "assistant" if item["role"] == "model" else item["role"], []
        for block in _ollama_blocks(item) if wire == "ollama" else item.get("parts") or item["content"]:
            if call := block.get("functionCall") or block.get("toolUse"):
                function = {"name": call["name"], "arguments": json.dumps(call.get("args") or call.get("input") or {})}
                calls.append({"id": call.get("toolUseId") or call["name"], "type": "function", "function": function})
            elif result := block.get("functionResponse") or block.get("toolResult"):
                text = "\n".join(filter(None, rules.pieces(result.get("response") or result.get("content"))))
                messages.append(
                    {"role": "tool", "tool_call_id": result.get("toolUseId") or result["name"], "content": text}
                )
            elif "cachePoint" not in block:
                messages.append({"role": role, "content": block.get("text", [PICTURE])})
        messages += [{"role": role, "content": None, "tool_calls": calls}] * bool(calls)
    # Gemini's limit is on the input alone.
    allowance = body.get("inferenceConfig", {}).get("maxTokens") or body.get("options", {}).get("num_predict") or 1
    return {
        "messages": messages,
        "max_tokens": allowance,
        "tools": body.get("tools") or body.get("toolConfig", {}).get("tools"),
    }


def _ollama_blocks(item):
    if item["role"] == "tool":
        return [{"functionResponse": {"name": item["tool_name"], "response": [item.get("content", "")]}}]
    calls = [
        {"functionCall": c["function"] | {"args": c["function"]["arguments"]}} for c in item.get("tool_calls") or []
    ]
    texts = [{"text": item["content"]}] if item.get("content") else []
    return texts + [{"image": each} for each in item.get("images") or []] + calls


class OtherProvider(Provider):
    """`requests` and the script's argument are in Chat Completions form. `bodies` are the requests as they came."""

    def __init__(self, wire, window=16_000, script=None, scale=1.0):
        super().__init__("chat", window, script, scale)
        self.format, self.bodies = wire, []

    def __call__(self, body):
        body, wire = json.loads(json.dumps(body, ensure_ascii=False, allow_nan=False).encode()), self.format
        if found := fault(wire, body):
            self.invalid.append(found)
            raise ProviderError(found)
        try:
            response = super().__call__(as_chat(wire, body))
        except ProviderError as error:
            if not error.body["error"]["code"]:  # Its words are not OpenAI's own.
                raise
            gemini = f"The input token count exceeds the maximum number of tokens allowed ({self.window})."
            raise ProviderError(gemini if wire == "gemini" else "Input is too long for requested model.") from None
        self.bodies.append(body)
        message, total = response["choices"][0]["message"], self.sizes[-1]
        (item,) = translated_items(wire, [message])
        if wire == "gemini":
            usage = {"promptTokenCount": total, "cachedContentTokenCount": self.cached, "candidatesTokenCount": 5}
            return {"candidates": [{"content": item, "finishReason": "STOP"}], "usageMetadata": usage}
        if wire == "ollama":
            return {"model": body["model"], "message": item, "done": True, "prompt_eval_count": total, "eval_count": 5}
        usage = {"inputTokens": total - self.cached, "cacheReadInputTokens": self.cached, "outputTokens": 5}
        stop = "tool_use" if message.get("tool_calls") else "end_turn"
        return {"output": {"message": item}, "stopReason": stop, "usage": usage | {"totalTokens": total + 5}}


def _gemini_stream(response):
    content = response["candidates"][0]["content"]
    chunks = [
        {"candidates": [{"content": content}]},
        response | {"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}]},
    ]
    return "text/event-stream", "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks).encode()


def _ollama_stream(response):
    chunks = [
        {"message": response["message"], "done": False},
        response | {"message": {"role": "assistant", "content": ""}},
    ]
    return "application/x-ndjson", "".join(json.dumps(chunk) + "\n" for chunk in chunks).encode()


def _bedrock_stream(response):
    events = [("messageStart", {"role": "assistant"})]
    for index, block in enumerate(response["output"]["message"]["content"]):
        place, delta = {"contentBlockIndex": index}, block
        if call := block.get("toolUse"):
            events.append(
                ("contentBlockStart", place | {"start": {"toolUse": {k: call[k] for k in ("toolUseId", "name")}}})
            )
            delta = {"toolUse": {"input": json.dumps(call["input"])}}
        events += [("contentBlockDelta", place | {"delta": delta}), ("contentBlockStop", place)]
    events += [("messageStop", {"stopReason": response["stopReason"]}), ("metadata", {"usage": response["usage"]})]
    return "application/vnd.amazon.eventstream", b"".join(_aws_frame(*event) for event in events)


def _aws_frame(name, payload):
    pairs = ((b":message-type", b"event"), (b":event-type", name.encode()))
    headers = b"".join(
        bytes([len(key)]) + key + b"\x07" + struct.pack(">H", len(value)) + value for key, value in pairs
    )
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        window = self.server.providers["ollama"].window
        running = [{"name": MODELS["ollama"] + ":latest", "context_length": window}] * self.server.is_loaded
        self._send(200, {"models": running} if self.path == "/api/ps" else {"inputTokenLimit": window})

    def do_POST(self):
        body, path = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.path
        if path in ("/api/show", "/api/generate"):
            self.server.is_loaded |= path == "/api/generate"
            return self._send(200, {})
        wire = "ollama" if path == "/api/chat" else "bedrock" if path.startswith("/model/") else "gemini"
        streams = "stream" in path or (wire == "ollama" and body.get("stream", True))
        try:
            with self.server.lock:
                self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
                self.server.streams.append(streams)
                response = self.server.providers[wire](body)
        except ProviderError as error:
            gemini = {"error": {"code": 400, "message": str(error), "status": "INVALID_ARGUMENT"}}
            bedrock = {"__type": "ValidationException", "message": str(error)}
            return self._send(400, {"gemini": gemini, "bedrock": bedrock, "ollama": {"error": str(error)}}[wire])
        if streams:
            kind, data = {"gemini": _gemini_stream, "bedrock": _bedrock_stream, "ollama": _ollama_stream}[wire](
                response
            )
            return self._send(200, data, kind)
        return self._send(200, response)

    def _send(self, status, body, content_type="application/json"):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class OtherServer(Server):
    """The three strict providers on a loopback port. Unlike the real Ollama, it refuses a request that is too long."""

    def __init__(self, window=16_000, script=None):
        super().__init__(window, script)
        self.RequestHandlerClass, self.is_loaded = _Handler, False
        self.providers = {wire: OtherProvider(wire, window, script) for wire in OTHER_WIRES}
