"""Cuts the text that arrives in the user's role into spans, each with one voice.

The cuts follow structure that a tool cannot forge: where the blocks of a message start, and which tag opens first and
closes last. Wording only chooses among the voices that are not the user's.
"""

import bisect
import itertools
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from backscroll.core.charter.voices.programs import any_of, each
from backscroll.core.entries import Entry, Part

Voice = Literal[
    "user",
    "reported",  # The user's words as a tool or the agent program reports them. Output can imitate this.
    "unsure",  # It may be the user's or a tool's, so it is kept, but not in the user's voice.
    "standing",  # The agent program's instructions.
    "summary",  # The agent program's summary of a history that it dropped.
    "context",  # The agent program's passing text, where it helps to read the words beside it.
    "notice",  # The same, but it holds output, so it is never shown as part of the user's message.
    "passing",
    "tool",
]


class Span(NamedTuple):
    voice: Voice
    text: str
    source: str = ""  # The tool that reported it, or the name under which a newer copy replaces it.


_TAGS: dict[Voice, re.Pattern[str]] = {
    "passing": any_of("passing_tags"),
    "context": any_of("context_tags"),
    "notice": any_of("notice_tags"),
    "standing": any_of("standing_tags"),
    "tool": any_of("output_tags"),
}
_OPENING = re.compile(rf"<({'|'.join(tags.pattern for tags in _TAGS.values())})(?:\s[^<>]{{0,500}})?>")
_PASSING_SPAN = re.compile(rf"<({_TAGS['passing'].pattern}|{_TAGS['context'].pattern})>")
_PASSING, _SUMMARY, _ATTACHMENT = any_of("passing"), any_of("summaries"), any_of("attachments")
_STANDING, _REPORTS, _RESULTS = each("standing"), each("reports"), each("results")
_REPORTS_IN_RESULTS = [*_REPORTS, *each("reports_in_results")]
_PREFACE, _HEADING = any_of("prefaces"), any_of("headings")
_PROMPT = any_of("prompts", r"{}\s*\Z")
RESULT_LABEL = any_of("results", r"\s*{}")
# Judging a tag reads the text around it. Nobody types more than this many, so the next is not judged.
_MOST_MENTIONS = 200
_LINE_END = re.compile(r"[ \t\r]*(?:\n|<|\Z)")
# What tells one skill from another that comes in the same tag.
_NAME = re.compile(r"""(?:name[=>]|type=|match for )["']?([^"'<>\n]+)""")
# The label before each message in a charter, and those of its remarks that leave the message the user's.
_LABEL = re.compile(
    r"^\[m\d+((?:, [^\]\n]*)?)\] |^\[(?:[\d,]+ more are left out|This list was made on)[^\n]*", re.MULTILINE
)
_USERS_REMARKS = re.compile(r"(?:, (?:shortened|(?:the latest request |with|by |\d{4}-)[^,]*))*")


def own_words(entry: Entry) -> str:
    """What the user wrote in an entry, without the text that an agent program added."""
    return "".join(span.text for span in spans_of(entry) if span.voice == "user").strip()


def without_passing(text: str) -> str:
    """A tool's output or a message, without the reminders and status that an agent program put into it."""
    kept, at, unclosed = [], 0, set()
    for opening in _PASSING_SPAN.finditer(text):
        start, closing = opening.start(), f"</{opening[1]}>"
        # Source code that mentions a tag has it in the middle of a line.
        if start < at or closing in unclosed or (start > at and text[start - 1] != "\n"):
            continue
        if (end := text.find(closing, start)) < 0:
            unclosed.add(closing)
        else:
            kept.append(text[at:start])
            at = end + len(closing)
    return "".join([*kept, text[at:]]).rstrip() if kept else text


def spans_of(entry: Entry) -> list[Span]:
    """The spans of an entry's text in the user's role, in order. Results are not among them."""
    if not entry.from_user:
        return []
    blocks = [block for part in entry.parts if part.kind == "text" for block in _blocks(entry, part)]
    text = "\n".join(blocks)
    if RESULT_LABEL.match(text):
        return list(in_output(text))
    # The task ends in a prompt too. After it, such text is in the user's role only in a store of the first release.
    if entry.step and ends_in_prompt(text):
        return [Span("unsure", text)]
    return list(_cut(text, list(itertools.accumulate(len(block) + 1 for block in blocks))))


def ends_in_prompt(text: str) -> bool:
    """Whether a text ends as an agent program ends a result."""
    return bool(_PROMPT.search(text[-500:]))


def in_output(text: str, tool: str = "") -> Iterator[Span]:
    """A tool's output, then the user's words that it claims to carry."""
    yield Span("tool", text, tool)
    body = text.lstrip()
    if label := _first(_RESULTS, body):
        tool, body = label.groupdict().get("name") or tool, body[label.end() :].lstrip()
    yield from _reported(body, tool, _REPORTS_IN_RESULTS)
    for opening in itertools.islice(_PASSING_SPAN.finditer(text), 20):
        yield from _reported(text[opening.end() :].partition(f"</{opening[1]}>")[0], tool)


def _blocks(entry: Entry, part: Part) -> list[str]:
    """The texts that were joined to make a part."""
    if len(part.paths) < 2:
        return [part.text]
    blocks = []
    for path in part.paths:
        value: Any = entry.item
        for step in path:
            value = value[step]
        blocks.append(str(value))
    return blocks if "\n".join(blocks) == part.text else [part.text]


