"""Builds short histories, and gives the story that stands for them once they have left the request."""

import itertools
import random
import re

from backscroll import Conversation
from kit import histories as h

_IDS = itertools.count(1_000)
WORDS = ["".join(random.Random(seed).choices("bcdfghklmnprstaeiou", k=6)) for seed in range(2_000)]


def chatter(seed, sentences=1):
    """Sentences that differ from each other and hold no name or number."""
    rng = random.Random(seed)
    return " ".join(f"We saw {' '.join(rng.choices(WORDS, k=9))}." for _ in range(sentences))


def said(text):
    return [h.reply("chat", text)]


def asked(text):
    return [h.user(text)]


def call(name, result, remark=None, **arguments):
    made, answer = h.round_("chat", next(_IDS), result, arguments, name)
    if not arguments:
        made["tool_calls"][0]["function"]["arguments"] = "{}"
    return [made | {"content": remark}, answer]


def bash(command, result=""):
    return call("bash", result, command=command)


def waiting(rounds=18):
    """Rounds that fill a window of 16,000 and say next to nothing, so that all before them leaves."""
    return [item for _ in range(rounds) for item in call("wait", "nothing to report\n" * 300)]


def busy(turns=40, seed=0):
    """More conversation than the story has room for."""
    return [item for at in range(seed, seed + turns) for item in (*asked(chatter(-at - 1)), *said(chatter(at, 8)))]


def story_in(body):
    return re.search(
        r"<bs:story>\n(.*)</bs:story>", "\n".join(each["content"] or "" for each in body["messages"]), re.S
    )[1]


def story(*steps, task="Sort out the billing service.", system=None, **options):
    items = [
        *[{"role": "system", "content": system}] * bool(system),
        h.user(task),
        *itertools.chain(*steps),
        *waiting(),
    ]
    with Conversation(store=":memory:", window=16_000, **options) as chat:
        return story_in(chat.prepare({"model": "test", "max_tokens": 1_000, "messages": items}))
