"""An owner's profile, and the messages that the model was told to forget.

Each row names one message of the user's. Its `state` says what became of it: its quotation is in the profile (`kept`),
a newer one under the same topic took its place (`replaced`), or the model forgot it (`withheld`). Replaced rows stay so
that forgetting a topic reaches all that the user ever said under it. Texts are stored as JSON, so any text is allowed.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from backscroll import jsonio
from backscroll.store.base import Database
from backscroll.store.sql import Sql

_ADD = (
    "INSERT INTO backscroll_profile (owner, topic, conversation, entry, quote, time, state)"
    " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (owner, topic, conversation, entry)"
    " DO UPDATE SET quote = excluded.quote, state = excluded.state"
)


class Row(NamedTuple):
    """A row of the table, without its owner. All its fields are plain JSON values."""

    topic: str  # It is empty, as the quotation is, for a message that was withheld by its reference.
    conversation: str
    entry: int
    quote: str
    time: float  # When the user said it.
    state: Literal["kept", "replaced", "withheld"] = "kept"

    @property
    def ref(self) -> str:
        return f"{self.conversation}:m{self.entry}"


class Fact(NamedTuple):
    """One line of an owner's profile: what they said about a topic, where and when."""

    topic: str
    quote: str
    ref: str
    time: datetime


def read(store: Database, owner: str) -> list[Fact]:
    """The owner's profile, oldest first."""
    with store.reading() as sql:
        kept = rows(sql, owner, "kept")
    return [Fact(row.topic, row.quote, row.ref, datetime.fromtimestamp(row.time, UTC)) for row in kept]


def rows(sql: Sql, owner: str, state: str | None = None) -> list[Row]:
    """An owner's rows, or those in one state, oldest first."""
    query = "SELECT topic, conversation, entry, quote, time, state FROM backscroll_profile WHERE owner = ?"
    query += f"{' AND state = ?' if state else ''} ORDER BY time, entry, topic"
    return [
        Row(jsonio.loads(topic), conversation, entry, jsonio.loads(quote), *rest)
        for topic, conversation, entry, quote, *rest in sql.execute(
            query, (owner, state) if state else (owner,)
        ).fetchall()
    ]


def put(sql: Sql, owner: str, new: Iterable[Row]) -> None:
    """Add these rows. One that is there already gets the new quotation and state."""
    for row in new:
        topic, quote = jsonio.dumps(row.topic), jsonio.dumps(row.quote)
        sql.execute(_ADD, (owner, topic, row.conversation, row.entry, quote, row.time, row.state))


def change(store: Database, owner: str, decide: Callable[[list[Row]], list[Row]]) -> None:
    """Write the rows that `decide` makes of the present ones, while the owner's other writers wait."""

    def work(sql: Sql) -> None:
        # An owner has no row of its own to lock. Inserting one key makes everyone else who inserts it wait.
        put(sql, owner, [Row("", "", 0, "", 0)])
        sql.execute("DELETE FROM backscroll_profile WHERE owner = ? AND conversation = ''", (owner,))
        put(sql, owner, decide(rows(sql, owner)))

    store.transact(work)


def remove_source(sql: Sql, conversation: str, entry: int | None = None) -> None:
    """Erase what came from a conversation, or from one of its messages."""
    query = "DELETE FROM backscroll_profile WHERE conversation = ?"
    sql.execute(*((query, (conversation,)) if entry is None else (f"{query} AND entry = ?", (conversation, entry))))


def remove_all(sql: Sql, owner: str) -> None:
    sql.execute("DELETE FROM backscroll_profile WHERE owner = ?", (owner,))
