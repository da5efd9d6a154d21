"""The places in a request where a text can stand, and their names for a person."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from backscroll import jsonio
from backscroll.core.entries import Part
from backscroll.core.text import readable
from backscroll.core.view import Offer
from backscroll.search.texts import REPLY_PREFIX
from backscroll.wire.request import Request
from backscroll.wire.tools import as_offered

PLACES = {
    "system": "the system prompt",
    "tools": "the tool definitions",
    "original": "its original message",
    "shortened": "the shortened form of its message",
    "read_back": "a history tool's answer",
    "recalled": "a passage recalled without being asked",
    "user_words": "the user's earlier messages",
    "standing": "the agent program's standing instructions",
    "pin": "a pin",
    "model_note": "a note that the model pinned",
    "state": "the state",
    "story": "the story of earlier work",
    "summary": "a summary",
    "excerpt": "an excerpt in the record",
    "file": "a file shown in the record",
    "names": "the record's list of names",
    "commands": "the record's list of commands",
    "notice": "Backscroll's own wording",
}
_PLACE_OF_TAG = {
    "earlier-user-messages": "user_words",
    "recalled": "recalled",
    "standing": "standing",
    "pinned": "pin",
    "model-notes": "model_note",
    "state": "state",
    "ledger": "story",
    "summary": "summary",
    "excerpt": "excerpt",
    "file": "file",
    "names": "names",
    "commands": "commands",
    "tool-output": "original",
}
# Quoted text cannot close one of our tags, so a block ends at the first closing tag of its name.
_BLOCK = re.compile(rf"<bs:({'|'.join(_PLACE_OF_TAG)})\b[^>]*>.*?</bs:\1>", re.DOTALL)


def in_words(places: Collection[str], joint: str = "and") -> str:
    names = [name for place, name in PLACES.items() if place in places]
    return f" {joint} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def blocks(ours: str) -> Iterator[tuple[str, str]]:
    """A text that Backscroll added, cut into its places."""
    end = 0
    for block in _BLOCK.finditer(ours):
        yield "notice", ours[end : block.start()]
        yield _PLACE_OF_TAG[block[1]], block[0]
        end = block.end()
    yield "notice", ours[end:]


def as_shown(request: Request, offer: Offer | None) -> Request:
    """With only the tools that the model could read. A provider may get more, and hide them until they are loaded."""
    if offer is None:
        return request
    return replace(
        request, fields=as_offered(request.wire, request.fields, offer._replace(defers=False, loadings=()), ())
    )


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
