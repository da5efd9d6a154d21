"""A scripted agent at a made-up returns desk. No model runs: a script picks each call, and Backscroll does the rest."""

import json
import random
import re
import secrets
from collections.abc import Callable, Generator

from backscroll.engine import Conversation, Options
from backscroll.errors import BackscrollError
from backscroll.jsonio import Json
from backscroll.lab.trial import trial_engine
from backscroll.reports.account import account_of
from backscroll.settings.model import load_settings
from backscroll.store import default_path
from backscroll.tokens.estimate import estimate
from backscroll.wire import WIRES
from backscroll.wire.blocks import text_in

RULE = "Never refund more than 200 euros without asking me."
TASK = f"Read last night's payments log, then work through today's returns. {RULE}"
QUESTION = "Thanks. What was the settlement token in that payments log?"
# The log has none of this question's words, so the agent must search for the answer.
VAGUE_QUESTION = "Did anything go wrong?"
WARNING = "terminal 7 charged 41 cards twice"
_RETURNS, _LIMIT = range(1_001, 1_061), 200
_GOODS = ("desk lamp", "rain jacket", "coffee grinder", "bookshelf", "wool blanket", "headphones", "kettle", "tent")
_REASONS = ("arrived broken", "wrong colour", "too small", "came too late", "parts missing", "ordered twice")
_TOWNS = ("Lyon", "Ghent", "Porto", "Graz", "Turin", "Malmo", "Brno", "Leiden")
_TOOLS = {
    "payments_log": "Read last night's payments log.",
    "get_return": "Look up a return, with the courier's scans of its parcel.",
    "refund": "Refund a return.",
}
_STORY_LINES, _LINE_CHARS = 14, 110

Say = Callable[[str], None]
Script = Generator[Json, str, None]


def run_demo(store: str | None, window: int, say: Say) -> Json:
    def report(event: Json) -> None:
        if event["type"] == "compaction.after":
            sizes = f"{event['tokens_before']:>6,} -> {event['tokens_after']:>6,}"
            say(f"  step {len(model.sizes) + 1:>3}: compacted {sizes} tokens")

    say(f"A scripted agent (no model) works at a made-up returns desk, with a window of {window:,} tokens.\n")
    name, model, desk = f"demo-{secrets.token_hex(3)}", _ScriptedModel(_script()), _Desk()
    # Of the user's settings only the store applies: their summariser is a real model, and may cost money.
    kept_in = load_settings({"store": store})[0].store or default_path()
    options = Options(store=kept_in, window=window, wire="chat", policy="default", pins=(), on_event=report)
    with trial_engine(options) as engine:
        chat, messages = engine.conversation(name), [{"role": "system", "content": "You run a shop's returns desk."}]
        _converse(chat, model, desk, messages, TASK, say)
        if story := re.findall(r"^m\d+.*", model.last_text, re.MULTILINE):  # In a very large window nothing has left.
            opening = model.last_text[model.last_text.index(story[0]) :].splitlines()[:_STORY_LINES]
            say("In place of the steps that left, the model reads a record of them, made of quotations. It begins:")
            say("".join(f"    {line[:_LINE_CHARS]}\n" for line in opening))
        answer = _converse(chat, model, desk, messages, QUESTION, say)
        searched = _converse(chat, model, desk, messages, VAGUE_QUESTION, say)
        account = account_of(engine.store, [name])
    result = {
        "id": name,
        "scripted": True,
        "steps": account.steps,
        "window": window,
        "history_tokens": estimate(text_in(messages)),
        "largest_request": max(model.sizes),
        "compactions": account.compactions,
        "rule_kept": all(model.saw_rule),
        "story": story,
        "fact_recalled_unasked": desk.token in answer,
        "fact_recovered": WARNING in searched,
    }
    if not all(result[key] for key in ("rule_kept", "fact_recalled_unasked", "fact_recovered")):
        raise BackscrollError(f"the demo failed: {result}")
    say(
        f"{account.steps} steps made {result['history_tokens']:,} tokens of history, and the largest request was "
        f"{result['largest_request']:,}.\nThe user's rule was in every request. "
        "The token came back without a tool call, and the warning through a search.\n"
        f"With caching, it cost {1 - (account.saved_share or 0):.0%} of what sending the whole history would have."
    )
    return result


