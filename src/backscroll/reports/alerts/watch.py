"""Runs the rules for one conversation, seldom enough that a step hardly pays for them."""

import bisect
from collections.abc import Iterable
from itertools import takewhile

from backscroll.core.draft import Draft
from backscroll.core.rounds import rounds_of
from backscroll.jsonio import Json
from backscroll.log.log import Log
from backscroll.reports.alerts.alert import Alert
from backscroll.reports.alerts.evictions import EVICTION_ALERTS, Evictions
from backscroll.reports.alerts.rules import RULES
from backscroll.reports.timeline import Timeline
from backscroll.telemetry.events import warning

RECENT_STEPS = 50  # What the rules see, and how long an alert is not raised again.
_EVERY = 5
_RECENT_RECORDS, _RECENT_ENTRIES = 600, 200  # How far back a new process looks.


def alert_names() -> list[str]:
    """The name of every alert that can be raised."""
    return [*(rule.__name__ for rule in RULES), *EVICTION_ALERTS]


class Watch:
    """Finds one conversation's alerts. All that it keeps can be read from the log again.

    It is not thread-safe: whoever calls it holds the conversation's lock.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        self._start()

    def _start(self) -> None:
        self._tree, self._timeline, self._evictions = self._log.tree, Timeline(), Evictions(self._log)
        self._seen = 0  # The newest entry whose calls have been looked at.

    def after_step(self, draft: Draft, *, compacted: bool) -> list[Json]:
        if self._tree is not self._log.tree:  # The conversation was deleted, and numbers start again.
            self._start()
        found = self._calls(draft) if draft.view.folded or draft.view.edits else []
        return self.review(found) if found or compacted or self._log.step_count % _EVERY == 0 else []

    def review(self, found: Iterable[Alert] = ()) -> list[Json]:
        """The events for what the rules find, less the alerts that were raised of late."""
        log, timeline = self._log, self._timeline
        timeline.take(log.records(max(timeline.seq, log.seq - _RECENT_RECORDS)))
        del timeline.steps[:-RECENT_STEPS]
        recent = timeline.steps
        raised = {event.get("alert") for stats in recent for event in stats.events}
        alerts = {each.alert: each for each in (*found, *(rule(recent) for rule in RULES)) if each}
        return [
            warning("alert", **each._asdict()) | {"refs": list(each.refs), "step": log.step_count}
            for each in alerts.values()
            if each.alert not in raised
        ]

    def _calls(self, draft: Draft) -> list[Alert]:
        """Calls are judged at the step that brings their results, and only remembered at any other."""
        log, recall, tip = self._log, draft.limits.recall, draft.entries[-1].number
        exchanges, known = draft.rounds.exchanges, self._seen
        sent = before.tip if (before := log.step_at(log.tree.parents[tip])) else 0
        if sent > known:
            path = log.tree.path(sent)
            missed = path[max(bisect.bisect(path, known), len(path) - _RECENT_ENTRIES) :]
            list(self._evictions.take(rounds_of(list(log.entries(missed))).exchanges, recall))
        self._seen, known = max(tip, known), max(sent, known)
        new = list(takewhile(lambda each: each.last.entry.number > known, reversed(exchanges)))
        return list(self._evictions.take(new[::-1], recall))
