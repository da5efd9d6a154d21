"""Follows a store that other processes write, reading only what is new."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from cachetools import LRUCache

from backscroll import jsonio
from backscroll.core.text import one_line
from backscroll.errors import NotFoundError
from backscroll.log.log import Log
from backscroll.log.records import report_of, step_of
from backscroll.reports.account import Accounts, Statistics, Totals
from backscroll.reports.alerts.watch import alert_names
from backscroll.reports.bill import Account
from backscroll.reports.listing import checked_owner
from backscroll.reports.timeline import StepStats
from backscroll.store import default_path, open_store
from backscroll.store.base import Database, Listing, Record
from backscroll.telemetry.metrics import Metrics
from backscroll.upkeep.verify import DamagedError, each_sound, naming_damage

_OPEN_CONVERSATIONS, _PAGE = 8, 5_000


@dataclass
class Opened:
    listing: Listing
    log: Log
    statistics: Statistics = field(default_factory=lambda: Statistics(detailed=True))


class Reader:
    """A file that does not exist yet is waited for, since the page is often opened before the agent starts."""

    def __init__(self, location: str | None) -> None:
        self._given = location or str(default_path())
        self._is_file = re.search(r"://|=|^postgres(ql)?:", self._given) is None
        self._store: Database | None = None
        self._file: tuple[int, int] | None = None
        self._lock = threading.RLock()
        self._accounts: Accounts | None = None
        self._counted: dict[str, int] = {}  # By secret: the last record that the metrics have heard.
        self._opened: LRUCache[str, Opened] = LRUCache(_OPEN_CONVERSATIONS)
        self._sizes: dict[str, tuple[int, int]] = {}  # By secret: the last record that was measured, and the bytes.
        self._metrics = Metrics(alert_names(), lambda: self._accounts.total() if self._accounts else Account())
        self.location = store.location if (store := self.store) else os.path.abspath(os.path.expanduser(self._given))

    @property
    def store(self) -> Database | None:
        if self._is_out_of_date():
            with self._lock:
                if self._is_out_of_date():
                    self.close()
                    self._opened.clear()
                    self._store, self._accounts, self._file = None, None, self._file_now()
                    # Whatever may be meant for a server is opened at once, so that a mistake in it is reported.
                    if self._file or not self._is_file:
                        self._store = open_store(self._given, create=False)
                        self._accounts = Accounts(self._store)
        return self._store

    def _is_out_of_date(self) -> bool:
        return self._store is None or self._file != self._file_now()

    def _file_now(self) -> tuple[int, int] | None:
        """An open connection would go on reading a file that was deleted or replaced."""
        try:
            status = os.stat(os.path.expanduser(self._given)) if self._is_file else None
        except OSError:
            return None
        return (status.st_dev, status.st_ino) if status else None

    def close(self) -> None:
        if self._store:
            self._store.close()

    def listings(self) -> list[Listing]:
        return store.conversations() if (store := self.store) else []

    def totals(self, owner: str | None = None) -> tuple[list[tuple[Listing, Totals]], list[DamagedError]]:
        """Each conversation's, or each of one owner's, the latest first, and what is wrong with the unreadable."""
        checked_owner(owner)
        with self._lock:
            if (store := self.store) is None or (accounts := self._accounts) is None:
                return [], []
            secrets = {listing.secret for listing in store.conversations()}
            for known in (self._counted, self._opened, self._sizes):
                for deleted in known.keys() - secrets:
                    del known[deleted]
            found, damaged = each_sound(store, lambda each: owner in (None, each.owner) and (each, accounts.of(each)))
            return [each for each in found if each], damaged

    def size(self, listing: Listing) -> int:
        """Measuring reads all of a conversation's rows, so it is done again only when there are new ones."""
        with self._lock:
            seq, size = self._sizes.get(listing.secret, (0, 0))
            if seq != listing.seq and (store := self.store):
                size = store.sizes(listing.name).get(listing.name, 0)
                self._sizes[listing.secret] = listing.seq, size
            return size

    def metrics(self) -> tuple[bytes, str]:
        with self._lock:
            if store := self.store:
                each_sound(store, lambda listing: self._count(store, listing))
        return self._metrics.render()

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[Opened]:
        """The conversation as it is now. Nothing else changes it inside the block."""
        with self._lock:
            if not (store := self.store) or not (listing := store.find(name)):
                raise NotFoundError(f"there is no conversation {one_line(name, 80)!r} in {self.location}")
            opened = self._opened.get(listing.secret) or Opened(listing, Log(store, name))
            self._opened[listing.secret], opened.listing = opened, listing
            with naming_damage(store, name):
                opened.statistics.refresh(store, listing)
                yield opened

    def _count(self, store: Database, listing: Listing) -> None:
        """Give the metrics the events that the engine gave its listeners. Older records came with a fork."""
        for after in range(self._counted.get(listing.secret, 0), listing.seq, _PAGE):
            for record in store.records(listing.secret, after, min(after + _PAGE, listing.seq)):
                if record.time >= listing.created and (event := _event_of(record)):
                    self._metrics(event)
                self._counted[listing.secret] = record.seq


def _event_of(record: Record) -> jsonio.Json | None:
    if record.kind == "step":
        return StepStats(0, step_of(record)).status
    if record.kind == "usage" and (report := report_of(record)).usage:
        names = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
        return {"type": "usage", "model": report.model, **dict(zip(names, report.usage, strict=False))}
    return jsonio.loads(record.body) if record.kind == "event" else None
