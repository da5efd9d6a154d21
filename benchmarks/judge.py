"""Scores a context manager on a recorded run, apart from the product: a strict provider, o200k tokens and a bill."""

import functools
import itertools
import json
import re
import sys
from collections import Counter
from pathlib import Path

import tiktoken

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from kit import rules
from kit.provider import Provider, ProviderError

OUTPUT_ALLOWANCE = 4_096
CACHE_READ, CACHE_WRITE, OUTPUT = 0.1, 1.25, 5.0
ITEM_TOKENS, IMAGE_TOKENS = 4, 1_500
WORD = re.compile(r"[\w-]+\.[a-z]{1,4}\b|\w{6,}", re.ASCII)
DISTINCTIVE = re.compile(r"[a-z][A-Z]|\w_\w|\d|\.")
LINE_NUMBER = re.compile(r"^\s*\d+[→\t:|]")


def count(text):
    encoding = tiktoken.get_encoding("o200k_base")
    return sum(len(encoding.encode_ordinary(text[at : at + 20_000])) for at in range(0, len(text), 20_000))


@functools.lru_cache(maxsize=50_000)
def tokens_of(canonical):
    pieces = list(rules.pieces(json.loads(canonical)))
    return ITEM_TOKENS + count("\n".join(filter(None, pieces))) + IMAGE_TOKENS * pieces.count(None)


class BillingProvider(Provider):
    bill = 0.0

    def tokens(self, canonical):
        return tokens_of(canonical)

    def __call__(self, body):
        response = super().__call__(body)
        self.bill += self.cached * CACHE_READ + (self.sizes[-1] - self.cached) * CACHE_WRITE
        del self.requests[:-1]
        return response

    def bill_summary(self, prompt, summary):
        self.bill += count(prompt) + count(summary) * OUTPUT


def facts(text):
    """What a model cannot guess and must copy: distinctive names, and whole lines."""
    names = {word for word in WORD.findall(text) if len(word) <= 100 and DISTINCTIVE.search(word)}
    lines = (LINE_NUMBER.sub("", line).strip() for line in text.splitlines())
    return names | {line for line in lines if len(line) >= 30}


def _values(value):
    value = list(value.values()) if isinstance(value, dict) else value
    return [text for item in value for text in _values(item)] if isinstance(value, list) else [str(value)]


def used_by(turn):
    calls = [json.loads(given) if isinstance(given, str) else given for item in turn for given in rules.arguments(item)]
    return facts("\n".join(_values(calls)))


def replay(path, manager, window):
    """`manager(provider)` gives the function that takes each whole request."""
    body = json.loads(Path(path).read_text())
    wire = "responses" if "input" in body else "anthropic" if "max_tokens" in body else "chat"
    key = rules.items_key(wire)
    items = [{name: value for name, value in item.items() if name != "reasoning_content"} for item in body.pop(key)]
    base = {"model": "judge", **body, "max_output_tokens" if wire == "responses" else "max_tokens": OUTPUT_ALLOWANCE}
    provider = BillingProvider(wire, window)
    step, tally, history, known = manager(provider), Counter(), [], set()
    for is_reply, run in itertools.groupby(items, rules.from_model):
        turn = list(run)
        if is_reply and history:
            tally["steps"] += 1
            provider.script = lambda _, turn=turn: turn
            try:
                response, seen = step(base | {key: list(history)}), provider.last_text
            except ProviderError:
                response, seen = None, ""
                tally["failed"] += 1
            if needed := used_by(turn) & known:
                tally.update(needy=1, missed=not all(fact in seen for fact in needed))
            if tally["steps"] % 10 == 0:
                said = [text for item in history if 0 < len(text := rules.user_text(item).strip()) <= 1_000]
                tally.update(said=len(said), kept=sum(text in seen for text in said))
            if wire == "anthropic" and response:
                turn = [{"role": "assistant", "content": response["content"]}]
        history += turn
        known |= facts(rules.text_of(turn))
    tally.update(bill=round(provider.bill), invalid=len(provider.invalid), overflows=provider.overflows)
    return tally
