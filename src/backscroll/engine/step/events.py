"""Words the events of one step."""

from itertools import takewhile

from backscroll.core.compaction import Compaction
from backscroll.core.decide import Decision
from backscroll.core.draft import Draft
from backscroll.core.rungs import OFFLOAD
from backscroll.core.status import status_event
from backscroll.core.text import PLACEHOLDER, one_line
from backscroll.engine.state.window import Budget
from backscroll.jsonio import Json
from backscroll.telemetry.events import warning


def status(draft: Draft, layer: str | None = None, tokens: int | None = None) -> Json:
    scale, policy = draft.limits.scale, draft.limits.policy
    thresholds = (policy.warning_threshold, policy.error_threshold, policy.critical_threshold)
    return status_event(round((tokens or draft.tokens) * scale), round(draft.limits.budget * scale), thresholds, layer)


def offload_status(decision: Decision) -> list[Json]:
    return [status(decision.offloaded, OFFLOAD)] if decision.offloaded else []


def before_compaction(decision: Decision) -> list[Json]:
    before, result = decision.compacted, decision.compaction
    if not before or not result or not (report := _compaction(before, result, decision.reason)):
        return []
    return [{"type": "compaction.before", **report}, *(status(before, *rung) for rung in result.rungs)]


def of_step(start: Draft, decision: Decision, last_sent: int, seconds: float) -> list[Json]:
    """The events that are stored with a step. `start` is the draft that was decided on."""
    found = _copied_placeholders(start, last_sent)
    if decision.offloaded:
        found += _offloaded(start, decision.offloaded)
    before, result = decision.compacted, decision.compaction
    if before and result and (report := _compaction(before, result, decision.reason)):
        found += [*_charter_shortened(result), {"type": "compaction.after", **report, "seconds": round(seconds, 4)}]
    return found


def advice(draft: Draft, model: str, budget: Budget) -> list[Json]:
    """Warnings about the caller's setup, each of which is worth giving once."""
    found = [_unknown_model(model, budget.window)] if budget.is_guess else []
    if (draft.view.folded or draft.view.edits) and not draft.limits.recall.available:
        found.append(_RECALL_UNAVAILABLE)
    return found


def _offloaded(before: Draft, after: Draft) -> list[Json]:
    return [
        {
            "type": "offload",
            "ref": part_ref.ref,
            "kind": part_ref.part.kind,
            "characters": len(part_ref.part.text),
            "tokens": part_ref.part.tokens,
        }
        for entry in after.entries
        for part_ref in entry.part_refs()
        if part_ref.key in after.view.edits and part_ref.key not in before.view.edits
    ]


def _compaction(before: Draft, result: Compaction, reason: str) -> Json | None:
    """What leaves, or None if all that happened is that pins were put before a whole history."""
    if reason == "refresh" and not (before.view.alters or result.leaving or result.draft.view.edits):
        return None
    after, scale = result.draft, before.limits.scale
    changed = {key for key, edit in after.view.edits.items() if before.view.edits.get(key) != edit}
    last_call = next((each.name for each in reversed(before.rounds.exchanges) if each.call), None)
    return {
        "trigger": reason,
        "focus": before.pinned.focus if reason in ("model", "caller") else "",
        "last_call": last_call and one_line(last_call, 100),
        "layers": [layer for layer, _ in result.rungs],
        "tokens_before": round(before.tokens * scale),
        "tokens_after": round(after.tokens * scale),
        "tokens_unchanged": round(_unchanged(before, after, changed) * scale),
        "bytes_offloaded": max(0, before.size - after.size),
        "leaving": [entry.ref for entry in result.leaving],
        "shortened": [
            part_ref.ref for entry in after.entries for part_ref in entry.part_refs() if part_ref.key in changed
        ],
    }


def _unchanged(before: Draft, after: Draft, changed: set[tuple[int, int]]) -> int:
    """The tokens at the request's start that a compaction leaves as they were, and a provider's cache still has."""
    pairs = zip(before.view.front, after.view.front, strict=False)
    tokens = after.limits.fixed + sum(new.tokens for _, new in takewhile(lambda pair: pair[0] == pair[1], pairs))
    if (before.view.front, before.view.folded) != (after.view.front, after.view.folded):
        return tokens
    first = min(changed, default=(0, 0))[0]
    return tokens + sum(size for entry, size in zip(after.entries, after.weights, strict=True) if entry.number < first)


def _charter_shortened(result: Compaction) -> list[Json]:
    words, draft = result.charter, result.draft
    squeezed = [
        e.ref
        for e in draft.entries
        if e.from_user and any(each.key in draft.view.edits for each in e.part_refs("text"))
    ]
    if not words or not (words.shortened or words.left_out or squeezed):
        return []
    details = {"shortened": [*words.shortened, *squeezed][-100:], "left_out": words.left_out}
    return [{"type": "charter.shortened", **details, "left_out_count": words.left_out_count}]


def _copied_placeholders(draft: Draft, after: int) -> list[Json]:
    calls = (part_ref for entry in draft.since(after) for part_ref in entry.part_refs("call"))
    return [
        warning("placeholder.copied", f"the model copied a placeholder into its call {part_ref.ref}", ref=part_ref.ref)
        for part_ref in calls
        if PLACEHOLDER in part_ref.part.text
    ]


def _unknown_model(model: str, window: int) -> Json:
    message = f"the window of model {model!r} is unknown, so {window:,} tokens is assumed; set window= or --window"
    return warning("model.unknown", message, model=model, window=window)


_RECALL_UNAVAILABLE = warning(
    "recall.unavailable",
    "content left the request and the model has no way to read it back; pass recall=True to wrap, or add "
    "chat.tools(...) to the request's tools and answer them with chat.answer(...), or set files= for an agent that has "
    "file tools. Behind the proxy, pass --recall or --files, or give the agent `backscroll mcp`",
)
HISTORY_UNMANAGED = warning(
    "history.unmanaged",
    "the provider holds this history, so the request passes through unmanaged; send the whole history instead",
)
