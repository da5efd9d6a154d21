"""Prices each step twice: as Backscroll fitted it, and as the caller's whole history.

The provider measures only the one that was sent. The other is estimated from it: the same reply and the same share of
cache hits, for a request of another size. Every figure of cost or saving that we show comes from here.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from backscroll.jsonio import Json
from backscroll.reports.prices import FREE, Cost, price
from backscroll.reports.timeline import StepStats
from backscroll.wire.usage import Usage


@dataclass
class Account:
    """What some steps cost with Backscroll, and what they would have cost without it."""

    steps: int = 0
    compactions: int = 0
    lookups: int = 0  # Calls to the history tools that were answered unseen by the caller.
    hidden_rounds: int = 0
    estimated_steps: int = 0  # Those for which the provider reported no usage.
    shadow_steps: int = 0
    input_tokens: int = 0  # These two are only what the provider reported.
    cached_tokens: int = 0
    output_tokens: int = 0  # Of the replies that the caller got.
    managed_tokens: int = 0  # The input with Backscroll, including that of hidden rounds and summaries.
    unmanaged_tokens: int = 0
    cost: Cost = FREE  # With Backscroll. It includes the next two.
    summaries: Cost = FREE
    hidden: Cost = FREE
    unmanaged: Cost = FREE
    unpriced: int = 0  # In a total, the conversations whose cost is left out because their model has no price.

    @classmethod
    def total(cls, accounts: Iterable["Account"]) -> "Account":
        """Dollars and tokens cannot be added, so costs are in tokens only if no conversation has a price."""
        every = list(accounts)
        if any(each.cost.dollars for each in every):
            every = [
                replace(each, cost=FREE, summaries=FREE, hidden=FREE, unmanaged=FREE, unpriced=1)
                if each.cost.dollars is None
                else each
                for each in every
            ]
        return cls(**{name: sum((vars(each)[name] for each in every), zero) for name, zero in vars(cls()).items()})

    @property
    def saving(self) -> Cost:
        """A loss is negative."""
        return self.unmanaged - self.cost

    @property
    def saved_share(self) -> float | None:
        whole = self.unmanaged.tokens if self.saving.dollars is None else self.unmanaged.amount
        return self.saving.amount / whole if whole else None

    @property
    def outcome(self) -> str:
        """The saving in a few words, such as "saved $1.20 (31%)" or "lost $0.0400 (2%)"."""
        share = self.saved_share or 0
        if abs(share) < 0.00005:
            return "no difference"
        verb, amount = ("saved", self.saving) if share > 0 else ("lost", FREE - self.saving)
        size = f"{abs(share):.{0 if abs(share) >= 0.01 else 2}%}"
        return f"{'would have ' * bool(self.shadow_steps)}{verb} {amount} ({size})"

    def as_json(self) -> Json:
        return asdict(self) | {"saving": asdict(self.saving), "saved_share": self.saved_share}

    def lines(self) -> list[str]:
        """The account as the commands print it."""
        counts = ((self.steps, "step"), (self.compactions, "compaction"), (self.lookups, "hidden look-up"))
        notes = [
            self.hidden_rounds and f"That includes {self.hidden} for {counted(self.hidden_rounds, 'hidden round')}.",
            self.summaries.tokens and f"That includes {self.summaries} for summaries.",
            self.shadow_steps and "This was a shadow run: every request was sent as it came.",
            self.cost.dollars is None and "The model has no known price, so costs are in plain input tokens.",
            self.unpriced and f"The costs leave out {counted(self.unpriced, 'conversation')} with no known price.",
            self.estimated_steps and f"No usage came for {counted(self.estimated_steps, 'step')}, so we counted.",
        ]
        return [
            ", ".join(counted(*each) for each in counts).capitalize(),
            f"Input tokens: {self.managed_tokens:,} with Backscroll, {self.unmanaged_tokens:,} without",
            f"Cost: {self.cost} with Backscroll, {self.unmanaged} without; {self.outcome}",
            *(note for note in notes if isinstance(note, str)),
        ]


def counted(count: int, noun: str) -> str:
    return f"{f'{count:,}' if count else 'no'} {noun}{'s' * (count != 1)}"


class Charge(NamedTuple):
    """One step's share of an account."""

    cost: Cost = FREE
    cache_break: Cost = FREE  # The part of the cost that is owed to a compaction's rewriting of the cached prefix.
    whole: Usage | None = None  # The usage without Backscroll, unless the step would not have been taken.


