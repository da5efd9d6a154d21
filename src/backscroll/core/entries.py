"""The history as the core sees it: entries made of parts, the same for every provider's format."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Literal, NamedTuple

from backscroll.jsonio import Json

Counter = Callable[[str], int]  # Counts the tokens of a text.
Path = tuple[str | int, ...]  # The keys and indexes that lead to a value inside a JSON item.
Role = Literal["system", "user", "model", "tool", "other"]
# The provider signs "thinking" together with everything before it, so a rewrite of the history makes it invalid.
# "reasoning" has no such signature. A "checkpoint" is a block in which the provider compacted the history itself.
# An "opaque" part is of a type that we do not know.
Kind = Literal["text", "call", "result", "media", "thinking", "reasoning", "checkpoint", "opaque"]

# What a provider charges for a message's role and framing.
ENTRY_TOKENS = 4
# A reference, by which the model and the user name an entry ("m12") or one of its parts ("m12.2").
REF = re.compile(r"m(\d{1,9})(?:\.(\d{1,6}))?")
_BREAKS_LABEL = re.compile(r'[\[\]<>(),:;"\x00-\x1f]')
_NAME_CHARS = 64


def day_of(time: float, timezone: tzinfo | None) -> str:
    """A moment's date in the conversation's time zone. Without one it is marked as UTC, lest it pass for the user's."""
    return f"{datetime.fromtimestamp(time, timezone or UTC):%Y-%m-%d}{'' if timezone else ' UTC'}"


@dataclass(slots=True)
class Part:
    """One piece of an item: a text, a call, a result, an image."""

    kind: Kind
    text: str = ""
    paths: tuple[Path, ...] = ()  # Where it is in the item. A part without paths cannot be shortened.
    name: str = ""
    call_id: str | None = None
    failed: bool = False
    open: bool = False  # A call that may stay unanswered, a result that more will follow, or a hidden item.
    hosted: bool = False  # Run by the provider, which pairs it inside the model's turn.
    freeform: bool = False  # A call whose input is text, not a JSON object.
    whole: bool = False  # Its path leads to a whole block or item, which `wire/shrinking.py` shortens.
    malformed: bool = False
    by_program: bool = False  # A call that a program at the provider made. The model never reads its result.
    since: int = 1  # The first version of the rendering rules that knew of this part; see `wire/render.py`.
    block: Path = ()  # The block that holds a result, where one item can hold several.
    size: int = 0  # The bytes of inline media.
    extent: int = 0  # The pixels of an image's longer side, or the pages of a PDF, if they are known.
    guess: int = 0  # The tokens that the model may read here and we cannot count; see `tokens/hidden.py`.
    hidden: int = 0  # What is charged for those, beside `tokens`. Media has all of its charge in `tokens`.
    tokens: int = 0

    @property
    def description(self) -> str:
        """What a media part is, without any prose that came with it."""
        return self.text.partition("\n")[0]

    @property
    def charged(self) -> int:
        """The tokens that stand for `guess` now."""
        return self.tokens if self.kind == "media" else self.hidden


@dataclass(slots=True)
class Entry:
    """One item of the log. Its number is its identity within the conversation, on every branch."""

    number: int
    role: Role
    parts: list[Part]
    item: Json
    step: int = 0  # The number of the model's turn that it belongs to, which names its step file.
    joins: bool = False  # The format spreads one model turn over several items.
    standing: bool = False  # It stays in the request when its round folds.
    unusual: bool = False  # It may hold lone surrogates.
    erased: bool = False  # Text was erased from it, so the stored item is sent in place of the caller's.
    has_guess: bool = False
    size: int = 0
    tokens: int = 0
    time: float = 0  # When it was written, in seconds since 1970.

    @property
    def ref(self) -> str:
        return f"m{self.number}"

    @property
    def speaker(self) -> str:
        """The message's `name`, which tells the people or agents of a group apart. It is safe to put in a label."""
        name = self.item.get("name") if self.role in ("user", "model") and "role" in self.item else None
        return " ".join(_BREAKS_LABEL.sub(" ", name[:_NAME_CHARS]).split()) if isinstance(name, str) else ""

    def day(self, timezone: tzinfo | None) -> str:
        return day_of(self.time, timezone)

    def part_refs(self, *kinds: Kind) -> Iterator["PartRef"]:
        return (PartRef(self, index) for index, part in enumerate(self.parts) if not kinds or part.kind in kinds)

    def has(self, kind: Kind) -> bool:
        return kind in [part.kind for part in self.parts]

    @property
    def is_checkpoint(self) -> bool:
        """Whether the provider reads this entry in place of all before it. A compaction that failed hides nothing."""
        return any(part.kind == "checkpoint" and not part.failed for part in self.parts)

    @property
    def text(self) -> str:
        return "\n".join([part.text for part in self.parts if part.kind == "text"])

    @property
    def from_user(self) -> bool:
        """Whether it holds anything in the user's voice, which Anthropic also allows beside results."""
        return self.role == "user" or (self.role == "tool" and self.has("text"))

    def weigh(self, count: Counter) -> None:
        """Count the tokens of the entry and its parts. Media was priced when it was parsed."""
        for part in self.parts:
            if part.kind != "media":
                part.tokens = count(part.text) + (count(part.name) + 1 if part.kind == "call" else 0)
            self.has_guess = self.has_guess or part.guess > 0
        self.tokens = ENTRY_TOKENS + sum(part.tokens + part.hidden for part in self.parts)

    def charge(self, at: int, tokens: int) -> bool:
        """Set what a part takes that we cannot count. Returns whether that is a change."""
        part = self.parts[at]
        change = tokens - part.charged
        if part.kind == "media":
            part.tokens = tokens
        else:
            part.hidden = tokens
        self.tokens += change
        return change != 0


class PartRef(NamedTuple):
    """A part, with the entry that holds it."""

    entry: Entry
    at: int

    @property
    def part(self) -> Part:
        return self.entry.parts[self.at]

    @property
    def key(self) -> tuple[int, int]:
        return self.entry.number, self.at

    @property
    def ref(self) -> str:
        return self.entry.ref if len(self.entry.parts) == 1 else f"{self.entry.ref}.{self.at + 1}"
