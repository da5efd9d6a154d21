"""The base reader, which tells any call from its structure alone. It quotes, and says "failed" only on evidence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from backscroll import jsonio
from backscroll.core.charter.voices import without_passing
from backscroll.core.record.passages import OUTPUT, SENTENCE, Passage, flat, parsed, passages_of
from backscroll.core.rounds import Exchange
from backscroll.core.text import error_lines, leaves, one_line, without_colour, without_label
from backscroll.core.view import Candidate

# A call and its result are one row if the result is no longer than this.
_ROW_CHARS, _LONGEST_ROW = 240, 1_000
# What this many calls in a row had in common is left out of the next, unless it is as short as this.
ALIKE, _PLAIN_CHARS = 3, 100
_ARGUMENT_CHARS, _ARGUMENTS_CHARS, _START_CHARS = 200, 300, 50
_MOST_ERRORS, _LONGEST_RECEIPT = 4, 2_000
# More than this of one text is not read, which bounds the time that a compaction takes.
MOST_CHARS, _OLD_CHARS = 40_000, 1_000
# A tool with one of these words in its name probably changes nothing. That sets only its worth, and is never stated.
_LOOKS = re.compile(
    r"(?<![a-z])(?:describe|fetch|find|get|glob|grep|list|look_?up|ls|open|read|search|show|view)(?![a-z])"
)
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NOT_OF_NAME = re.compile(r"[^\w.-]")
_STATUS_KEYS = {"status", "state"}
# With any other key beside them, "error" may be a field of the record that was asked for.
_ERROR_KEYS = {"error", "message", "code", "detail", "details"}


class Call(NamedTuple):
    """An exchange as the readers see it."""

    name: str
    arguments: dict[str, Any]
    output: str | None  # None if the call has no result.
    failed: bool
    earlier: Sequence["Call"] = ()  # The last few calls to the same tool.
    is_old: bool = False  # So much came after it that little of its result could be kept.

    def to_read(self, output: str) -> str:
        """As much of its output as is worth reading. Prose may govern the work, however old it is."""
        return bounded(output, _OLD_CHARS if self.is_old and not _is_prose(output) else MOST_CHARS)

    @property
    def looks(self) -> bool:
        return bool(_LOOKS.search(_HUMP.sub("_", self.name).lower()))


class Change(NamedTuple):
    """What a call did to a subject, such as a file or a to-do list, as far as its arguments show."""

    subject: str
    is_whole: bool = False  # It replaced all that there was.
    old: str = ""  # Or it replaced this text with `new`. With neither, we do not know what it did.
    new: str = ""
    removed: frozenset[str] = frozenset()  # The lines of `old` that `new` does not have, stripped.


@dataclass
class Reading:
    """What a reader makes of a call or a message. The first candidate is its head, which the others stand under."""

    candidates: list[Candidate]
    subject: str = ""
    failed: bool = False
    changes: Sequence[Change] = field(default_factory=list)

    def add(self, kind: str, passages: Sequence[Passage], label: str = "") -> None:
        """Add the passages of one text. `label` is shown before whichever of them are kept."""
        found, top = self.candidates, 0
        if label and passages:
            found.append(Candidate(top := len(found), "label", label, 0))
        start = len(found)
        found += [
            Candidate(at, "heading" if is_heading else kind, text, top if under < 0 else start + under)
            for at, (text, under, is_heading) in enumerate(passages, start)
        ]


def call_in(exchange: Exchange) -> Call:
    """A result failed if the provider's flag says so, or a field of its JSON does."""
    given, result = jsonio.parse(exchange.input), exchange.result
    arguments = given if isinstance(given, dict) else {"input": given or exchange.input} if exchange.input else {}
    name = _NOT_OF_NAME.sub("_", exchange.name[:60])
    if result is None:
        return Call(name, arguments, None, False)
    output, failed = without_passing(without_colour(without_label(result)[1])), result.part.failed
    value = jsonio.parse(output) if len(output) <= _LONGEST_RECEIPT or '"content"' in output[:40] else None
    if isinstance(value, dict):
        error = value.get("error")
        is_error = isinstance(error, str | dict) and bool(error) and value.keys() <= _ERROR_KEYS
        failed = failed or is_error or value.get("isError") is True or value.get("success", value.get("ok")) is False
        if value.keys() <= {"content", "isError"} and isinstance(value.get("content"), list):  # An MCP server's answer.
            output = "\n".join(str(item) for key, item in leaves(value) if key == "text") or output
    return Call(name, arguments, output, failed)


