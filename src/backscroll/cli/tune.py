"""`backscroll tune`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from backscroll.cli import measuring
from backscroll.cli.common import JsonOption, WindowOption, say, say_json, say_table
from backscroll.jsonio import Json
from backscroll.lab import tune as lab
from backscroll.lab.replay import Setup
from backscroll.lab.tune import Trial

if TYPE_CHECKING:
    from backscroll.lab.settings_file import SettingsFile


def tune(
    files: measuring.FilesArgument = None,
    names: measuring.IdsOption = None,
    source: measuring.FromOption = None,
    window: WindowOption = None,
    model: measuring.ModelOption = None,
    counter: measuring.CounterOption = None,
    max_misses: Annotated[
        str | None, typer.Option(help="The highest miss rate to accept, such as 3%. Default: the current policy's.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="The settings file. Default: backscroll.toml.")] = None,
    update: Annotated[bool, typer.Option("--update", help="Change the tuned keys in an existing file.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Search the policy's settings on recorded runs, and write the cheapest that misses no more often."""
    from backscroll.lab.settings_file import SettingsFile

    limit, file = lab.read_rate(max_misses) if max_misses else None, SettingsFile(output)
    setup = Setup(window, model, counter, settings=file.source)
    transcripts = measuring.read_transcripts(files, names, source)
    inputs = measuring.introduce(transcripts, setup, quietly=as_json)
    with measuring.progress("Searching", lab.MOST_TRIALS * sum(each["steps"] for each in inputs)) as advance:
        trials = lab.search(transcripts, file.policy, setup, limit, advance)
    best, chosen = lab.frontier(trials), lab.choose(trials, limit)
    if not as_json:
        _say_trials(trials, best, chosen)
    for caution in lab.cautions(chosen, limit):
        say(f"note: {caution}", error=True)
    written = _write(file, chosen.changes, update=update, quietly=as_json)
    if as_json:
        rows = [{"changes": t.changes, "frontier": t in best, **t.result.figures()} for t in trials]
        path = str(file.path) if written else None
        say_json({"inputs": inputs, "trials": rows, "chosen": rows[trials.index(chosen)], "written": path})


def _say_trials(trials: list[Trial], best: list[Trial], chosen: Trial) -> None:
    def mark(trial: Trial) -> str:
        return "*" if trial is chosen else "c" if trial is trials[0] else "o" if trial in best else "."

    points = sorted(((*trial.point, mark(trial)) for trial in trials), key=lambda point: ".oc*".index(point[2]))
    say("\n" + "\n".join(_scatter(points)))
    say(f"\n{len(trials)} settings tried: * chosen, c current, o unbeaten on both counts, . the rest.\n")
    rows = (
        [
            mark(trial),
            round(trial.result.bill_per_step),
            trial.result.account.cost,
            f"{trial.result.miss_rate:.1%}",
            trial.result.compactions,
            " ".join(f"{key}={value}" for key, value in trial.changes.items()) or "(current)",
        ]
        for trial in sorted(trials, key=lambda trial: trial.point)
        if mark(trial) != "."
    )
    say_table(["", "bill/step", "cost", "misses", "compactions", "settings"], rows)
    say()


def _scatter(points: Sequence[tuple[float, float, str]], width: int = 56, height: int = 10) -> list[str]:
    """Each point is a bill, a miss rate and a character. A later point covers an earlier one."""
    bills, rates = [point[0] for point in points], [point[1] for point in points]
    grid = [[" "] * width for _ in range(height)]
    for bill, rate, mark in points:
        grid[height - 1 - _cell(rate, rates, height)][_cell(bill, bills, width)] = mark
    labels = [f"{max(rates):.1%}", *[""] * (height - 2), f"{min(rates):.1%}"]
    least, most = f"{min(bills):,.0f}", f"{max(bills):,.0f}"
    return [
        " misses",
        *(f"{label:>7} |{''.join(row)}".rstrip() for label, row in zip(labels, grid, strict=True)),
        f"{'':>7} +{'-' * width}",
        f"{'':>9}{least}{'bill per step':^{width - len(least) - len(most)}}{most}",
    ]


def _cell(value: float, values: Sequence[float], cells: int) -> int:
    return round((value - min(values)) / (max(values) - min(values) or 1) * (cells - 1))


def _write(file: "SettingsFile", changes: Json, *, update: bool, quietly: bool) -> bool:
    def tell(text: str) -> None:
        say(text, error=quietly)

    if file.exists and not changes:
        tell(f"The current settings are the best of those tried, so {file.path} is unchanged.")
        return False
    tell(file.table(changes))
    can_ask = sys.stdin.isatty() and not quietly
    if file.exists and not (update or (can_ask and typer.confirm(f"Set these keys in {file.path}?"))):
        tell(f"{file.path} exists and was not changed. Copy the keys above, or give --update or another --output.")
        return False
    file.write(changes)
    tell(f"Wrote {file.path}.")
    for variable in file.overridden(changes):
        say(f"note: {variable} is set, and overrides the file", error=True)
    return True


COMMANDS = {"tune": tune}
