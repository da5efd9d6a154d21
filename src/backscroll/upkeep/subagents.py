"""Finds the conversations of a conversation's sub-agents.

A sub-agent's conversation is named after its parent's, and each adapter does that in its own way:

    LangChain, Deep Agents    PARENT/NODE-<12 hex digits>
    OpenAI Agents             PARENT/run-<32 hex digits>
    The proxy                 PARENT-<24 hex digits>, a hash of the parent's name and of how the sub-agent began
    Claude Code, by proxy     SESSION-AGENT, and then -<24 hex digits> if the proxy has tenants

Stores hold these names, so the patterns must stay even if an adapter comes to use another. Sharing a prefix is never
enough, because `job-2` and `job/notes` may be anybody's.
"""

import bisect
import contextlib
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from backscroll import jsonio
from backscroll.errors import StoreError
from backscroll.log.records import header_of, step_of
from backscroll.store.base import Database, Listing
from backscroll.wire.identity import digest_of

# How much of a long parent's name is kept in its child's.
_FRAMEWORK_STEM, _PROXY_STEM = 400, 487
# Twelve digits that read as a date or as a padded number are far more likely to be the user's than to be a hash.
_FRAMEWORK_ENDING = re.compile(r"/(run-[0-9a-f]{32}|tools-[0-9a-f]{12}|[^/]{1,64}-(?!(19|20|00)\d{10})[0-9a-f]{12})")
_HASH = "-[0-9a-f]{24}"
_HASHED = re.compile(f"(.+){_HASH}")
_CLAUDE_CODE_AGENT = "-a[0-9a-f]{16}"
_OPENING_RECORDS = 200


class SubAgents:
    """Answers from the conversations that it is given, so make one for each piece of work."""

    def __init__(self, store: Database, listings: Iterable[Listing]) -> None:
        self._store = store
        self._listings = {each.name: each for each in listings}
        self._names = sorted(self._listings)
        self._linked: defaultdict[str | None, list[str]] = defaultdict(list)
        for each in self._listings.values():
            self._linked[each.parent].append(each.name)

    @classmethod
    def under(cls, store: Database, parents: Collection[str]) -> "SubAgents":
        """Read only as much of the store's list as is needed to answer for these parents."""
        stems = [_without_hash(name)[:_FRAMEWORK_STEM] for name in parents]
        prefix = os.path.commonprefix(stems)  # noqa: RUF071 - these are not paths.
        linked = [child for name in parents for child in store.children(name)]
        return cls(store, [*store.conversations(prefix), *linked] if stems else [])

    def of(self, parent: str, above: Collection[str] = ()) -> list[Listing]:
        """The parent's children, their children and so on. Each comes before its own parent.

        The parent need not be a conversation: a graph whose agents are all nodes has only children.
        """
        found: dict[str, Listing] = {}
        for child in self._children(parent):
            if child.name != parent and child.name not in above:  # Callers name parents, and may name a circle.
                found |= {each.name: each for each in (*self.of(child.name, {*above, parent}), child)}
        return list(found.values())

    def _children(self, parent: str) -> Iterator[Listing]:
        named = [*self._in_frameworks(parent), *self._in_proxy(parent), *self._in_claude(parent)]
        own = self._listings.get(parent)
        for name in dict.fromkeys([*named, *self._linked.get(parent, ())]):
            if own is None or self._listings[name].owner in (own.owner, None):
                yield self._listings[name]

    def _in_frameworks(self, parent: str) -> list[str]:
        stem = parent[:_FRAMEWORK_STEM]
        children = self._matching(stem, _FRAMEWORK_ENDING, "/")
        if len(stem) < _FRAMEWORK_STEM:
            return children
        # If two ids differ only beyond the stem, nothing says whose the children are.
        return [] if parent in children or set(self._starting(stem)) - {parent, *children} else children

    def _in_proxy(self, parent: str) -> list[str]:
        """The hash is worked out again, because a tenant's id and many ids of users' own have the same shape."""
        return [
            name
            for name in self._matching(parent[:_PROXY_STEM], re.compile(_HASH), "-")
            if any(name.endswith(_proxy_hash(parent, key)) for key in self._proxy_keys(self._listings[name]))
        ]

    def _in_claude(self, parent: str) -> list[str]:
        children = self._matching(parent, re.compile(_CLAUDE_CODE_AGENT), "-a")
        session = _without_hash(parent)
        # A tenant's hash cannot be checked, so a session's id must not be one that another tenant uses too.
        if session != parent and self._matching(session, re.compile(_HASH), "-") == [parent]:
            children += self._matching(session, re.compile(_CLAUDE_CODE_AGENT + _HASH), "-a")
        return children

    def _proxy_keys(self, child: Listing) -> Iterator[bytes]:
        """What the proxy may have hashed: a fixed word, the system prompt and tools, or the opening messages."""
        yield b"aside"
        with contextlib.suppress(StoreError, ValueError, TypeError):  # A damaged conversation proves nothing.
            records = self._store.records(child.secret, until=_OPENING_RECORDS)
            yield from {step_of(each).preamble.encode() for each in records if each.kind == "step"}
            entries = (each for each in records if each.kind == "entry")
            opening = itertools.takewhile(lambda each: header_of(each).role != "model", entries)
            yield from itertools.accumulate((each.digest for each in opening), initial=b"")

    def _matching(self, stem: str, ending: re.Pattern[str], ending_starts: str) -> list[str]:
        return [name for name in self._starting(stem + ending_starts) if ending.fullmatch(name, len(stem))]

    def _starting(self, prefix: str) -> list[str]:
        start = bisect.bisect_left(self._names, prefix)
        return self._names[start : bisect.bisect_left(self._names, prefix + chr(0x10FFFF), start)]


def _proxy_hash(parent: str, key: bytes) -> str:
    return digest_of(jsonio.dumps([parent, key.hex()]))[:12].hex()


def _without_hash(name: str) -> str:
    return found[1] if (found := _HASHED.fullmatch(name)) else name
