"""Connections to PostgreSQL: one pool for each process and URL, which waits out a restart of the server."""

import atexit
import contextlib
import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

import psycopg
from cachetools import LRUCache
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.errors import ConnectionTimeout
from psycopg.pq import PGconn, Ping
from psycopg_pool import ConnectionPool, PoolTimeout

from backscroll.errors import SettingsError, StoreError
from backscroll.forks import after_fork
from backscroll.store.patience import Patience

T = TypeVar("T")
Connection = psycopg.Connection[tuple[Any, ...]]

PATIENCE = 30.0
MAX_CONNECTIONS = 8
_ATTEMPT = 1.0
_BRIEF_ATTEMPT = 0.05
_THREAD_EXIT = 0.05  # Seconds that a closed pool's threads get to end.
_LOCK_SUBJECTS = 1024
_DOWN = (Ping.REJECT, Ping.NO_RESPONSE)
# Without these, a server that vanishes is noticed after hours. The URL can set others.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "backscroll",
}


class InterruptedStoreError(StoreError):
    """The work may be tried again. If it was being committed, it may have taken effect."""


class LockedError(StoreError):
    """Another session holds a lock that the work needs. Nothing was changed."""


class Pool:
    """Lends connections to the stores that have joined it, and closes them when the last store leaves."""

    def __init__(self, url: str) -> None:
        given = _parse(url)
        self.location = _shown(given)
        options: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "utf8"}
        self._conninfo = make_conninfo(**options)
        self._lock = threading.Lock()
        self._users: set[int] = set()
        self._pool: ConnectionPool[Connection] | None = None
        self._process = os.getpid()  # The one that connected.
        self._reached = False
        self.closed_at = -math.inf
        self._outage = Patience()
        self._lock_waits: LRUCache[str, Patience] = LRUCache(_LOCK_SUBJECTS)
        after_fork(self, Pool._forget)

    def join(self, user: object, *, patient: bool) -> None:
        if not self._reached:
            self._reach(time.monotonic() + PATIENCE * patient)
        with self._lock:
            self._users.add(id(user))

    def leave(self, user: object) -> None:
        with self._lock:
            self._users.discard(id(user))
            if not self._users:
                self.close()

    def close(self) -> None:
        if self._process == os.getpid() and (pool := self._pool):
            self._pool = None
            pool.close()
            self.closed_at = time.monotonic()

    def _forget(self) -> None:
        """After a fork, the parent's connections must be neither used nor closed, and its threads are gone."""
        if self._pool:
            _inherited.append(self._pool)
        self._pool, self._lock, self._lock_waits = None, threading.Lock(), LRUCache(_LOCK_SUBJECTS)

    def lock_wait(self, subject: str) -> Patience:
        """The wait that is shared by all who need this subject's locks."""
        with self._lock:
            return self._lock_waits.setdefault(subject, Patience(longest_pause=0.5))

    @contextlib.contextmanager
    def connection(self, begin: str = "") -> Iterator[Connection]:
        """Lend a connection, after running `begin` on it. What is not committed by the end is rolled back."""
        pool, connection = self._borrow(begin)
        with self._guarded(pool, connection):
            yield connection
        pool.putconn(connection)

    def persist(self, attempt: Callable[[], T]) -> T:
        """Try until the server is back. In a long outage, only the callers of its first seconds wait."""
        return self._outage.persist(attempt, InterruptedStoreError, PATIENCE)

    def _reach(self, deadline: float) -> None:
        """The first connection is made here, because a pool would only log a wrong address or password."""
        was_up = False
        while not self._reached:
            try:
                psycopg.connect(self._conninfo).close()
                self._reached = True
            except (psycopg.Error, UnicodeError) as error:
                if was_up or time.monotonic() >= deadline or not isinstance(error, psycopg.OperationalError):
                    raise StoreError(self._explain(error)) from None
                # A server that is up gets one more try, since it may have come up only just now.
                was_up = not isinstance(error, ConnectionTimeout) and PGconn.ping(self._conninfo.encode()) not in _DOWN
                time.sleep(0 if was_up else _ATTEMPT / 4)

    def _borrow(self, begin: str) -> tuple[ConnectionPool[Connection], Connection]:
        if self._pool and self._process != os.getpid():
            raise StoreError(
                f"{self.location} was open when this process was forked without Python's fork hooks, so its connections"
                " are the parent's; open it only after the fork (in uWSGI, set lazy-apps)"
            )
        with self._lock:
            self._process = os.getpid()
            if not self._users:
                raise StoreError(f"{self.location} is closed")
            # The pool backs off for ever longer. Making it give up early lets each new request try at once.
            pool = self._pool = self._pool or ConnectionPool(
                self._conninfo,
                # A prepared statement lives in one server session, and PgBouncer gives each transaction any session.
                kwargs={"autocommit": True, "prepare_threshold": None},
                min_size=0,
                max_size=MAX_CONNECTIONS,
                max_idle=60,
                reconnect_timeout=_ATTEMPT / 4,
                num_workers=1,
                name="backscroll",
                open=True,
            )
        try:
            connection = pool.getconn(_BRIEF_ATTEMPT if self._outage.is_spent(PATIENCE) else _ATTEMPT)
        except PoolTimeout as error:
            raise InterruptedStoreError(f"{self.location} gives no connection: it is down, or too busy") from error
        except psycopg.Error as error:
            raise StoreError(self._explain(error)) from error
        if begin:
            with self._guarded(pool, connection):
                connection.execute(begin.encode())
        return pool, connection

    @contextlib.contextmanager
    def _guarded(self, pool: ConnectionPool[Connection], connection: Connection) -> Iterator[None]:
        """On any failure, give the connection back clean."""
        try:
            yield
        except BaseException as error:
            passing = connection.closed or isinstance(error, psycopg.errors.DeadlockDetected)
            with contextlib.suppress(psycopg.Error):
                connection.rollback()
            pool.putconn(connection)
            if isinstance(error, psycopg.errors.LockNotAvailable):
                raise LockedError(self._explain(error)) from error
            if isinstance(error, psycopg.Error):
                raise (InterruptedStoreError if passing else StoreError)(self._explain(error)) from error
            raise

    def _explain(self, error: Exception) -> str:
        return f"{self.location}: {' '.join(str(error).split())}"


