"""Runs each eval under each variant over several seeds, and adds up the verdicts."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import ValidationError

from backscroll.core.policy import explain
from backscroll.errors import SettingsError
from backscroll.jsonio import Json
from backscroll.lab.evals.episode import Variant, run_episode
from backscroll.lab.evals.model import Model
from backscroll.lab.evals.scenarios import SCENARIOS
from backscroll.lab.textfile import read_text
from backscroll.lab.trial import named_policies
from backscroll.settings.model import load_settings
from backscroll.summary.endpoint import Endpoint
from backscroll.tokens.models import known_window, window_set_for
from backscroll.wire import known_name
from backscroll.wire.messages import MessagesWire


def endpoint_for(url: str, model: str, wire: str, key_variable: str | None, window: int | None, most: int) -> Endpoint:
    """A key is sent only if its variable is named, since the URL may be anyone's."""
    if key_variable and not os.environ.get(key_variable):
        raise SettingsError("--api-key-env: that environment variable is not set; give its name, not the key")
    settings = load_settings({"window": window})[0]
    if not (window := settings.window or window_set_for(model, settings.windows) or known_window(model)):
        raise SettingsError(f"the window of model {model!r} is unknown; give --window")
    try:
        known_name(wire, MessagesWire)  # The evals write the history themselves.
    except ValueError as error:
        raise SettingsError(f"--wire: {error}") from None
    key = os.environ[key_variable] if key_variable else None
    given = {"url": url, "model": model, "wire": wire, "api_key": key, "window": window}
    try:
        return Endpoint.model_validate(given | {"max_tokens": max(1, min(most, window // 4))})
    except ValidationError as error:
        raise explain(error, "endpoint") from None


def variants_for(policies: Sequence[str], prompts: Sequence[str]) -> list[Variant]:
    """Each policy with each prompt, which is a file, "default" for the policy's own, or "none" for no summaries."""
    variants = []
    for name, policy in named_policies(policies).items():
        for prompt in dict.fromkeys(prompts or ["none"]):
            changes = {} if prompt in ("none", "default") else {"summary_prompt": _read_prompt(Path(prompt))}
            label = f"{name} + {prompt}" if prompts else name
            variants.append(Variant(label, policy.model_copy(update=changes), prompt != "none"))
    return variants


def evals_named(names: Sequence[str]) -> list[str]:
    wanted = [name.strip() for each in names for name in each.split(",")]
    if unknown := [name for name in wanted if name not in SCENARIOS]:
        raise SettingsError(f"unknown eval {unknown[0]!r}; the evals are {', '.join(SCENARIOS)}")
    return list(dict.fromkeys(wanted or SCENARIOS))


def run_suite(
    model: Model,
    variants: Sequence[Variant],
    evals: Sequence[str],
    seeds: int,
    store: str | None = None,
    on_trial: Callable[[], object] = lambda: None,
) -> Json:
    trials, window = [], model.endpoint.window or 0
    try:
        for seed, name, variant in itertools.product(range(seeds), evals, variants):
            trials.append(run_episode(model, variant, name, seed, window, store))
            on_trial()
    except KeyboardInterrupt:  # The trials so far are paid for.
        if not trials:
            raise
    results = [_totals(each.name, [t for t in trials if t["variant"] == each.name], evals) for each in variants]
    return {"model": model.endpoint.model, "window": window, "seeds": seeds, "results": results, "trials": trials}


def _totals(variant: str, trials: list[Json], evals: Sequence[str]) -> Json:
    rates = {}
    for name in evals:
        own = [trial for trial in trials if trial["eval"] == name]
        counts = Counter(trial["passed"] for trial in own)
        scored = counts[True] + counts[False]
        rates[name] = {
            "passed": counts[True],
            "scored": scored,
            "rate": counts[True] / scored if scored else None,
            "found_by": dict(Counter(trial["found_by"] for trial in own if trial["found_by"])),
            "failures": dict(Counter(trial["reason"] for trial in own if trial["passed"] is False)),
            "unscored": dict(Counter(trial["reason"] for trial in own if trial["passed"] is None)),
        }
    sums = ("compactions", "summaries", "summary_failures", "input_tokens", "output_tokens")
    return {"variant": variant, "evals": rates, **{key: sum(trial[key] for trial in trials) for key in sums}}


def _read_prompt(path: Path) -> str:
    if not (text := read_text(path).strip()):
        raise SettingsError(f"the summary prompt {path} is empty")
    return text
