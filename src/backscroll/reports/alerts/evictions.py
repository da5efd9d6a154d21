"""Rules on the model's calls: did it need something that had left the request?"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from backscroll.core.record.calls import call_in
from backscroll.core.record.coding import Edit, files_of
from backscroll.core.record.reading import readings_of
from backscroll.core.record.superseding import is_same
from backscroll.core.rounds import Exchange
from backscroll.core.tools.specs import LIST
from backscroll.core.ways_back import WaysBack
from backscroll.log.log import Log
from backscroll.reports.alerts.alert import Alert

EVICTION_ALERTS = ("repeated_call", "blind_action")
_REMEMBERED = 500
_COSTLY = 1_000  # A shorter result, in characters, is as cheap to fetch again as to read back.
_CONTENT = 200  # A shorter result is an error or a status, not the text of a file.
_PROOF = 30  # A model cannot guess this many characters.
_ENTRY = re.compile(r"\bm(\d{1,9})\b")
_OFFER_TOOLS = (
    "Let the model read originals back: pass recall=True to wrap, add chat.tools(...) to the request's tools, or set "
    "files. Behind the proxy, pass --recall or --files, or give the agent `backscroll mcp`."
)


class _Place(NamedTuple):
    entry: int
    at: int
    ref: str


class Evictions:
    """Remembers where results and the contents of files last stood. It keeps none of their text."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._results: dict[int, _Place] = {}
        self._files: dict[str, _Place] = {}

    def take(self, exchanges: Sequence[Exchange], recall: WaysBack) -> Iterator[Alert]:
        for exchange in exchanges:
            if exchange.call is None or exchange.result is None:
                continue
            name, given, result = exchange.name, exchange.input, exchange.result
            if recall.reads_back(exchange):
                self._read_back(recall.own.usual_name(name), f"{given}\n{result.part.text}")
                continue
            call, place = _Place(*exchange.call.key, exchange.call.ref), _Place(*result.key, result.ref)
            text = result.part.text
            if len(text) >= _COSTLY and (earlier := _put(self._results, hash((name, given, text)), place)):
                yield from self._repeated(call, earlier, recall)
            # Without its result an action says what was attempted, even if it failed.
            path, edits = files_of(call_in(Exchange(exchange.call)))
            if edits:
                is_done = any(reading.changes for reading in readings_of(call_in(exchange)))
                for edit in edits:
                    yield from self._changed(call, edit, is_done, recall)
            elif len(text) >= _CONTENT and path:
                _put(self._files, path, place)

    def _read_back(self, tool: str, text: str) -> None:
        if not tool:  # A step file does not say which entry it stands for.
            self._files.clear()
        elif tool != LIST:
            numbers = set(map(int, _ENTRY.findall(text)))
            self._files = {path: place for path, place in self._files.items() if place.entry not in numbers}

    def _repeated(self, call: _Place, earlier: _Place, recall: WaysBack) -> Iterator[Alert]:
        if how := self._evicted(earlier, call):
            message = f"The call {call.ref} fetched again, unchanged, the result {earlier.ref} that had been evicted."
            yield Alert("repeated_call", message, *_remedy(how, recall), (call.ref, earlier.ref))

    def _changed(self, call: _Place, edit: Edit, is_done: bool, recall: WaysBack) -> Iterator[Alert]:
        # An edit that had to quote the old text, and was accepted, proves that the model still knew it.
        quoted = edit.old.split("\n")
        if is_done and sum(len(line.strip()) for line in quoted) >= _PROOF:
            return
        spellings = [known for known in self._files if is_same(known, edit.path)]
        read = self._files[spellings[-1]] if spellings else None
        if read and (how := self._evicted(read, call, quoted)):
            message = f"The call {call.ref} changed a file whose text, {read.ref}, was evicted and never read back."
            yield Alert("blind_action", message, *_remedy(how, recall), (call.ref, read.ref))
        if is_done and edit.is_whole:
            self._files = {known: place for known, place in self._files.items() if known not in spellings}

    def _evicted(self, place: _Place, call: _Place, needed: Sequence[str] = ()) -> str | None:
        """How a part was missing from the request that the model answered with `call`, if it was."""
        log = self._log
        if not (step := log.step_at(log.tree.parents[call.entry])) or not step.view:
            return None
        view = log.view(step.view)
        edit = view.edits.get((place.entry, place.at))
        if not (edit or place.entry <= view.folded) or not log.tree.descends(call.entry, place.entry):
            return None
        if lines := [line.strip() for line in needed if line.strip()]:
            shown = "\n".join([*(section.text for section in view.front), edit.text if edit else ""])
            if all(line in shown for line in lines):
                return None
        return edit.why if edit else "fold"


def _put(places: dict[Any, _Place], key: object, place: _Place) -> _Place | None:
    earlier = places.pop(key, None)
    places[key] = place
    if len(places) > _REMEMBERED:
        del places[next(iter(places))]
    return earlier


def _remedy(how: str, recall: WaysBack) -> tuple[str, str]:
    if not recall.available:
        return "tools", _OFFER_TOOLS
    if how == "preview":
        advice = "Raise policy.offload_results_over or window, or list the tool in policy.exempt_tools."
        return "policy.offload_results_over", advice
    if how == "stub":
        return "policy.stub_after", "Raise policy.stub_after, or list the tool in policy.exempt_tools."
    return "policy.low_mark", "Raise policy.low_mark or policy.trigger, so that more stays after a compaction."
