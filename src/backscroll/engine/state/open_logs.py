"""The sessions of many conversations on one store and one set of options."""

import atexit
import os
import threading
import weakref

from cachetools import LRUCache

from backscroll.engine.options import Config
from backscroll.engine.state.open_log import OpenLog
from backscroll.forks import after_fork
from backscroll.log.matching import Matcher
from backscroll.log.names import check_id
from backscroll.store import open_store
from backscroll.store.base import Belonging, Database
from backscroll.telemetry.events import deliver, warning
from backscroll.upkeep.lifecycle import remove_temporary

_KEPT_ALIVE = 128
# An id and an owner. A caller who names the wrong owner gets a session that can read nothing.
_Key = tuple[str, str | None]


class OpenLogs:
    def __init__(self, config: Config, *, shared: bool, store: Database | None = None) -> None:
        """`shared` says that the listeners hear more than one conversation."""
        self.config, self._shared = config, shared
        self.store = store or open_store(config.settings.store, temporary=config.settings.temporary)
        # A conversation has one session for as long as anything uses it, and the recent ones stay alive unused.
        self._live: weakref.WeakValueDictionary[_Key, OpenLog] = weakref.WeakValueDictionary()
        self._temporary: set[str] = set()
        self._process = os.getpid()
        self._start()
        after_fork(self, OpenLogs._start)
        if config.settings.temporary:  # An adapter often has nobody to close it.
            atexit.register(self.close)

    def _start(self) -> None:
        self._lock = threading.Lock()
        self._recent: LRUCache[_Key, OpenLog] = LRUCache(_KEPT_ALIVE)

    def get(self, name: str, belonging: Belonging) -> OpenLog:
        check_id(name)
        with self._lock:
            key = (name, belonging.owner)
            session = self._live.get(key) or OpenLog(self.store, name, self.config, belonging, shared=self._shared)
            self._live[key] = self._recent[key] = session
            if belonging.parent:
                session.log.belonging = belonging
            if self.config.settings.temporary:
                self._temporary.add(name)
            return session

    def forget_items(self, name: str, owner: str | None) -> None:
        if session := self._live.get((name, owner)):
            session.matcher = Matcher()

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._lock:
            sessions = list(self._live.values())
            for session in sessions:
                session.journal.closed = True
            temporary, self._temporary = self._temporary, set()
            self._recent.clear()
        try:
            for session in () if temporary else sessions:
                if session.journal.lock.acquire(blocking=False):  # A step that is under way must not be waited for.
                    session.log.keep_snapshot()
                    session.journal.lock.release()
            # A forked process leaves temporary conversations to the process that started them.
            if temporary and self._process == os.getpid():
                for name in remove_temporary(self.store, temporary):
                    message = f"conversation {name!r} was not started as temporary, so it is kept until `backscroll rm`"
                    deliver(self.config.listeners, warning("temporary.kept", message, conversation=name))
        finally:
            self.store.close()
