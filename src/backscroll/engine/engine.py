"""What the doors need beyond `Conversation` and `Attempt`: many conversations on one store, and hints for a step."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, cast

from backscroll import jsonio
from backscroll.engine.call import chains, toolbox
from backscroll.engine.call.attempt import Attempt
from backscroll.engine.comparison import Comparison
from backscroll.engine.conversation import Conversation
from backscroll.engine.options import Config, Hints, Options, configure
from backscroll.engine.state.open_log import OpenLog
from backscroll.engine.state.open_logs import OpenLogs
from backscroll.engine.state.position import Position
from backscroll.jsonio import Json
from backscroll.log.branch import request_of
from backscroll.log.ingest import Branching, DivergedError, holds_private_values
from backscroll.log.matching import Match
from backscroll.log.names import content_name, is_found_by_content
from backscroll.log.tree import ROOT
from backscroll.recall.tools import Reply
from backscroll.store.base import Belonging, ConflictError, Database
from backscroll.store.overlay import Overlay
from backscroll.telemetry.events import deliver, warning
from backscroll.wire.request import Request, read_request


class Engine:
    """Many conversations on one store and one set of options. Each adapter, shared client and proxy owns one."""

    def __init__(self, options: Options | Config, *, store: Database | None = None) -> None:
        self.config = options if isinstance(options, Config) else configure(options)
        self._sessions = OpenLogs(self.config, shared=True, store=store)
        self.store = self._sessions.store
        self._unmanaged: set[str] = set()

    def for_owner(self, owner: str | None) -> "Engine":
        """The same engine, for a caller who names the owner of the conversations that it uses."""
        if owner is None:
            return self
        engine = copy.copy(self)
        engine.config = replace(self.config, owner=owner)
        return engine

    def conversation(self, id: str, *, inherits: bool = True, parent: str | None = None) -> Conversation:
        """With `inherits`, a history that wholly replaces the last one takes over its charter and recall.

        A sub-agent names its `parent`, whose owner it has too.
        """
        branching = Branching.INHERITS if inherits else Branching.STARTS_AFRESH
        return Conversation._at(Position(self._session(id, parent), branching))

    def _session(self, id: str, parent: str | None = None) -> OpenLog:
        linked = parent if self.config.settings.share_with_subagents else None
        return self._sessions.get(id, Belonging(self.config.owner_of(parent or id), linked))

    def by_handle(self, handle: str) -> Conversation | None:
        """The conversation whose stubs name that handle."""
        if (found := self.store.find_secret(handle)) is None:
            return None
        position = Position(self._sessions.get(found.name, Belonging(found.owner)))
        with position.session.journal.reading() as log:
            # Without an id, another run of the same task repeats the first steps here before it parts.
            if is_found_by_content(found.name) and not log.tree.forks:
                requested = (number for number in range(len(log.tree), 0, -1) if not log.tree.replies[number])
                position.move_to(log.tree.with_reply(next(requested, 0)))
        return Conversation._at(position)

    def begin(self, request: Any, hints: Hints, id: str | None = None) -> tuple[Conversation, Attempt]:
        """Fit a request in the conversation with that id, or else in the one that its history leads to."""
        if id is not None:
            return (chat := self.conversation(id)), begin(chat, request, hints)
        forced = hints.wire or self.config.settings.wire
        parsed = request if isinstance(request, Request) else read_request(request, forced, model=hints.model)
        holder = self.holder_of(chains.named_by(parsed), hints.tenant)
        return self.follow(holder or self.name_by_content(parsed), parsed, hints)

    def holder_of(self, response_id: Any, tenant: str = "") -> str | None:
        """The conversation that has a response, which a request names as its `previous_response_id`."""
        link = chains.link_of(response_id, tenant, self.store)
        return link.conversation if link else None

    def name_by_content(self, request: Request, tenant: str = "") -> str:
        """The conversation where the search for a history without an id starts."""
        first, pins = len(request.leading), self.config.settings.pins
        digest = Match(request, ROOT, first, first).identify(first) if request.items else b""
        # Pins are stored with a conversation, so programs that give different ones must not meet in it.
        owner = jsonio.dumps(self.config.owner) if isinstance(self.config.owner, str) else b""
        return content_name(tenant, digest + (jsonio.dumps(list(pins)) if pins else b"") + owner)

    def follow(self, id: str, request: Request, hints: Hints) -> tuple[Conversation, Attempt]:
        """Fit a request that has no id. Histories that diverge become separate conversations, each a single line."""
        while True:
            session = self._session(id)
            try:
                attempt = Attempt.begin(Position(session, Branching.NEVER), request, hints)
            except DivergedError:
                request = chains.in_full(request, hints.tenant, session.journal)
                id, hints = self.fork(id, request), self.leaving(id, hints)
                continue
            position = Position(session, Branching.STARTS_AFRESH)
            if attempt.measure and attempt.measure.step:
                position.move_to(attempt.measure.tip)
            return Conversation._at(position), attempt

    def fork(self, id: str, request: Request) -> str:
        """The conversation for a history that leaves this one. A new one starts with the decisions that they share."""
        session = self._session(id)
        with session.journal.lock:
            log, match = session.log, session.matcher.locate(session.hidden.restored(request), session.log.tree)
            if holds_private_values(match, log):
                return content_name(id, b"")
            if not match.forks(log.tree):  # The conversation was deleted meanwhile.
                return id
            name = content_name(f"{id}/{match.tip}", match.identify(match.index))
            if match.tip and self.store.find(name) is None:
                entries = [record.seq for record in log.records() if record.kind == "entry"]
                # The copy ends before the first entry that came of another history.
                tree, shared = log.tree, set(log.tree.path(match.tip))
                if own := next((n for n in range(1, len(tree) + 1) if not (n in shared or tree.replies[n])), 0):
                    with contextlib.suppress(ConflictError):
                        self.store.fork(log.secret or "", name, entries[own - 1] - 1, Belonging(log.owner))
        return name

    def leaving(self, id: str, hints: Hints) -> Hints:
        """The hints for a request that goes from this conversation to another, where erased messages stay erased."""
        session = self._session(id)
        with session.journal.lock:
            return replace(hints, forgotten=hints.forgotten | session.log.forgotten)

    def compare(self, id: str, request: Request) -> Comparison:
        """How a request compares with what that conversation has stored."""
        return Comparison(self._session(id), request)

    @contextlib.contextmanager
    def exclusive(self, id: str) -> Iterator[None]:
        """Keeps this process's other threads out of a conversation."""
        session = self._session(id)
        with session.journal.lock:
            yield

    def forget_items(self, id: str, owner: str | None) -> None:
        """Let go of the caller's items, which are kept to recognise the next request quickly."""
        self._sessions.forget_items(id, owner)

    def dry_run(self) -> "Engine":
        """An engine for one request, which decides as this one would and leaves no record, file, summary or event."""
        config = replace(self.config.visiting().without_effects(), listeners=[])
        return Engine(config, store=cast(Database, Overlay(self.store)))

    def body_to_count(self, request: Request, fit: Callable[["Engine", Request], Attempt]) -> Json:
        """The body that would be sent, for a request that only counts tokens. Nothing is recorded.

        `fit` begins an attempt on the engine that it is given, in the conversation that the request belongs to.
        """
        attempt, wire = fit(self.dry_run(), request), request.wire
        # A count names no output allowance, so it gets that of the conversation's last request.
        with self.for_owner(attempt.owner)._session(attempt.conversation_id).journal.reading() as log:
            allowance = request_of(log, step).allowance if (step := log.step_at(log.head)) else None
        if request.allowance or not allowance or not attempt.measure or attempt.measure.budget.allowance == allowance:
            return attempt.body
        allowed = replace(request, fields=wire.with_allowance(request.fields, allowance))
        return wire.without_allowance(fit(self.dry_run(), allowed).body)

    def without_store(self) -> "Engine":
        """An engine for one request that this one failed on. It starts from nothing and keeps nothing."""
        config = replace(self.config.visiting(), writer=None, files=None, listeners=[])
        return Engine(config, store=cast(Database, Overlay(None)))

    def close(self) -> None:
        """Release the store, and delete temporary conversations."""
        self._sessions.close()


