"""Decides whether our tools join a request, for the doors that run them without the caller's help."""

import copy
import functools
import time
from dataclasses import replace
from enum import Enum, auto
from weakref import WeakKeyDictionary

from backscroll import jsonio
from backscroll.core.tools.specs import KEEP, MEMORY_TOOLS, OUR_PREFIX, QUERY, READ, TOOL_SEARCH, tool_specs
from backscroll.engine.options import Hints
from backscroll.engine.state.journal import Journal
from backscroll.log.log import Log
from backscroll.log.own_tools import own_tools_in
from backscroll.log.records import Step
from backscroll.wire.identity import digest_of
from backscroll.wire.request import Request

_MANY_TOOLS_BYTES = 6_000  # Under this size a client's tools are all sent, so there is nothing to search for.
_REMEMBERED = 1_000
_BELIEVED_SECONDS, _DOUBTED_SECONDS = 86_400, 300
# The kinds of request that were refused for our tools, by store. A conversation's log has its own, for other workers.
_refused: WeakKeyDictionary[object, dict[tuple[str, str], float]] = WeakKeyDictionary()


class Use(Enum):
    """What a request lets the model do with our tools."""

    FREE = auto()
    FORBIDDEN = auto()  # They are there, since signed thinking may rest on them, but the model must answer in words.
    WITHHELD = auto()
    RETOLD = auto()  # They are withheld, and what they found takes the place of the calls. See `retelling.py`.


class Offer:
    """Our tools for one call. The step asks for them, since only the log tells whether there is anything to look up."""

    def __init__(self, request: Request, hints: Hints) -> None:
        self.use, self.is_waiting = Use.FREE, not hints.recall
        self.names: dict[str, str] = {}  # The usual name of each, by the name that the model knows it by.
        self.are_sent = self.were_sent = False  # In this request, and in the one before it.
        self._request, self._tenant = request, hints.tenant

    @classmethod
    def for_request(cls, request: Request, hints: Hints, *, has_owner: bool) -> "Offer | None":
        """None where we could not go on with the reply, or where the caller runs all of our tools itself."""
        wire, fields = request.wire, request.fields
        if hints.recall is False or wire.held_by_provider(fields) or not wire.takes_added_tools(fields, request.model):
            return None
        own = own_tools_in(request)
        return None if own.offered_as(READ) and (own.offered_as(KEEP) or not has_owner) else cls(request, hints)

    def added_to(self, request: Request, log: Log, tip: int) -> Request:
        step = log.previous_step(tip)
        view = log.view(step.view if step else 0)
        self.were_sent = READ in view.recall
        is_withheld = self.use in (Use.WITHHELD, Use.RETOLD) or self._was_refused(log)
        # Once they have joined they stay, since every change to the tools costs the prompt cache.
        self.is_waiting &= not (is_withheld or self.were_sent or view.folded or view.edits or log.owner)
        if self.is_waiting:
            return request
        offered, self.names = with_our_tools(request, has_owner=log.owner is not None)
        self.are_sent = not is_withheld
        if self.use is Use.FORBIDDEN:
            offered = replace(offered, fields=request.wire.forbidding_calls(offered.fields))
        return request if is_withheld else offered

    def with_use(self, use: Use) -> "Offer":
        offer = copy.copy(self)
        offer.use = use
        return offer

    def remember_refusal(self, journal: Journal, tip: int) -> None:
        """The request was refused with our tools, and accepted without."""
        # If they were taken before, the cause may have been a passing one, or the request's size.
        until = time.time() + (_DOUBTED_SECONDS if self.were_sent else _BELIEVED_SECONDS)
        if not self.were_sent:
            remembered = _refused.setdefault(journal.log.store, {})
            if len(remembered) >= _REMEMBERED:
                remembered.clear()
            remembered[self._tenant, self._kind] = until
        learned = {"model": self._request.model, "refuses_tools": {self._kind: until}}
        journal.write(lambda batch: journal.log.secret and batch.add("limit", tip, learned))

    def _was_refused(self, log: Log) -> bool:
        own, others = log.learned[self._request.model].values.get("refuses_tools", {}), _refused.get(log.store, {})
        return bool(own or others) and time.time() < max(
            own.get(self._kind, 0), others.get((self._tenant, self._kind), 0)
        )

    @functools.cached_property
    def _kind(self) -> str:
        """Requests are of a kind if they have the same model, options, way of reasoning and number of tools."""
        request = self._request
        fields = {key: value for key, value in request.fields.items() if not key.startswith("stream")}
        options = {key: value if key.startswith(("reason", "think")) else None for key, value in fields.items()}
        kind = [request.wire.name, request.model, options, len(request.wire.tool_list(fields))]
        return digest_of(jsonio.dumps(kind, sort=True))[:8].hex()


def with_our_tools(request: Request, *, has_owner: bool) -> tuple[Request, dict[str, str]]:
    wire, fields = request.wire, request.fields
    given, taken = wire.tool_list(fields), set(wire.tool_names(fields))
    has_many = len(jsonio.dumps(given)) > _MANY_TOOLS_BYTES
    specs = tool_specs([QUERY, *[TOOL_SEARCH] * has_many], has_owner=has_owner)
    if (own := own_tools_in(request)).offered_as(READ):  # The caller runs the history tools.
        specs = [each for each in specs if each[0] in MEMORY_TOOLS and not own.offered_as(each[0])]
    names = {OUR_PREFIX + name if name in taken else name: name for name, _, _ in specs}
    ours = [wire.tool(offered, *spec[1:]) for offered, spec in zip(names, specs, strict=True)]
    return replace(request, fields=wire.with_tools(fields, [*given, *ours])), names


def with_tools_as_at(step: Step, request: Request, log: Log) -> Request:
    """A caller's request, with our tools if that step had them."""
    had_ours = READ in log.view(step.view).recall
    return with_our_tools(request, has_owner=log.owner is not None)[0] if had_ours else request


def client_tools(request: Request) -> set[str]:
    """The names of a request's tools, without ours."""
    own = own_tools_in(request)
    return {name for name in request.wire.tool_names(request.fields) if not own.usual_name(name)}


def has_client_tools(request: Request) -> bool:
    wire, fields = request.wire, request.fields
    # A tool that the provider hosts may have no name.
    ours = len(wire.tool_names(fields)) - len(names := client_tools(request))
    return bool(names) or (wire.has_tools(fields) and (not ours or len(wire.tool_list(fields)) > ours))
