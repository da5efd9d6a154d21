"""Sends recorded runs through a policy, one model call at a time, and measures what a provider would get.

A replay is a shadow run over a recording: each request is fitted and stored, the usage of the caller's own request is
stored beside it, and the costs are then read from the store as those of any other run are.
"""

import itertools
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePath
from typing import Any

from backscroll.core.policy import Policy
from backscroll.engine import Hints, begin, finish_summaries
from backscroll.errors import CannotFitError, SettingsError
from backscroll.jsonio import Json
from backscroll.lab.facts import Onlooker
from backscroll.lab.transcripts.transcript import Transcript
from backscroll.lab.trial import trial_engine
from backscroll.reports.account import account_of
from backscroll.reports.bill import Account
from backscroll.reports.prices import FREE, TYPICAL, price
from backscroll.settings.model import load_settings
from backscroll.summary.writer import Summarizer
from backscroll.tokens.estimate import counter_from
from backscroll.tokens.models import default_allowance, input_budget, known_window, window_set_for
from backscroll.wire.preamble import preamble_tokens
from backscroll.wire.request import Request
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
    bill: float = 0.0  # The cost in plain input tokens, without the replies, which no policy changes.
    accounts: list[Account] = field(default_factory=list)  # One for each transcript.
    needy_steps: int = 0
    missed_steps: int = 0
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

    @property
    def account(self) -> Account:
        return Account.total(self.accounts)

    @property
    def compactions(self) -> int:
        return self.account.compactions

    def charge(self, account: Account) -> None:
        self.accounts.append(account)
        self.bill += account.cost.tokens - account.output_tokens * TYPICAL.output

    def figures(self) -> Json:
        counts = ("needy_steps", "missed_steps", "compactions", "cache_breaks", "summaries", "over_window", "failure")
        account = self.account.as_json()
        return {
            "steps": self.steps,
            "bill": round(self.bill),
            "bill_per_step": round(self.bill_per_step),
            "dollars": None if account["unpriced"] else account["cost"]["dollars"],
            **{name: account[name] for name in ("cost", "unmanaged", "saving", "saved_share")},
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
    setup = replace(setup, counter=setup.counter or load_settings({}, setup.settings)[0].counter)
    for transcript in transcripts:
        limits = limits_for(transcript, setup)
        usages = list(_usages(transcript, setup))
        result.needy_steps += sum(bool(call.needs) for call in transcript.calls)
        if policy:
            _replay(transcript, usages, policy, setup, limits, result, on_step)
            continue
        cost = sum((price(limits.model, usage) for usage in usages), FREE)
        result.charge(Account(cost=cost, unmanaged=cost, output_tokens=sum(usage.output for usage in usages)))
        result.sizes += [usage.input for usage in usages]
        result.over_window += sum(usage.input > limits.budget for usage in usages)
    return result


def _usages(transcript: Transcript, setup: Setup) -> Iterator[Usage]:
    """Each call's with its whole history. Where none was recorded we count, and assume a cache that never expires."""
    count, before = counter_from(setup.counter), 0
    for entry in transcript.entries:
        entry.weigh(count)
    # System messages that lead the history are counted with it, so this request has none.
    preamble = sum(preamble_tokens(Request(transcript.wire, transcript.fields, [], []), count))
    sizes = list(itertools.accumulate((entry.tokens for entry in transcript.entries), initial=preamble))
    for call in transcript.calls:
        size = sizes[call.history]
        cached = min(before, size)
        yield call.usage or Usage(size, cached, size - cached, sizes[call.history + call.replied] - size)
        before = size


def _replay(
    transcript: Transcript,
    usages: list[Usage],
    policy: Policy,
    setup: Setup,
    limits: ReplayLimits,
    result: Result,
    on_step: Callable[[], object],
) -> None:
    def hear(event: Json) -> None:
        result.summaries += event["type"] == "summary.written"

    wire, stem = transcript.wire, "".join(filter(str.isprintable, PurePath(transcript.name).stem))[:60]
    name, model = f"replay-{stem}-{policy.preset}-{secrets.token_hex(3)}", Onlooker(wire, transcript.fields)
    fields = wire.with_allowance(transcript.fields | {wire.model_key: limits.model}, limits.allowance)
    options: Any = {key: getattr(setup, key) for key in ("store", "summarizer", "settings", "counter")}
    options |= {"policy": policy, "window": limits.window, "wire": wire.name, "on_event": hear}
    with trial_engine(options) as engine:
        chat = engine.conversation(name)
        for call, usage in zip(transcript.calls, usages, strict=True):
            try:
                # As `wrap` and the proxy do by default, it adds the history tools once there is something to look up.
                request = fields | {wire.key: transcript.items[: call.history]}
                attempt = begin(chat, request, Hints(recall=None, shadow=True))
            except CannotFitError as error:
                result.failure = result.failure or f"{transcript.name}: {error}"
                result.sizes.append(0)
                result.over_window += 1
                result.missed_steps += bool(call.needs)
            else:
                model.read(attempt.body)
                attempt.done(usage)
                finish_summaries(chat)  # A real model's turn leaves a summary the time to finish.
                result.sizes.append(attempt.measure.used if attempt.measure else 0)
                result.missed_steps += not all(map(model.saw, call.needs))
            on_step()
        result.charge(account_of(engine.store, [name]))
    result.cache_breaks += model.cache_breaks
    result.stored += [name] if setup.store else []
