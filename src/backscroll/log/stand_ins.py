"""What is left of an item when text is erased from it. It keeps its place, its role and what pairs it with others."""

import re
from collections.abc import Collection
from typing import Any

from backscroll import jsonio
from backscroll.core.entries import Entry, Part, Path
from backscroll.core.layout import Kept
from backscroll.jsonio import Json
from backscroll.wire.base import Wire
from backscroll.wire.blocks import at_path
from backscroll.wire.identity import digest_of
from backscroll.wire.patching import altered
from backscroll.wire.render import RENDERING

ERASED = "[erased]"
# How the answer of one of our tools starts. An MCP client may have wrapped it.
OUR_ANSWER = re.compile(r".{0,200}?\[(?:history|memory) ", re.DOTALL)
# The keys of the strings that pair a call with its result, or without which a provider would refuse the item.
_STRUCTURE = re.compile(r"(?:^|_)(?:role|type|id|name|status|signature)$|(?:Id|Signature)$")
# The answer to a computer call must hold an image.
_ONE_PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


def gist_of(entry: Entry) -> str:
    """A hash of what an entry says, which is the same however a client spells it. It is empty if there are no words.

    Words do not tell one picture from another, so an entry with media has none either.
    """
    if entry.has("media"):
        return ""
    parts = (part for part in entry.parts if part.kind not in ("thinking", "reasoning"))
    said = [(part.call_id or "") + "".join(part.text.split()) for part in parts]
    return digest_of(jsonio.dumps([entry.role, *filter(None, said)])).hex() if any(said) else ""


def without_parts(entry: Entry, wire: Wire, indexes: Collection[int]) -> Json:
    """The item without the text of some of its calls and results, and without the media in those results."""
    changes: dict[int, str | None] = {}
    is_erased = False
    for at, part in enumerate(entry.parts):
        is_erased = at in indexes or (is_erased and part.kind == "media")
        if is_erased and part.paths:
            changes[at] = "{}" if part.kind == "call" and not part.freeform else ERASED
    return altered(wire, Kept(entry, changes), entry.item, RENDERING) or entry.item


def without_anything(entry: Entry, wire: Wire) -> Json:
    """The item with nothing of what it said."""
    if not (paired := [at for at, part in enumerate(entry.parts) if _is_paired(part)]):
        role = entry.item.get("role") or (wire.model_role if entry.role == "model" else "user")
        return wire.message(ERASED) | {"role": role}
    left = wire.parse(_blanked(without_parts(entry, wire, paired)), "an erased item")
    needed = {_block(path) for part in left.parts if _is_paired(part) for path in (*part.paths, part.block)}
    others = {_block(path) for part in left.parts for path in (*part.paths, part.block)}
    # Removing a block moves those after it, so the last goes first.
    for path in sorted(others - needed - {()}, reverse=True):
        del at_path(left.item, path[:-1])[path[-1]]
    return {key: value for key, value in left.item.items() if value != [] or entry.item[key] == []}


def _is_paired(part: Part) -> bool:
    return part.kind in ("call", "result") and part.call_id is not None and not part.hosted


def _block(path: Path) -> Path:
    """The field of an item, or the element of such a field, that a path leads into."""
    return path[:2] if len(path) > 1 and isinstance(path[1], int) else path[:1]


def _blanked(value: Any, key: str = "") -> Any:
    """Items can have fields that no format knows of, so every string goes that is not known to be needed."""
    if isinstance(value, dict):
        return {name: _blanked(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_blanked(each, key) for each in value]
    if not isinstance(value, str) or value in ("", "{}") or _STRUCTURE.search(key):
        return value
    return _ONE_PIXEL if value.startswith("data:image/") else ERASED
