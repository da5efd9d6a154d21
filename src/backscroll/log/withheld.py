"""The entries of a conversation that the model was told to forget, and that other conversations must not be shown."""

from backscroll.log.tree import Tree
from backscroll.store import profile
from backscroll.store.base import Database

_ENTRIES = (
    "SELECT digest, anchor FROM backscroll_records WHERE kind = 'entry'"
    " AND conversation = (SELECT id FROM backscroll_conversations WHERE name = ?) ORDER BY seq"
)


class Withheld:
    """An owner's forgotten messages. One reading serves a whole search.

    A message is stored again after an earlier one is edited, and in a conversation that splits off or asks for a title.
    There it is known by its digest with that of the entry before it, since "Yes" alone is said in many places.
    """

    def __init__(self, store: Database, owner: str | None) -> None:
        self._numbers: dict[str, set[int]] = {}
        self._pairs: set[tuple[bytes, bytes]] = set()
        if owner is None:
            return
        with store.reading() as sql:
            for row in profile.rows(sql, owner, "withheld"):
                self._numbers.setdefault(row.conversation, set()).add(row.entry)
            for name, numbers in self._numbers.items():
                entries = dict(enumerate(sql.execute(_ENTRIES, (name,)).fetchall(), 1))
                for digest, parent in filter(None, map(entries.get, numbers)):
                    self._pairs.add((bytes(digest), bytes(entries[parent][0]) if parent else Tree().digest(0)))

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def entries_in(self, name: str, tree: Tree) -> set[int]:
        """Those messages and all that answered them, up to the user's next, since a reply repeats what it was told."""
        found = set(self._numbers.get(name, ()))
        sources = {tree.digest(number): number for number in found}
        for number in range(1, len(tree) + 1) if self else ():
            digest, parent = tree.digest(number), tree.parents[number]
            # On another branch of its own conversation, as after the client compacted, the digest is enough.
            is_moved = sources.get(digest, number) < number and not tree.descends(number, sources[digest])
            is_answer = parent in found and tree.role(number) != "user"
            if is_moved or is_answer or (digest, tree.digest(parent)) in self._pairs:
                found.add(number)
        return found
