"""Brings the story up to date at a compaction, and tells it in as many tokens as there is room for.

It reads only the candidates that the last compaction carried and the entries since, however long the history is.
"""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from backscroll.core import thresholds
from backscroll.core.charter.voices import own_words
from backscroll.core.draft import Draft, OlderHistory
from backscroll.core.entries import Entry
from backscroll.core.record import keeping, names
from backscroll.core.record.packing import packed, ranked
from backscroll.core.record.reading import Turn, turns_in, with_values
from backscroll.core.record.scoring import scored
from backscroll.core.record.superseding import superseded
from backscroll.core.record.writing import story_text
from backscroll.core.text import readable, within
from backscroll.core.view import Source, Story

# Candidates are carried to the next compaction up to this many times the usual room, since what is in play changes.
_CARRIED = 1.5
# These bound the time that a compaction takes: how much is scored against that, and how much of what stays is read.
_SCORED, _LEAST_SCORED, _VISIBLE_CHARS = 1.6, 90_000, 30_000
_CHARS_PER_TOKEN = 4
_NAMES_SHARE, _NAMES_OF_BUDGET = 0.1, 0.04
_LEAST_TOKENS = 100
_REQUEST_CHARS = 500  # A longer request has so many words that they single nothing out.
_MOST_FETCHED, _MOST_TOOLS = 300, 100


class Told(NamedTuple):
    text: str
    story: Story  # For the next compaction.
    mentioned: tuple[int, ...]  # The entries that the text shows something of.


def tell(draft: Draft, older: OlderHistory, leaving: Sequence[Entry], beside: str, tokens: float) -> Told:
    """`leaving` are the entries folded since `older` was read, and `beside` is the rest of the front."""
    limits, before, count = draft.limits, older.story, draft.limits.count
    gone = sorted((*older.untold, *leaving), key=lambda entry: entry.number)
    turns = list(turns_in(gone, draft, before.rounds))
    left = [turn for turn in turns if not turn.stays]
    calls = collections.Counter(dict(before.calls)) + collections.Counter(name for turn in left for name in turn.tools)

    said = [
        limits.system,
        *(quote.text for quote in older.said.quotes),
        *filter(None, (own_words(turn.entry) for turn in turns)),
    ]
    sources, needed = _sources(before, turns, said, calls)
    visible = beside + _in_view(draft)[-_VISIBLE_CHARS:]
    usual = min(thresholds.low_level(draft) - draft.fixed, thresholds.MOST_STORY) * limits.policy.record_share
    most = max(tokens, usual) * _CHARS_PER_TOKEN * _CARRIED
    whole = keeping.kept_whole(sources, needed, tokens * _CHARS_PER_TOKEN)
    choices = ranked(sources, scored(sources, turns, calls, max(most * _SCORED, _LEAST_SCORED)), whole, visible, most)

    told = max([before.told, *(entry.number for entry in gone)])
    span = older.first or turns[0].entry.number, max([told, *(each.number for each in sources[-1:])])
    shown: list[Source] = []

    def write(chars: float) -> str:
        shown[:] = packed(sources, choices, chars)
        return story_text(shown, span, calls, draft.entries[-1].day(limits.timezone)) if shown else ""

    for_names = min(tokens * _NAMES_SHARE, limits.budget * _NAMES_OF_BUDGET)
    room = tokens - for_names if tokens >= _LEAST_TOKENS else 0
    chars = room * _CHARS_PER_TOKEN
    # Counting the whole text twice is quicker than counting each candidate.
    text = within(room * 1.02, count, write, chars * room / max(1, count(write(chars))))
    weights = names.weighed(before.names, turns)
    text += names.names_text(weights, f"{visible}\n{text}", min(for_names, tokens - count(text)), count)

    carried = keeping.carried(sources, packed(sources, choices, most), {entry.number for entry in draft.entries})
    story = Story(
        carried,
        told=told,
        rounds=left[-1].round if left else before.rounds,
        calls=tuple(calls.most_common(_MOST_TOOLS)),
        fetched=(*before.fetched, *(mark for turn in left for mark in turn.fetched.values()))[-_MOST_FETCHED:],
        names=weights,
    )
    return Told(text, story, tuple(sorted({each.number for each in shown})))


def _sources(
    before: Story, turns: Sequence[Turn], said: Sequence[str], calls: collections.Counter[str]
) -> tuple[list[Source], list[int]]:
    """The sources as they now stand, and the indexes of those that the model has just had to fetch again."""
    # A history that replaced another may start with the same entries, which are then told when they leave again.
    unread = {turn.entry.number for turn in turns}
    sources = [each for each in before.sources if each.number not in unread]
    first_new, known = len(sources), {0, *before.fetched}
    again = {ref for turn in turns for ref, mark in turn.fetched.items() if mark in known}
    sources += [source for turn in turns for source in turn.sources]
    needed = [at for at in range(first_new, len(sources)) if sources[at].ref in again]
    sources = keeping.with_needed(keeping.with_guides(sources, first_new, said, calls), needed)
    changes = [(turn.entry.number, *change) for turn in turns for change in turn.changes]
    return list(superseded(with_values(sources, first_new, said[-1][:_REQUEST_CHARS]), changes)), needed


def _in_view(draft: Draft) -> str:
    edits = draft.view.edits
    parts = (each for entry in draft.entries for each in entry.part_refs("text", "call", "result"))
    return "".join(f"\n{edits[each.key].text if each.key in edits else readable(each.part)}" for each in parts)
