"""What one model call costs."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from backscroll.tokens.models import cost
from backscroll.wire.usage import Usage

# Looking a price up is slow. Prices change with a request's size only at multiples of this, and below the largest.
_SIZE_STEP, _LARGEST = 4_000, 1_024_000


class Rates(NamedTuple):
    """The price of one token of each kind. `written` is input that was written to the cache."""

    input: float
    cached: float
    written: float
    output: float
    written_long: float

    def of(self, usage: Usage) -> float:
        plain = max(0, usage.input - usage.cached - usage.written)
        cache = usage.cached * self.cached + usage.written * self.written
        longer = usage.written_long * (self.written_long - self.written)
        return plain * self.input + cache + longer + usage.output * self.output


TYPICAL = Rates(1.0, 0.1, 1.25, 5.0, 2.0)


@dataclass(frozen=True, slots=True)
class Cost:
    """`tokens` is the cost in plain input tokens at typical ratios. `dollars` is None without a known price."""

    tokens: float = 0.0
    dollars: float | None = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        dollars = None if self.dollars is None or other.dollars is None else self.dollars + other.dollars
        return Cost(self.tokens + other.tokens, dollars)

    def __sub__(self, other: "Cost") -> "Cost":
        return self + Cost(-other.tokens, other.dollars and -other.dollars)

    @property
    def amount(self) -> float:
        """The dollars if they are known, and otherwise the tokens."""
        return self.tokens if self.dollars is None else self.dollars

    def __str__(self) -> str:
        sign, size = "-" * (self.amount < 0), abs(self.amount)
        if self.dollars is None:
            return f"{sign}{size:,.0f} tokens"
        return f"{sign}${size:,.{4 if 0 < size < 1 else 2}f}"


FREE = Cost()


def price(model: str, usage: Usage) -> Cost:
    rates = _rates(model, min(_LARGEST, -(-max(1, usage.size or usage.input) // _SIZE_STEP) * _SIZE_STEP))
    return Cost(TYPICAL.of(usage), rates.of(usage) if rates else None)


@functools.lru_cache(maxsize=4_096)
def _rates(model: str, size: int) -> Rates | None:
    if (plain := cost(model, input_tokens=size)) is None:
        return None
    cached, written = cost(model, input_tokens=size, cached=size), cost(model, input_tokens=size, written=size)
    output = (cost(model, input_tokens=size, output_tokens=size) or plain) - plain
    long = cost(model, input_tokens=size, written=size, written_long=size) or written
    return Rates(plain / size, (cached or 0) / size, (written or 0) / size, output / size, (long or 0) / size)
