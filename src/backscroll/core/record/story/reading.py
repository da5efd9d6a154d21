"""Turns the entries that are leaving into happenings, the candidates for the story."""

import re
from collections.abc import Iterator, Sequence

from backscroll.core.charter.voices import own_words
from backscroll.core.entries import Counter, Entry, Part
from backscroll.core.record.actions import Action
from backscroll.core.record.story import calls, weights
from backscroll.core.record.story.prose import passages_of
from backscroll.core.text import one_line
from backscroll.core.view import Happening
from backscroll.core.ways_back import OWN_TOOLS

# The charter has the user's words in full, so the story needs only enough to recognise a request.
_REQUEST_CHARS, _READ_OF_REQUEST = 70, 8_000
_PLAIN_SHARE = 0.8
_TAGGED = re.compile(r"^[ \t]*<([\w-]{1,40})>.{0,500}?</\1>", re.MULTILINE | re.DOTALL)
_SHORT_ANSWER = 60
_SAMPLE_CHARS = 400
# Paths, commands and code take more tokens per character than prose.
_LEAST_RATE_OF_CALLS = 0.29
_REF_TOKENS = 4
_AGREES = re.compile(
    r"\W*(?:(?:yes|yeah|yep|ok|okay|sure|no|go ahead|do it|option \w|ja|nein|oui|non|sí|sì|sim|não|да|нет|네)\b|"
    r"好的|可以|是的|はい|いいえ)",
    re.IGNORECASE,
)
_TEXT_CALL = re.compile(r"^[ \t]*Action:.*", re.MULTILINE | re.DOTALL)
_LAST_TAG = re.compile(r"</(\w+)>\s*\Z")


def happenings_in(
    entries: Sequence[Entry], following: Sequence[Entry], actions: Sequence[Action], rounds: int, count: Counter
) -> Iterator[Happening]:
    """`following` are the entries that stay in view, and `rounds` is how many rounds the story has told so far."""
    by_entry: dict[int, list[Action]] = {}
    for action in actions:
        by_entry.setdefault(action.exchange.last.entry.number, []).append(action)
    sequence = [entry for entry in (*entries, *following[:3]) if entry.role != "system"]
    last, neighbours = entries[-1].number if entries else 0, dict[str, Action]()
    for at, entry in enumerate(sequence):
        if entry.role == "model":
            rounds += at == 0 or sequence[at - 1].role != "model"
            yield from _said(entry, sequence[at + 1 : at + 3], rounds, count)
        for action in by_entry.get(entry.number, ()):
            if not action.exchange.name.endswith(OWN_TOOLS):
                yield _done(action, neighbours.get(action.exchange.name), rounds, count)
                neighbours[action.exchange.name] = action
        if words := own_words(entry):
            head = f"user: {_gist(words)}"
            yield Happening(entry.number, entry.ref, rounds, "request", head, count(head) + _REF_TOKENS)
        if entry.number == last:
            return


def _gist(request: str) -> str:
    """Its first plain words. A request may open with a pasted log, or with headings and tags from the user's editor."""
    lines = _TAGGED.sub("", request[:_READ_OF_REQUEST]).strip().splitlines()
    plain = next((at for at, line in enumerate(lines) if _is_plain(line[:_REQUEST_CHARS])), None)
    if plain is None:
        return one_line(request, _REQUEST_CHARS)
    text = "\n".join(lines[plain:])
    return "… " * (not request.lstrip().startswith(text[:_REQUEST_CHARS])) + one_line(text, _REQUEST_CHARS)


def _is_plain(line: str) -> bool:
    return line[:1].isalpha() and sum(each.isalpha() or each in " ,'" for each in line) >= _PLAIN_SHARE * len(line)


def _said(entry: Entry, after: Sequence[Entry], rounds: int, count: Counter) -> Iterator[Happening]:
    text, works_on = entry.text, entry.has("call") or bool(after and after[0].role != "user")
    if works_on and not entry.has("call"):
        text = _without_call(text)
    has_prose = len(text) > _SHORT_ANSWER or bool(entry.joins and after and after[0].role == "model" and after[0].text)
    for part in entry.parts:
        if part.kind in ("reasoning", "thinking") and " " in part.text[:200]:
            worth = weights.REASONING_BESIDE_PROSE if has_prose else weights.REASONING
            passages = passages_of(part.text, worth, _rate(part, count))
            yield Happening(entry.number, entry.ref, rounds, "reasoning", "model, thinking:", 7, tuple(passages))
    if text.strip():
        rate = _rate(next(part for part in entry.parts if part.kind == "text"), count)
        answered = not works_on and bool(after) and _is_answer(own_words(after[0]))
        kind, worth = ("remark", weights.REMARK) if works_on else ("reply", weights.REPLY)
        passages = passages_of(text, worth, rate, ends_turn=not works_on, answered=answered)
        yield Happening(entry.number, entry.ref, rounds, kind, "model:", _REF_TOKENS + 1, tuple(passages))


def _without_call(text: str) -> str:
    """A call that the model wrote as text is told as a call. As prose, it would look done even if it was refused."""
    if (closing := _LAST_TAG.search(text[-200:])) and closing[1] != "thinking":
        text = re.split(f"<{closing[1]}[=>]", text, maxsplit=1)[0]
    return _TEXT_CALL.sub("", text).strip().removeprefix("Thought:")


def _is_answer(words: str) -> bool:
    """Whether the user's words lean on what the model has just said."""
    return 0 < len(words) <= _SHORT_ANSWER or _AGREES.match(words) is not None


def _done(action: Action, neighbour: Action | None, rounds: int, count: Counter) -> Happening:
    exchange = action.exchange
    rate = max(_LEAST_RATE_OF_CALLS, _rate((exchange.call or exchange.last).part, count))
    told = calls.tell(action, neighbour, rate)
    # A reference leads to what the reader would want more of: the text that was written, or else the result.
    source = exchange.call if exchange.call and told.kind in ("change", "plan", "remark") else exchange.last
    tokens = count(told.head) + _REF_TOKENS
    number = exchange.last.entry.number
    return Happening(number, source.ref, rounds, told.kind, told.head, tokens, tuple(told.passages), told.subject)


def _rate(part: Part, count: Counter) -> float:
    """Tokens per character. Entries in view were counted when they arrived."""
    sample = part.text if part.tokens else part.text[:_SAMPLE_CHARS]
    return (part.tokens or count(sample)) / max(1, len(sample))
