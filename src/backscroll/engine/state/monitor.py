"""Raises one conversation's alerts and makes its spans. Watching a run must never stop it."""

from collections.abc import Callable

from backscroll.core.draft import Draft
from backscroll.engine.state.journal import Journal
from backscroll.errors import StoreError
from backscroll.jsonio import Json
from backscroll.reports.alerts.watch import Watch
from backscroll.telemetry.events import logger
from backscroll.telemetry.spans import Spans


class Monitor:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._watch = journal, Watch(journal.log)
        self.spans = Spans(journal.log.name)

    def stepped(self, draft: Draft, *, compacted: bool) -> list[Json]:
        """Raise the alerts that a recorded step calls for, and return them."""
        return self._raise(draft.entries[-1].number, lambda: self._watch.after_step(draft, compacted=compacted))

    def trouble(self, anchor: int, *events: Json) -> None:
        """Report a failure, and raise an alert if such failures have become a pattern."""
        self._journal.report(anchor, *events)
        self._raise(anchor, self._watch.review)

    def _raise(self, anchor: int, find: Callable[[], list[Json]]) -> list[Json]:
        with self._journal.lock:
            try:
                alerts = find()
            except Exception as error:
                if not isinstance(error, StoreError):
                    logger.exception("an alert rule failed")
                return []
            if alerts:
                self._journal.report(anchor, *alerts)
            return alerts
