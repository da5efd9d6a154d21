"""What the provider's answer teaches: its usage corrects our count, and its refusal lowers our limits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from backscroll.core.draft import Draft
from backscroll.core.entries import PartRef
from backscroll.core.refused import Refused
from backscroll.engine.state.journal import Journal
from backscroll.engine.state.window import Budget
from backscroll.errors import StoreError
from backscroll.jsonio import Json
from backscroll.log.log import Batch, Log
from backscroll.log.records import Report, encode_report
from backscroll.telemetry.events import warning
from backscroll.tokens.calibration import Calibration
from backscroll.tokens.hidden import Guessed, Key, charges_for, guessed_parts
from backscroll.wire.usage import Usage

# A capped report earns a warning once the request is this many times as large.
_CLEARLY_CAPPED = 1.25


@dataclass(frozen=True)
class Measure:
    """What we counted for a request, to set against what the provider says about it."""

    step: int  # The step's record, or 0 if the store failed.
    tip: int
    model: str
    budget: Budget
    counted: int  # In the counter's tokens.
    used: int  # Our estimate of the provider's tokens.
    fixed: int  # The share of `used` that no compaction can remove.
    epoch: str  # Requests of one epoch extend each other, so they start with the same tokens.
    tool_tokens: int
    size: int  # In bytes.
    media: list[PartRef]
    guessed: list[Guessed]
    attached: bool  # The request ends with a message in which the user attaches something.
    answered: int  # `used` of the step before, if the model has replied to that.

    @property
    def media_tokens(self) -> int:
        return sum(part_ref.part.tokens for part_ref in self.media)


@dataclass(frozen=True)
class Retry:
    """Why a request is being fitted again, and the limits that its refusals have taught so far."""

    number: int
    refused: Refused | None  # None if nothing has to leave.
    learned: Json
    calibration: Calibration | None = None
    for_now: Json = field(default_factory=dict)  # Limits that hold for this call, but are too doubtful to be stored.
    first_step: int = 0  # The call's first request, and the limits that were known before it was refused.
    known: Json = field(default_factory=dict)

    @property
    def cause(self) -> str:
        return self.refused.cause if self.refused else "markers"


def guessed_in(draft: Draft, charges: Mapping[Key, int]) -> list[Guessed]:
    """The parts that a draft sends whose tokens we cannot count."""
    view = draft.view
    checkpoints = [each for each in guessed_parts(draft.standing) if each.part.kind == "checkpoint"]
    return [
        Guessed(
            each.key,
            each.part.charged,
            is_new=each.key not in charges,
            is_media=each.part.kind == "media",
            is_written=each.part.kind in ("reasoning", "thinking", "call", "text"),
        )
        for each in (*checkpoints, *guessed_parts(draft.entries))
        if not (each.part.kind == "media" and each.key in view.edits)
        and not (each.part.kind == "thinking" and each.entry.number <= view.thinking_stale)
    ]


def record_usage(
    journal: Journal, measure: Measure, usage: Usage, also: Callable[[Batch], object] | None = None
) -> None:
    """Store the usage with its step, and the correction of our count that follows. `also` adds to the same write."""
    log, truncated = journal.log, False

    def add(batch: Batch) -> None:
        nonlocal truncated
        if also:
            also(batch)
        unseen = _unseen(measure, usage)
        sent = usage._replace(request=max(0, usage.size - unseen)) if unseen else usage
        report, truncated = _report(measure, sent, log)
        if measure.step and measure.step <= log.seq:
            if unseen is not None and unseen != measure.budget.unseen:
                held = {"held_prompt": measure.budget.held_prompt, "unseen": unseen}
                batch.add("limit", measure.tip, {"model": measure.model, **held})
            batch.add("usage", measure.tip, encode_report(report))
            if usage.full and usage.size:
                window = max(usage.size + usage.output, log.learned[measure.model].accepted)
                lasts = log.learned[measure.model].next_lasts(log.step_count, is_stated=True)
                limit = {"model": measure.model, "window": window, "given": measure.budget.given, "lasts": lasts}
                batch.add("limit", measure.tip, limit)

    try:
        journal.write(add, likely_current=True)
    except StoreError as error:  # The response is paid for, and must reach the caller.
        if also:  # Otherwise only a correction is lost.
            journal.emit(warning("store.failed", f"the reply and its usage were not stored: {error}"))
    if truncated and (unheard := journal.unheard(_truncation_warning(measure, usage))):
        journal.report(measure.tip, *unheard)
    if usage.full:
        message = f"a reply was cut short because the window was full at {usage.input + usage.output:,} tokens"
        journal.report(measure.tip, warning("window.full", message, reported=usage.input))
    tokens = {"input_tokens": usage.input, "cached_tokens": usage.cached, "cache_write_tokens": usage.written}
    journal.emit(
        {"type": "usage", "model": measure.model, "counted": measure.used, **tokens, "output_tokens": usage.output}
    )


def _unseen(measure: Measure, usage: Usage) -> int | None:
    """The tokens of a prompt that the provider holds. The first usage that includes it shows them."""
    budget = measure.budget
    if budget.held_prompt and budget.unseen is None and usage.size:
        return max(0, usage.size - measure.used)
    return budget.unseen


def _report(measure: Measure, usage: Usage, log: Log) -> tuple[Report, bool]:
    """What to store for a usage, and whether it shows that the server cuts its input."""
    calibration, reported = log.calibration(measure.model), usage.size
    report = Report(measure.step, measure.model, usage, calibration)
    if not reported:
        return report, False
    expected = calibration.apply(measure.counted, measure.epoch)
    uncounted = measure.media_tokens + sum(each.tokens for each in measure.guessed if not each.is_media)
    if calibration.looks_truncated(measure.counted - uncounted - measure.tool_tokens, reported):
        return report, True
    if calibration.looks_capped(least := expected - uncounted * calibration.scale, reported):
        is_clear = least > reported * _CLEARLY_CAPPED
        return (report._replace(calibration=calibration.distrusted()) if is_clear else report), is_clear

    surplus = (reported - expected) / calibration.scale
    charges = charges_for(measure.guessed, surplus, measure.counted, log.learned[measure.model].written)
    changes = [(each, charges[each.key] - each.tokens) for each in measure.guessed if each.key in charges]
    counted = measure.counted + sum(change for _, change in changes)
    if calibration.doubts(counted, reported, measure.epoch):
        return report._replace(calibration=calibration._replace(doubted=True)), False
    media = measure.media_tokens + sum(change for each, change in changes if each.is_media)
    learned = calibration.learn(counted, reported, measure.epoch, media)
    return report._replace(calibration=learned, charges=charges), False


def _truncation_warning(measure: Measure, usage: Usage) -> Json:
    message = (
        f"the server reports {usage.input:,} input tokens for about {measure.used:,} sent; "
        "it may be dropping history, so check window="
    )
    return warning("input.truncated", message, counted=measure.used, reported=usage.input)
