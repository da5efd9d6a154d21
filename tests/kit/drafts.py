"""Builds entries and drafts by hand, for testing the core without a store or a provider's format."""

import json

from backscroll.core.draft import Draft, Limits
from backscroll.core.entries import Entry, Part
from backscroll.core.policy import Policy
from backscroll.core.view import View
from backscroll.core.ways_back import WaysBack

TASK = "Refactor the billing module. Never touch the tests."
_SOMEWHERE = (("content",),)


def count(text):
    return len(text) // 4


def text(words):
    return Part("text", words, _SOMEWHERE)


def user(words):
    return [("user", [text(words)])]


def work(result, tool="read_file", arguments=None, before=()):
    """One round: a call, after any parts in `before`, and its result, which may be a part or a text."""
    call = Part("call", json.dumps(arguments or {"path": "billing.py"}), _SOMEWHERE, name=tool, call_id="c")
    extra = [result] if isinstance(result, Part) else []
    answer = Part("result", "See the image." if extra else result, _SOMEWHERE, call_id="c")
    return [("model", [*before, call]), ("tool", [answer, *extra])]


def image(size=1_000):
    return Part("media", "an image", _SOMEWHERE, size=size, tokens=50)


def prose(tokens):
    return "and so it goes.\n" * (tokens // 4)


def entries_of(*rounds):
    entries = []
    for role, parts in (item for items in rounds for item in items):
        size = sum(part.size or len(part.text) for part in parts)
        entries.append(Entry(len(entries) + 1, role, parts, {}, size=size))
        entries[-1].weigh(count)
    return entries


def draft_of(*rounds, budget=10_000, policy=None, **limits):
    """A draft of the task and these rounds, with nothing shortened yet."""
    limits = Limits(Policy(**policy or {}), count, WaysBack(read="history_read"), budget, **limits)
    return Draft(limits, View(), entries_of(user(TASK), *rounds))


def rounds(number, tokens):
    return [work(prose(tokens)) for _ in range(number)]
