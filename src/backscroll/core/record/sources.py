"""The texts that excerpts can come from, each with its worth and what is known to be stale in it."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from backscroll.core.entries import Entry, PartRef
from backscroll.core.record import shell
from backscroll.core.record.actions import Action
from backscroll.core.record.file_calls import changes, is_read
from backscroll.core.record.scoring import Heat, recency
from backscroll.core.text import one_line, readable
from backscroll.core.ways_back import OWN_TOOLS

# Against 1 for a file that was read.
_ERROR, _FAILED_CALL, _ARGUMENTS, _OUTPUT = 2.0, 1.0, 0.5, 0.25
_REPLY = 0.4
# A plan with work left matters however old it is.
_OPEN_PLAN = 20.0
_UNFINISHED = re.compile(r"pending|progress|not.started", re.IGNORECASE)
# The ledger can show a line this short.
_SHORTEST = 60
# The first rows of a large table show its form. More of them would be an arbitrary sample, which invites wrong sums.
_BULK_ROWS, _SAMPLE_ROWS = 200, 8
_DATA = re.compile(r"""(?:\[\s*)*[{(]\s*["'\d]""")


@dataclass
class Source:
    """What a call returned, or what the model wrote."""

    part_ref: PartRef
    title: str
    text: str
    worth: float
    is_log: bool = False
    of_file: bool = False
    removed: frozenset[str] = frozenset()  # Lines that later edits took out of the files that it shows.


@dataclass
class _Later:
    """What the calls after some point changed. The references are those of the last changes."""

    files: dict[str, str] = field(default_factory=dict)  # By key.
    rewritten: set[str] = field(default_factory=set)
    records: dict[str, str] = field(default_factory=dict)  # By id.
    removed: frozenset[str] = frozenset()
    passed: set[str] = field(default_factory=set)  # The last steps of the commands that did not fail.

    def add(self, action: Action, heat: Heat) -> None:
        ref = action.exchange.last.ref
        for path in action.changes:
            self.files.setdefault(heat.keys[path], ref)
        if action.rewrites:
            self.rewritten.add(heat.keys[action.changes[0]])
        if action.changes:
            self.removed |= {line for line in action.dropped_lines if len(line) > 3}
        elif action.command and action.exchange.result and not action.failed:
            self.passed.add(shell.last_step(action.command))
        if action.changes_records and not action.sets_plan:
            self.records = dict.fromkeys(action.record_ids, ref) | self.records

    def caveat(self, action: Action, key: str) -> str:
        ref = self.files.get(key) or next(filter(None, map(self.records.get, action.record_ids)), "")
        return f" (it was changed later, last in {ref})" if ref else ""


def sources(actions: Sequence[Action], whole: set[tuple[int, int]], heat: Heat) -> Iterator[Source]:
    """Newest first, without those that a later call superseded. `whole` are the parts that are still in view.

    Reads and edits of files are left to the map.
    """
    repeated, later = set[tuple[str, str]](), _Later()
    for action in reversed(actions):
        exchange, key = action.exchange, heat.keys.get(action.file or "", "")
        signature = (exchange.name, "" if action.sets_plan else action.command or exchange.input)
        if signature in repeated or key in later.rewritten or exchange.name.endswith(OWN_TOOLS):
            continue
        repeated.add(signature)
        # What an edit failed to find was never in the file, and a later edit has done its work.
        is_retried = action.failed and any(heat.keys.get(path) in later.files for path in action.targets)
        is_mended = action.failed and action.in_shell and shell.last_step(action.command) in later.passed
        if not is_read(action) and not is_retried and not is_mended:
            worth = recency(action.age) * (math.sqrt(heat.files[key]) if action.file else 1)
            caveat = later.caveat(action, key)
            found = (_returned(action, worth, caveat, later), _written(action, worth, caveat))
            yield from (source for source in found if source and source.part_ref.key not in whole)
        later.add(action, heat)


def replies(gone: Sequence[Entry], in_view: Sequence[Entry]) -> Iterator[Source]:
    """What the model told the user, newest first. The user's next request often builds on it."""
    entries, age = [*gone, *in_view], 0
    for at in reversed(range(len(entries) - 1)):
        entry = entries[at]
        if entry.role == "model":
            age += 1
            if at < len(gone) and entries[at + 1].role == "user":
                part_refs = (part_ref for part_ref in entry.part_refs("text") if len(part_ref.part.text) > _SHORTEST)
                yield from (
                    Source(part_ref, "the model's reply", part_ref.part.text, recency(age) * _REPLY)
                    for part_ref in part_refs
                )


def _returned(action: Action, worth: float, caveat: str, later: _Later) -> Source | None:
    exchange, output = action.exchange, action.own_output
    # A shell command may go on to run the tests after it has written a file.
    is_receipt = action.sets_plan or (action.changes and (output.count("\n") < 3 or " " not in action.command))
    if not exchange.result or is_receipt or ("\n" not in output and len(output) <= _SHORTEST):
        return None
    title = f"{exchange.name} {action.file or one_line(action.gist, 80)}"
    share = 1 if action.file and not action.changes else _OUTPUT
    if action.failed and later.files:  # It may have been fixed since.
        title, share = f"error from {title}", _OUTPUT
        caveat = f" (files were changed later, last in {next(iter(later.files.values()))})"
    elif action.failed:
        title, share = f"error from {title}", _ERROR
    if _is_bulk_table(output):
        output = "\n".join([*output.split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS], "…"])
    is_log = not action.file and not _DATA.match(output)
    removed = later.removed if action.looks else frozenset()
    return Source(exchange.result, title + caveat, output, worth * share, is_log, bool(action.file), removed)


def _is_bulk_table(output: str) -> bool:
    """Whether it has hundreds of rows, of which the first all have the same few columns."""
    if output.count("\n") < _BULK_ROWS:
        return False
    rows = output.split("\n", 2 * _SAMPLE_ROWS)[_SAMPLE_ROWS:-1]
    return any(rows[0].count(mark) >= 2 and len({row.count(mark) for row in rows}) == 1 for mark in "|\t,")


def _written(action: Action, worth: float, caveat: str) -> Source | None:
    exchange = action.exchange
    if exchange.call and action.sets_plan:
        worth = _OPEN_PLAN if _UNFINISHED.search(exchange.input) else worth * _OUTPUT
        return Source(exchange.call, f"the model's plan, from {exchange.name}", readable(exchange.call.part), worth)
    if not exchange.call or action.is_short or not action.new_text:
        return None
    if action.changes and all(changes(action, path) for path in action.changes):
        return None
    title = f"arguments of {exchange.name}" + (f" for {action.file}" if action.file else "")
    title += (", which failed" if action.failed else "") + caveat
    return Source(exchange.call, title, action.new_text, worth * (_FAILED_CALL if action.failed else _ARGUMENTS))
