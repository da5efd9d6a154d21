"""Synthetic conversations that between them use every rule of rendering, and all else that a store can hold.

A release runs them to write its sample stores.
"""

import copy
import hashlib
import json

import backscroll
from backscroll import Conversation, Policy
from backscroll.tokens.estimate import estimate
from kit import histories as h
from kit import rules
from kit.provider import ProviderError
from kit.server import Server

WIRES = ("chat", "responses", "anthropic")
OTHER_WIRES = ("gemini", "bedrock", "ollama")  # Their histories are written in the first format, and translated.
THREAD = {"configurable": {"thread_id": "graph"}}
TOLD = "My locker code is 4471-ZEBRA."
WINDOW = 6_000
PIN = "Never touch the auth schema."
MARKER = {"cache_control": {"type": "ephemeral"}}
PICTURE = h.png(400, 400, 600)


def digest(body):
    """It changes with any value in the body, and with the order of keys."""
    return hashlib.sha256(json.dumps(body).encode()).hexdigest()[:16]


def text_block(wire, text):
    return {"type": "input_text" if wire == "responses" else "text", "text": text}


class Run:
    """One conversation, with the digest of every body that was handed to `send`."""

    def __init__(self, store, name, wire, options=None, **fields):
        self.wire, self.sent, self.rounds = wire, [], 0
        self.chat = Conversation(name, store=store, window=WINDOW, wire=wire, **options or {})
        self.fields = {"tools": self.chat.tools(wire)} | fields
        self.items = [h.user("Refactor the billing module.")]

    def build(self):
        return h.request(self.wire, self.items, **self.fields)

    def send(self, *items, refusal=None):
        self.items += items
        self.request = copy.deepcopy(self.build())
        refusals = [refusal] if refusal else []

        def provider(body):
            self.sent.append(digest(body))
            if refusals:
                raise ProviderError(refusals.pop())
            return {"usage": {"prompt_tokens": estimate(rules.text_of(body))}}

        self.chat.call(provider, copy.deepcopy(self.request))
        return self

    def work(self, rounds=1, result=None, arguments=None, name="read_file"):
        for _ in range(rounds):
            self.rounds += 1
            call = (f"call_{self.rounds}", name, arguments or {"path": f"src/file_{self.rounds}.py"})
            output = result or h.filler(1_500, self.rounds % 3)
            self.send(*h.calls(self.wire, call, thinking=True), *h.results(self.wire, (call[0], output)))
        return self

    def hear(self, *contents):
        return self.send(h.reply(self.wire, "Done."), *map(h.user, contents))


def ordinary(store, wire):
    """Previews, stubs, media, folds, a summary, pins and state, an overflow and an edit."""
    options = {"policy": Policy(summary="wait"), "summarizer": lambda _: "The agent read the billing files."}
    run = Run(store, f"ordinary-{wire}", wire, options).send().work(1, "the old branch")
    del run.items[1:]
    run.work(1, "code E4012\n" + "fine\n" * 9_000).work(1, json.dumps([{"id": n % 7} for n in range(4_000)]))
    run.hear([text_block(wire, "See this."), h.image(wire, PICTURE)]).hear("One message.", "And another.")
    run.chat.pin(PIN)
    passing = run.chat.pin("A pin that is taken away.")
    run.work(1, "Written.", {"path": "big.py", "content": "x = 1\n" * 450}, "write_file")
    run.work(1, [text_block(wire, "first block " * 80), text_block(wire, "second block " * 80)]).work(8)
    run.chat.state["plan"] = ["ship"]
    run.chat.unpin(passing)
    run.work(2).hear("A long paste:\n" + "the same line again\n" * 1_500).work(2)
    run.send(h.reply(wire, "Done."), h.user("Go on."), refusal="prompt is too long: 6100 tokens > 6000 maximum")
    run.chat.compact("the tests")
    return run.work(6)


def stubs(store, wire):
    """With folding off, every old result, argument and image is replaced where it stands."""
    run = Run(store, f"stubs-{wire}", wire, {"policy": Policy(fold=False, stub_after=("rounds", 1))})
    run.hear([text_block(wire, "See this."), h.image(wire, PICTURE)])
    run.work(1, "Written.", {"path": "big.py", "content": "x = 1\n" * 450}, "write_file")
    run.work(1, [text_block(wire, "first block " * 80), text_block(wire, "second block " * 80)])
    if wire != "chat":
        run.work(1, [text_block(wire, "A screenshot."), h.image(wire, PICTURE)])
    return run.work(10)


