"""Lists the identifiers and paths that the story had no room for. A model cannot guess them, and each costs little."""

import collections
from collections.abc import Sequence

from backscroll.core.entries import Counter
from backscroll.core.names import is_identifier, names_in
from backscroll.core.record.reading import Turn
from backscroll.core.text import inert, within

# Against 1 for a name that the model or the user has just written.
_SUBJECT, _IN_RESULT = 4.0, 0.5
_CROWD = 50  # One name among many is less likely to be the one that matters.
_CARRIED = 0.6  # What a name keeps of its weight from one compaction to the next.
_MOST_NAMES, _MOST_TURNS = 800, 400


def weighed(before: Sequence[tuple[str, float]], turns: Sequence[Turn]) -> tuple[tuple[str, float], ...]:
    """The names that are worth most for their length, best first, each with its weight."""
    weights = collections.defaultdict[str, float](float, {name: weight * _CARRIED for name, weight in before})
    for turn in turns[-_MOST_TURNS:]:
        for name in names_in(turn.said):
            weights[name] += turn.recency
        for source in turn.sources:
            if source.subject[:1] not in ("", "#"):
                weights[source.subject] += turn.recency * _SUBJECT
            found = names_in("".join([each.text for each in source.candidates])) if source.tool else ()
            for name in filter(is_identifier, found):
                weights[name] += turn.recency * _IN_RESULT / (1 + len(found) / _CROWD)
    # Ties go by spelling, because the order of a set differs between processes.
    best = sorted((-weight / (len(name) + 8), name) for name, weight in weights.items())[:_MOST_NAMES]
    return tuple((name, round(weights[name], 3)) for _, name in best)


def names_text(weights: Sequence[tuple[str, float]], visible: str, tokens: float, count: Counter) -> str:
    shown = names_in(visible)
    missing = [name for name, _ in weights if name not in shown and ("/" not in name or name not in visible)]

    def write(most: int) -> str:
        listed = inert(" ".join(" ".join(sorted(missing[:most])).split()))
        return f"\n<bs:names>\nOther names that came up: {listed}\n</bs:names>" if listed else ""

    return within(tokens, count, write, min(len(missing), tokens / 3))
