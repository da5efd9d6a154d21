"""Changes what a branch keeps beside its history: pins, state and requests to compact."""

from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import replace
from typing import Any

from backscroll import jsonio
from backscroll.core import amounts
from backscroll.core.charter.pinned import pinned_text
from backscroll.core.view import Pinned
from backscroll.engine.state.position import Position
from backscroll.errors import CannotFitError, InvalidRequestError
from backscroll.log.log import Batch
from backscroll.log.names import is_found_by_content
from backscroll.log.records import Step, encode_pinned
from backscroll.log.redaction import redact_value

# The most that these may take of the room beside the system prompt and tools.
_PINNED_SHARE, _MODEL_NOTES_SHARE = 0.5, 0.1
_FOCUS_CHARS = 1_000


class Pins:
    def __init__(self, position: Position) -> None:
        self._position, self._session, self._config = position, position.session, position.session.config

    def current(self) -> Pinned:
        with self._session.journal.reading() as log:
            return log.pinned(log.tree.pins[self._position.tip(log)])

    def pin(self, text: str, *, by_model: bool = False) -> str:
        pin = self._clean(text)
        if by_model:
            self.change(lambda old: replace(old, model_notes=tuple(dict.fromkeys((*old.model_notes, pin)))))
        else:
            self.change(
                lambda old: replace(
                    old,
                    pins=tuple(dict.fromkeys((*old.pins, pin))),
                    shared=tuple(each for each in old.shared if each != pin),
                )
            )
        return pin

    def unpin(self, text: str) -> None:
        gone = {text, self._clean(text)}
        self.change(
            lambda old: replace(
                old,
                pins=tuple(pin for pin in old.pins if pin not in gone),
                model_notes=tuple(note for note in old.model_notes if note not in gone),
                seeded=tuple(dict.fromkeys((*old.seeded, *sorted(gone & {*self._config.settings.pins})))),
            )
        )

    def ask_to_compact(self, focus: str, requester: str) -> str:
        step = self._position.step()
        if step is None or not self._is_half_full(step):
            return "There is nothing to compact yet: the context is under half of its limit."
        if not self._config.policy.fold:
            return "Nothing was removed: this conversation's policy does not fold."
        # A focus is this caller's text, so it is not kept where a stranger's summary could pick it up.
        focus = "" if is_found_by_content(self._session.name) else self.redacted(focus[:_FOCUS_CHARS])
        self._write(lambda old: replace(old, requests=old.requests + 1, requester=requester, focus=focus))
        return "Older work will leave the context before the next step. It stays in the history."

    def change(self, change: Callable[[Pinned], Pinned]) -> None:
        if is_found_by_content(self._session.name):
            raise InvalidRequestError(
                "this conversation has no id, so anyone whose history starts with the same words would share its pins "
                "and state; give it an id with the x-backscroll-conversation header, or use a Conversation"
            )
        self._write(change)

    def redacted(self, value: Any) -> Any:
        return redact_value(value, self._config.redact)

    def _write(self, change: Callable[[Pinned], Pinned]) -> None:
        log = self._session.log

        def add(batch: Batch) -> None:
            tip = self._position.tip(log)
            old = log.pinned(log.tree.pins[tip])
            new = change(old)
            if jsonio.dumps(encode_pinned(new)) != jsonio.dumps(encode_pinned(old)):
                self._check_room(old, new)
                batch.add("board", tip, digest=batch.blob(encode_pinned(new)))

        self._session.journal.write(add)

    def _clean(self, text: Any) -> str:
        check_pin(text)
        return str(self.redacted(text))

    def _is_half_full(self, step: Step) -> bool:
        with self._session.journal.reading() as log:
            folded = log.view(step.view).folded
            roles = [log.tree.role(number) for number in log.tree.path(step.tip) if number > folded]
        return 2 * step.used >= step.budget or amounts.reached(
            self._config.policy.trigger,
            tokens=2 * step.used,
            budget=step.budget,
            messages=2 * len(roles),
            rounds=2 * (len(roles) - roles.count("tool")),
        )

    def _check_room(self, old: Pinned, new: Pinned) -> None:
        count, room = self._config.count, self._position.room()
        limits: tuple[tuple[str, float, Callable[[Pinned], str]], ...] = (
            ("pins and state", _PINNED_SHARE, pinned_text),
            ("the model's notes", _MODEL_NOTES_SHARE, lambda p: "\n".join(p.model_notes)),
        )
        for name, share, text in limits:
            # What is over its share already, as after the window shrank, may still be made smaller.
            if (size := count(text(new))) > max(room * share, count(text(old))):
                raise CannotFitError(f"{name} would take {size:,} tokens, and may take {int(room * share):,}")


class State(MutableMapping[str, Any]):
    """JSON values that the model always sees. Reading gives a copy, so assign a value again to change it."""

    def __init__(self, pins: Pins) -> None:
        self._pins = pins

    def __getitem__(self, key: str) -> Any:
        return jsonio.plain(self._pins.current().state[key], key)

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(key, str) or not key:
            raise InvalidRequestError("a state value's name must be a string that is not empty")
        stored = self._pins.redacted(jsonio.plain(value, f"state[{key!r}]"))
        self._pins.change(lambda old: replace(old, state={**old.state, key: stored}))

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._pins.change(lambda old: replace(old, state={k: v for k, v in old.state.items() if k != key}))

    def __iter__(self) -> Iterator[str]:
        return iter(self._pins.current().state)

    def __len__(self) -> int:
        return len(self._pins.current().state)

    def __repr__(self) -> str:
        return repr(dict(self))


def check_pin(text: Any) -> None:
    if not isinstance(text, str) or not text.strip():
        raise InvalidRequestError("a pin must be a string that is not blank")
