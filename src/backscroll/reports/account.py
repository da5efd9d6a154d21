"""Stored conversations' costs and alerts, kept up to date by reading only their new records."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache

from backscroll.jsonio import Json
from backscroll.reports.bill import Account, Charge, Tally
from backscroll.reports.timeline import LATEST_USAGE, StepStats, Timeline
from backscroll.store.base import Database, Listing

ACTIVE_STEPS = 100  # An alert is active for this many steps after it was last raised.
_PAGE, _FOLLOWED = 5_000, 256


class Totals(NamedTuple):
    """One conversation at a glance. `alerts` and `warnings` have the latest of each kind."""

    account: Account
    model: str | None
    status: Json | None  # The latest step's, with its `trigger`.
    alerts: list[Json]
    warnings: list[Json]

    def as_json(self) -> Json:
        return self.account.as_json() | {name: value for name, value in self._asdict().items() if name != "account"}


def account_of(store: Database, names: Iterable[str], since: float = 0.0) -> Account:
    """What these conversations' steps have cost since a time. A name that the store lacks counts for nothing."""
    listings = filter(None, map(store.find, set(names)))
    return Account.total(Statistics(since).refresh(store, each).totals().account for each in listings)


class Statistics:
    """Follows one conversation. Without `detailed` it keeps only totals and the newest steps."""

    def __init__(self, since: float = 0.0, *, detailed: bool = False) -> None:
        self.timeline = Timeline()
        self._since, self._detailed = since, detailed
        self._settled = 0  # How many of the timeline's steps are in the fields below.
        self._tally = Tally()
        self._charges: list[Charge] = []
        self._findings: dict[str, Json] = {}

    def refresh(self, store: Database, listing: Listing) -> "Statistics":
        # Steps that are older than their conversation were copied from one that it left, which paid for them.
        timeline, self._tally.since = self.timeline, max(self._since, listing.created)
        began = timeline.seq
        while timeline.seq < listing.seq:
            if not (records := store.records(listing.secret, timeline.seq, timeline.seq + _PAGE)):
                break  # It was deleted meanwhile.
            if began and any(record.kind == "erasure" for record in records):  # Its events may quote erased text.
                vars(self).update(vars(Statistics(self._since, detailed=self._detailed)))
                return self.refresh(store, listing)
            timeline.take(records)
            self._settle()
        return self

    def charged(self, first: int, last: int) -> Iterator[tuple[StepStats, Charge]]:
        """The steps with these numbers and those between. It needs `detailed`."""
        tally, steps = self._tally.copy(), self.timeline.steps
        charges = self._charges + [tally.add(stats) for stats in steps[self._settled :]]
        return zip(steps[first - 1 : last], charges[first - 1 : last], strict=True)

    def totals(self) -> Totals:
        steps, tally, findings = self.timeline.steps, self._tally.copy(), dict(self._findings)
        for stats in steps[self._settled :]:
            tally.add(stats)
            _note(findings, stats)
        found = sorted(findings.values(), key=lambda finding: -finding["step"])
        found = [each | {"active": self.timeline.count - each["step"] < ACTIVE_STEPS} for each in found]
        return Totals(
            tally.account,
            steps[-1].step.model if steps else None,
            steps[-1].status | {"trigger": steps[-1].step.trigger} if steps else None,
            [each for each in found if each["type"] == "alert"],
            [each for each in found if each["type"] != "alert"],
        )

    def _settle(self) -> None:
        """The newest steps may still get their usage and events, so they are priced afresh each time."""
        steps = self.timeline.steps
        closed = steps[self._settled : -LATEST_USAGE]
        charges = [self._tally.add(stats) for stats in closed]
        for stats in closed:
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


class Accounts:
    """Follows a whole store. Of a conversation that has long been quiet it keeps only the totals."""

    def __init__(self, store: Database) -> None:
        self._store, self._lock = store, threading.Lock()
        self._totals: dict[str, tuple[int, Totals]] = {}  # By secret, after the last record that they cover.
        self._followed: LRUCache[str, Statistics] = LRUCache(_FOLLOWED)

    def of(self, listing: Listing) -> Totals:
        with self._lock:
            if (known := self._totals.get(listing.secret)) is None or known[0] < listing.seq:
                statistics = self._followed.setdefault(listing.secret, Statistics())
                known = self._totals[listing.secret] = listing.seq, statistics.refresh(self._store, listing).totals()
            return known[1]

    def total(self) -> Account:
        listings, accounts = self._store.conversations(), []
        for listing in listings:
            with suppress(Exception):  # Damaged data can fail in any way. `ls` and the overview name it.
                accounts.append(self.of(listing).account)
        with self._lock:
            for deleted in self._totals.keys() - {listing.secret for listing in listings}:
                del self._totals[deleted]
        return Account.total(accounts)
