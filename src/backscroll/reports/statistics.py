"""A stored conversation's figures and alerts, kept up to date at the cost of its new records only."""

from collections.abc import Callable, Iterator
from copy import copy

from backscroll.jsonio import Json
from backscroll.reports.bill import Bill, Charge
from backscroll.reports.timeline import StepStats, Timeline
from backscroll.store.base import Database, Listing, Record

ACTIVE_STEPS = 100  # An alert is active for this many steps after it was last raised.
_OPEN_STEPS = 16  # The newest steps may still get their usage and events.
_PAGE = 5_000


class Statistics:
    """Without `detailed` it keeps only totals and the newest steps. `tap` also gets each page of records."""

    def __init__(self, *, detailed: bool = False, tap: Callable[[list[Record]], None] | None = None) -> None:
        self.timeline = Timeline()
        self._detailed, self._tap = detailed, tap
        self._settled = 0  # How many of the timeline's steps are in the fields below.
        self._bill = Bill()
        self._charges: list[Charge] = []
        self._compactions = 0
        self._findings: dict[str, Json] = {}

    def refresh(self, store: Database, listing: Listing) -> "Statistics":
        timeline, self._bill.since = self.timeline, listing.created
        while timeline.seq < listing.seq:
            if not (records := store.records(listing.secret, timeline.seq, timeline.seq + _PAGE)):
                break  # It was deleted meanwhile.
            timeline.take(records)
            if self._tap:
                self._tap(records)
            self._settle()
        return self

    def charged(self, first: int, last: int) -> Iterator[tuple[StepStats, Charge]]:
        """The steps with these numbers and those between. It needs `detailed`."""
        bill, steps = copy(self._bill), self.timeline.steps
        charges = self._charges + [bill.add(stats) for stats in steps[self._settled :]]
        return zip(steps[first - 1 : last], charges[first - 1 : last], strict=True)

    def totals(self) -> Json:
        steps, bill, findings = self.timeline.steps, copy(self._bill), dict(self._findings)
        for stats in (newest := steps[self._settled :]):
            bill.add(stats)
            _note(findings, stats)
        found = sorted(findings.values(), key=lambda finding: -finding["step"])
        found = [each | {"active": self.timeline.count - each["step"] < ACTIVE_STEPS} for each in found]
        return {
            "model": steps[-1].step.model if steps else None,
            "status": steps[-1].status if steps else None,
            "steps": self.timeline.count,
            "compactions": self._compactions + sum(bool(stats.compaction) for stats in newest),
            "input_tokens": bill.input_tokens,
            "cached_tokens": bill.cached_tokens,
            "estimated_steps": bill.estimated_steps,
            "hidden_rounds": bill.hidden_rounds,
            **{name: getattr(bill, name)._asdict() for name in ("cost", "summaries", "hidden", "unmanaged", "saving")},
            "alerts": [each for each in found if each["type"] == "alert"],
            "warnings": [each for each in found if each["type"] != "alert"],
        }

    def _settle(self) -> None:
        steps = self.timeline.steps
        closed = steps[self._settled : -_OPEN_STEPS]
        charges = [self._bill.add(stats) for stats in closed]
        for stats in closed:
            self._compactions += bool(stats.compaction)
            _note(self._findings, stats)
        if self._detailed:
            self._settled += len(closed)
            self._charges += charges
        else:
            del steps[: len(closed)]


def _note(findings: dict[str, Json], stats: StepStats) -> None:
    """Keep the latest warning of each kind, and how often it came."""
    for event in stats.events:
        if event.get("level") == "warning":
            kind = event.get("alert") or event["type"]
            findings[kind] = {"step": stats.number, **event, "times": findings.get(kind, {}).get("times", 0) + 1}
