"""Keeps the user's words in their owner's profile, forgets them, and reads the profile for a step."""

import string
from collections.abc import Sequence

from backscroll.core.charter.profile import Line, find_quote
from backscroll.core.charter.voices import own_words
from backscroll.core.credentials import mask_credentials
from backscroll.core.entries import REF, day_of
from backscroll.core.text import one_line
from backscroll.engine.options import Config
from backscroll.errors import InvalidRequestError, StoreError
from backscroll.log.branch import Branch
from backscroll.log.log import Log
from backscroll.log.redaction import redact_value
from backscroll.store import profile
from backscroll.store.overlay import Overlay
from backscroll.store.profile import Row
from backscroll.upkeep.subagents import SubAgents

PROFILE_TOKENS = 1_500
_QUOTE_CHARS, _TOPIC_CHARS, _SPEAKER_CHARS = 500, 40, 64
_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, " "))
_SHARED_STEM = 16  # A sub-agent's id starts like its parent's.


class Profile:
    """One conversation's way to its owner's profile. `keep` and `forget` return the answer for the model."""

    def __init__(self, log: Log, config: Config) -> None:
        self._log, self._config = log, config
        self._store = log.store.real if isinstance(log.store, Overlay) else log.store
        self._last: Sequence[Line] | None = None

    def lines(self) -> Sequence[Line]:
        if self._store is None or self._log.owner is None:
            return ()
        try:
            with self._store.reading() as sql:
                self._last = list(map(self._line, profile.rows(sql, self._log.owner, "kept")))
        except StoreError:
            if self._last is None:
                raise
        return self._last  # While the store is down, a step goes out with the profile that was last known.

    def keep(self, branch: Branch, topic: str, quote: str) -> str:
        owner = self._owner()
        new, replaced = self._row(branch, topic, quote), list[Row]()

        def decide(rows: list[Row]) -> list[Row]:
            kept = [row for row in rows if row.state == "kept"]
            replaced[:] = (row for row in kept if row.topic == new.topic and row != new)
            if newer := next((row for row in replaced if row.time > new.time), None):
                raise InvalidRequestError(f"the user said something newer under this topic, at {newer.ref}; it stays")
            size = self._tokens([*(row for row in kept if row.topic != new.topic), new])
            if size > max(PROFILE_TOKENS, self._tokens(kept)):
                raise InvalidRequestError(
                    f"the profile is full, so nothing was kept: it would take {size:,} of {PROFILE_TOKENS:,} tokens. "
                    "Quote fewer words, replace a topic, or ask the user which topic to forget"
                )
            return [*(row._replace(state="replaced") for row in replaced), new]

        profile.change(self._log.store, owner, decide)
        instead = "".join(f" It replaces what the user said at {row.ref}." for row in replaced)
        return f'[memory kept under "{new.topic}", from {new.ref}]{instead}'

    def forget(self, branch: Branch, topic: str, ref: str) -> str:
        owner = self._owner()
        if not (topic or ref):
            raise InvalidRequestError("give the topic to forget, or the ref of a message")
        # The request to forget mostly names the thing too, so it is always hidden.
        asking = [self._marker(self._log, number) for number in _spoken(branch)[-1:]]
        topic, named = _plain(topic), asking if ref == "last" else [self._message(ref)] if ref else []
        gone: list[Row] = []

        def decide(rows: list[Row]) -> list[Row]:
            gone[:] = (row for row in rows if (topic and row.topic == topic) or row.ref in {n.ref for n in named})
            if not gone and not named:
                topics = ", ".join(row.topic for row in rows if row.state == "kept") or "none"
                raise InvalidRequestError(
                    f"the profile has no such topic; it has: {topics}. For something that is not in the profile, find "
                    "the message with history_search and scope=owner, and give its ref"
                )
            return [row._replace(state="withheld") for row in (*gone, *named, *asking)]

        profile.change(self._log.store, owner, decide)
        refs = ", ".join(dict.fromkeys(row.ref for row in (*gone, *named)))
        return (
            f"[memory forgotten: {refs}] It is hidden from you in other conversations, but not erased from the stored "
            "history. If it came up elsewhere too, find those messages with history_search and forget each ref."
        )

    def _owner(self) -> str:
        if self._log.owner is None:
            raise InvalidRequestError("this conversation has no owner, so it has no profile; go on without this tool")
        return self._log.owner

    def _row(self, branch: Branch, topic: str, quote: str) -> Row:
        log, spoken = self._log, _spoken(branch)
        # The model writes the topic and every later request shows it, so it is held to a few plain words.
        is_plain, topic = mask_credentials(topic) == topic, _plain(topic)
        if not (is_plain and 0 < len(topic) <= _TOPIC_CHARS and topic.isprintable()):
            raise InvalidRequestError('the topic must be a few words, such as "home" or "peanut allergy"')
        if len(quote) > _QUOTE_CHARS:
            raise InvalidRequestError(f"a quote may have {_QUOTE_CHARS} characters; quote only the words that matter")
        if self._is_subagent():
            raise InvalidRequestError("another agent wrote your task, so only that agent can quote the user")
        # The store has only the redacted text, while the model may have read the original.
        quote = redact_value(quote, self._config.redact)
        found = spoken and find_quote(quote, log.entries(spoken[::-1]), next(log.entries(spoken[:1])))
        if not found:
            raise InvalidRequestError(
                "nothing was kept, because the user did not write these words in this conversation. Copy one unbroken "
                "passage of theirs exactly. If they only agreed to your words, ask them to say it themselves"
            )
        entry, words = found
        # A piece of a credential has no format of its own, so the whole message is masked.
        if words not in mask_credentials(own_words(entry)):
            raise InvalidRequestError("nothing was kept, because a credential never goes into the profile")
        if (speaker := _plain(entry.speaker)[:_SPEAKER_CHARS]) and not topic.startswith(f"{speaker} "):
            topic = f"{speaker} {topic}"  # In a group, one person's words must not replace another's.
        return Row(topic, log.name, entry.number, words, log.tree.times[entry.number])

    def _message(self, ref: str) -> Row:
        name, _, within = ref.strip().rpartition(":")
        log = self._log
        if name and name != log.name:
            listing = log.store.find(name)
            log = Log(log.store, name).refresh() if listing and listing.owner == log.owner else Log(log.store, name)
        if not (found := REF.fullmatch(within)) or not 0 < int(found[1]) <= len(log.tree):
            raise InvalidRequestError(f"this user has no message {one_line(ref, 80)!r}; take a ref from history_search")
        return self._marker(log, int(found[1]))

    def _is_subagent(self) -> bool:
        log = self._log
        listings = log.store.owned_by(self._owner())
        family = SubAgents(log.store, listings)
        near = (each.name for each in listings if log.name.startswith(each.name[:_SHARED_STEM]))
        parents = (name for name in (log.parent, *near) if name and log.store.find(name))
        return any(child.name == log.name for parent in parents for child in family.of(parent))

    @staticmethod
    def _marker(log: Log, number: int) -> Row:
        return Row("", log.name, number, "", log.tree.times[number])

    def _line(self, row: Row) -> Line:
        return Line(row.topic, row.quote, row.ref, day_of(row.time, self._config.timezone))

    def _tokens(self, rows: Sequence[Row]) -> int:
        return self._config.count("\n".join(str(self._line(row)) for row in rows))


def _spoken(branch: Branch) -> list[int]:
    return [number for number in branch.lineage if branch.log.tree.from_user(number)]


def _plain(text: str) -> str:
    """In lower case and without punctuation, so that "Home_Town" and "home town" are one topic."""
    return " ".join(text.casefold().translate(_NO_PUNCTUATION).split())
