"""One step: ingest what is new, decide what to send, commit that decision, and only then render the request."""

import contextlib
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from backscroll.core.charter.profile import with_profile
from backscroll.core.decide import Decision, NeedsOlderHistory, NeedsSummary, Situation, decide, decide_unrecorded
from backscroll.core.draft import Draft, Limits
from backscroll.core.tool_loading import with_offered_tools
from backscroll.core.view import Pinned, View
from backscroll.engine.options import Hints
from backscroll.engine.state.budget import scaled
from backscroll.engine.state.journal import tries
from backscroll.engine.state.open_log import OpenLog
from backscroll.engine.state.window import Budget
from backscroll.engine.step import events
from backscroll.engine.step.learning import Measure, Retry, guessed_in
from backscroll.engine.step.outgoing import Outgoing
from backscroll.engine.step.sizing import Sizing
from backscroll.engine.step.step_files import write_step_files
from backscroll.errors import CannotFitError, NotFoundError, StoreError
from backscroll.jsonio import Json
from backscroll.log.branch import Branch
from backscroll.log.commit import add_step
from backscroll.log.ingest import Arrival, Branching, Reading, ingest
from backscroll.log.log import Batch, Log
from backscroll.log.matching import Match
from backscroll.log.opening import with_changing_opening_apart
from backscroll.log.records import Report, Step, encode_pinned, encode_report
from backscroll.log.redaction import redact_value
from backscroll.recall.files import folder_for
from backscroll.store.base import ConflictError
from backscroll.telemetry.events import warning
from backscroll.wire import cache_lifetime
from backscroll.wire.base import Rendered
from backscroll.wire.request import Request


class Joining(Protocol):
    """Our own tools, which join a request once there is something to look up."""

    is_waiting: bool

    def added_to(self, request: Request, log: Log, tip: int) -> Request: ...


class Call(NamedTuple):
    """A model call that is to be fitted."""

    request: Request
    hints: Hints
    branching: Branching
    retry: Retry | None = None
    end: int = 0  # For a request that brings no history, the stored entry that it ends with.
    tools: Joining | None = None


@dataclass(frozen=True)
class Fitted:
    """What a step hands out. It has only a body if the provider holds the history."""

    body: Json
    rendered: list[Rendered] = field(default_factory=list)
    outgoing: Outgoing | None = None
    measure: Measure | None = None
    step: Step | None = None  # It is also missing if the store failed.


def take_step(session: OpenLog, call: Call) -> Fitted:
    """Fit one call under the conversation's lock. A history that the provider holds passes through."""
    request, spans = call.request, session.monitor.spans
    with session.journal.lock:
        if request.wire.held_by_provider(request.fields):
            session.journal.emit(*session.journal.unheard(events.HISTORY_UNMANAGED))
            return Fitted(_as_given(request))
        with spans.fitting(request.model, request.wire.provider) as span:
            step = _Step(session, call)
            fitted = step.take()
            if span and (measure := fitted.measure):
                sizes = {"step": session.log.step_count, "used": measure.used, "budget": measure.budget.tokens}
                view = fitted.outgoing.draft.view if fitted.outgoing else View()
                spans.fitted(
                    span,
                    measure.step,
                    request.model,
                    request.wire.provider,
                    sizes,
                    step.events,
                    compacted=bool(view.folded or view.edits),
                )
        return fitted


class _Start(NamedTuple):
    """What a decision starts from, once the request's new items are in the log."""

    arrival: Arrival
    previous: Step | None
    budget: Budget
    draft: Draft
    situation: Situation
    batch: Batch  # It is begun here, so that it conflicts with anything written while the step is decided.


