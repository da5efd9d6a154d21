"""The pins that reach all of an owner's conversations."""

import hashlib
import time

from backscroll import jsonio
from backscroll.store.base import Database
from backscroll.store.sql import Sql


def read(store: Database, owner: str | None) -> list[str]:
    """The oldest first."""
    if owner is None:
        return []
    with store.reading() as sql:
        query = "SELECT text FROM backscroll_owner_pins WHERE owner = ? ORDER BY time, digest"
        return [jsonio.loads(text) for (text,) in sql.execute(query, (owner,)).fetchall()]


def add(sql: Sql, owner: str, text: str) -> None:
    query = "INSERT INTO backscroll_owner_pins VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    sql.execute(query, (owner, _digest(text), jsonio.dumps(text), time.time()))


def remove(sql: Sql, owner: str, text: str) -> None:
    sql.execute("DELETE FROM backscroll_owner_pins WHERE owner = ? AND digest = ?", (owner, _digest(text)))


def remove_all(sql: Sql, owner: str) -> None:
    sql.execute("DELETE FROM backscroll_owner_pins WHERE owner = ?", (owner,))


def _digest(text: str) -> bytes:
    return hashlib.sha256(jsonio.dumps(text)).digest()[:16]
