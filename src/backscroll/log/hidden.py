"""*Hidden rounds*: the model's calls to our tools, which we answer ourselves and the client never sees.

The client's history lacks them, so each is recorded with the place where it belongs, and put back there in every later
request. From then on they are entries like any others, which keeps the cache and signed thinking valid.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from backscroll import jsonio
from backscroll.core.entries import Entry
from backscroll.jsonio import Json
from backscroll.log.log import Batch, Log
from backscroll.log.matching import Match
from backscroll.log.names import is_found_by_content
from backscroll.log.tree import ROOT
from backscroll.store.base import Record
from backscroll.wire.identity import digest_of
from backscroll.wire.request import Request

_COMPARED_CHARS = 200


class Hidden(NamedTuple):
    rounds: Sequence[Json]  # The items that go before the reply that the client saw.
    # What takes that reply's place, if the model's own differs: the reply with our calls in it, and their results.
    whole_reply: Sequence[Json] | None
    # For each of those results, which end `whole_reply`, how many of the client's own results go before it.
    places: Sequence[int] = ()


def add_hidden(batch: Batch, tip: int, request: Request, shown: Sequence[Json], hidden: Hidden) -> None:
    """`request` is the client's own, and `shown` is the reply that it got."""
    reply = (request.wire.parse(item, "the reply") for item in shown)
    place = [len(request.items) - len(request.leading), _identity(request, len(request.items) - 1), *_gists(reply)]
    batch.add("hidden", tip, place, batch.blob(list(hidden)))


class Restorer:
    """Puts one conversation's hidden rounds back into requests."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._loaded: dict[bytes, Hidden] = {}

    def restored(self, request: Request) -> Request:
        if not self._log.hidden_records or request.uses_stored:
            return request
        records, tree = self._log.hidden_records, self._log.tree
        whole = self._with(request, records)
        if not (tree.forks and is_found_by_content(self._log.name)):
            return whole
        # Strangers who open alike share a conversation that has no id. Each gets only the rounds of their own branch.
        first = len(request.leading)
        path = set(tree.path(Match(whole, ROOT, first, first).advance(tree).tip))
        return self._with(request, [record for record in records if record.anchor in path])

    def _with(self, request: Request, records: Sequence[Record]) -> Request:
        found: dict[int, tuple[int, bytes]] = {}  # Where a reply starts, with its length. A later record wins.
        for record in records:
            position, before, *gists = jsonio.loads(record.body)[:4]
            start = len(request.leading) + position
            if start > len(request.items) or _identity(request, start - 1) != before:
                continue
            if reply := _run_at(request, start, "model"):
                if any(gist in gists for gist in _gists(reply) if gist):
                    found[start] = (len(reply), record.digest)
            elif start == len(request.items) and request.wire.resumes(request.fields):
                found[start] = (0, record.digest)
        self._load([digest for _, digest in found.values()])
        items = list(request.items)
        for start, (length, digest) in sorted(found.items(), reverse=True):
            rounds, whole_reply, places = self._loaded[digest]
            ours = (*rounds, *(whole_reply if whole_reply and length else ()))
            restored = [request.wire.from_store(item, request.fields) for item in ours]
            end = start + length * bool(whole_reply)
            if length and any(places):
                results = items[end : end + len(_run_at(request, end, "tool"))]
                end += len(results)
                for place in reversed(places):
                    results.insert(place, restored.pop())
                restored += results
            items[start:end] = restored
        return replace(request, items=items)

    def _load(self, digests: list[bytes]) -> None:
        if missing := [digest for digest in digests if digest not in self._loaded]:
            blobs = self._log.store.blobs(self._log.secret or "", missing)
            self._loaded |= {digest: Hidden(*jsonio.loads(data)[:3]) for digest, data in blobs.items()}


def _identity(request: Request, index: int) -> str:
    return Match(request, ROOT, index, index).identify(index).hex()


def _run_at(request: Request, start: int, role: str) -> list[Entry]:
    """The items from `start` on, for as long as they have that role."""
    entries = (request.wire.parse(request.item(at), request.where(at)) for at in range(start, len(request.items)))
    return list(itertools.takewhile(lambda entry: entry.role == role, entries))


def _gists(reply: Iterable[Entry]) -> tuple[str, str]:
    """What survives of a reply when a client rebuilds it. Either of the two is enough to know it by.

    The first is the start of its text and the names of the tools that it calls. The second is its calls with their
    arguments, if it has any, because some clients drop the text beside them.
    """
    parts = [part for entry in reply for part in entry.parts]
    calls = [part for part in parts if part.kind == "call"]
    text = "".join("".join(part.text.split()) for part in parts if part.kind == "text")[:_COMPARED_CHARS]
    made = [[call.name, jsonio.parse(call.text) or call.text] for call in calls]
    return _digest([text, [call.name for call in calls]]), _digest(made) if made else ""


def _digest(value: object) -> str:
    return digest_of(jsonio.dumps(value, sort=True))[:8].hex()