def begin(chat: Conversation, request: Any, hints: Hints) -> Attempt:
    """Fit a request in a conversation."""
    return chat._begin(request, hints)


def warn_unmanaged(source: Conversation | Engine, what: str) -> None:
    """Say, once, that something such as "a batch" takes a history to the model without being fitted."""
    event = warning("history.unmanaged", f"{what} passes through unmanaged: it is neither fitted nor recorded")
    if isinstance(source, Conversation):
        journal = source._position.session.journal
        journal.emit(*journal.unheard(event))
    elif what not in source._unmanaged:
        source._unmanaged.add(what)
        deliver(source.config.listeners, event)


def owner_of(chat: Conversation) -> str | None:
    return chat._position.session.log.owner


def stored_wire(chat: Conversation) -> str | None:
    """The format of a conversation's newest entry."""
    with chat._position.session.journal.reading() as log:
        return log.wire


def run_tool(chat: Conversation, name: str, arguments: Any) -> Reply:
    """One of our tools' text, and any media that the conversation's format lets a result hold."""
    return toolbox.run_tool(chat._position, name, arguments, chat._position.session.log.wire)


def finish_summaries(chat: Conversation) -> None:
    """Wait for the summary that is being written in the background, if there is one."""
    chat._position.session.summaries.join()
