"""Answers a provider's refusal with a smaller request, and takes that back if the call fails all the same."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from backscroll.core.entries import PartRef
from backscroll.core.refused import SHRINK, Refused, suspects
from backscroll.core.trial import is_worth_trying
from backscroll.engine.state.journal import Journal
from backscroll.engine.state.open_log import OpenLog
from backscroll.engine.step.learning import Measure, Retry
from backscroll.engine.step.step import Fitted
from backscroll.errors import BackscrollError, CannotFitError, StoreError
from backscroll.jsonio import Json
from backscroll.log.log import Batch, Log
from backscroll.tokens.calibration import Calibration
from backscroll.tokens.limits import SIZES
from backscroll.wire.refusals import Refusal, classify, rejection_status, words_of

T = TypeVar("T")
MAX_RETRIES = 4
# If guesses make up this share of a refused request, its size says nothing about the window.
_MOSTLY_GUESSED = 0.25


def mend(session: OpenLog, error: Any, fitted: Fitted, earlier: Retry | None, fit: Callable[[Retry], T]) -> T | None:
    """What `fit` makes of a smaller try at a request that failed, or None if the caller must hear of `error`.

    `earlier` is the retry that made `fitted`. It raises `CannotFitError` for an overflow that nothing cures. Unless
    there is another try, all that this call's retries folded and learned is undone.
    """
    if (measure := fitted.measure) is None:
        return None
    log, is_ours = session.log, isinstance(error, BackscrollError)
    start = earlier or Retry(0, None, {}, first_step=measure.step, known=log.learned[measure.model].limits())
    if earlier and earlier.cause == "markers":  # They were not to blame.
        start = replace(start, learned=start.learned | {"refuses_markers": False})
    refusal = None
    try:
        if not (is_ours or earlier) and _may_be_about_markers(error, fitted, measure, log):
            session.journal.report(measure.tip, {"type": "markers.stripped", "attempt": 1})
            return fit(replace(start, number=1, learned={"refuses_markers": True}))
        if not is_ours and (refusal := _refusal(error, fitted, measure, earlier, log)):
            retry = _retry_after(refusal, measure, start, log)
            kind = "thinking.stripped" if refusal.cause == "thinking" else "overflow"
            event = {"type": kind, "cause": refusal.cause, "attempt": retry.number, "limit": refusal.limit}
            session.monitor.trouble(measure.tip, event)
            return fit(retry)
    except (CannotFitError, StoreError) as failure:
        if refusal and refusal.cause != "unknown":
            _undo(session.journal, measure, earlier)
            raise failure from (error if isinstance(error, BaseException) else None)
    _undo(session.journal, measure, earlier)
    return None


def _may_be_about_markers(error: Any, fitted: Fitted, measure: Measure, log: Log) -> bool:
    """Whether a gateway may have refused our cache markers, which are no part of the format that it speaks."""
    outgoing = fitted.outgoing
    if not (outgoing and outgoing.places_breakpoints and rejection_status(error)) or classify(error, measure.used):
        return False
    wire = outgoing.request.wire
    # Short requests go without markers, so only a longer one shows that they are taken.
    is_untried = _accepted(measure, log) < (wire.shortest_cached or 0)
    return wire.is_gateway_to(measure.model) and (is_untried or any(key in words_of(error) for key in wire.marker_keys))


def _refusal(error: Any, fitted: Fitted, measure: Measure, earlier: Retry | None, log: Log) -> Refusal | None:
    """What to take an error for, or None if leaving something out cannot help."""
    if (refusal := classify(error, measure.used)) and _can_mend(refusal, measure, earlier, log):
        return refusal
    has_tried = earlier and (earlier.cause == "unknown" or earlier.number >= MAX_RETRIES)
    # Attachments that we did not see may be in blocks of a type that we do not know.
    is_unclear = refusal is None or (refusal.cause in ("images", "media") and not measure.media)
    if has_tried or not is_unclear or not (status := rejection_status(error)):
        return None
    is_largest = measure.used > _accepted(measure, log)
    if is_largest and fitted.outgoing and is_worth_trying(fitted.outgoing.draft):
        return Refusal("unknown", fault="bytes" if status == 413 else None)
    return None


def _can_mend(refusal: Refusal, measure: Measure, earlier: Retry | None, log: Log) -> bool:
    if refusal.cause == "thinking":
        return not (earlier and earlier.learned.get("strips_thinking"))
    if refusal.cause in ("images", "media"):
        return bool(_removable(refusal, measure))
    if refusal.per == "minute" and refusal.limit:
        # Cached tokens may not count towards a rate, so by our own count alone a request is too large only if none of
        # its size has been accepted.
        is_over = bool(refusal.requested) or _accepted(measure, log) < refusal.limit
        excess = (refusal.requested or measure.used + measure.budget.beside) - refusal.limit
        return is_over and excess < measure.used - measure.fixed and measure.budget.beside < refusal.limit
    return True


def _retry_after(refusal: Refusal, measure: Measure, earlier: Retry, log: Log) -> Retry:
    known = log.learned[measure.model]
    if earlier.number >= MAX_RETRIES:
        raise CannotFitError(f"the provider still refuses {measure.used:,} tokens after {MAX_RETRIES} smaller retries")
    accepted = _accepted(measure, log) * measure.counted / measure.used
    refused = Refused(refusal.cause, measure.counted, accepted=accepted)
    learned, for_now, corrected = dict[str, Any](), {}, None
    if refusal.cause == "thinking":
        learned["strips_thinking"] = True
    elif refusal.cause == "media":
        tries = earlier.number if earlier.cause == "media" else 0
        blamed = suspects(_removable(refusal, measure), refusal.fault, refusal.limit, tries)
        refused = refused._replace(blamed=frozenset(each.key for each in blamed))
    elif refusal.cause == "images":
        sent = len(measure.media)
        learned["max_images"] = refusal.limit if refusal.limit and refusal.limit < sent else max(1, sent // 2)
    elif "bytes" in (refusal.cause, refusal.fault):
        learned["max_bytes"] = int(measure.size * SHRINK)
    else:
        guess = max(int(measure.used * SHRINK), _accepted(measure, log)) + measure.budget.beside
        window = {"window": refusal.limit or guess, "given": measure.budget.given}
        # A limit below a request that was accepted may be that of one server among several. It is stored only when
        # a later call meets it again.
        if earlier.for_now or (refusal.limit and refusal.limit < known.accepted):
            learned["doubts"], for_now = True, window
        elif refusal.limit or _unproven(measure) < measure.counted * _MOSTLY_GUESSED:
            learned |= window
        corrected = _corrected(refusal, measure, log.calibration(measure.model))
    if not learned.keys().isdisjoint(SIZES):
        learned["lasts"] = known.next_lasts(log.step_count, is_stated=bool(refusal.limit))
    learned, for_now = earlier.learned | learned, earlier.for_now | for_now
    return Retry(earlier.number + 1, refused, learned, corrected, for_now, earlier.first_step, earlier.known)


def _undo(journal: Journal, measure: Measure, retry: Retry | None) -> None:
    if retry and retry.first_step:
        undo(journal, measure, retry.first_step, retry.cause, retry.known)


def undo(journal: Journal, failed: Measure, step: int, cause: str, limits: Json | None = None) -> None:
    """Let the next request go on from an earlier `step` of the same call, and with the `limits` that it had."""

    def add(batch: Batch) -> None:
        # The conversation may have been deleted, or another writer may have gone on from here.
        if 0 < failed.step <= journal.log.seq and journal.log.tree.last_steps[failed.tip] == failed.step:
            batch.add("undo", failed.tip, step)
            if limits:
                batch.add("limit", failed.tip, {"model": failed.model, "restores": limits})

    with contextlib.suppress(StoreError):  # The provider's error matters more.
        journal.write(add)
    journal.report(failed.tip, {"type": "overflow.undone", "cause": cause})


def _accepted(measure: Measure, log: Log) -> int:
    """The largest request that the provider is known to have taken."""
    return log.learned[measure.model].accepted or measure.answered


def _removable(refusal: Refusal, measure: Measure) -> list[PartRef]:
    """A user must hear that a new attachment is damaged. If the conversation goes on all the same, it is left out."""
    if refusal.fault != "unreadable" or not measure.attached:
        return measure.media
    # The model has replied to those of earlier steps, so they are not to blame.
    steps = {each.entry.step for each in measure.media if each.entry.number == measure.tip}
    return [each for each in measure.media if each.entry.step in steps and each.entry.number != measure.tip]


def _unproven(measure: Measure) -> int:
    return sum(each.tokens for each in measure.guessed if each.is_new)


def _corrected(refusal: Refusal, measure: Measure, calibration: Calibration) -> Calibration | None:
    """The calibration, if the refusal shows that we counted too little. Rate limits go by rough counts of their own."""
    if refusal.limit is None or refusal.per == "minute":
        return None
    # Some providers count the allowance in what was requested, so only this much is certain to be input.
    at_least = max(refusal.requested or 0, refusal.limit + 1) - measure.budget.beside
    if at_least <= measure.used:
        return None
    return calibration.learn(measure.counted, at_least, measure.epoch, measure.media_tokens)
