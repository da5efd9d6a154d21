"""Tells a history that the client compacted from an unrelated one that arrives under the same id.

The first takes over the old history's pins, state, charter and recall. The second may be somebody else's, so wordings
such as "Summary:" and the mere presence of a model's turn count for nothing.
"""

import re
from collections.abc import Sequence

from backscroll.core.charter.voices import own_words, spans_of
from backscroll.core.entries import Entry
from backscroll.core.rounds import rounds_of
from backscroll.log.log import Log
from backscroll.log.matching import Match

_NEWEST_ENTRIES = 8
_LINES, _SHORTEST_LINE = 20, 20  # Of each old entry, only the longest lines are looked for.
_ENOUGH_CHARS = 60
_RUNS, _RUNS_IN_RANDOM_ID = re.compile("[a-z]+|[A-Z]+|[0-9]+"), 8
# A model gives the same stock answer to many people, so its words count for less where they stand as its own turn.
_STOCK_ANSWER = 0.25


def carries_on(match: Match, log: Log) -> bool:
    """Whether the part of a request that the log lacks shows that the client compacted the stored history.

    The evidence is a provider's or an agent program's own mark of a compaction, or that it repeats what only the holder
    of the old history could have: one of its last calls, or some of the last things that were said.
    """
    request, indexes = match.request, range(match.index, len(match.request.items))
    new = [request.wire.parse(request.item(index), request.where(index)) for index in indexes]
    if any(each.has("checkpoint") or any(span.voice == "summary" for span in spans_of(each)) for each in new):
        return True
    tree = log.tree
    # These include the model's answer to a request for a summary, which is on no client's branch.
    newest = {*tree.path(log.head)[-_NEWEST_ENTRIES:], *range(log.head + 1, log.stored[1] + 1)[-_NEWEST_ENTRIES:]}
    # What opens a history is often the same for everyone.
    old = list(log.entries([number for number in sorted(newest) if number > match.tip and tree.has_model_turn(number)]))
    return not _marks_of_calls(old).isdisjoint(_marks_of_calls(new)) or _repeated_chars(old, new) >= _ENOUGH_CHARS


def _marks_of_calls(entries: Sequence[Entry]) -> set[object]:
    """What each call is known by. Whole items would not do, since a client may merge its summary into one."""
    marks: set[object] = set()
    for each in rounds_of(entries).exchanges:
        call_id = each.last.part.call_id or ""
        # Most providers' ids are random, but local servers count from the same start for everyone.
        if len(_RUNS.findall(call_id)) >= _RUNS_IN_RANDOM_ID:
            marks.add(call_id)
        elif each.call and each.result:
            marks.add((call_id, each.name, "".join(each.input.split()), each.result.part.text))
    return marks


def _repeated_chars(old: Sequence[Entry], new: Sequence[Entry]) -> float:
    replies = _collapsed(" ".join(each.text for each in new if each.role == "model"))
    others = _collapsed(" ".join(each.text for each in new if each.role != "model"))
    lines: set[str] = set()
    for entry in old:
        said = map(_collapsed, (entry.text if entry.role == "model" else own_words(entry)).splitlines())
        lines.update(sorted((line for line in said if len(line) >= _SHORTEST_LINE), key=len)[-_LINES:])
    return sum(len(line) * (1 if line in others else _STOCK_ANSWER * (line in replies)) for line in lines)


def _collapsed(text: str) -> str:
    return " ".join(text.split())
