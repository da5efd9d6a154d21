"""The places in a request where a text can stand, and their names for a person."""

from collections.abc import Collection, Iterator

from backscroll import jsonio
from backscroll.core.entries import Part
from backscroll.core.text import readable
from backscroll.core.view import View
from backscroll.search.texts import REPLY_PREFIX
from backscroll.wire.request import Request

PLACES = {
    "system": "the system prompt",
    "tools": "the tool definitions",
    "original": "its original message",
    "shortened": "the shortened form of its message",
    "read_back": "a history tool's answer",
    "recalled": "a passage recalled without being asked",
    "charter": "the pins and the user's earlier messages",
    "record": "the record of earlier work",
    "note": "a note from Backscroll",
}


def in_words(places: Collection[str], joint: str = "and", original: str = PLACES["original"]) -> str:
    names = [name for place, name in (PLACES | {"original": original}).items() if place in places]
    return f" {joint} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def our_texts(view: View) -> Iterator[tuple[str, str]]:
    """Each text that Backscroll added to the history, after its place."""
    yield from ((section.kind, section.text) for section in view.front)
    yield from (("recalled" if note.recalled else "note", note.text) for note in view.notes)


def preamble_texts(request: Request) -> Iterator[tuple[str, str]]:
    yield from (("system", text) for text in request.system_texts())
    yield from (("tools", jsonio.to_text(value)) for value in request.wire.schemas(request.fields))


def place_of(text: str, *, shortened: bool) -> str:
    """The place of a part of the caller's history."""
    return "read_back" if text.startswith(REPLY_PREFIX) else "shortened" if shortened else "original"


def forms_of(part: Part) -> list[str]:
    """A person may ask for a call's arguments as our pages show them, or as the JSON that was sent."""
    return [with_name(part.kind, part.name, text) for text in dict.fromkeys((readable(part), part.text))]


def with_name(kind: str, name: str, text: str) -> str:
    """The model reads the name of a call as well as its arguments."""
    return f"{name} {text}" if kind == "call" else text
