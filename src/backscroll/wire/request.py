"""Checks a request, detects its format, and splits it into its preamble and its history."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from backscroll import jsonio
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.wire import DEFAULT, WIRES
from backscroll.wire.base import Wire
from backscroll.wire.blocks import field_of
from backscroll.wire.identity import digest_of

MAX_ITEMS = 1_000_000
MAX_ITEM_BYTES = 64 * 2**20
# Options of the SDKs' methods. They are handed back and never stored, since headers hold credentials.
_TRANSPORT_KEYS = ("extra_headers", "extra_query", "timeout")
# In a conversation whose format is known, only so many of the newest items are searched for a sign of another.
_SEARCHED_ITEMS = 16
_HISTORY_KEYS = {wire.key for wire in WIRES.values()}


@dataclass(slots=True)
class Request:
    """A caller's request, taken apart."""

    wire: Wire
    fields: Json  # All but the history, in the caller's order, with an empty list in its place.
    leading: list[Json]  # System messages before the history. They may change without making a branch.
    items: list[Any]  # The caller's own list, the leading messages included.
    as_string: bool = False  # The history was given as a bare string.
    transport: Json = field(default_factory=dict)
    routed_model: str = ""  # The model that the URL named.
    uses_stored: bool = False  # It has no history of its own, so the conversation's is used.

    @property
    def model(self) -> str:
        return self.routed_model or str(self.fields.get(self.wire.model_key) or "")

    @property
    def allowance(self) -> int | None:
        return self.wire.allowance(self.fields)

    @property
    def held_prompt(self) -> str:
        """A digest of `Wire.held_prompt`, or "" if there is none."""
        named = self.wire.held_prompt(self.fields, self.model)
        return digest_of(jsonio.dumps(named))[:8].hex() if named else ""

    @property
    def preamble(self) -> list[Any]:
        """All that the model reads before the history: the system prompt, the tools and any output schema."""
        return [*(self.fields[key] for key in self.wire.preamble_keys if self.fields.get(key)), *self.leading]

    @property
    def opens_apart(self) -> bool:
        """Whether the user's first messages are among the leading ones; log/opening.py says when they are."""
        return bool(self.leading) and self.leading[-1].get("role") not in self.wire.leading_roles

    @property
    def system(self) -> list[Any]:
        """The fields and leading messages that make up the system prompt."""
        return [*(self.fields[key] for key in self.wire.system_keys if self.fields.get(key)), *self.leading]

    def system_texts(self) -> list[str]:
        """The words of each piece of the system prompt, which may be a string, a message or a list of blocks."""

        def text_of(value: Any) -> str:
            if isinstance(value, dict):
                return text_of(value.get(self.wire.content_key) or value.get("text") or "")
            return "\n".join(map(text_of, value)) if isinstance(value, list) else str(value)

        return [text_of(each) for each in self.system]

    def preamble_identity(self) -> str:
        """A digest of the preamble that ignores cache markers."""
        wire = self.wire
        pieces = [
            piece for part in self.preamble for piece in (wire.blocks(part) if isinstance(part, str | list) else [part])
        ]
        unmarked = (wire.unmark(piece)[0] if isinstance(piece, dict) else piece for piece in pieces)
        # A piece that was nothing but a marker is left out, since callers move those.
        digests = (
            wire.identity(each) if isinstance(each, dict) else jsonio.dumps(each) for each in unmarked if each != {}
        )
        # They are sorted because the order of tools is not part of what thinking is signed over.
        return digest_of(b"".join(sorted(digests)))[:8].hex()

    def spelled(self, items: list[Json]) -> Any:
        """A history as the caller gave it: one message that came as a bare string goes out as one."""
        return self.wire.parse(items[0], "item").text if self.as_string and len(items) == 1 else items

    def where(self, index: int) -> str:
        return f"{self.wire.key}[{index}]"

    def item(self, index: int) -> Json:
        """A checked copy of one item."""
        item = jsonio.plain(self.items[index], self.where(index))
        if not isinstance(item, dict):
            raise InvalidRequestError(f"{self.where(index)} must be an object, but is {type(item).__name__}")
        return item


