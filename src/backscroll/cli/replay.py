"""`backscroll replay`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from backscroll.cli import measuring
from backscroll.cli.common import JsonOption, WindowOption, say, say_json, say_table
from backscroll.lab import replay as lab
from backscroll.lab.trial import named_policies
from backscroll.reports.bill import counted

_CHART_WIDTH, _BLOCKS, _ASCII = 60, "▁▂▃▄▅▆▇█", "_.:-=+*#"


def replay(
    files: measuring.FilesArgument = None,
    names: measuring.IdsOption = None,
    source: measuring.FromOption = None,
    policies: measuring.PoliciesOption = None,
    window: WindowOption = None,
    model: measuring.ModelOption = None,
    counter: measuring.CounterOption = None,
    summarize: Annotated[bool, typer.Option("--summarize", help="Call the summariser in the settings.")] = False,
    store: Annotated[str | None, typer.Option(help="Keep the runs in this store. Default: keep nothing.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure recorded runs under one or more policies, beside no management."""
    compared = {"none": None, **named_policies(policies or [], but="none")}
    setup = lab.Setup(window, model, counter, store, lab.configured_summarizer() if summarize else None)
    transcripts = measuring.read_transcripts(files, names, source or store)
    inputs = measuring.introduce(transcripts, setup, quietly=as_json)
    with measuring.progress("Replaying", (len(compared) - 1) * sum(each["steps"] for each in inputs)) as advance:
        results = {name: lab.replay(transcripts, policy, setup, advance) for name, policy in compared.items()}
    if as_json:
        rows = [{"policy": name, **r.figures(), "stored": r.stored, "tokens": r.sizes} for name, r in results.items()]
        say_json({"inputs": inputs, "results": rows})
    else:
        _say_results(results)
        _say_chart(results, max(each["window"] for each in inputs))
    for name, result in results.items():
        if result.failure:
            say(f"warning: {name}: {result.over_window:,} steps could not be fitted; {result.failure}", error=True)
        for kept in [] if as_json else result.stored:
            say(f"Kept as {kept}")


def _say_results(results: dict[str, lab.Result]) -> None:
    say()
    rows = (
        [
            name,
            round(result.bill_per_step),
            result.account.cost,
            "" if name == "none" else f"{result.account.saving} ({result.account.saved_share or 0:z.0%})",
            f"{result.miss_rate:.1%} ({result.missed_steps:,}/{result.needy_steps:,})",
            result.compactions,
            result.cache_breaks,
            result.over_window,
        ]
        for name, result in results.items()
    )
    say_table(["policy", "bill/step", "cost", "saving", "misses", "compactions", "cache breaks", "too long"], rows)


def _say_chart(results: dict[str, lab.Result], window: int) -> None:
    top = min(window, max(results["none"].sizes))
    levels = _BLOCKS if "utf" in (sys.stdout.encoding or "").lower() else _ASCII
    say(f"\nRequest size, step by step ({levels[-1]} is {top:,} tokens or more):")
    for name, result in results.items():
        say(f"{name:<{max(map(len, results))}}  {sparkline(result.sizes, top, _CHART_WIDTH, levels)}")
    say("\nThe bill is input tokens after caching, and the cost adds the replies.")
    say("A miss is a call that needed a name or a line that had left.")
    if (whole := results["none"].account).cost.dollars is None:
        say("Costs are in plain input tokens, since no price is known. For dollars, give --model.")
    elif whole.unpriced:
        say(f"Costs leave out {counted(whole.unpriced, 'run')} with no known price.")


def sparkline(values: Sequence[float], top: float, width: int, levels: str = _BLOCKS) -> str:
    """Values are sampled, since an average would smooth the compactions away."""
    columns = min(width, len(values))
    samples = (values[(column + 1) * len(values) // columns - 1] for column in range(columns))
    return "".join(levels[min(len(levels) - 1, int(value / (top or 1) * len(levels)))] for value in samples)


COMMANDS = {"replay": replay}
