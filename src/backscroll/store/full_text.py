"""The word index, in each database's own full-text search.

The words are chosen in `core/terms.py`, so that both databases find the same. Each is stored as a short hash,
behind a hash of its *scope*: the owner, or the conversation if it has none. So the index holds no readable text, and a
search reads only its own scope's part of it, however many others the store has.

An entry's *row* is one number, with its conversation's key in the high bits and the entry's number in the low ones.
"""

import base64
import functools
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from backscroll.store.sql import Sql

NUMBER_BITS = 32
EVERY_ROW, ALL_TIME = (0, 2**62), (-math.inf, math.inf)


class Document(NamedTuple):
    """An entry as the index takes it."""

    row: int
    time: float
    length: int  # How many different terms its text has. `terms` may have others that describe it.
    terms: Collection[str]


class Posting(NamedTuple):
    """An entry that holds a term."""

    row: int
    time: float
    length: int  # How many different terms the entry has.


def row_of(key: int, number: int) -> int:
    return key << NUMBER_BITS | number


def rows_of(key: int) -> tuple[int, int]:
    """The first and the last row that a conversation can have."""
    return row_of(key, 0), row_of(key + 1, 0) - 1


def scope_of(key: int, owner: str | None) -> str:
    return _code(f"conversation {key}" if owner is None else f"owner {owner}")[:5]


def numbers(keys: Iterable[int]) -> str:
    """A list for SQL's IN, which may be longer than a statement's values can be."""
    return ",".join(str(int(key)) for key in keys) or "NULL"


@functools.lru_cache(100_000)
def _code(text: str) -> str:
    digest = hashlib.blake2s(text.encode("utf-8", "surrogatepass"), digest_size=5).digest()
    return base64.b32encode(digest)[:6].decode().lower()


def _coded(scope: str, terms: Collection[str], between: str = " ") -> str:
    return scope + (between + scope).join(map(_code, terms)) if terms else ""


class FullText(ABC):
    """What differs between the databases."""

    _and: str
    _or: str
    _matching: str  # The FROM and WHERE clauses for an expression and two bounds, with the entries as `e`.
    _row: str  # The row's name in those clauses.

    @abstractmethod
    def add(self, sql: Sql, scope: str, documents: Sequence[Document]) -> None: ...

    def drop(self, sql: Sql, scope: str, *keys: int) -> None:
        """Remove conversations. One call for many can be far quicker than one for each."""
        for table in ("backscroll_entries", "backscroll_vectors"):
            sql.executemany(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", list(map(rows_of, keys)))

    def postings(
        self, sql: Sql, scope: str, rows: tuple[int, int], period: tuple[float, float], limit: int, *of: Collection[str]
    ) -> list[Posting]:
        """The last entries of a period that hold a term of each of the groups."""
        expression = self._and.join(f"({_coded(scope, terms, self._or)})" for terms in of)
        query = f"SELECT e.id, e.time, e.length {self._matching} AND e.time BETWEEN ? AND ?"
        found = sql.execute(f"{query} ORDER BY {self._row} DESC LIMIT ?", (expression, *rows, *period, limit))
        return list(map(Posting._make, found.fetchall()))

    def count(self, sql: Sql, scope: str, rows: tuple[int, int], term: str) -> int:
        """How many entries hold a term."""
        return int(sql.execute(self._counting, (_coded(scope, [term]), *rows)).fetchone()[0])

    @property
    def _counting(self) -> str:
        return f"SELECT COUNT(*) {self._matching}"


class Fts5(FullText):
    _and, _or, _row = " AND ", " OR ", "w.rowid"
    _where = "WHERE backscroll_words MATCH ? AND w.rowid BETWEEN ? AND ?"
    _matching = f"FROM backscroll_words AS w CROSS JOIN backscroll_entries AS e ON e.id = w.rowid {_where}"

    def add(self, sql: Sql, scope: str, documents: Sequence[Document]) -> None:
        sql.executemany("INSERT INTO backscroll_entries VALUES (?, ?, ?)", _described(documents))
        words = [(each.row, _coded(scope, each.terms)) for each in documents if each.terms]
        sql.executemany("INSERT INTO backscroll_words (rowid, terms) VALUES (?, ?)", words)

    def drop(self, sql: Sql, scope: str, *keys: int) -> None:
        # The table keeps no copy of a row's terms, and needs them to delete it. So they are read from the index itself.
        held = sql.execute(
            "SELECT doc, group_concat(term, ' ') FROM backscroll_word_list"
            f" WHERE term > ? AND term < ? AND doc >> {NUMBER_BITS} IN ({numbers(keys)}) GROUP BY doc",
            (scope, scope + "~"),
        ).fetchall()
        sql.executemany("INSERT INTO backscroll_words (backscroll_words, rowid, terms) VALUES ('delete', ?, ?)", held)
        super().drop(sql, scope, *keys)

    @property
    def _counting(self) -> str:
        return f"SELECT COUNT(*) FROM backscroll_words AS w {self._where}"


class TsVector(FullText):
    _and, _or, _row = " & ", " | ", "e.id + 0"
    # Adding 0 keeps the planner from walking all of a conversation's rows in place of the word index.
    _matching = "FROM backscroll_entries AS e WHERE e.terms @@ ?::tsquery AND e.id + 0 BETWEEN ? AND ?"

    def add(self, sql: Sql, scope: str, documents: Sequence[Document]) -> None:
        rows = zip(_described(documents), documents, strict=True)
        sql.executemany(
            "INSERT INTO backscroll_entries VALUES (?, ?, ?, ?::tsvector)",
            [(*described, _coded(scope, each.terms)) for described, each in rows],
        )


def _described(documents: Iterable[Document]) -> list[tuple[int, float, int]]:
    return [(each.row, each.time, each.length) for each in documents]
