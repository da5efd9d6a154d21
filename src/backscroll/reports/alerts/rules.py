"""The alerts that are found in the sizes, usage and events of the latest steps.

A rule is named after its alert. It gets the latest steps, oldest first, and returns an `Alert` or None.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from backscroll.reports.alerts.alert import Alert
from backscroll.reports.timeline import StepStats

ENOUGH_STEPS = 5  # What is seen in fewer steps than this may be chance.
ENOUGH_TOKENS = 2_000  # Providers do not cache a shorter request, and their own framing distorts its count.
_WARM, _COLD = 0.8, 0.5  # Shares of the previous request that came from the cache.
_CACHE_SECONDS = 300  # How long providers usually keep a cached prefix.
_CEILING = 0.85  # A request that takes this share of the budget is close to it.
_CROWDING = 0.7  # With this share, the system prompt and tools leave too little room for history.
_REFUSALS = 3
_CORRECTED_ERROR = 0.1  # The error that may remain after the count is calibrated.
_RAW_FACTOR = 1.45  # The factor by which the count may be off before it is calibrated.
_MANY_TOOLS = 0.4  # Of the budget. It is twice what the default policy leaves to tools.
_THRASHING_COMPACTIONS, _THRASHING_STEPS = 4, 10


def cache_falling(recent: Sequence[StepStats]) -> Alert | None:
    """The provider used to read most of each request from its cache, and no longer does."""
    # A compaction is meant to break the cache, so only the steps between compactions count.
    hits = [
        (after.usage.cached / min(before.usage.input, after.usage.input), before.step, after.step)
        for before, after in pairwise(recent)
        if before.usage and after.usage and before.usage.input >= ENOUGH_TOKENS and not after.compaction
    ]
    earlier, latest = hits[:-ENOUGH_STEPS], hits[-ENOUGH_STEPS:]
    if any(hit >= _COLD for hit, _, _ in latest) or sum(hit >= _WARM for hit, _, _ in earlier) < 3:
        return None
    was, now = (min(1.0, median(hits)) for hits in ([h[0] for h in earlier if h[0] >= _WARM], [h[0] for h in latest]))
    message = f"The cached share of what was sent before fell from {was:.0%} to {now:.0%}"
    if sum(before.preamble != after.preamble for _, before, after in latest) * 2 > ENOUGH_STEPS:
        advice = "Keep them the same between steps, and put what changes in chat.state or in the newest message."
        return Alert("cache_falling", f"{message}: the system prompt or the tools keep changing.", "state", advice)
    if median(after.time - before.time for _, before, after in latest) > _CACHE_SECONDS:
        advice = "Ask the provider for a longer-lived cache, or lower policy.trigger so that a miss costs less."
        return Alert("cache_falling", f"{message}: steps are over five minutes apart.", "policy.trigger", advice)
    advice = "Keep policy.cache_breakpoints on, edit no earlier message, and send each step to the same server."
    return Alert("cache_falling", f"{message}.", "policy.cache_breakpoints", advice)


def ceiling(recent: Sequence[StepStats]) -> Alert | None:
    """Requests stay close to the budget, or the provider keeps refusing them as too large."""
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


def count_drift(recent: Sequence[StepStats]) -> Alert | None:
    """Our token count is far from the one that the provider reports."""
    sizes = ((each.usage.size, each.step) for each in recent if each.usage)
    counts = [(size, step) for size, step in sizes if size and step.used >= ENOUGH_TOKENS]
    if len(latest := counts[-ENOUGH_STEPS:]) < ENOUGH_STEPS:
        return None
    factor = median(reported / step.counted for reported, step in latest)
    error = median(abs(reported - step.used) / reported for reported, step in latest)
    if error > _CORRECTED_ERROR:
        message = f"Our count is {error:.0%} away from the provider's, even after correction by its reports."
    elif not 1 / _RAW_FACTOR < factor < _RAW_FACTOR:
        message = f"The provider reports {factor:.2f} times the tokens that the counter finds."
    else:
        return None
    advice = "Set counter to the model's tokenizer. If the server drops history, set window to its real limit."
    return Alert("count_drift", message, "counter", advice)


def many_tools(recent: Sequence[StepStats]) -> Alert | None:
    """The definitions of tools take much of every request, and the model cannot load them as it needs them."""
    latest = recent[-ENOUGH_STEPS:]
    if len(latest) < ENOUGH_STEPS or any(each.step.tools_left_out for each in latest):
        return None
    if any(each.makeup["tools"] < max(ENOUGH_TOKENS, each.step.budget * _MANY_TOOLS) for each in latest):
        return None
    share = latest[-1].makeup["tools"] / latest[-1].step.budget
    advice = 'Offer tool_search, with include=["tool_search"] or recall=True, so that only the tools in use are sent.'
    return Alert("many_tools", f"The definitions of tools take {share:.0%} of the budget.", "include", advice)


def summaries_failing(recent: Sequence[StepStats]) -> Alert | None:
    """The summariser has failed repeatedly since it last wrote a summary."""
    kinds = [event["type"] for each in recent for event in each.events]
    since = kinds[::-1][: kinds[::-1].index("summary.written")] if "summary.written" in kinds else kinds
    if since.count("summary.failed") < 2 and "summary.circuit_open" not in since:
        return None
    advice = 'Check the summarizer\'s model, key and URL, raise policy.summary_timeout, or set policy.summary to "off".'
    return Alert("summaries_failing", "Summaries keep failing, so the record has none of late.", "summarizer", advice)


def thrashing(recent: Sequence[StepStats]) -> Alert | None:
    """Compactions follow each other so closely that the prompt cache is of little use."""
    latest = recent[-_THRASHING_STEPS:]
    triggers = [event["trigger"] for each in latest if (event := each.compaction)]
    count = sum(trigger in ("threshold", "model") for trigger in triggers)
    if count < _THRASHING_COMPACTIONS:
        return None
    message = f"{count} compactions in {len(latest)} steps, each of which broke the prompt cache."
    if triggers.count("model") * 2 > count:
        advice = "The model keeps asking for them: leave compact_conversation out of chat.tools(include=...)."
        return Alert("thrashing", message, "include", advice)
    advice = "Lower policy.low_mark, so that each frees more, or raise policy.trigger or window."
    return Alert("thrashing", message, "policy.low_mark", advice)


RULES = (cache_falling, ceiling, count_drift, many_tools, summaries_failing, thrashing)