class _Step:
    """It lasts for one call, across the new starts that other writers may force."""

    def __init__(self, session: OpenLog, call: Call) -> None:
        self._session, self._log, self._journal, self._config = session, session.log, session.journal, session.config
        self._given, self._hints, self._branching, self._retry, self._end, self._tools = call
        self._files = session.config.files
        self._announced: set[str] = set()
        self._may_wait = True
        self._sizing = Sizing(session, call.request.model, call.hints, call.retry)
        self.events: list[Json] = []  # Those that were stored with the step, and its alerts.

    def take(self) -> Fitted:
        """If nothing fits a limit that is guessed or may be out of date, widen that and let the provider decide."""
        while True:
            try:
                return self._take()
            except CannotFitError:
                if not self._sizing.widen():
                    raise

    def _take(self) -> Fitted:
        try:
            for _ in tries():
                with contextlib.suppress(ConflictError), self._log.refresh().staging():
                    start = self._ingest()
                    began = time.perf_counter()
                    if decision := self._decide(start):
                        outgoing = self._outgoing(start, decision.draft)
                        step = self._commit(start, decision, outgoing, time.perf_counter() - began)
                        return self._render(start, outgoing, step)
        except StoreError as error:
            if not self._log.was_read:  # It may hold pins that the request must not go without.
                raise
            return self._take_unrecorded(error)
        raise AssertionError("`tries` raises when it gives up")

    def _ingest(self, *, recorded: bool = True) -> _Start:
        """The new items are only staged, so that a plain step writes them and its decision in one transaction."""
        log, config = self._log, self._config
        self._request = with_changing_opening_apart(self._session.hidden.restored(self._given), log)
        match = self._match()
        if self._tools:
            self._request = match.request = self._tools.added_to(self._request, log, match.tip)
        self._preamble = self._session.preambles.read(self._request)
        budget, limits = self._limits()
        reading = Reading(config.policy, config.count, config.redact, self._hints.forgotten)
        arrival = ingest(match, log, reading, self._branching)
        if self._files and (mirror := (limits.recall.folder, not self._files.write)) not in log.mirrors:
            arrival.batch.add("mirror", 0, list(mirror))  # Clean-up finds step files through this record.
        log.stage(arrival.batch)
        if recorded and self._hints.handle and log.secret is None:
            log.flush()  # Stubs name the conversation's handle, which exists only once it is stored.
            budget, limits = self._limits()

        tip, tree, batch = arrival.tip, log.tree, log.batch()
        previous = log.previous_step(tip)
        view = log.view(previous.view) if previous else View()
        limits = with_offered_tools(limits, view)
        version, pinned = self._pinned(batch, tip, previous)
        draft = self._session.drafts.build(limits, view, tip, pinned, arrival.entries, self._request.model)
        scale = self._sizing.calibration.apply(draft.tokens, self._epoch(view)) / draft.tokens
        last_sent = previous.tip if previous else 0
        erased = previous is not None and previous.seq < log.last_erasure  # Text that it sent has been erased since.
        situation = Situation(
            last_sent=last_sent,
            preamble_changed=erased or (previous is not None and previous.preamble != self._preamble.identity),
            edited=any(entry.number in tree.forks for entry in draft.since(last_sent)),
            inherits=erased or (previous is None and any(entry.number in tree.inherits for entry in draft.entries)),
            pinned_seen=log.pinned(view.pinned),
            pinned_version=version,
            refused=self._retry.refused if self._retry else None,
            cache_expired=previous is not None and self._cache_expired(previous),
        )
        return _Start(arrival, previous, budget, draft.with_limits(scaled(limits, scale)), situation, batch)

    def _match(self) -> Match:
        request, tree = self._request, self._log.tree
        if not request.uses_stored:
            return self._session.matcher.locate(request, tree)
        if self._end > len(tree):
            raise NotFoundError(f"conversation {self._log.name!r} was deleted, so it has no history to send")
        first = len(request.leading)
        return Match(request, self._end, first, first).advance(tree)

    def _cache_expired(self, previous: Step) -> bool:
        """It goes by the previous step's recorded time. The decision is stored, so no replay needs a clock."""
        idle = time.time() - previous.time
        if idle <= cache_lifetime.SHORTEST:
            return False
        ours = [{"ttl": previous.cache_ttl}] if previous.placed_breakpoints else []
        return idle > cache_lifetime.seconds(self._request, [*ours, *previous.markers])

    def _decide(self, start: _Start) -> Decision | None:
        """Ask the core, and fetch what it needs. None means that things have changed and the step must start again."""
        draft, situation, summaries = start.draft, start.situation, self._session.summaries
        branch = Branch(self._log, start.arrival.tip)
        while isinstance(answer := decide(draft, situation), NeedsOlderHistory):
            # Something must leave, so our tools join now and the compaction is made only once.
            if not answer.so_far.draft.fits() and self._lets_tools_join():
                return None
            self._log.flush()  # A compaction can fail, wait or call listeners, and must lose nothing meanwhile.
            self._announce("count", [events.status(draft)])
            self._announce("offload", events.offload_status(answer.so_far))
            waits = summaries.waits(answer.so_far.draft)
            older = replace(branch.older(draft), summarising=waits)
            situation = replace(
                situation, older=older, summarised=branch.summarised if waits and self._may_wait else None
            )
        if (answer.draft.has_left or situation.inherits) and self._lets_tools_join():
            return None
        if isinstance(answer, NeedsSummary):
            self._may_wait = False
            summaries.write_now(answer.draft, branch, self._hints)
            return None
        if answer.compaction:
            # A listener may pin something now. That conflicts with the step's batch, and so joins this compaction.
            self._announce("compaction", events.before_compaction(answer))
        if not (self._retry or self._hints.aside):
            answer = answer._replace(draft=self._session.memory.with_recalled(answer.draft, situation.last_sent))
        return answer if self._wrote_files(start, answer, branch) else None

    def _lets_tools_join(self) -> bool:
        """Whether our tools were waiting. If so, the step must start again with them."""
        if self._tools and self._tools.is_waiting:
            self._tools.is_waiting = False
            return True
        return False

    def _wrote_files(self, start: _Start, decision: Decision, branch: Branch) -> bool:
        """Whatever a request points at is written before the step is."""
        if self._files is None:
            return True
        self._log.flush()
        if failure := write_step_files(self._files, branch, start.draft, decision, start.situation.last_sent):
            self._files = None
            message = f"step files could not be written, so stubs do not name them: {failure}"
            self._journal.emit(warning("files.failed", message))
        return not failure

    def _commit(self, start: _Start, decision: Decision, outgoing: Outgoing, seconds: float) -> Step:
        session, batch, tip, draft = self._session, start.batch, start.arrival.tip, decision.draft
        if retry := self._retry:
            batch.add("limit", tip, {"model": self._request.model, **retry.learned})
            if retry.calibration:
                batch.add("usage", tip, encode_report(Report(0, self._request.model, None, retry.calibration)))
        step = add_step(
            batch, start.previous, start.draft, draft, outgoing.described(start.budget), self._config.redact
        )
        stored = self._journal.unheard(*events.advice(draft, self._request.model, start.budget))
        stored += events.of_step(start.draft, decision, start.situation.last_sent, seconds)
        stored += start.arrival.warnings
        for event in stored:
            batch.add("event", tip, event)
        if self._hints.aside:
            batch.add("head", self._log.tree.parents[tip])
        elif self._end == tip != self._log.head:
            batch.add("head", self._log.head)  # Others have added to the history meanwhile.
        self._log.append(batch)

        self._log.remember_step(step, draft.view)
        session.drafts.keep(draft, start.arrival.entries)
        if not self._request.uses_stored:
            session.matcher.remember(start.arrival.match, self._log.tree, draft)
        if start.arrival.entries:
            session.memory.index_new_entries()
        self._announce("count", [events.status(start.draft)])
        self._announce("offload", events.offload_status(decision))
        self._journal.emit(*stored)
        session.summaries.after_step(draft, Branch(self._log, tip), decision.compaction, self._hints)
        compacted = any(event["type"] == "compaction.after" for event in stored)
        self.events = stored + session.monitor.stepped(draft, compacted=compacted)
        return step

    def _render(self, start: _Start, outgoing: Outgoing, step: Step | None) -> Fitted:
        draft, sent = outgoing.draft, outgoing.render()
        measure = Measure(
            step=step.seq if step else 0,
            tip=step.tip if step else 0,
            model=self._request.model,
            budget=start.budget,
            counted=draft.tokens,
            used=round(draft.tokens * draft.limits.scale),
            fixed=round(draft.fixed * draft.limits.scale),
            epoch=self._epoch(draft.view),
            tool_tokens=outgoing.tool_tokens,
            size=draft.size + len(self._preamble.data),
            media=draft.media,
            guessed=guessed_in(draft, self._log.learned[self._request.model].charges),
            attached=draft.entries[-1].role == "user" and draft.entries[-1].has("media"),
            answered=start.previous.used if start.previous and self._was_answered(start) else 0,
        )
        return Fitted(sent.body, sent.rendered, outgoing, measure, step)

    def _was_answered(self, start: _Start) -> bool:
        is_same_model = start.previous is not None and start.previous.model == self._request.model
        return is_same_model and any(
            entry.role == "model" for entry in start.draft.since(start.situation.last_sent)[:1]
        )

    def _take_unrecorded(self, error: StoreError) -> Fitted:
        """The store has failed, but the agent can go on for as long as its new items fit whole."""
        with self._log.staging():
            start = self._ingest(recorded=False)
            if (draft := decide_unrecorded(start.draft, start.situation)) is None:
                raise StoreError(f"the request needs compacting, which cannot be recorded: {error}") from error
            fitted = self._render(start, self._outgoing(start, draft), None)
        failed = warning("store.failed", f"this step is sent but not recorded: {error}")
        self._journal.emit(failed, events.status(draft))
        return fitted

    def _outgoing(self, start: _Start, draft: Draft) -> Outgoing:
        tip, previous = start.arrival.tip, start.previous
        repeated = previous if previous and previous.tip == tip and draft.view == start.draft.view else None
        return Outgoing(draft, start.arrival.match, self._preamble, self._log.tree.path(tip), repeated)

    def _limits(self) -> tuple[Budget, Limits]:
        folder = folder_for(self._files, self._log.name) if self._files else ""
        budget, limits = self._sizing.limits(self._request, self._preamble, folder)
        if self._tools and self._tools.is_waiting:
            limits = replace(limits, recall=replace(limits.recall, on_demand=True))
        return budget, limits

    def _pinned(self, batch: Batch, tip: int, previous: Step | None) -> tuple[int, Pinned]:
        """The pins and state in force and their version, with new pins from the options, the owner or a parent."""
        versions = self._log.tree.pins
        # A pin made at the last step's tip counts even if the entries after it were logged first.
        version = max(versions[tip], versions[previous.tip] if previous else 0)
        pinned = self._log.pinned(version)
        given = redact_value(list(self._config.settings.pins), self._config.redact)
        shared = redact_value(list(self._session.memory.shared_pins()), self._config.redact)
        before, pinned = pinned, pinned.with_given(given).with_shared(shared)
        pinned = with_profile(pinned, self._session.profile.lines())
        if pinned is before and version == versions[tip]:
            return version, pinned
        return batch.add("board", tip, digest=batch.blob(encode_pinned(pinned))), pinned

    def _epoch(self, view: View) -> str:
        """Requests of one epoch extend each other, so what was reported for one holds for the start of the next."""
        loaded = f".{len(view.tools.names)}" if view.tools else ""
        return f"{view.compactions}.{view.folded}.{view.thinking_stale}.{self._preamble.identity[:6]}{loaded}"

    def _announce(self, stage: str, announced: list[Json]) -> None:
        """Emit a stage's events once, however often the step starts again."""
        if announced and stage not in self._announced:
            self._announced.add(stage)
            self._journal.emit(*announced)


def _as_given(request: Request) -> Json:
    items = [request.item(index) for index in range(len(request.items))]
    history = {request.wire.key: request.spelled(items)}
    return request.fields | request.transport | (history if request.wire.key in request.fields else {})
