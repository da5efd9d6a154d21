"""Requests stay close to the budget, or the provider keeps refusing them as too large."""

from collections.abc import Sequence

from backscroll.reports.alerts.alert import ENOUGH_STEPS, Alert
from backscroll.reports.timeline import StepStats

_CEILING = 0.85  # A request that takes this share of the budget is close to it.
_CROWDING = 0.7  # With this share, the system prompt and tools leave too little room for history.
_REFUSALS = 3


def check(recent: Sequence[StepStats]) -> Alert | None:
    undone = {each.step.tip for each in recent if each.event("overflow.undone")}  # Size was not their fault.
    if (refused := len({each.step.tip for each in recent if each.event("overflow")} - undone)) >= _REFUSALS:
        message = f"The provider refused {refused} of the last {len(recent)} requests as too large."
        return Alert("ceiling", message, "window", "Set window to the model's real limit, or a little under it.")
    latest = recent[-ENOUGH_STEPS:]
    if len(latest) < ENOUGH_STEPS or any(each.step.used < each.step.budget * _CEILING for each in latest):
        return None
    makeup, budget = latest[-1].makeup, latest[-1].step.budget
    fixed = makeup["system"] + makeup["tools"]
    message = f"The last {ENOUGH_STEPS} requests each took over {_CEILING:.0%} of the budget"
    if fixed >= budget * _CROWDING:
        message += f"; the system prompt and tools alone take {fixed / budget:.0%}."
        return Alert("ceiling", message, "window", "Raise window, or send a shorter system prompt and fewer tools.")
    if any(each.compaction for each in latest):
        advice = "Lower policy.low_mark or policy.keep, check that policy.fold is on, or pin less."
        return Alert("ceiling", f"{message}, in spite of a compaction.", "policy.low_mark", advice)
    return None