class Tally:
    """Takes one conversation's steps in order, and adds those since a given time to its `account`."""

    def __init__(self) -> None:
        self.account, self.since = Account(), 0.0
        self._sent = self._whole = 0  # The sizes of the previous request, with Backscroll and without.
        self._hit = 1.0  # How much of an unchanged prefix the provider last had in its cache.
        self._beyond = 0  # What it had beyond that prefix, such as a system prompt that others share.
        self._own_tools = 0
        self._unpaid: Json | None = None  # A compaction whose request failed. The retry pays for its cache break.
        self._hidden_at: int | None = None  # The size of the history, if the previous step was a hidden round.
        self._hidden: tuple[tuple[int, int], ...] = ()  # Where each hidden round lies in the history, and its tokens.

    def copy(self) -> "Tally":
        other = Tally()
        vars(other).update(vars(self), account=replace(self.account))
        return other

    def add(self, stats: StepStats) -> Charge:
        account = self.account if stats.step.time >= self.since else Account()
        account.steps += 1
        account.compactions += bool(stats.compaction)
        account.lookups += sum("history_" in name for name in (stats.event("hidden_round") or {}).get("tools", ()))
        for note in stats.summaries:
            usage = Usage(note.input_tokens, output=note.output_tokens)
            spent = price(note.model, usage)
            spent = price(stats.step.model, usage) if spent.dollars is None else spent
            account.cost += spent
            account.summaries += spent
            account.managed_tokens += usage.input
        compaction = stats.compaction or self._unpaid
        if stats.refused or stats.retried:
            self._unpaid = compaction
            return Charge(FREE, self.copy()._charge(stats, compaction, Account()).cache_break)
        self._unpaid = None
        charge = self._charge(stats, compaction, account)
        return charge if account is self.account else Charge(whole=charge.whole)

    def _charge(self, stats: StepStats, compaction: Json | None, account: Account) -> Charge:
        model, (sent, whole) = stats.step.model, self._usages(stats, compaction)
        spent, lost = price(model, sent), FREE
        if compaction and compaction["trigger"] != "idle":
            # What it would have cost had all but its newest items been in the cache.
            old = min(self._sent, sent.input - max(0, compaction["tokens_before"] - self._sent))
            lost = spent - price(model, _resized(sent, sent.input, max(sent.cached, round(old * self._hit))))
        account.cost += spent
        account.managed_tokens += sent.input
        account.estimated_steps += stats.usage is None
        account.shadow_steps += stats.shadow
        account.input_tokens += stats.usage.input if stats.usage else 0
        account.cached_tokens += stats.usage.cached if stats.usage else 0
        self._sent, self._own_tools = sent.input, stats.step.own_tools
        self._hidden_at = stats.step.history if stats.hidden_tools else None
        if stats.hidden_tools:  # Without Backscroll, this request would not have been made.
            account.hidden += spent
            account.hidden_rounds += 1
            return Charge(spent, lost)
        account.unmanaged += price(model, whole)
        account.unmanaged_tokens += whole.input
        account.output_tokens += whole.output
        self._whole = whole.input
        return Charge(spent, lost, whole)

    def _usages(self, stats: StepStats, compaction: Json | None) -> tuple[Usage, Usage]:
        """The step's usage with Backscroll and without. If none was reported, our count and a working cache serve."""
        step, extra = stats.step, stats.withheld - self._ours(stats)
        unchanged = None  # If we broke the cached prefix, how much of it is left.
        if self._sent and step.own_tools != self._own_tools:
            unchanged = 0
        elif compaction:
            unchanged = compaction.get("tokens_unchanged", round((step.system + step.tools) * stats.scale))
        reused = min(self._sent, step.used if unchanged is None else unchanged)
        usage = stats.usage or Usage(max(1, step.used), reused)
        before = self._whole if stats.shadow else self._sent
        if self._hidden_at is None:  # Without hidden rounds, the cache would be as the first of them found it.
            self._beyond = max(0, usage.cached - before)
            if compaction and compaction["trigger"] == "idle":
                self._hit = 0.0
            elif before and (stats.shadow or unchanged is None):
                self._hit = min(1.0, usage.cached / min(before, usage.input))
        if stats.shadow:
            if not extra and unchanged is None:
                return usage, usage
            size = max(1, round(usage.input * step.used / max(1, step.used + extra)))
            shared = self._sent if unchanged is None else reused * size / max(1, step.used)
            return _resized(usage, size, round(shared * self._hit) + self._beyond), usage
        size = max(1, usage.input + extra)
        cached = round(min(self._whole, size) * self._hit) + self._beyond
        return usage, _resized(usage, size, cached if unchanged is None else max(cached, usage.cached))

    def _ours(self, stats: StepStats) -> int:
        """The tokens that the whole history has only because of us: our tools, and the hidden rounds so far."""
        history = stats.step.history
        if self._hidden_at is not None and history > self._hidden_at:
            self._hidden += ((history, round((history - self._hidden_at) * stats.scale)),)
        if self._hidden and self._hidden[-1][0] > history:  # The caller went back to before it.
            self._hidden = tuple(each for each in self._hidden if each[0] <= history)
        return sum(tokens for _, tokens in self._hidden) + round(stats.step.own_tools * stats.scale)


def _resized(usage: Usage, size: int, cached: int) -> Usage:
    """The same reply to another request, which writes to the cache if this one did, and for as long."""
    cached, plain = min(size, cached), usage.input - usage.cached - usage.written
    written = max(0, size - cached - plain) if usage.written else 0
    long = written * usage.written_long // max(1, usage.written)
    request = usage.request and max(1, usage.request + size - usage.input)
    return usage._replace(input=size, cached=cached, written=written, written_long=long, request=request)