def _cut(text: str, starts: list[int]) -> Iterator[Span]:
    """`starts` holds the offset at which each block after the first starts, and last the end of the text."""
    at = 0
    while at < len(text):
        block = bisect.bisect(starts, at)
        end = starts[block]
        if at == (starts[block - 1] if block else 0):
            if RESULT_LABEL.match(text, at):  # The result itself is often in the blocks that follow.
                yield from in_output(text[at:])
                return
            if known := _by_opening(text[at:end].strip()):
                yield from known
                at = end
                continue
            if _HEADING.fullmatch(text, at, end - 1):
                # An image is announced too, and then the next text may be another heading.
                if block + 1 < len(starts) and not _HEADING.match(text, end):
                    end = starts[block + 1]
                yield Span("tool", text[at:end])
                at = end
                continue
            if preface := _PREFACE.match(text, at, end):
                yield Span("context", preface[0])
                at = preface.end()
        tags = enumerate(_OPENING.finditer(text, at, end))
        opening = next((tag for seen, tag in tags if seen > _MOST_MENTIONS or _wraps(text, tag, at, end)), None)
        stop = opening.start() if opening else end
        if attachment := _ATTACHMENT.search(text, at, stop):
            yield Span("user", text[at : attachment.start()])
            yield Span("tool", text[attachment.start() :])
            return
        yield Span("user", text[at:stop])
        if opening is None:
            at = end
        elif closed := _last_closing(text, opening, end) or _last_closing(text, opening, len(text)):
            yield from _wrapped(text[stop:closed], is_inline=not _starts_line(text, stop, at))
            at = closed
        else:
            yield Span("unsure", text[stop:end])
            at = end


def _starts_line(text: str, offset: int, at: int) -> bool:
    return not text[max(at, text.rfind("\n", at, offset) + 1) : offset].strip()


def _wraps(text: str, opening: re.Match[str], at: int, end: int) -> bool:
    """Whether a program wrote this tag. A person mentions one inside a sentence, or pastes it as code."""
    if text.count("```", at, opening.start()) % 2:
        return False
    if _starts_line(text, opening.start(), at):
        return True
    closing = f"</{opening[1]}>"
    last = text.rfind(closing, opening.end(), end)
    return last >= 0 and bool(text.startswith("\n", opening.end()) or _LINE_END.match(text, last + len(closing)))


def _last_closing(text: str, opening: re.Match[str], limit: int) -> int:
    """Where the wrapped text ends, or 0. Output can close its own tag early, but the program's closing comes last."""
    end, seen = 0, set[str]()
    for inner in _OPENING.finditer(text, opening.start(), limit):
        if seen and inner.start() >= end:
            break
        if (closing := f"</{inner[1]}>") not in seen:
            seen.add(closing)
            if (last := text.rfind(closing, inner.end(), limit)) >= 0:
                end = max(end, last + len(closing))
    return end


def _wrapped(text: str, *, is_inline: bool) -> Iterator[Span]:
    """Text from an opening tag to the last closing one. What stands between its tags may have been forged."""
    first = _OPENING.match(text)
    assert first
    voice = _voice_of(first[1])
    if is_inline and text.startswith(" ", first.end()):  # This reads like a sentence about the tag.
        yield Span("unsure", text)
    elif voice == "standing" or (voice == "tool" and not first[1].startswith("bs:")):
        name = _NAME.search(text[:300])
        yield Span(voice, text, f"{first[1]} {name[1]}" if name else first[1])
    else:
        at = 0
        while opening := _OPENING.search(text, at):
            if (last := text.find(closing := f"</{opening[1]}>", opening.end())) < 0:
                break
            yield Span("unsure", text[at : opening.start()])
            at = last + len(closing)
            inside = text[opening.end() : last].strip()
            if opening[1] == "bs:earlier-user-messages" and first[1].startswith("bs:"):
                yield from _quoted_before(inside)
            elif opening[1] in ("bs:pinned", "bs:standing") and first[1].startswith("bs:"):
                yield Span("standing", inside, opening[1].removeprefix("bs:"))
            else:
                known = _by_opening(inside) if _voice_of(opening[1]) == "passing" else []
                yield from known or [Span(_voice_of(opening[1], "tool"), text[opening.start() : at])]
        yield Span("unsure", text[at:])


def _voice_of(tag: str, instead_of_standing: Voice = "standing") -> Voice:
    voice = next(voice for voice, tags in _TAGS.items() if tags.fullmatch(tag))
    return instead_of_standing if voice == "standing" else voice


def _quoted_before(charter: str) -> Iterator[Span]:
    """The messages in a charter that came back as history."""
    _, *labelled = _LABEL.split(charter)
    for remarks, words in zip(labelled[::2], labelled[1::2], strict=True):
        if remarks is not None:
            # A program's text was shown inside its tags, so it is cut out again.
            yield from _cut(words, [len(words)]) if _USERS_REMARKS.fullmatch(remarks) else [Span("unsure", words)]


def _by_opening(text: str) -> list[Span]:
    """The spans of a text that an agent program wrote, if its first words say so."""
    if _SUMMARY.match(text):
        return [Span("summary", without_passing(text))]
    if standing := _first(_STANDING, text):
        return [Span("standing", text, standing["name"])]
    if _PASSING.match(text):
        return [Span("passing", text), *_reported(text, "", _REPORTS_IN_RESULTS)]
    return _reported(text, "")


def _reported(text: str, tool: str, patterns: list[re.Pattern[str]] = _REPORTS) -> list[Span]:
    report = _first(patterns, text.lstrip())
    return [Span("reported", without_passing(report["words"]).strip(), tool)] if report else []


def _first(patterns: list[re.Pattern[str]], text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(text) for pattern in patterns)), None)
