"""Decides what one step sends. It is a pure function: it reads no store, clock or model.

Most steps need only the entries that are in view. When a step needs more, `decide` says what it needs instead of
fetching it. The caller fetches that, adds it to the situation and asks again.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from backscroll.core import plan, thresholds
from backscroll.core.compaction import Compaction, Reason
from backscroll.core.draft import Draft, OlderHistory
from backscroll.core.layout import needs_repair
from backscroll.core.refused import SHRINK, Refused, without_blamed
from backscroll.core.rungs.offload import offload
from backscroll.core.thinking import drop_stale_thinking, strip_thinking
from backscroll.core.tool_loading import changes_front, with_tools_loaded, with_tools_unloaded
from backscroll.core.trial import trial
from backscroll.core.view import Pinned
from backscroll.errors import CannotFitError


@dataclass(frozen=True, slots=True)
class Situation:
    """What the log says about a step, beyond the entries in view."""

    last_sent: int = 0  # The entry that the previous request ended with, or 0 if there was none.
    preamble_changed: bool = False  # The system prompt or the tools differ from the previous request's.
    edited: bool = False  # An entry that was never sent starts a new branch.
    inherits: bool = False  # This history replaced another, and takes over its charter and record.
    pinned_seen: Pinned = Pinned()  # noqa: RUF009  The pins and state that the model has been shown.
    pinned_version: int = 0  # The version of the draft's pins and state.
    refused: Refused | None = None
    cache_expired: bool = False  # The previous request was so long ago that the provider has dropped its cache.
    older: OlderHistory | None = None
    # The last entry that a summary covers, if the step may wait for a summary of what leaves after it.
    summarised: int | None = None


class Decision(NamedTuple):
    """What a step sends, and what was done to make it fit."""

    draft: Draft  # What to send.
    offloaded: Draft | None = None  # The draft after large arrivals became previews, if any did.
    compaction: Compaction | None = None
    compacted: Draft | None = None  # The draft that the compaction started from.
    reason: Reason = "refresh"
    rewrites_all: bool = False  # Text that left earlier is pointed at anew, so all of its step files must exist.


class NeedsOlderHistory(NamedTuple):
    """The step compacts, and for that it needs `Situation.older`."""

    so_far: Decision


class NeedsSummary(NamedTuple):
    """The policy waits for a summary of the entries that this draft folds."""

    draft: Draft


def decide(draft: Draft, situation: Situation) -> Decision | NeedsOlderHistory | NeedsSummary:
    """What to send, or what must be fetched before that can be decided.

    `draft` is the previous step's view with the new entries added.
    """
    draft, situation = _with_tools(draft, situation)
    recall = draft.limits.recall.signature
    # A stub must not offer a tool that is gone, so when the means of recall change, all stubs are written again.
    rewords = draft.view.recall != recall and bool(
        draft.view.front or draft.view.edits or draft.limits.recall.memory_handle
    )
    arrived = draft.changed(edits={}) if rewords else draft
    offloaded = offload(arrived, 0 if rewords else situation.last_sent)
    current = _without_stale_thinking(offloaded, situation)
    noted = _with_pinned_changes(current, situation)

    repeats = situation.last_sent == draft.entries[-1].number and not situation.preamble_changed
    reason = _reason_to_compact(noted or current, situation, repeats=repeats and noted is current and draft.fits())
    decision = Decision(current, None if offloaded is arrived else offloaded)
    if noted is None or reason or rewords or situation.inherits:
        if situation.older is None:
            return NeedsOlderHistory(decision)
        reason = reason or "refresh"
        compaction = _compact(with_tools_unloaded(current), situation.older, reason, situation.refused)
        if (
            compaction.leaving
            and situation.summarised is not None
            and situation.summarised < compaction.draft.view.folded
        ):
            return NeedsSummary(compaction.draft)
        noted = compaction.draft
        decision = decision._replace(
            compaction=compaction, compacted=current, reason=reason, rewrites_all=rewords or situation.inherits
        )
    final = noted.changed(pinned=situation.pinned_version, requests_met=draft.pinned.requests, recall=recall)
    return decision._replace(draft=final)


def decide_unrecorded(draft: Draft, situation: Situation) -> Draft | None:
    """What to send when the store has failed, or None if nothing can be sent.

    Nothing new may be shortened, because its original could not be read back. So the previous view gets the new
    entries whole.
    """
    draft, situation = _with_tools(draft, situation)
    noted = plan.with_note(draft, situation.pinned_seen)
    if noted is None or situation.refused or situation.inherits:
        return None
    if noted is not draft or situation.preamble_changed or (not situation.last_sent and noted.view.alters):
        noted = strip_thinking(noted) if noted.view.alters or situation.last_sent else noted
    return noted if noted.fits() else None


def _with_tools(draft: Draft, situation: Situation) -> tuple[Draft, Situation]:
    loaded = with_tools_loaded(draft, situation.last_sent)
    if loaded is draft or not (situation.last_sent and changes_front(draft.view.tools, loaded.view.tools)):
        return loaded, situation
    return loaded, replace(situation, preamble_changed=True)


def _without_stale_thinking(draft: Draft, situation: Situation) -> Draft:
    if situation.refused and situation.refused.cause == "thinking":
        return strip_thinking(draft).changed(thinking_unbound=False)
    # A late result changes what was said in its place.
    if situation.preamble_changed or any(number > situation.last_sent for number, _ in draft.rounds.late):
        return drop_stale_thinking(draft)
    # Only the reply to our last request is known to be signed over what we sent.
    unsent = draft.since(situation.last_sent)
    after_reply = next((at for at, entry in enumerate(unsent) if entry.role != "model"), len(unsent))
    if not any(entry.has("thinking") for entry in unsent[after_reply if situation.last_sent else 0 :]):
        return draft
    return drop_stale_thinking(draft) if situation.edited or draft.view.alters or needs_repair(draft) else draft


def _with_pinned_changes(draft: Draft, situation: Situation) -> Draft | None:
    """The draft with new pins and state at its tail, or None if the front must be written again to show them."""
    if draft.view.pinned == situation.pinned_version:
        return draft
    return plan.with_note(draft, situation.pinned_seen) if situation.last_sent else None


def _reason_to_compact(draft: Draft, situation: Situation, *, repeats: bool) -> Reason | None:
    if situation.refused and situation.refused.cause != "thinking":
        return "overflow"
    if draft.pinned.requests > draft.view.requests_met:
        return "model" if draft.pinned.requester == "model" else "caller"
    # A request that is sent twice, as after a crash, goes out the same although its usage has been learned since.
    if repeats:
        return None
    if thresholds.over_trigger(draft):
        return "threshold"
    return "idle" if situation.cache_expired and thresholds.near_trigger(draft) else None


def _compact(draft: Draft, older: OlderHistory, reason: Reason, refused: Refused | None) -> Compaction:
    if refused and refused.cause == "unknown":
        return trial(draft, older, refused.accepted)
    if refused and refused.blamed:
        mended = without_blamed(draft, refused)
        # If stubs can stand for all that was blamed, nothing else has to go.
        if refused.blamed.isdisjoint(each.key for each in mended.media) and not thresholds.over_trigger(mended):
            reason = "refresh"
        return plan.compact(mended, older, reason)
    if refused is None or refused.cause != "tokens":
        return plan.compact(draft, older, reason)
    compaction = plan.compact(draft, older, reason, refused.counted * SHRINK)
    if compaction.draft.tokens >= refused.counted:
        scale = draft.limits.scale
        raise CannotFitError(
            f"the provider refused a request of about {round(refused.counted * scale):,} tokens that cannot be made "
            f"smaller; system messages and tools take {round(compaction.draft.fixed * scale):,}"
        )
    return compaction
