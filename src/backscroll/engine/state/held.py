"""The history of a conversation that Backscroll holds: adding to it, and fitting requests that bring none."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from backscroll import jsonio
from backscroll.engine.state.position import Position
from backscroll.errors import InvalidRequestError, StoreError
from backscroll.jsonio import Json
from backscroll.log.ingest import Reading, add_items
from backscroll.log.log import Batch, Log
from backscroll.log.names import is_found_by_content
from backscroll.search import dates
from backscroll.wire import DEFAULT, WIRES
from backscroll.wire.base import Wire
from backscroll.wire.blocks import field_of
from backscroll.wire.request import Request, lacks_history, read_items, read_without_history

_TELLING_ITEMS = 8
_LAST_TIME = 2**34  # An export holds no later time, and none before 1970.
# A whole response has one of these, and no item of a history does.
_RESPONSE_KEYS = {"choices", "candidates", "usage", "stop_reason", "stopReason", "done", "object"}


def add(
    position: Position,
    given: Sequence[Any],
    at: datetime | None = None,
    wire: str | None = None,
    *,
    ends_step: bool = False,
) -> None:
    """With `ends_step` the items came of the last step, and must not bring back a conversation deleted since."""
    session = position.session
    if session.journal.closed:
        raise StoreError(f"conversation {session.name!r} is closed")
    if is_found_by_content(session.name):
        raise InvalidRequestError("this conversation has no id, so others may share it; give it one to add to it")
    time = dates.bound(at, "at", session.config.timezone)
    if time is not None and not 0 < time < _LAST_TIME:
        raise InvalidRequestError("at must be between the years 1970 and 2500")
    if not (items := [item for each in given for item in _items_in(each)]):
        return
    config, log = session.config, session.log
    reading, forced = Reading(config.policy, config.count, config.redact), wire or config.settings.wire

    def fill(batch: Batch) -> int:
        if ends_step and position.was_deleted(log):
            return 0
        return add_items(read_items(items, forced, log.wire), log, batch, reading, time)

    with session.journal.lock:
        if tip := session.journal.write(fill):
            position.move_to(tip)
            position.added, position.end_stream = tip, None
            session.memory.index_new_entries()


def add_reply(position: Position, wire: Wire, response: Any, *, is_whole: bool = True) -> None:
    """Of a stream that was cut short only the text is kept, since half a call or a thought would be refused later."""
    try:
        value = jsonio.plain(response, "the response")
        if isinstance(value, str):
            items = [wire.model_message(value)]
        else:
            items = [*wire.read_reply(value).items] if not _RESPONSE_KEYS.isdisjoint(value) else [value]
        if not is_whole:
            items = [wire.model_message(text) for text in [wire.text_of(list(filter(None, items)))] if text]
        spoken = [item for item in items if item and wire.parse(item, "the reply").parts]
    except (LookupError, TypeError, InvalidRequestError) as error:
        raise unreadable(wire) from error
    add(position, spoken, wire=wire.name, ends_step=True)


def unreadable(wire: Wire) -> InvalidRequestError:
    return InvalidRequestError(
        f"the reply could not be added to the history: send must return the provider's response in the {wire.name} "
        "format, or an iterator over its stream's events. Set wire= for another format, or else use prepare and add"
    )


def request_on_stored(position: Position, request: Any, forced: str | None) -> Request | None:
    """A request that brings no history, taken apart, or None if it is an ordinary one."""
    if not lacks_history(request):
        return None
    with position.session.journal.reading() as log:
        # A system message alone is a history of its own, unless this conversation's is held here.
        if not log.head or not (log.is_held or not any(request.get(wire.key) for wire in WIRES.values())):
            return None
        stored = [entry.item for entry in log.entries(log.tree.path(log.head)[-_TELLING_ITEMS:])]
        parsed = read_without_history(request, forced, _known_format(log), stored)
        _check_format(log, parsed.wire)
        return parsed


def _check_format(log: Log, wire: Wire) -> None:
    """Nothing is translated, so what was added in another format can be sent only if this one spells it alike."""
    tree, step = log.tree, log.step_at(log.head)
    checked = tree.depths[step.tip] if step and step.wire == wire.name else 0
    for entry in log.entries([number for number in tree.path(log.head)[checked:] if tree.wire(number) != wire.name]):
        if not _is_plain_message(entry.item, wire):
            theirs = tree.wire(entry.number)
            raise InvalidRequestError(
                f"conversation {log.name!r} holds {entry.ref} in the {theirs} format, and this request is in the "
                f"{wire.name} format. Nothing is translated: call a provider that takes {theirs}, or start a new "
                "conversation and add the history in the new format"
            )


def _is_plain_message(item: Json, wire: Wire) -> bool:
    content = item.get(wire.content_key)
    if item.keys() != {"role", wire.content_key} or item["role"] not in ("user", "system", wire.model_role):
        return False
    if isinstance(content, list):
        return all(block == wire.text_block(field_of(block, "text")) for block in content)
    return isinstance(content, str) and wire.message(content)[wire.content_key] == content


def _known_format(log: Log) -> str | None:
    """Plain messages are stored in the default format, which says nothing about the one that they will be sent in."""
    step = log.step_at(log.head)
    return step.wire if step else log.wire if log.wire != DEFAULT.name else None


def _items_in(given: Any) -> Iterator[Json]:
    """`given` is an item, a list of them or a whole response."""
    value = jsonio.plain(given, "an item")
    if isinstance(value, list):
        yield from (item for each in value for item in _items_in(each))
        return
    if not isinstance(value, Mapping):
        raise InvalidRequestError(
            f'an item must be an object such as {{"role": "user", "content": "Hi"}}, but is {type(given).__name__}'
        )
    for wire in () if _RESPONSE_KEYS.isdisjoint(value) else WIRES.values():
        with contextlib.suppress(LookupError, TypeError):
            yield from wire.read_reply(dict(value)).items
            return
    yield dict(value)