_pools: dict[str, Pool] = {}
_inherited: list[ConnectionPool[Connection]] = []  # Kept, so that Python does not finalise them.


def pool_for(url: str) -> Pool:
    """Shared, so that a process with a thousand conversations still holds few connections."""
    return _pools.get(url) or _pools.setdefault(url, Pool(url))


def _parse(url: str) -> dict[str, Any]:
    # libpq quotes a URL that it cannot read, and takes part of a badly escaped password for the host or database.
    with contextlib.suppress(psycopg.Error, UnicodeError):
        if re.fullmatch(r"postgres(ql)?://([^@/\0]*@)?[^@\0]*", url):
            given = conninfo_to_dict(url)
            if re.fullmatch(r"[0-9,]*", str(given.get("port", ""))):
                return given
    raise SettingsError(
        "store: expected postgresql://user:password@host:port/database?option=value, with libpq's options,"
        " and with @ / % and spaces inside any part written as %40 %2F %25 and %20"
    )


def _shown(given: dict[str, Any]) -> str:
    """Built from the parts that are known to be harmless."""
    user, host, port, database = (str(given.get(key, "")) for key in ("user", "host", "port", "dbname"))
    host = f"[{host}]" if ":" in host else quote(host, safe=",")
    return f"postgresql://{user and quote(user) + '@'}{host}{port and ':' + port}/{quote(database)}"


@atexit.register
def _close_all() -> None:
    for pool in list(_pools.values()):
        pool.close()


def _let_threads_end() -> None:
    """A thread that Python has joined still runs OpenSSL's clean-up, under a lock that would stay locked in a child."""
    for pool in list(_pools.values()):
        time.sleep(max(0, pool.closed_at + _THREAD_EXIT - time.monotonic()))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_let_threads_end)
