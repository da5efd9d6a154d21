"""The bill for an agent with many tools, with and without `tool_search`, and what loading costs in CPU.

    python benchmarks/tools.py [--steps 100] [--tools 150] [--used 10] [--window 64000]

The model is scripted. It calls only tools that its request defines, and searches first for one that is missing, which
is a request more. The provider keeps a prefix cache, and prices input, cached input and output at the usual ratios.
"""

import argparse
import itertools
import json
import logging
import random
import statistics
import time
from collections.abc import Iterator
from typing import Any

from backscroll import Conversation
from backscroll.reports.prices import price
from backscroll.tokens.estimate import estimate
from backscroll.wire import WIRES
from backscroll.wire.usage import Usage
from flat_cost import library_text

Json = dict[str, Any]
SERVERS = "github jira slack drive stripe linear notion sentry".split()  # noqa: SIM905
VERBS = "list create update delete export".split()  # noqa: SIM905
THINGS = "invoice comment label webhook member folder".split()  # noqa: SIM905
FIELDS = "owner project status cursor limit since sort team state page".split()  # noqa: SIM905
MODELS = {"chat": "gpt-4.1", "anthropic": "claude-sonnet-4-5"}
OUTPUT = 80
RESULT_CHARS = (200, 2_000)
SETTINGS = {"all tools": [], "tool_search": ["tool_search"]}


def specs(number: int) -> Iterator[tuple[str, str, Json]]:
    for server, verb, thing in itertools.islice(itertools.product(SERVERS, VERBS, THINGS), number):
        about = "The {} of the " + f"{thing}, as {server} shows it. Leave it out to use the default of the account."
        properties = {field: {"type": "string", "description": about.format(field)} for field in FIELDS}
        description = f"{verb.capitalize()} {thing}s in {server}. The caller needs access, and errors come as text."
        yield f"{server}_{verb}_{thing}", description, {"type": "object", "properties": properties}


class Provider:
    """A deferred tool is read where the history refers to it, and not before the history."""

    def __init__(self, wire: str) -> None:
        self.wire, self.prefixes = WIRES[wire], set[int]()
        self.bill, self.callable = 0.0, set[str]()
        self.shares: list[float] = []

    def __call__(self, body: Json) -> Json:
        deferred = {tool["name"]: tool for tool in body["tools"] if tool.get("defer_loading")}
        front = [tool for tool in body["tools"] if not tool.get("defer_loading")]
        self.callable = set(self.wire.tool_names({"tools": front}))
        texts = [json.dumps(self.wire.unmark(tool)[0]) for tool in front]
        texts = ["".join(texts)] if self.wire.name == "anthropic" else texts  # It caches only up to a marker.
        in_front = len(texts)
        for message in body["messages"]:
            text = json.dumps(self.wire.blocks(self.wire.unmark(message)[0]["content"]) + message.get("tool_calls", []))
            loaded = [name for name in deferred if f'"tool_name": "{name}"' in text]
            self.callable.update(loaded)
            texts.append(text + "".join(json.dumps(deferred[name]) for name in loaded))
        sizes, cached, prefix = list(map(estimate, texts)), 0, 0
        for text, size in zip(texts, sizes, strict=True):
            prefix = hash((prefix, text))
            cached += size * (prefix in self.prefixes)
            self.prefixes.add(prefix)
        written = sum(sizes) - cached if self.wire.name == "anthropic" else 0
        self.bill += price(body["model"], Usage(sum(sizes), cached, written, OUTPUT)).tokens
        self.shares.append(sum(sizes[:in_front]) / sum(sizes))
        return {}


def exchange(wire: str, number: int, name: str, arguments: Json, result: str) -> list[Json]:
    id = f"call_{number}"
    if wire == "anthropic":
        turn: Json = {"content": [{"type": "tool_use", "id": id, "name": name, "input": arguments}]}
    else:
        function = {"name": name, "arguments": json.dumps(arguments)}
        turn = {"content": None, "tool_calls": [{"id": id, "type": "function", "function": function}]}
    return [{"role": "assistant"} | turn, *WIRES[wire].result_items([WIRES[wire].result(id, result)])]


def run(wire: str, chars: int, include: list[str], given: argparse.Namespace) -> Json:
    rng, text, provider = random.Random(0), library_text(), Provider(wire)
    all_specs = list(specs(given.tools))
    used = [name for name, _, _ in rng.sample(all_specs, given.used)]
    messages: list[Json] = [{"role": "user", "content": "Reconcile last month's records across our services."}]
    events: list[Json] = []
    seconds = []
    with Conversation("tools", store=":memory:", window=given.window, on_event=events.append) as chat:
        tools = [*(WIRES[wire].tool(*spec) for spec in all_specs), *chat.tools(wire, include=include)]

        def send() -> None:
            began = time.process_time()
            body = chat.prepare({"model": MODELS[wire], "max_tokens": 2_000, "tools": tools, "messages": messages})
            seconds.append(time.process_time() - began)
            provider(body)

        for step in range(given.steps):
            name = rng.choice(used)
            send()
            if name not in provider.callable:
                query = {"query": name.replace("_", " ")}
                messages += exchange(wire, len(messages), "tool_search", query, chat.run_tool("tool_search", query))
                send()
                assert name in provider.callable, f"a search for {name} did not load it"
            result = text[step * 4_000 :][: rng.randint(chars // 2, chars * 3 // 2)]
            messages += exchange(wire, len(messages), name, {"project": f"p{step}"}, result)
    return {
        "bill": provider.bill,
        "requests": len(seconds),
        "compactions": sum(event["type"] == "compaction.after" for event in events),
        "share": statistics.mean(provider.shares),
        "ms": statistics.median(seconds) * 1_000,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("steps", 100), ("tools", 150), ("used", 10), ("window", 64_000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Format | Results | Setting | Requests | Compactions | Tools' share | Bill in tokens | Ratio | CPU |")
    print("|---|---|---|---|---|---|---|---|---|")
    for wire, chars in itertools.product(MODELS, RESULT_CHARS):
        runs = {label: run(wire, chars, include, given) for label, include in SETTINGS.items()}
        for label, each in runs.items():
            print(
                f"| {wire} | {chars:,} | {label} | {each['requests']} | {each['compactions']} | {each['share']:.0%} "
                f"| {each['bill']:,.0f} | {each['bill'] / runs['all tools']['bill']:.2f} | {each['ms']:.1f} ms |"
            )


if __name__ == "__main__":
    main()
