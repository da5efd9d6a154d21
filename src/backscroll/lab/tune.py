"""Searches the settings that trade the bill against misses."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from backscroll.core.policy import Policy
from backscroll.errors import CannotFitError, SettingsError
from backscroll.jsonio import Json
from backscroll.lab.replay import Result, Setup, limits_for, replay
from backscroll.lab.transcripts.transcript import Transcript

# The trigger is searched as shares of what a request can reach, and written in tokens.
_TRIGGERS = (0.9, 0.72, 0.56, 0.42, 0.3)
_LOW_MARKS = (0.3, 0.45, 0.6)
_RECORD_SHARES = (0.25, 0.5, 0.75)
_TRIGGER_STEPS = (0.88, 1.12)
_ENOUGH_STEPS = 200
MOST_TRIALS = 1 + len(_TRIGGERS) * len(_LOW_MARKS) + len(_RECORD_SHARES) + len(_TRIGGER_STEPS)


class Trial(NamedTuple):
    changes: Json  # To the policy in the settings.
    result: Result

    @property
    def point(self) -> tuple[float, float]:
        return self.result.bill_per_step, self.result.miss_rate


def search(
    transcripts: Sequence[Transcript],
    current: Json,
    setup: Setup,
    max_misses: float | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> list[Trial]:
    """The current policy, then a grid, then neighbours of the grid's best."""
    trials: list[Trial] = []
    tried: list[Policy] = []

    def run(changes: Json) -> None:
        try:
            policy = Policy(**current | changes)
        except SettingsError:  # A share may not go with the user's other shares.
            return
        if policy not in tried:
            tried.append(policy)
            trials.append(Trial(changes, replay(transcripts, policy, setup, on_step)))

    run({})
    if not any(trials[0].result.sizes):
        raise CannotFitError(trials[0].result.failure)
    budget = max(limits_for(each, setup).budget for each in transcripts)
    reach = min(budget, max(replay(transcripts, None, setup).sizes))
    for share in _TRIGGERS:
        for low_mark in _LOW_MARKS:
            run({"trigger": _rounded(reach * share), "low_mark": low_mark})
    for changes in _neighbours(choose(trials, max_misses).changes):
        run(changes)
    return trials


def choose(trials: Sequence[Trial], max_misses: float | None = None) -> Trial:
    """The cheapest within the miss rate, which by default is the current policy's. Failing that, the fewest misses."""
    limit, best = trials[0].result.miss_rate if max_misses is None else max_misses, frontier(trials)
    return next((trial for trial in best if trial.result.miss_rate <= limit), best[-1])


def frontier(trials: Sequence[Trial]) -> list[Trial]:
    """Cheapest first, those that no other beats on both bill and misses. A step that failed is not a saving."""
    fewest = min(trial.result.over_window for trial in trials)
    best: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: trial.point):
        if trial.result.over_window == fewest and (not best or trial.result.miss_rate < best[-1].result.miss_rate):
            best.append(trial)
    return best


def read_rate(text: str) -> float:
    """A percentage such as "3%", or a fraction such as "0.03". A bare 1 could be either."""
    with suppress(ValueError):
        is_percentage = text.strip().endswith("%")
        rate = float(text.strip().removesuffix("%")) / (100 if is_percentage else 1)
        if 0 <= rate < 1 or (rate == 1 and is_percentage):
            return rate
    raise SettingsError("--max-misses: expected a percentage such as 3%, or a fraction under 1 such as 0.03")


def cautions(chosen: Trial, max_misses: float | None) -> Iterator[str]:
    result = chosen.result
    if result.failure:
        yield f"{result.over_window:,} steps fit under no setting; {result.failure}"
    if max_misses is not None and result.miss_rate > max_misses:
        yield f"no setting reached {max_misses:.1%} misses, so the one with the fewest was chosen"
    if result.needy_steps < _ENOUGH_STEPS:
        yield f"only {result.needy_steps:,} steps could miss, so the choice may be luck; give more or longer runs"


def _neighbours(changes: Json) -> Iterator[Json]:
    yield from (changes | {"record_share": share} for share in _RECORD_SHARES)
    if "trigger" in changes:
        yield from (changes | {"trigger": _rounded(changes["trigger"] * step)} for step in _TRIGGER_STEPS)


def _rounded(tokens: float) -> int:
    return max(100, int(float(f"{tokens:.2g}")))
