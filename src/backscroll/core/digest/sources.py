"""The texts that excerpts can come from, each with its worth and what is known to be stale in it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from backscroll.core.digest.actions import Action
from backscroll.core.digest.heat import Heat, file_key, recency
from backscroll.core.entries import Spot
from backscroll.core.recall import OWN_TOOLS
from backscroll.core.text import one_line

# Against 1 for a file that was read.
_WRITTEN, _ERROR, _FAILED_CALL, _ARGUMENTS, _OUTPUT = 1.5, 2.0, 1.0, 0.5, 0.25


@dataclass(frozen=True)
class Later:
    """What happened to a file after a source showed it."""

    changed_in: str = ""
    removed: frozenset[str] = frozenset()
    edited: frozenset[str] = frozenset()  # The lines around which it was changed.
    rewritten: bool = False

    def and_before(self, action: Action) -> "Later":
        kept = {line.removeprefix("+").strip() for line in action.new_text.split("\n")}
        touched = {line for raw in action.removed if len(line := raw.strip()) > 3}
        removed = {mark + line for line in touched - kept for mark in ("", "+")}
        changed_in = self.changed_in or action.exchange.last.ref
        return Later(changed_in, self.removed | removed, self.edited | touched, self.rewritten or action.rewrites)


@dataclass
class Source:
    """What a call returned, or what the model wrote in it."""

    spot: Spot
    title: str
    text: str
    worth: float
    is_file: bool
    later: Later = field(default_factory=Later)


def sources(actions: Sequence[Action], whole: set[tuple[int, int]], heat: Heat) -> Iterator[Source]:
    """Newest first, without those that a later call superseded. `whole` are the parts that are still in view."""
    repeated: set[tuple[str, str]] = set()
    files: dict[str, Later] = {}
    last_change = ""
    for action in reversed(actions):
        exchange, key = action.exchange, file_key(action.file or "")
        signature, later = (exchange.name, action.command or exchange.input), files.get(key) or Later()
        if signature in repeated or later.rewritten or exchange.name.endswith(OWN_TOOLS):
            continue
        repeated.add(signature)
        worth = recency(action.age) * (math.sqrt(heat.files[key]) if action.file else 1)
        caveat = f" (the file was changed later, last in {later.changed_in})" if later.changed_in else ""
        if exchange.result and exchange.result.key not in whole and "\n" in action.output.strip():
            title = f"{exchange.name} {action.file or one_line(action.gist, 80)}{caveat}"
            share = 1 if action.file else _OUTPUT
            if action.failed and last_change:  # It may have been fixed since.
                title = f"error from {title} (files were changed later, last in {last_change})"
            elif action.failed:
                title, share = f"error from {title}", _ERROR
            yield Source(exchange.result, title, action.output, worth * share, bool(action.file), later)
        if exchange.call and exchange.call.key not in whole and not action.is_short and action.new_text:
            title = f"text written to {action.file}" if action.changes else f"arguments of {exchange.name}"
            title += (", which failed" if action.failed else "") + caveat
            share = _WRITTEN if action.changes else _FAILED_CALL if action.failed else _ARGUMENTS
            yield Source(exchange.call, title, action.new_text, worth * share, True, later)
        for path in action.changes:
            files[file_key(path)] = files.get(file_key(path), Later()).and_before(action)
            last_change = last_change or exchange.last.ref
