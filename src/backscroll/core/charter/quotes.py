"""Reads entries for what the charter can quote, and drops the copies that newer ones replace."""

import re
from collections.abc import Iterator, Sequence

from backscroll.core.charter.voices import Span, spans_of, spans_of_result
from backscroll.core.entries import Entry
from backscroll.core.policy import Policy
from backscroll.core.rounds import rounds_of
from backscroll.core.text import inert
from backscroll.core.view import Quote

# The voices that may be the user's, and those of instructions that hold for the whole task.
SPOKEN, STANDING = ("user", "reported", "unsure", "wrapped"), ("standing", "tool")
_CONTEXT_CHARS = 1_000
_MOST_MEDIA = 10
_COMPOUND_TAG = re.compile(r"<([A-Za-z0-9]+[_-][\w-]+)(?=[\s>])")
_LIKE_A_LABEL = re.compile(r"\[(?=\s*m\d)")


def is_wrapped_by_program(text: str, opening: str) -> bool:
    """Whether a whole message is inside a tag that only a program would name, such as `<build_status>`.

    Programs keep inventing such tags, so no list of them is complete. But some wrap the user's words too, and then the
    `opening` message has the same tag, or the tag says so.
    """
    tag = _COMPOUND_TAG.match(text)
    return bool(tag and text.endswith(f"</{tag[1]}>") and "user" not in tag[1].lower() and tag[0] not in opening)


def quotes_in(entries: Sequence[Entry], policy: Policy) -> list[Quote]:
    """The quotes of these entries, in order."""
    found = [
        _quote(exchange.last.entry, span)
        for exchange in rounds_of(entries).exchanges
        for span in spans_of_result(exchange, policy)
    ]
    found += [quote for entry in entries if entry.from_user for quote in _of_message(entry)]
    return sorted((quote for quote in found if quote.text), key=lambda quote: quote.number)


def with_wrapped_apart(quotes: Sequence[Quote]) -> list[Quote]:
    """The quotes, with the voice "wrapped" for each that a program seems to have sent in the user's role."""
    opening = next((quote.text for quote in quotes if quote.voice == "user"), "")
    return [
        quote._replace(voice="wrapped", text=_harmless(quote.text), remark="")
        if quote.voice == "user" and is_wrapped_by_program(quote.text, opening)
        else quote
        for quote in quotes
    ]


def current(quotes: Sequence[Quote]) -> list[Quote]:
    """Without repeated notices, and with only the newest copy of a summary or of standing instructions."""
    chosen: dict[object, int] = {}
    for at, quote in enumerate(quotes):
        if quote.voice == "notice":
            chosen.setdefault(quote.text, at)
        else:
            chosen[at if quote.voice in SPOKEN else (quote.voice, quote.source)] = at
    return [quotes[at] for at in sorted(chosen.values())]


def _of_message(entry: Entry) -> Iterator[Quote]:
    spans = spans_of(entry)
    voices = {span.voice for span in spans if span.text.strip()}
    # Short text from the agent program, such as the open file, helps to read the words around it.
    is_short = sum(len(span.text) for span in spans if span.voice in ("context", "notice")) <= _CONTEXT_CHARS
    shown = {"context", "notice"} if is_short and "unsure" not in voices else set()
    media = [
        f"[{inert(each.part.description)}: {each.ref}]" for each in entry.part_refs("media") if entry.role == "user"
    ]
    if "user" in voices or (media and "tool" not in voices):
        beside = shown & voices & {"context"}
        words = _joined(spans, {"user", *beside})
        remark = "with context that the agent program added" if beside else ""
        remark = remark or ("without text that the agent program added" if voices - {"user"} else "")
        # In a group, nobody may write a label with someone else's name.
        words = "\n".join(filter(None, [_harmless(words) if entry.speaker else words, *media[:_MOST_MEDIA]]))
        yield Quote(entry.number, "user", words, remark=remark, speaker=entry.speaker, time=entry.time)
        shown -= {"context"}
    if shown & voices and entry.role == "user":
        yield Quote(entry.number, "notice", _joined(spans, shown), time=entry.time)
    yield from (_quote(entry, span) for span in spans if span.voice in ("reported", "unsure", "standing", "summary"))


def _joined(spans: Sequence[Span], voices: set[str]) -> str:
    """The text in these voices, spaced as it was."""
    kept = (span for span in spans if span.voice in voices or not span.text.strip())
    return "".join(span.text if span.voice == "user" else _harmless(span.text) for span in kept).strip()


def _quote(entry: Entry, span: Span) -> Quote:
    source = re.sub(r"[\[\]<>\s]+", " ", span.source)[:300]
    return Quote(entry.number, span.voice, _harmless(span.text).strip(), source, speaker=entry.speaker, time=entry.time)


def _harmless(text: str) -> str:
    """Text that is not the user's must neither close our tags nor start a message of its own."""
    return _LIKE_A_LABEL.sub(r"[\\", inert(text))
