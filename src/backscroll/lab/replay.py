"""Sends recorded runs through a policy, one model call at a time, and measures what a provider would get."""

import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import PurePath
from typing import Any

from backscroll.core.policy import Policy
from backscroll.engine import Options, finish_summaries
from backscroll.errors import CannotFitError, SettingsError
from backscroll.jsonio import Json
from backscroll.lab.fake_provider import FakeProvider
from backscroll.lab.transcripts.transcript import Transcript
from backscroll.lab.trial import trial_conversation
from backscroll.reports.prices import Cost, price
from backscroll.settings.model import Settings, load_settings
from backscroll.summary.writer import Summarizer
from backscroll.tokens.estimate import counter_from
from backscroll.tokens.models import default_allowance, input_budget, known_window, window_set_for
from backscroll.wire.usage import Usage

_MOST_ALLOWANCE = 0.25


@dataclass(frozen=True)
class Setup:
    """What stays the same across the policies that are compared."""

    window: int | None = None  # Default: from the settings, or else the model's.
    model: str | None = None  # Default: the transcript's.
    counter: Any = None  # The provider's tokenizer, as `counter=` takes it. Default: from the settings.
    store: str | None = None  # Keeps the runs. Default: nothing is kept.
    summarizer: Summarizer | Json | None = None  # Default: none, whatever the settings say.
    settings: str | None = None  # A settings file in place of backscroll.toml.


@dataclass
class Result:
    bill: float = 0.0
    dollars: float | None = 0.0  # None if any price is unknown.
    needy_steps: int = 0
    missed_steps: int = 0
    compactions: int = 0
    cache_breaks: int = 0
    summaries: int = 0
    over_window: int = 0  # Steps that no provider would take. Without management they are billed all the same.
    failure: str | None = None
    sizes: list[int] = field(default_factory=list)  # The tokens of each step's request.
    stored: list[str] = field(default_factory=list)

    @property
    def steps(self) -> int:
        return len(self.sizes)

    @property
    def bill_per_step(self) -> float:
        return self.bill / max(1, self.steps)

    @property
    def miss_rate(self) -> float:
        return self.missed_steps / max(1, self.needy_steps)

    def charge(self, cost: Cost) -> None:
        total = Cost(self.bill, self.dollars) + cost
        self.bill, self.dollars = total.tokens, total.dollars

    def figures(self) -> Json:
        counts = ("needy_steps", "missed_steps", "compactions", "cache_breaks", "summaries", "over_window", "failure")
        return {
            "steps": self.steps,
            "bill": round(self.bill),
            "bill_per_step": round(self.bill_per_step),
            "dollars": None if self.dollars is None else round(self.dollars, 4),
            "miss_rate": round(self.miss_rate, 4),
            **{name: getattr(self, name) for name in counts},
            "mean_tokens": round(sum(self.sizes) / max(1, self.steps)),
            "peak_tokens": max(self.sizes, default=0),
        }


@dataclass(frozen=True)
class ReplayLimits:
    """The sizes under which one transcript is replayed, with notes on any that had to be assumed."""

    model: str
    window: int
    allowance: int
    notes: list[str]

    @property
    def budget(self) -> int:
        return input_budget(self.model, self.window, self.allowance)


def limits_for(transcript: Transcript, setup: Setup) -> ReplayLimits:
    settings, policy = load_settings({"window": setup.window}, setup.settings)
    model, notes = setup.model or transcript.model, []
    window = settings.window or window_set_for(model, settings.windows) or known_window(model)
    if not window:
        window = policy.default_window
        notes.append(f"the model's window is unknown, so {window:,} tokens is assumed; give --window or --model")
    recorded = transcript.wire.allowance(transcript.fields) or 0
    suits = 0 < recorded < window * _MOST_ALLOWANCE
    allowance = recorded if suits else default_allowance(policy.reserved_tokens, window)
    if recorded and allowance != recorded:
        notes.append(f"its output allowance of {recorded:,} tokens does not suit this window, so {allowance:,} is used")
    return ReplayLimits(model, window, allowance, notes)


