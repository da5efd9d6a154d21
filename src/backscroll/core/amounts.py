"""Amounts of context for `trigger` and `keep`: a fraction, tokens, messages or rounds, all-of or any-of."""

from collections.abc import Mapping, Sequence
from typing import Any

# 0.85 is a fraction of the budget, 80_000 is tokens, ("messages", 6) names its unit.
# A mapping of units is all-of. A list is any-of.
Single = float | int | tuple[str, float] | Mapping[str, float]
Amount = Single | Sequence[Single]
AnyOf = tuple[dict[str, float], ...]

UNITS = ("fraction", "tokens", "messages", "rounds")


class _Checked(tuple[dict[str, float], ...]):
    """A policy's amounts are read several times in each step, and need checking only once."""


def any_of(amount: Any) -> AnyOf:
    """The one spelling of an amount: alternatives, each with conditions that must all hold."""
    if type(amount) is _Checked:
        return amount
    if isinstance(amount, list | tuple) and amount and not isinstance(amount[0], str):
        return _Checked(map(_all_of, amount))
    return _Checked([_all_of(amount)])


def _all_of(amount: Any) -> dict[str, float]:
    if isinstance(amount, list | tuple) and len(amount) == 2 and isinstance(amount[0], str):
        amount = {amount[0]: amount[1]}
    elif isinstance(amount, int | float):
        amount = {"fraction" if isinstance(amount, float) else "tokens": amount}
    if not isinstance(amount, Mapping) or not amount:
        raise ValueError(f"expected a fraction, a token count, or a table of {', '.join(UNITS)}")
    for unit, value in amount.items():
        if unit not in UNITS:
            raise ValueError(f"unknown unit {unit!r}; the units are {', '.join(UNITS)}")
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            raise ValueError(f"{unit} must be a positive number")
        if unit == "fraction" and value > 1:
            raise ValueError("a fraction must be at most 1; write a token count without a decimal point")
    return dict(amount)


def reached(amount: Amount, *, tokens: float, budget: float, messages: int, rounds: int) -> bool:
    now = {"fraction": tokens / budget, "tokens": tokens, "messages": messages, "rounds": rounds}
    return any(all(now[unit] >= value for unit, value in each.items()) for each in any_of(amount))


def token_level(amount: Amount, budget: float) -> float:
    """The fewest tokens at which size alone reaches the amount, at most the budget."""
    sized = (each for each in any_of(amount) if "fraction" in each or "tokens" in each)
    return min([budget, *(max(each.get("fraction", 0) * budget, each.get("tokens", 0)) for each in sized)])