def read_plan(call: Call) -> list[Reading]:
    """A list whose items each have a status is the agent's to-do list, and replaces the one before."""
    tasks: list[Any] = next((each for each in call.arguments.values() if isinstance(each, list) and each), [None])
    if call.failed or not all(isinstance(each, dict) and _STATUS_KEYS & each.keys() for each in tasks):
        return []
    if not re.search("todo|plan|task", call.name, re.IGNORECASE):
        return []
    reading = Reading([Candidate(0, "label", f"{call.name}:")], call.name, changes=[Change(call.name, is_whole=True)])
    for task in tasks:
        texts = [str(item) for key, item in leaves(task) if key not in _STATUS_KEYS]
        text = next((each for each in texts if " " in each), max(texts, key=len, default=""))
        reading.add(
            "plan", [Passage(f"\n({flat(task.get('status', task.get('state')))}) {one_line(text, _ROW_CHARS)}")]
        )
    return [reading]


def read_any(call: Call) -> list[Reading]:
    return [told(call, "lookup" if call.looks else "action")]


def split_arguments(call: Call) -> tuple[str, dict[str, str]]:
    """The call on one line, and the arguments that are too long for that. The line has the start of the first."""
    short, long, room = list[str](), dict[str, str](), _ARGUMENTS_CHARS
    for key, value in call.arguments.items():
        text = value if isinstance(value, str) else flat(value)
        text = _differing(text, [each.arguments.get(key) for each in call.earlier])
        if len(text) <= min(room, _ARGUMENT_CHARS) and "\n" not in text:
            short.append(text if len(call.arguments) == 1 and not text.isdigit() else f"{key}={text}")
            room -= len(short[-1])
        else:
            short += [f"{one_line(text, _START_CHARS).rstrip('…')}…"] * (not long)
            long[key] = value if isinstance(value, str) else jsonio.to_text(value)
    return f"{call.name}({', '.join(short)})", long


def told(call: Call, kind: str) -> Reading:
    """A head with the short arguments and any short result, and then the passages of whatever is longer."""
    line, long = split_arguments(call)
    output = "no result" if call.output is None else call.output.strip() or "no output"
    row, read = _row(output, call), call.to_read(output)
    head = line + f" → {row}" * bool(row)
    reading = Reading([Candidate(0, "failure" if call.failed else kind, head)], failed=call.failed)
    for key, text in long.items():
        reading.add("argument", passages_of(bounded(text), OUTPUT), f"\n{one_line(key, 40)}:")
    if not row:
        start = len(reading.candidates) + 1
        reading.add(
            "found" if kind == "lookup" else "output",
            passages_of(read, SENTENCE if _is_prose(output) else OUTPUT),
            "\n→" if long else " →",
        )
        if kind != "lookup" or call.failed:  # What a search finds may well speak of errors.
            for at in error_lines([each.text.replace("\n", " ") for each in reading.candidates[start:]])[:_MOST_ERRORS]:
                reading.candidates[start + at] = reading.candidates[start + at]._replace(kind="verdict")
    if read[0] in "{[" and (read is not output or read[-1] not in "}]") and parsed(read):
        # The first items of JSON that was cut must not pass for all.
        reading.add("label", [Passage(" …")])
    return reading


def _is_prose(output: str) -> bool:
    sample = output[:2_000]
    return sum(map(sample.count, (". ", ".\n", "。"))) > len(sample) / 200


def _differing(text: str, earlier: Sequence[Any]) -> str:
    """A long argument, cut down to the words in which it differs from the earlier ones, if it is much like them."""
    if len(earlier) < ALIKE or not _PLAIN_CHARS < len(text) < _LONGEST_RECEIPT or text in earlier:
        return text
    words = text.split()
    usual = set(words).intersection(*(str(each)[:_LONGEST_RECEIPT].split() for each in earlier))
    new = [at for at, word in enumerate(words) if word not in usual]
    if not 0 < len(new) <= len(words) / 4:
        return text
    kept = {0, 1, 2, *(at + step for at in new for step in (-2, -1, 0))}
    return " ".join(word if at in kept else "…" for at, word in enumerate(words) if at in kept or at - 1 in kept)


def _row(output: str, call: Call) -> str:
    """A result that is short enough for the head, without the fields that repeat the arguments or earlier results."""
    value = parsed(output) if len(output) <= _LONGEST_ROW else None
    text = flat(value) if value else output
    if value and isinstance(value, dict):
        earlier = [
            parsed(each.output) if each.output and len(each.output) <= _LONGEST_ROW else None for each in call.earlier
        ]
        own = {key: item for key, item in value.items() if call.arguments.get(key, ...) != item} or value
        new = {
            key: item
            for key, item in own.items()
            if sum(isinstance(each, dict) and each.get(key, ...) == item for each in earlier) < ALIKE
        }
        text = f"… {flat(new)}" if 0 < len(new) < len(own) else flat(own)
    return text if len(text) <= _ROW_CHARS else ""


def bounded(text: str, chars: int = MOST_CHARS) -> str:
    """The two ends of a text that is too long to read, or the start of JSON, which can be read without its end."""
    if len(text) <= chars:
        return text
    return text[:chars] if text.startswith(("{", "[{")) else f"{text[: chars * 3 // 4]}…\n…{text[-chars // 4 :]}"
