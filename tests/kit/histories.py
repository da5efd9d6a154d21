"""Builds histories in each wire format, and runs an agent loop over them.

The items of Gemini, Bedrock and Ollama are written as Chat Completions, and `request` translates them.
"""

import base64
import json
import os
import random
import struct
import zlib

from kit import rules
from kit.other_formats import OTHER_WIRES, translated, translated_items
from kit.provider import Provider

WIRES = ("chat", "responses", "anthropic")
ALL_WIRES = (*WIRES, *OTHER_WIRES)
_WORDS = "the of value cache index request worker table order field server client returns while after build".split()  # noqa: SIM905


def in_several_formats(test):
    """Runs a test in three of the six formats, chosen by its name, or in all if BACKSCROLL_TEST_EVERY_FORMAT is set.

    So the suite covers every format, at half the cost.
    """
    import pytest  # The benchmarks use this module too.

    bits = zlib.crc32(test.__name__.encode())
    alike = (("chat", "ollama"), ("responses", "gemini"), ("anthropic", "bedrock"))
    chosen = [pair[bits >> at & 1] for at, pair in enumerate(alike)]
    return pytest.mark.parametrize("wire", ALL_WIRES if os.getenv("BACKSCROLL_TEST_EVERY_FORMAT") else chosen)(test)


def filler(chars, seed=0):
    """Log-like text that differs by seed."""
    rng, lines, size = random.Random(seed), [], 0
    while size < chars:
        lines.append(" ".join(rng.choices(_WORDS, k=8)) + f" item_{rng.randrange(10**5)}")
        size += len(lines[-1]) + 1
    return "\n".join(lines)[:chars]


def png(width, height, padding=0, seed=0):
    """The base64 of a PNG header, with noise for bulk."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    data = b"\x89PNG\r\n\x1a\n" + struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return base64.b64encode(data + random.Random(seed).randbytes(padding)).decode()


def user(text):
    return {"role": "user", "content": text}


def reply(wire, text):
    if wire == "responses":
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {"type": "message", "role": "assistant", "content": content}
    return {"role": "assistant", "content": text}


def image(wire, data):
    if wire == "anthropic":
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    url = f"data:image/png;base64,{data}"
    return (
        {"type": "input_image", "image_url": url}
        if wire == "responses"
        else {"type": "image_url", "image_url": {"url": url}}
    )


def calls(wire, *made, thinking=False):
    """The items of one model turn. Each call is (id, name, arguments)."""
    if wire == "anthropic":
        thought = [{"type": "thinking", "thinking": "Let me look.", "signature": "unsigned"}] * thinking
        blocks = [{"type": "tool_use", "id": id_, "name": name, "input": given} for id_, name, given in made]
        return [{"role": "assistant", "content": thought + blocks}]
    made = [(id_, name, given if isinstance(given, str) else json.dumps(given)) for id_, name, given in made]
    if wire != "responses":
        listed = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": given}} for id_, name, given in made
        ]
        return [{"role": "assistant", "content": None, "tool_calls": listed}]
    thought = [{"type": "reasoning", "id": f"rs_{made[0][0]}", "summary": [], "encrypted_content": "x"}] * thinking
    return thought + [
        {"type": "function_call", "call_id": id_, "name": name, "arguments": given} for id_, name, given in made
    ]


def results(wire, *given):
    """Each result is (id, content)."""
    if wire == "anthropic":
        return [
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": i, "content": c} for i, c in given]}
        ]
    if wire != "responses":
        return [{"role": "tool", "tool_call_id": id_, "content": content} for id_, content in given]
    return [{"type": "function_call_output", "call_id": id_, "output": content} for id_, content in given]


def round_(wire, number, result=None, arguments=None, name="read_file"):
    made = (f"call_{number}", name, arguments or {"path": f"src/file_{number}.py"})
    return calls(wire, made) + results(wire, (made[0], filler(2_000, number) if result is None else result))


def native(wire, items):
    """Items as a request in this format holds them."""
    return translated_items(wire, items) if wire in OTHER_WIRES else items


def request(wire, items, system="You are a careful agent.", **fields):
    if wire in OTHER_WIRES:
        return translated(wire, request("chat", items, system, **fields))
    body = {"model": "scripted", "max_output_tokens" if wire == "responses" else "max_tokens": 1_000, **fields}
    if wire == "chat":
        return body | {"messages": [{"role": "system", "content": system}, *items]}
    return body | (
        {"system": system, "messages": items} if wire == "anthropic" else {"instructions": system, "input": items}
    )


class Agent:
    """Holds a history and sends it through a conversation to a strict provider."""

    def __init__(self, chat, wire="chat", window=16_000, task="Refactor the billing module.", tools=True, **fields):
        self.chat, self.wire, self.fields = chat, wire, fields
        self.provider = Provider(wire, window)
        self.items = [user(task)]
        self.rounds = 0
        if tools:
            self.fields["tools"] = chat.tools(wire)

    @property
    def request(self):
        return request(self.wire, self.items, **self.fields)

    @property
    def sent(self):
        return self.provider.requests[-1][rules.items_key(self.provider.wire)]

    @property
    def text(self):
        return self.provider.last_text

    def send(self):
        return self.chat.call(self.provider, self.request)

    def work(self, rounds=1, result=None, arguments=None, name="read_file", thinking=False):
        """Each round sends the history, then adds the model's call and its result."""
        for _ in range(rounds):
            self.rounds += 1
            made = (f"call_{self.rounds}", name, arguments or {"path": f"src/file_{self.rounds}.py"})
            turn = calls(self.wire, made, thinking=thinking)
            self.provider.script = lambda _, turn=turn: turn
            response = self.send()
            self.items += [{"role": "assistant", "content": response["content"]}] if self.wire == "anthropic" else turn
            self.items += results(self.wire, (made[0], filler(2_000, self.rounds) if result is None else result))
        self.provider.script = None
        return self

    def hear(self, words, after="Done."):
        self.send()
        self.items += [reply(self.wire, after), user(words)]
        return self
