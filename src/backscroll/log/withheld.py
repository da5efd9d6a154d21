"""The entries of a conversation that the model was told to forget, and that other conversations must not be shown."""

from backscroll.log.log import Log
from backscroll.store import profile
from backscroll.store.base import Database


def withheld_messages(store: Database, owner: str | None) -> dict[str, set[int]]:
    """The numbers of an owner's forgotten messages, by conversation. One query serves a whole search."""
    found: dict[str, set[int]] = {}
    if owner is not None:
        with store.reading() as sql:
            for row in profile.rows(sql, owner, "withheld"):
                found.setdefault(row.conversation, set()).add(row.entry)
    return found


def with_replies(log: Log, messages: set[int]) -> set[int]:
    """Those messages and all that answered them, up to the user's next, since a reply repeats what it was told."""
    tree, found = log.tree, set(messages)
    for number in range(min(messages, default=len(tree)) + 1, len(tree) + 1):
        if tree.parents[number] in found and tree.role(number) != "user":
            found.add(number)
    return found
