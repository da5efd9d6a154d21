"""A store for dry runs, which reads a real store and keeps what is written in memory."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from backscroll.errors import StoreError
from backscroll.store.base import NOBODY, Belonging, Database, DeletedError, Listing, Record, new_secret


class Overlay:
    """The part of a store that a step uses. It reads the real one as it first found it, and writes to memory."""

    def __init__(self, store: Database | None) -> None:
        self.real = store
        self._listings: dict[str, Listing | None] = {}
        self._bases: dict[str, tuple[str, int]] = {}  # By secret: whose stored records come first, and how many.
        self._records: dict[str, list[Record]] = {}
        self._blobs: dict[bytes, bytes] = {}

    def find(self, name: str) -> Listing | None:
        if name not in self._listings:
            found = self._listings[name] = self.real.find(name) if self.real else None
            if found:
                self._bases[found.secret] = (found.secret, found.seq)
        return self._listings[name]

    def records(self, secret: str, after: int = 0, until: int = 2**62) -> list[Record]:
        base, length = self._bases.get(secret, ("", 0))
        added = [record for record in self._records.get(secret, ()) if after < record.seq <= until]
        with _for_good():
            return (self.real.records(base, after, min(until, length)) if self.real else []) + added

    def find_response(self, key: bytes) -> tuple[str, Record] | None:
        return self.real.find_response(key) if self.real else None

    def blobs(self, secret: str, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        wanted = set(digests)
        added = {digest: self._blobs[digest] for digest in wanted & self._blobs.keys()}
        base = self._bases.get(secret, ("", 0))[0]
        with _for_good():
            return (self.real.blobs(base, wanted - added.keys()) if self.real else {}) | added

    def snapshot(self, secret: str) -> bytes | None:
        return None  # One could be newer than the listing that was first found.

    def keep_snapshot(self, name: str, secret: str, data: bytes) -> None:
        return

    def append(
        self, name: str, secret: str | None, records: Sequence[Record], blobs: Mapping[bytes, bytes], claim: Belonging
    ) -> str:
        secret = secret or new_secret()
        self._records.setdefault(secret, []).extend(records)
        self._blobs |= blobs
        known = self._listings.get(name) or Listing(name, secret, 0, 0, 0)
        self._listings[name] = known._replace(
            seq=records[-1].seq, owner=known.owner or claim.owner, parent=known.parent or claim.parent
        )
        return secret

    def fork(self, secret: str, name: str, until: int, claim: Belonging = NOBODY) -> None:
        listing = self._listings[name] = Listing(name, new_secret(), until, 0, 0, False, *claim)
        self._bases[listing.secret] = (self._bases[secret][0], until)


@contextlib.contextmanager
def _for_good() -> Iterator[None]:
    """A step starts again when its conversation is deleted, but an overlay would find the same listing for ever."""
    try:
        yield
    except DeletedError as error:
        raise StoreError(str(error)) from None
