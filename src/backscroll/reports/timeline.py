"""Gathers a log's records by step: the request, the provider's usage and the events."""

from collections.abc import Iterable
from dataclasses import dataclass

from backscroll import jsonio
from backscroll.core.rungs import OFFLOAD
from backscroll.core.status import status_event
from backscroll.jsonio import Json
from backscroll.log.records import Report, Step, SummaryNote, report_of, step_of, summary_note_of
from backscroll.store.base import Record
from backscroll.wire.usage import Usage

LATEST_USAGE = 64  # How many steps later a response may come and still be matched with its request.


@dataclass(slots=True)
class StepStats:
    """One step (a request that was sent), with the usage, events and summaries that came before the next one."""

    number: int
    step: Step
    withheld: int = 0  # How much larger the request would be with its whole history, in the provider's tokens.
    usage: Usage | None = None
    events: tuple[Json, ...] = ()
    summaries: tuple[SummaryNote, ...] = ()
    compaction_record: int = 0  # Where the whole event of its compaction is stored, with the lists of items.
    is_repeated: bool = False  # The next step is the same request.

    def event(self, kind: str) -> Json | None:
        return next((event for event in self.events if event["type"] == kind), None) if self.events else None

    @property
    def compaction(self) -> Json | None:
        return self.event("compaction.after")

    @property
    def hidden_tools(self) -> list[str]:
        """If this step was a hidden round, the tools of ours that the model called.

        A reply that also called the client's tools does not count, since the client needed that request anyway.
        """
        event = self.event("hidden_round")
        return event["tools"] if event and event["asked_again"] else []

    @property
    def shadow(self) -> bool:
        """The caller's own request was sent in place of this one, so the usage is of that request."""
        return bool(self.usage and self.usage.shadow)

    @property
    def refused(self) -> bool:
        """The provider rejected the request, so it cost nothing."""
        return self.usage is None and any(map(self.event, ("overflow", "overflow.undone", "thinking.stripped")))

    @property
    def retried(self) -> bool:
        """No answer was seen, and the client asked again, as after a rate limit or an outage."""
        return self.is_repeated and self.usage is None and not self.refused

    @property
    def scale(self) -> float:
        """How many of the provider's tokens one of our counter's tokens stood for."""
        return self.step.used / max(1, self.step.counted)

    @property
    def unmanaged(self) -> int:
        """The tokens that the request would have taken with its whole history."""
        return self.step.used + self.withheld

    @property
    def makeup(self) -> dict[str, int]:
        """The request's tokens by what they are for. They add up to `used`."""
        step = self.step
        # "digest" is what the routes and `--json` call the record.
        counted = {"system": step.system, "tools": step.tools, "charter": step.charter, "digest": step.record}
        parts = {name: int(tokens * self.scale) for name, tokens in counted.items()}
        return parts | {"rounds": self.step.used - sum(parts.values())}

    @property
    def status(self) -> Json:
        """The `context.status` event for the request as it was sent."""
        step, layers = self.step, (self.compaction or {}).get("layers")
        layer = layers[-1] if layers else OFFLOAD if self.event("offload") else None
        return status_event(step.used, step.budget, step.thresholds, layer)


class Timeline:
    """Steps are numbered from 1 in the order of the log, across branches. Its owner may drop old steps."""

    def __init__(self, after: int = 0) -> None:
        self.seq, self.count = after, 0
        self.steps: list[StepStats] = []

    def take(self, records: Iterable[Record]) -> None:
        steps = self.steps
        for record in records:
            if (kind := record.kind) == "step":
                step = step_of(record)
                self.count += 1
                if steps:
                    steps[-1].is_repeated = _asked(steps[-1].step) == _asked(step)
                steps.append(StepStats(self.count, step, _withheld(step, steps[-1] if steps else None)))
            elif kind == "usage":
                self._measure(report_of(record))
            elif kind == "event" and steps:
                event = jsonio.loads(record.body)
                if event["type"] == "compaction.after":
                    # It names every item that it touched, and counts take far less memory.
                    event |= {name: len(event[name]) for name in ("leaving", "shortened")}
                    steps[-1].compaction_record = record.seq
                steps[-1].events += (event,)
            elif kind == "summary" and steps:
                steps[-1].summaries += (summary_note_of(record),)
            self.seq = record.seq  # Only now, so that a damaged record fails every time and is never passed over.

    def _measure(self, report: Report) -> None:
        for stats in self.steps[: -LATEST_USAGE - 1 : -1] if report.usage else ():
            if stats.step.seq == report.step:
                stats.usage = report.usage
                return


def _asked(step: Step) -> tuple[int, str, str]:
    return step.tip, step.model, step.preamble


def _withheld(step: Step, before: StepStats | None) -> int:
    """Text keeps the scale that it had when it left, or each correction of the count would reprice all of it."""
    scale, missing = step.used / max(1, step.counted), _missing(step)
    if before is None or missing <= 0:
        return round(missing * scale)
    return before.withheld + round((missing - _missing(before.step)) * scale)


def _missing(step: Step) -> int:
    return step.system + step.tools + step.tools_left_out + step.history - step.counted