def repairs(store, wire):
    """Histories that a provider would refuse as they are."""
    run = Run(store, f"repairs-{wire}", wire)
    run.items.insert(0, h.reply(wire, "I spoke first."))
    run.send(*h.calls(wire, ("a", "ls", {}), ("unanswered", "ls", {})), *h.results(wire, ("a", "one")))
    run.send(*h.calls(wire, ("a", "ls", {})), *h.results(wire, ("a", "same id"), ("nobody", "stray")))
    run.send(*h.calls(wire, ("odd id!", "ls", "{not json")), *h.results(wire, ("odd id!", "lone \ud83d and \x00")))
    pair = h.calls(wire, ("b", "ls", {}), ("c", "ls", {}))
    run.send(*pair, *h.results(wire, ("c", "")), h.user("In between."), *h.results(wire, ("b", "late")))
    run.send(*h.calls(wire, ("interrupted", "ls", {})), h.user("Stop."))
    run.send(h.reply(wire, ""), h.user(" "), {"role": "system", "content": "A later system message."}, h.user("Go."))
    run.hear([text_block(wire, "Something new:"), {"type": "block_of_the_future", "value": [1, 2]}])
    return run.work(15)


def markers(store, wire):
    """The caller's cache markers move at each step, and the first one is folded away."""
    run = Run(store, f"markers-{wire}", wire)
    run.items = [h.user([text_block(wire, "Refactor the billing module.") | MARKER])]
    for number in range(11):
        block = text_block(wire, f"Step {number}. " + "Carry on as before. " * 40) | MARKER
        run.work().hear([block])
        del block["cache_control"]
    return run


def anthropic_blocks(store, name, model):
    """Manual thinking in one long turn, server tools, documents and the provider's own compaction."""
    thinking = {"type": "enabled", "budget_tokens": 500}
    run = Run(store, name, "anthropic", model=model, thinking=thinking, system=[text_block("", "Be careful.")])
    found = [{"type": "web_search_result", "url": "https://example.com", "title": "A", "encrypted_content": "x"}]
    blocks = [
        {"type": "redacted_thinking", "data": "secret"},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "billing"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found},
        text_block("", "Found it."),
    ]
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Terms. " * 50}}
    run.send({"role": "assistant", "content": blocks}, h.user([document, text_block("", "Read this.")]))
    compaction = [{"type": "compaction", "content": "What came before."}, text_block("", "Carrying on.")]
    run.send({"role": "assistant", "content": compaction}, h.user("Go on.")).work(1)
    for number in range(12):  # Only the turn's first reply has thinking.
        run.send(*h.round_("anthropic", 100 + number, h.filler(1_500)))
    run.work(2).send(h.reply("anthropic", "Done."), h.user("More."), refusal="bound to a different conversation")
    return run.send(*h.round_("anthropic", 200)).work(1)


def responses_items(store):
    """A string as input, reasoning with no output, built-in and custom tools, and the provider's own compaction."""
    run = Run(store, "responses-items", "responses")
    run.chat.call(lambda body: run.sent.append(digest(body)), h.request("responses", "Hello.", **run.fields))
    screenshot = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{PICTURE}"}
    run.send(
        {"type": "compaction", "id": "cmp_1", "encrypted_content": "x"},
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "billing"}},
        {"type": "custom_tool_call", "call_id": "p", "name": "apply_patch", "input": "+ a line\n" * 300},
        {"type": "custom_tool_call_output", "call_id": "p", "output": "Applied."},
        {"type": "computer_call", "call_id": "s", "action": {"type": "screenshot"}},
        {"type": "computer_call_output", "call_id": "s", "output": screenshot},
        {"type": "shell_call", "call_id": "t", "action": {"commands": ["make"]}},
        {"type": "shell_call_output", "call_id": "t", "output": [{"stdout": "ok\n" * 9_000, "stderr": "warning"}]},
    )
    run.send({"type": "reasoning", "id": "rs_alone", "summary": []}, h.user("Stop."), {"type": "item_of_the_future"})
    run.send({"type": "item_reference", "id": "msg_9"}, h.user("Go on."))
    run.send({"type": "custom_tool_call", "call_id": "q", "name": "apply_patch", "input": "+"}, h.user("No."))
    return run.work(11)