def read_request(request: Any, wire: str | None = None, earlier: str | None = None, model: str = "") -> Request:
    """Check a request and take it apart.

    `wire` forces a format. `earlier` is the conversation's format so far, for requests that could be in several.
    `model` is the one that the URL names, for formats that have none in the body.
    """
    if hasattr(request, "model_dump"):
        request = jsonio.plain(request, "the request")
    if not isinstance(request, Mapping):
        raise InvalidRequestError(f"a request must be a dict with messages or input, but is {type(request).__name__}")
    candidates = [WIRES[wire]] if wire else [each for each in WIRES.values() if each.holds(request)] or [DEFAULT]
    key = candidates[0].key
    fields: Json = {
        name: [] if name == key else jsonio.plain(value, str(name))
        for name, value in request.items()
        if name not in _TRANSPORT_KEYS and not jsonio.is_omitted(value)
    }
    history = request.get(key)
    as_string = candidates[0].takes_text and isinstance(history, str)
    items = [candidates[0].message(str(history))] if as_string else _listed(history, key)
    chosen = _detect([each for each in candidates if each.key == key], fields, items, earlier)
    chosen.check(fields)
    transport = {name: request[name] for name in _TRANSPORT_KEYS if name in request}
    parsed = Request(chosen, fields, [], items, as_string, transport, model)
    if chosen.held_by_provider(fields):
        return parsed
    if not items:
        raise InvalidRequestError(f"{key} is missing or empty")
    # The last item is always history, so that every request has some.
    roles = chosen.leading_roles
    while len(parsed.leading) < len(items) - 1 and field_of(items[len(parsed.leading)], "role") in roles:
        item = parsed.item(len(parsed.leading))
        chosen.parse(item, parsed.where(len(parsed.leading)))
        parsed.leading.append(item)
    return parsed


def lacks_history(request: Any) -> bool:
    """Whether a request holds nothing but options and perhaps system messages."""
    if not isinstance(request, Mapping) or any(each.held_by_provider(dict(request)) for each in WIRES.values()):
        return False
    given = (request.get(key) for key in _HISTORY_KEYS)
    return all(
        items is None
        or jsonio.is_omitted(items)
        or (isinstance(items, list | tuple) and all(field_of(item, "role") in DEFAULT.leading_roles for item in items))
        for items in given
    )


def read_without_history(
    request: Mapping[str, Any], wire: str | None, earlier: str | None, stored: list[Json]
) -> Request:
    """Take apart a request that `lacks_history`. `stored` are the newest stored items, which may show its format."""
    named = (each for each in WIRES.values() if each.key in request and not jsonio.is_omitted(request[each.key]))
    key = (WIRES[wire] if wire else next(named, None) or _by_signs(dict(request), stored, earlier)).key
    system = _listed(request.get(key), key)
    parsed = read_request({**request, key: [*system, *stored]}, wire, earlier)
    leading = [parsed.item(index) for index in range(len(system))]
    return replace(parsed, leading=leading, items=leading, uses_stored=True)


def read_items(items: list[Any], wire: str | None, earlier: str | None) -> Request:
    """Items that are to be added to a history, as a request that holds nothing else."""
    key = (WIRES[wire] if wire else _by_signs({}, items, earlier)).key
    return replace(read_request({key: items}, wire, earlier), leading=[])


def _by_signs(fields: Json, items: Sequence[Any], earlier: str | None) -> Wire:
    """A format with the right place for a history, where the request does not name that place."""
    others = (each for each in WIRES.values() if each.key != DEFAULT.key)
    shown = (each for each in others if each.sign_in_fields(fields, None) or any(map(each.sign_in_item, items)))
    return next(shown, WIRES.get(earlier or "", DEFAULT))


def _listed(history: Any, key: str) -> list[Any]:
    if history is None or jsonio.is_omitted(history):
        return []
    if isinstance(history, str | bytes | Mapping) or not isinstance(history, Iterable):
        raise InvalidRequestError(f"{key} must be a list, but is {type(history).__name__}")
    # An iterator is read only to the first item over the limit, since it may never end.
    items = history if type(history) is list else list(islice(history, MAX_ITEMS + 1))
    if len(items) > MAX_ITEMS:
        raise InvalidRequestError(f"{key} has too many items; the limit is {MAX_ITEMS:,}")
    return items


def _detect(candidates: list[Wire], fields: Json, items: Sequence[Any], earlier: str | None) -> Wire:
    """Choose among formats that keep their history in the same field, by the first evidence that tells them apart."""
    if len(candidates) == 1:
        return candidates[0]
    if claiming := [each for each in candidates if each.claims(fields, items[-2:], earlier)]:
        return claiming[0]
    signs = [each.sign_in_fields(fields, items[0] if items else None) for each in candidates]
    for item in reversed(items[-_SEARCHED_ITEMS:] if earlier else items):
        if any(signs):
            break
        signs = [each.sign_in_item(item) for each in candidates]
    if any(signs):
        return candidates[signs.index(max(signs))]
    known = [each for each in candidates if each.name == earlier]
    return (known or [each for each in candidates if each.is_likely(fields)] or candidates)[0]
