"""Picks the runs of lines that are worth most per token, and quotes them under their source."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backscroll.core.digest.actions import MOST_CHARS
from backscroll.core.digest.heat import Heat
from backscroll.core.digest.sources import Source
from backscroll.core.entries import Counter
from backscroll.core.names import words_in
from backscroll.core.text import LINE_NUMBER, NO_DIGITS, error_lines, inert, one_line

# A run ends at a blank line once it has a few lines, so that it reads as a paragraph.
_FEWEST_LINES, _MOST_LINES = 4, 10
_TRIVIAL_LINE, _LONGEST_LINE = 20, 400
_NEAR_LINES = 6
_WRITTEN_AGAIN = 5.0
# Only the most promising sources are cut into runs, which bounds the time that a compaction takes.
_CANDIDATE_CHARS_PER_TOKEN = 28
_SMALL_CALL = _SAMPLE_CHARS = 1_000


class _Run(NamedTuple):
    density: float
    source: Source
    start: int
    end: int
    text: str
    number: str  # The file's own number for the first line, if the tool gave one.


def excerpts_text(found: Sequence[Source], heat: Heat, visible: str, tokens: float, count: Counter) -> str:
    """`found` is newest first, so a line that stands in several sources is quoted from the latest."""
    known = set(map(str.strip, LINE_NUMBER.sub("", visible).split("\n")))
    used = {name.encode(): weight for name, weight in heat.used.items()}
    runs = [run for source in _likeliest(found, tokens) for run in _runs(source, heat, used, known)]
    chosen: dict[tuple[int, int], list[_Run]] = {}
    rates: dict[tuple[int, int], tuple[float, int]] = {}
    for run in sorted(runs, key=lambda run: -run.density):
        key = run.source.spot.key
        if key not in rates:  # One sample prices all the runs of a source.
            sample = LINE_NUMBER.sub("", run.source.text[:_SAMPLE_CHARS])
            rates[key] = count(sample) / max(1, len(sample)), count(_quoted(run.source, ""))
        cost = len(run.text) * rates[key][0] + 4 + (0 if key in chosen else rates[key][1])
        if cost <= tokens:
            chosen.setdefault(key, []).append(run)
            tokens -= cost
        elif tokens < 100:
            break
    return "\n".join(_quoted(chosen[key][0].source, _joined(chosen[key])) for key in sorted(chosen))


def _likeliest(found: Sequence[Source], tokens: float) -> list[Source]:
    chars, chosen = min(tokens * _CANDIDATE_CHARS_PER_TOKEN, tokens * 2 + 125_000), set()
    for source in sorted(found, key=lambda source: -source.worth):
        if chars > 0 or (source.spot.part.kind == "call" and len(source.text) < _SMALL_CALL):
            chosen.add(source.spot.key)
            chars -= min(len(source.text), MOST_CHARS)
    return [source for source in found if source.spot.key in chosen]


def _runs(source: Source, heat: Heat, used: dict[bytes, float], known: set[str]) -> Iterator[_Run]:
    text = source.text[:MOST_CHARS]
    numbered = text.split("\n")
    is_numbered = len(LINE_NUMBER.findall(text[:2_000])) > min(len(numbered), 20) / 2
    lines = LINE_NUMBER.sub("", text).split("\n") if is_numbered else numbered
    if source.is_file:
        bare = list(map(str.strip, lines))
        edited = source.later.edited
        marks = [at for at, line in enumerate(bare) if line in edited and len(line) >= _TRIVIAL_LINE] if edited else []
    else:  # Lines of output that differ only in their numbers are repeats.
        bare = list(map(str.strip, "\n".join(lines).translate(NO_DIGITS).split("\n")))
        marks = error_lines(lines)
    near = {at + step for at in marks for step in range(-_NEAR_LINES, _NEAR_LINES + 1)}
    removed, again, start = source.later.removed, heat.lines, 0
    while start < len(lines):
        end, value = start, 0.0
        for line in bare[start : start + _MOST_LINES]:
            if line in removed or len(line) > _LONGEST_LINE:
                break
            end += 1
            if len(line) >= _TRIVIAL_LINE and line not in known:
                known.add(line)
                value += source.worth + _WRITTEN_AGAIN * again.get(line, 0)
            elif not line and end - start >= _FEWEST_LINES:
                break
        if value:
            block = "\n".join(lines[start:end])
            relevance = math.fsum([used[word] for word in used.keys() & words_in(block)])
            value *= (1 + math.log1p(relevance)) * (2 if start in near or end in near else 1)
            number = LINE_NUMBER.match(numbered[start]) if is_numbered else None
            yield _Run(value / (len(block) + 40), source, start, end, block, number[1] if number else "")
        start = max(end, start + 1)


def _joined(runs: list[_Run]) -> str:
    texts, expected = list[str](), 0
    for run in sorted(runs, key=lambda run: run.start):
        if run.start != expected or (run.number and not texts):
            texts.append(f"… line {run.number}:" if run.number else "…")
        texts.append(run.text)
        expected = run.end
    return "\n".join(texts)


def _quoted(source: Source, body: str) -> str:
    return f'<bs:excerpt ref="{source.spot.ref}">{inert(one_line(source.title, 400))}\n{inert(body)}\n</bs:excerpt>'
