"""The shape of a conversation, without its text: a few dozen bytes for each entry."""

from array import array
from collections.abc import Iterator, Sequence
from typing import Any

from backscroll.log.records import Header
from backscroll.wire.identity import DIGEST_BYTES

ROOT = 0


class Tree:
    """An entry is known by its parent and its own digest, which makes each path a hash chain."""

    def __init__(self) -> None:
        # `steps` has each entry's `Entry.step`.
        self.parents, self.depths, self.steps = array("i", [0]), array("i", [0]), array("i", [0])
        # For each entry, the records of the last step and of the pins: its own, or its parent's when it arrived.
        self.last_steps, self.pins = array("q", [0]), array("q", [0])
        self.times = array("d", [0])
        self.kinds: list[tuple[str, str, bool]] = [("", "", False)]
        self.inherits: dict[int, int] = {}  # By a history's first new entry, the tip of the one that it replaced.
        self.forks: set[int] = set()  # The entries that start a branch.
        self.erased: dict[int, Sequence[str]] = {}  # The `erased` and `gist` of each header that has them.
        self.turn_count = 0
        self._digests = bytearray(DIGEST_BYTES)
        self._first_children = array("i", [0])
        # A reply is stored as it arrives, and the client may never send it back, or may spell it differently. So it
        # makes no branch. For each entry, whether it is such a reply, and the first other entry that goes on from it.
        self.replies, self._continued = array("b", [0]), array("i", [0])
        self._other_children: dict[tuple[int, bytes], int] = {}
        self._shared_kinds: dict[tuple[str, str, bool], tuple[str, str, bool]] = {}
        self._path = array("i")

    def __len__(self) -> int:
        return len(self.parents) - 1

    def add(self, parent: int, digest: bytes, header: Header, time: float) -> None:
        number = len(self.parents)
        if not header.reply:
            if self.has_children(parent):
                self.forks.add(number)
            for each in self._back_to_request(parent):
                self._continued[each] = self._continued[each] or number
        self.replies.append(header.reply)
        self._continued.append(0)
        if self._first_children[parent]:
            self._other_children[parent, digest] = number
        else:
            self._first_children[parent] = number
        if header.inherits:
            self.inherits[number] = header.inherits
        if header.erased:
            self.erased[number] = (header.erased, header.gist)
        kind = (header.role, header.wire, header.from_user)
        self.kinds.append(self._shared_kinds.setdefault(kind, kind))
        self._digests += digest
        self._first_children.append(0)
        self.depths.append(self.depths[parent] + 1)
        self.steps.append(header.step)
        self.times.append(time)
        self.last_steps.append(0 if header.inherits else self.last_steps[parent])
        self.pins.append(header.pinned or self.pins[parent])
        self.parents.append(parent)
        self.turn_count = max(self.turn_count, header.step)

    def truncate(self, size: int) -> None:
        """Take back the entries after the first `size`, which could not be stored."""
        for number in range(len(self), size, -1):
            self.forks.discard(number)
            if not self._other_children.pop((self.parents[number], self.digest(number)), 0):
                self._first_children[self.parents[number]] = 0
            for each in self._back_to_request(self.parents[number]):
                self._continued[each] *= self._continued[each] != number
            self.inherits.pop(number, None)
            self.erased.pop(number, None)
        for column in self._columns:
            del column[size + 1 :]
        del self.kinds[size + 1 :]
        del self._digests[(size + 1) * DIGEST_BYTES :]
        self.turn_count, self._path = max(self.steps), array("i")

    @property
    def _columns(self) -> "tuple[array[Any], ...]":
        links = (self._first_children, self.replies, self._continued)
        return self.parents, self.depths, self.steps, self.last_steps, self.pins, self.times, *links

    def packed(self) -> tuple[list[Any], bytes]:
        """The tree as a few JSON values and the bytes of its columns, which `unpacked` reads back at once."""
        codes = {kind: code for code, kind in enumerate(dict.fromkeys(self.kinds))}
        shape = [len(self.parents), self.turn_count, list(codes), list(self.inherits.items()), sorted(self.forks)]
        shape += [list(self.erased.items()), list(self._other_children.values())]
        kinds = bytes(map(codes.__getitem__, self.kinds))
        return shape, b"".join((*self._columns, self._digests, kinds, self._path))

    @classmethod
    def unpacked(cls, shape: list[Any], data: memoryview) -> "Tree":
        tree = cls()
        size, tree.turn_count, kinds, inherits, forks, erased, others = shape
        for column in tree._columns:
            del column[:]
            column.frombytes(data[: size * column.itemsize])
            data = data[size * column.itemsize :]
        tree._digests, data = bytearray(data[: size * DIGEST_BYTES]), data[size * DIGEST_BYTES :]
        tree.kinds = list(map(list(map(tuple, kinds)).__getitem__, data[:size]))
        tree._path.frombytes(data[size:])
        tree.inherits, tree.forks, tree.erased = dict(inherits), set(forks), dict(erased)
        tree._other_children = {(tree.parents[number], tree.digest(number)): number for number in others}
        return tree

    def digest(self, number: int) -> bytes:
        return bytes(self._digests[number * DIGEST_BYTES : (number + 1) * DIGEST_BYTES])

    def role(self, number: int) -> str:
        return self.kinds[number][0]

    def wire(self, number: int) -> str:
        return self.kinds[number][1]

    def has_model_turn(self, tip: int) -> bool:
        return any(self.role(number) == "model" for number in self.path(tip))

    def from_user(self, number: int) -> bool:
        return self.kinds[number][2]

    def child(self, parent: int, digest: bytes) -> int:
        """The entry with that parent and digest, or 0."""
        first = self._first_children[parent]
        if first and self._digests.startswith(digest, first * DIGEST_BYTES):
            return first
        if found := self._other_children.get((parent, digest)):
            return found
        # A history that was read from the store has what is left of an erased entry in its place.
        left = digest.hex()
        return next((n for n, (each, _) in self.erased.items() if each == left and self.parents[n] == parent), 0)

    def has_children(self, number: int) -> bool:
        """Whether a history has gone on from here, so that another entry would start a branch."""
        return any(self._continued[each] for each in self._back_to_request(number))

    def _back_to_request(self, number: int) -> Iterator[int]:
        """An entry and, if it is part of a reply, those before it up to the end of the request that it answers."""
        yield number
        while self.replies[number]:
            yield (number := self.parents[number])

    @property
    def is_line(self) -> bool:
        """Whether each entry follows the one that is numbered before it."""
        return not self._other_children

    def with_reply(self, tip: int) -> int:
        """The end of the reply to a request that ends at `tip`, if nothing is newer than it, and otherwise `tip`."""
        return len(self) if tip and tip in self._back_to_request(len(self)) else tip

    def path(self, tip: int) -> "array[int]":
        """The entries from the first to `tip`. Only the part that differs from the last answer is walked."""
        known, fresh = self._path, []
        while tip and not (self.depths[tip] <= len(known) and known[self.depths[tip] - 1] == tip):
            fresh.append(tip)
            tip = self.parents[tip]
        path = known[: self.depths[tip]]
        if fresh:
            path.extend(reversed(fresh))
            self._path = path
        return path

    def descends(self, tip: int, ancestor: int) -> bool:
        while tip > ancestor:
            tip = self.parents[tip]
        return tip == ancestor

    def lineage(self, tip: int) -> list[int]:
        """The path to `tip` and the histories that it replaced, oldest first."""
        if not self.inherits:
            return self.path(tip).tolist()
        found: set[int] = set()
        pending = [tip]
        while pending:
            number = pending.pop()
            while number and number not in found:
                found.add(number)
                if number in self.inherits:
                    pending.append(self.inherits[number])
                number = self.parents[number]
        return sorted(found)