def _converse(
    chat: Conversation, model: "_ScriptedModel", desk: "_Desk", messages: list[Json], words: str, say: Say
) -> str:
    """Runs the agent on the user's words, and gives its answer."""
    schema = {"type": "object", "properties": {"number": {"type": "integer"}}}
    tools = [WIRES["chat"].tool(name, about, schema) for name, about in _TOOLS.items()] + chat.tools("chat")
    say(f"User: {words}")
    messages.append({"role": "user", "content": words})
    while True:
        request = {"model": "scripted", "max_tokens": 1_000, "messages": messages, "tools": tools}
        messages.append(reply := chat.call(model, request)["choices"][0]["message"])
        if not reply.get("tool_calls"):
            break
        (call,) = reply["tool_calls"]
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        if found := chat.answer(call):
            say(f"  {name} {arguments}")
            say("\n".join(f"    {line}" for line in found["content"].splitlines()[1:3] if line))
        messages.append(found or WIRES["chat"].result(call["id"], getattr(desk, name)(**json.loads(arguments))))
    if quoted := _token_in(model.last_message):
        say(f"  Without being asked, Backscroll added older text to the request. It includes:\n    {quoted[0]}")
    say(f"Agent: {reply['content']}\n")
    return str(reply["content"])


def _token_in(message: str) -> re.Match[str] | None:
    return re.search(r".*token (ST-[0-9A-F]+).*", message)


class _ScriptedModel:
    """It sees only the fitted request, as a model would. Its usage is our own estimate, with a prefix cache."""

    def __init__(self, script: Script) -> None:
        self._script, self._previous = script, list[Json]()
        self.sizes: list[int] = []
        self.saw_rule: list[bool] = []
        self.last_text = self.last_message = ""

    def __call__(self, body: Json) -> Json:
        items = [body["tools"], *body["messages"]]
        sizes = [estimate(text_in(item)) + 4 for item in items]
        same = next((at for at, item in enumerate(self._previous) if item != items[at]), len(self._previous))
        self.last_text, self.last_message = text_in(items), items[-1]["content"]
        reply = self._script.send(self.last_message) if self._previous else next(self._script)
        self._previous = items
        self.sizes.append(sum(sizes))
        self.saw_rule.append(RULE in self.last_text)
        usage = {"prompt_tokens": sum(sizes), "completion_tokens": estimate(text_in(reply))}
        return {
            "choices": [{"message": reply}],
            "usage": usage | {"prompt_tokens_details": {"cached_tokens": sum(sizes[:same])}},
        }


def _script() -> Script:
    yield _call("payments_log")
    remark: str | None = "The night's payments were settled, so I will turn to the returns."
    held = []
    for number in _RETURNS:
        found = yield _call("get_return", number=number) | {"content": remark}
        if (euros := json.loads(found)["euros"]) > _LIMIT:
            held.append(str(number))
            remark = f"Return {number} is for {euros} euros, so it has to wait for approval."
        else:
            remark = None
            yield _call("refund", number=number)
    question = yield _reply(f"I refunded {len(_RETURNS) - len(held)} returns. These need you: {', '.join(held)}.")
    quoted = _token_in(question)
    yield _reply(f"It was {quoted[1]}." if quoted else "I cannot see it.")
    hits = yield _call("history_search", query="WARN terminal")
    ref, line = re.findall(r"^(m\d+) \(tool result\).*? line (\d+)", hits, re.MULTILINE)[0]
    page = yield _call("history_read", ref=ref, line=int(line), lines=1)
    yield _reply(f"One thing: {re.findall(r'WARN (.*)', page)[0]}.")


def _reply(text: str) -> Json:
    return {"role": "assistant", "content": text}


def _call(name: str, **arguments: object) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{secrets.token_hex(4)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class _Desk:
    """The agent's tools. The token is new in each run, so that the script cannot know it."""

    def __init__(self) -> None:
        self.token, self._random = f"ST-{secrets.token_hex(4).upper()}", random.Random(0)

    def payments_log(self) -> str:
        lines = [f"02:{at // 60:02}:{at % 60:02} INFO card {at} was charged {at * 37 % 900} EUR" for at in range(1_500)]
        lines[777] = f"02:12:57 INFO settlement token {self.token} issued"
        lines[400] = f"02:06:40 WARN {WARNING}"
        return "\n".join(lines)

    def get_return(self, number: int) -> str:
        pick, between = self._random.choice, self._random.randint
        scans = [f"hour {hour}: scanned at the {pick(_TOWNS)} depot, dock {between(1, 40)}" for hour in range(75)]
        about = {"return": number, "item": pick(_GOODS), "reason": pick(_REASONS), "euros": between(9, 220)}
        return json.dumps(about | {"scans": scans})

    def refund(self, number: int) -> str:
        return f"Refunded return {number}. Confirmation RF-{self._random.randint(10_000, 99_999)}."
