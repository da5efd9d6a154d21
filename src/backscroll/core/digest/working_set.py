"""Spends what is left of the low mark on what the agent is most likely to need next, per token."""

from collections.abc import Sequence

from backscroll.core.digest.actions import MOST_CHARS, Action
from backscroll.core.digest.excerpts import Run, Source, plain_lines, runs, sources
from backscroll.core.digest.heat import Heat, heat_of
from backscroll.core.draft import Draft
from backscroll.core.entries import Counter, Entry
from backscroll.core.names import names_in
from backscroll.core.text import inert, one_line, readable, unwrapped
from backscroll.core.tune import T

_LEAST_TOKENS = 100
_NAMES_OF_BUDGET = 0.08
_CHARS_PER_TOKEN = 4


def working_set(draft: Draft, gone: Sequence[Entry], actions: Sequence[Action], shown: str, tokens: float) -> str:
    """`shown` is the rest of the front."""
    if tokens < _LEAST_TOKENS:
        return ""
    count, edits = draft.frame.count, draft.view.edits
    spots = [spot for entry in draft.entries for spot in entry.spots("text", "call", "result")]
    texts = (edits[spot.key].text if spot.key in edits else unwrapped(readable(spot.part)) for spot in spots)
    visible = "\n".join([shown, *texts])
    heat = heat_of(actions, [*gone, *draft.entries], tokens * T["scan"])
    covered = names_in(visible)
    ranked = _ranked_names(heat, covered)

    name_tokens = min(tokens * T["names"], draft.frame.budget * _NAMES_OF_BUDGET, sum(len(n) / 3 + 1 for n in ranked))
    found = list(sources(actions, {spot.key for spot in spots} - edits.keys(), heat))
    excerpts = _excerpts(_likeliest(found, tokens), heat, plain_lines(visible), tokens - name_tokens, count)
    covered = names_in(excerpts)
    names = _names([name for name in ranked if name not in covered], name_tokens, count)
    return "\n".join(filter(None, (excerpts, names)))


def _ranked_names(heat: Heat, covered: set[str]) -> list[str]:
    names = (heat.used.keys() | heat.seen.keys()) - covered
    # Ties go by spelling, because the order of a set differs between processes.
    return sorted(names, key=lambda name: (-(heat.used.get(name, 0) + heat.seen.get(name, 0)) / (len(name) + 8), name))


def _names(ranked: list[str], tokens: float, count: Counter) -> str:
    chosen = ranked[: int(tokens / 2)]
    while chosen and (size := count(" ".join(chosen))) > tokens - 20:
        chosen = chosen[: min(len(chosen) - 1, max(0, int(len(chosen) * (tokens - 20) / size)))]
    heading = "Names that came up, for their exact spelling:"
    return f"<bs:names>\n{heading}\n{' '.join(sorted(chosen))}\n</bs:names>" if chosen else ""


def _likeliest(found: list[Source], tokens: float) -> list[Source]:
    """Only the most promising sources are cut into runs, which bounds the time that a compaction takes."""
    chars, chosen = tokens * _CHARS_PER_TOKEN * T["pool"], set()
    for source in sorted(found, key=lambda source: -source.worth):
        if chars > 0 or (source.spot.part.kind == "call" and len(source.text) < 1_000):
            chosen.add(id(source))
            chars -= min(len(source.text), MOST_CHARS)
    return [source for source in found if id(source) in chosen]


def _excerpts(found: list[Source], heat: Heat, known: set[str], tokens: float, count: Counter) -> str:
    candidates = sorted((run for source in found for run in runs(source, heat, known)), key=lambda run: -run.density)
    chosen: dict[tuple[int, int], list[Run]] = {}
    for run in candidates:
        key = run.source.spot.key
        cost = count("\n".join(run.lines)) + 3 + (0 if key in chosen else count(_quoted(run.source, "")))
        if cost <= tokens:
            chosen.setdefault(key, []).append(run)
            tokens -= cost
        elif tokens < _LEAST_TOKENS:
            break
    return "\n".join(_quoted(chosen[key][0].source, _joined(chosen[key])) for key in sorted(chosen))


def _joined(chosen: list[Run]) -> str:
    lines, expected = list[str](), 0
    for run in sorted(chosen, key=lambda run: run.start):
        if run.start != expected or (run.number and not lines):
            lines.append(f"… line {run.number}:" if run.number else "…")
        lines += run.lines
        expected = run.start + len(run.lines)
    return "\n".join(lines)


def _quoted(source: Source, body: str) -> str:
    heading = one_line(source.title, 200) + (f" ({source.caveat})" if source.caveat else "")
    return f'<bs:excerpt ref="{source.spot.ref}">{inert(heading)}\n{inert(body)}\n</bs:excerpt>'