def chat_dialects(store):
    """Mistral takes no user message straight after a result. Gateways add reasoning under keys of their own."""
    run = Run(store, "chat-dialects", "chat", model="mistral-large").work(1)
    run.chat.pin(PIN)
    run.work(1)
    signed = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]
    thoughts = {"reasoning_content": "Let me think.", "thinking_blocks": signed, "tool_calls": []}
    run.send({"role": "assistant", "content": None} | thoughts, h.user("Go on."))
    old_style = {"role": "assistant", "content": None, "function_call": {"name": "ls", "arguments": "{}"}}
    run.send(old_style, {"role": "function", "name": "ls", "content": "a.py"})
    run.send(h.reply("chat", "Action: read"), h.user("Observation: " + "a line\n" * 5_000))
    return run.work(11)


def translated(store, wire):
    from kit import other_formats

    class Translated(Run):
        def build(self):
            return other_formats.translated(wire, h.request("chat", self.items, **self.fields))

    run = Translated(store, f"translated-{wire}", wire)
    run.wire = "chat"
    run.work(1, "code E4012\n" + "fine\n" * 9_000).hear([text_block("chat", "See this."), h.image("chat", PICTURE)])
    run.chat.pin(PIN)
    run.send(*h.calls("chat", ("unanswered", "ls", {})), h.user("Stop.")).work(14)
    run.wire = wire
    return run


def graph(saver):
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph

    builder = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [AIMessage("Noted.")]})
    return builder.add_edge(START, "reply").compile(checkpointer=saver)


def checkpoints(store):
    from backscroll.integrations.langgraph import BackscrollSaver

    with BackscrollSaver(store) as saver:
        for words in ("One.", "Two."):
            graph(saver).invoke({"messages": [("user", words)]}, THREAD)


def owned(store):
    """One conversation of an owner's, and two that quote it: by automatic recall, and in a hidden round."""
    from openai import OpenAI

    for name, words in (("told", TOLD), ("recalls", "What is my locker code?")):
        with Conversation(name, store=store, owner="user-7") as chat:
            chat.add(h.user(words))
            chat.call(lambda _: "Noted.", {"model": "gpt-4o"})
            if name == "told" and hasattr(backscroll.Store, "profile"):
                chat.run_tool("memory_keep", {"topic": "locker", "quote": "4471-ZEBRA"})
    turns = [h.calls("chat", ("call_1", "history_read", {"ref": "told:m1"}))]
    with (
        Server(script=lambda _: turns.pop() if turns else None) as server,
        Conversation("reads", store=store, owner="user-7") as chat,
        OpenAI(base_url=server.url + "/v1", api_key="none") as client,
    ):
        wrapped = backscroll.wrap(client, chat, recall=True)
        for messages in ([h.user("Hello.")], [h.user("Hello."), h.reply("chat", "ok"), h.user("Thanks.")]):
            wrapped.chat.completions.create(model="gpt-4o", messages=messages, max_tokens=100)
    with backscroll.Store(store) as opened:
        opened.pin("Allergic to nuts.", owner="user-7")


def write_all(store, *, every_rule=True):
    """Write a sample store. The result has, for each run, the digests of its bodies and its last request."""
    runs = [ordinary(store, wire) for wire in WIRES]
    if every_rule:
        runs += [write(store, wire) for write in (stubs, repairs, markers) for wire in WIRES]
        runs += [responses_items(store), chat_dialects(store)]
        runs += [anthropic_blocks(store, "thinking-unbound", "claude-sonnet-4-5")]
        runs += [anthropic_blocks(store, "thinking-bound", "claude-opus-5-5")]
    checkpoints(store)
    if hasattr(backscroll, "Store"):  # Owners and three more formats came with release 0.2.0.
        runs += [translated(store, wire) for wire in OTHER_WIRES if every_rule]
        owned(store)
    for run in runs:
        run.chat.close()
    return {run.chat.id: {"wire": run.wire, "sent": run.sent, "request": run.request} for run in runs}
