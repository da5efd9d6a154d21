"""Tells a history that the client compacted from an unrelated one that arrives under the same id.

The first takes over the old history's pins, state, charter and recall. The second may be somebody else's, so wordings
such as "Summary:" and the mere presence of a model's turn count for nothing.
"""

import re
from collections.abc import Iterator, Sequence

from backscroll.core.charter.voices import own_words, spans_of
from backscroll.core.entries import Entry
from backscroll.core.names import names_in
from backscroll.core.rounds import rounds_of
from backscroll.log.log import Log
from backscroll.log.matching import Match

_NEWEST_ENTRIES, _SEARCHED_ENTRIES = 8, 1_000
_LINES, _SHORTEST_LINE, _MOST_NAMES = 20, 20, 40  # Only the longest lines and names are looked for.
_ENOUGH_CHARS = 60
_LONGEST_STOCK_ANSWER = 240  # A model gives the same short answer to many people.
_RUNS, _RUNS_IN_RANDOM_ID = re.compile("[a-z]+|[A-Z]+|[0-9]+"), 8


def carries_on(match: Match, log: Log) -> bool:
    """Whether the part of a request that the log lacks shows that the client compacted the stored history.

    Strangers can share a template, a canned message or a program's mark of a summary, so none of those is enough.
    """
    request, indexes, tree = match.request, range(match.index, len(match.request.items)), log.tree
    new = [request.wire.parse(request.item(index), request.where(index)) for index in indexes]
    if any(each.has("checkpoint") for each in new):
        return True
    for depth, entry in enumerate(new, tree.depths[match.tip] + 1):
        entry.number = depth
    # These include the model's answer to a request for a summary, which is on no client's branch.
    newest = {*tree.path(log.head)[-_NEWEST_ENTRIES:], *range(log.head + 1, log.stored[1] + 1)[-_NEWEST_ENTRIES:]}
    # What opens a history is often the same for everyone.
    old = list(log.entries([number for number in sorted(newest) if number > match.tip and tree.has_model_turn(number)]))
    # What a compaction keeps moves towards the start. A stranger on the same path has it in the same place.
    path, calls = tree.path(log.head), {mark: place for place, (_, mark) in enumerate(_calls(new))}
    for number, mark in _calls(old):
        if mark in calls and (
            type(mark) is str or calls[mark] < sum(n < number and tree.role(n) == "tool" for n in path)
        ):
            return True
    texts = [(each, _collapsed(each.text)) for each in new]
    kept = {
        entry.number: len(words)
        for entry in old
        if (words := _collapsed(_said(entry)))
        and any(
            words in text and each.role == entry.role and each.number < tree.depths[entry.number]
            for each, text in texts
        )
    }
    if any(size > _LONGEST_STOCK_ANSWER and tree.role(number) == "model" for number, size in kept.items()):
        return True
    if any(tree.parents[n] in kept and size + kept[tree.parents[n]] >= _ENOUGH_CHARS for n, size in kept.items()):
        return True
    others = [text for each, text in texts if each.role != "model"]
    if _quoted_chars(old, others) >= _ENOUGH_CHARS:
        return True
    if summaries := [span.text for each in new for span in spans_of(each) if span.voice == "summary"]:
        return _tells_of(" ".join(summaries), log)
    return sum(kept.values()) >= _ENOUGH_CHARS and _tells_of(" ".join(others), log)


def _calls(entries: Sequence[Entry]) -> Iterator[tuple[int, object]]:
    """Where each call is, and what it is known by. A client may merge its summary into the item that holds it."""
    for each in rounds_of(entries).exchanges:
        call_id, number = each.last.part.call_id or "", each.last.entry.number
        # Most providers' ids are random, but local servers count from the same start for everyone.
        if len(_RUNS.findall(call_id)) >= _RUNS_IN_RANDOM_ID:
            yield number, call_id
        elif each.call and each.result:
            yield number, (call_id, each.name, "".join(each.input.split()), each.result.part.text)


def _quoted_chars(old: Sequence[Entry], messages: Sequence[str]) -> int:
    """How much these messages quote: the model's lines, or a whole message of the user's after other words."""
    users = [_collapsed(_said(entry)) for entry in old if entry.role != "model"]
    quoted = {words for words in users if any(text.find(words) > 0 for text in messages)}
    for entry in (each for each in old if each.role == "model"):
        lines = sorted(map(_collapsed, entry.text.splitlines()), key=len)[-_LINES:]
        own = (line for line in lines if not any(line in words for words in users))
        quoted.update(line for line in own if any(line in text for text in messages))
    return sum(len(each) for each in quoted if len(each) >= _SHORTEST_LINE)


def _tells_of(text: str, log: Log) -> bool:
    """Whether the stored history has most of the names in a text, such as its files, ids and numbers."""
    names = sorted(names_in(text), key=lambda name: (len(name), name))[-_MOST_NAMES:]
    missing, lineage = {name.encode() for name in names}, log.tree.lineage(log.head)
    for _, data in log.raw(lineage[-_SEARCHED_ENTRIES:]) if names else ():
        missing = {name for name in missing if name not in data}
    return len(missing) * 2 < len(names)


def _said(entry: Entry) -> str:
    return entry.text if entry.role == "model" else own_words(entry)


def _collapsed(text: str) -> str:
    return " ".join(text.split())