def describe(transcript: Transcript, setup: Setup) -> Json:
    limits = limits_for(transcript, setup)
    read_as = {"name": transcript.name, "kind": transcript.kind, "wire": transcript.wire.name}
    return read_as | {"steps": len(transcript.calls), **asdict(limits), "notes": transcript.notes + limits.notes}


def configured_summarizer() -> Json:
    if (endpoint := load_settings({})[0].summarizer) is None:
        raise SettingsError("--summarize needs a [summarizer] in the settings")
    return dict(endpoint)


def replay(
    transcripts: Sequence[Transcript],
    policy: Policy | None,
    setup: Setup | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> Result:
    """The totals over all transcripts. A policy of None is no management."""
    result, setup = Result(), setup or Setup()
    settings = load_settings({}, setup.settings)[0]
    for transcript in transcripts:
        run = _Run(transcript, setup, settings, result, on_step)
        run.managed(policy) if policy else run.unmanaged()
    return result


class _Run:
    def __init__(
        self, transcript: Transcript, setup: Setup, settings: Settings, result: Result, on_step: Callable[[], object]
    ) -> None:
        self._transcript, self._setup, self._result, self._on_step = transcript, setup, result, on_step
        self._limits = limits_for(transcript, setup)
        self._count = counter_from(setup.counter or settings.counter)

    def unmanaged(self) -> None:
        provider = FakeProvider(self._transcript.wire, self._count, math.inf, self._limits.allowance)
        self._play(provider, provider)

    def managed(self, policy: Policy) -> None:
        setup, limits, wire = self._setup, self._limits, self._transcript.wire
        stem = "".join(filter(str.isprintable, PurePath(self._transcript.name).stem))[:60]
        name = f"replay-{stem}-{policy.preset}-{secrets.token_hex(3)}"
        given: Any = {"policy": policy, "window": limits.window, "wire": wire.name, "on_event": self._hear}
        options: Options = given | {"store": setup.store, "summarizer": setup.summarizer, "settings": setup.settings}
        provider = FakeProvider(wire, self._count, limits.budget, limits.allowance)
        with trial_conversation(name, options) as chat:

            def send(request: Json) -> None:
                chat.call(provider, request)
                # A real model's turn leaves a summary the time to finish. A recorded one takes none.
                finish_summaries(chat)

            self._play(send, provider)
        self._result.stored += [name] if setup.store else []

    def _play(self, send: Callable[[Json], object], provider: FakeProvider) -> None:
        transcript, limits, result, wire = self._transcript, self._limits, self._result, self._transcript.wire
        fields = wire.with_allowance(transcript.fields | {wire.model_key: limits.model}, limits.allowance)
        for call in transcript.calls:
            try:
                send(fields | {wire.key: transcript.items[: call.history]})
            except CannotFitError as error:
                result.failure = result.failure or f"{transcript.name}: {error}"
                tokens, missed = 0, bool(call.needs)
            else:
                tokens, missed = provider.tokens, not all(map(provider.saw, call.needs))
                result.charge(price(limits.model, Usage(tokens, provider.cached, tokens - provider.cached)))
            result.sizes.append(tokens)
            result.over_window += not 0 < tokens <= limits.budget
            result.needy_steps += bool(call.needs)
            result.missed_steps += missed
            self._on_step()
        result.cache_breaks += provider.cache_breaks

    def _hear(self, event: Json) -> None:
        self._result.compactions += event["type"] == "compaction.after"
        if event["type"] == "summary.written":
            given, read, written = self._setup.summarizer, event["input_tokens"], event["output_tokens"]
            model = given["model"] if isinstance(given, dict) else self._limits.model
            self._result.summaries += 1
            self._result.charge(price(model, Usage(read, output=written)))
