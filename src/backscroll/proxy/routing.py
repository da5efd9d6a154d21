"""Finds the conversation for a request from a client that we know only by what it sends.

An id names a client's session, which may hold several conversations: the agent's own has the plain name, and its
sub-agents and side calls get names derived from that. Without an id, the history's first item stands in for one.
"""

from collections.abc import Iterator
from dataclasses import replace

from backscroll import jsonio
from backscroll.engine import Attempt, Comparison, Engine, Hints, begin
from backscroll.log.names import MAX_ID, check_id
from backscroll.wire.identity import digest_of
from backscroll.wire.request import Request

_SUFFIX_BYTES = 12


def route(
    engine: Engine, request: Request, hints: Hints, tenant: str, id: str | None, owner: str | None = None
) -> Attempt:
    """Fit a request. `tenant` is empty if there is only one; no request reaches another tenant's conversations."""
    if owner is not None:
        engine = engine.for_owner(scoped(owner, tenant))
    home = engine.name_by_content(request, tenant) if id is None else scoped(id, tenant)
    if request.wire.held_by_provider(request.fields):
        holder = engine.holder_of(request.fields.get("previous_response_id"), tenant) or home
        if id is None:
            return engine.follow(holder, request, hints)[1]
        # A session's sub-agents have names that start with its own.
        return begin(engine.conversation(holder if holder.startswith(home) else home), request, hints)
    # Clients ask for a title while their first step is on its way, and both must not find the name free.
    with engine.exclusive(home):
        found = _choose(engine, home, request, is_named=id is not None)
        hints = engine.leaving(found.id, engine.leaving(home, hints))
        while id is None and found.diverges:
            found = engine.compare(engine.fork(found.id, request), request)
            hints = engine.leaving(found.id, hints)
        name = found.id
        if found.is_aside:
            # It is the last sight of the history before the client replaces it, so its newest round is logged here.
            if id is not None and found.extends_latest:
                return begin(engine.conversation(name), request, replace(hints, aside=True))
            return begin(engine.conversation(_beside(name, b"aside"), inherits=False), request, hints)
        if id is None:
            return engine.follow(name, request, hints)[1]
        return begin(engine.conversation(name, parent=home if name != home else None), request, hints)


def scoped(id: str, tenant: str) -> str:
    check_id(id)
    return _beside(id, tenant.encode()) if tenant else id


def _choose(engine: Engine, home: str, request: Request, *, is_named: bool) -> Comparison:
    candidates = []
    for name in _names(home, request):
        found = engine.compare(name, request)
        if found.is_known and found.is_same_agent:
            return found
        candidates.append(found)
    continued = (each for each in candidates if each.adds_work)
    replaced = (each for each in candidates if each.replaces or (not is_named and each.is_same_agent))
    free = (each for each in candidates if each.is_free and (is_named or not each.shares_anything))
    return next(continued, None) or next(replaced, None) or next(free, candidates[-1])


def _names(name: str, request: Request) -> Iterator[str]:
    """The first to come, then one for each kind of agent, then one for each task that such an agent is given."""
    yield name
    yield _beside(name, request.preamble_identity().encode())
    opening = []
    for index in range(len(request.leading), len(request.items)):
        item = request.wire.unmark(request.item(index))[0]
        if request.wire.parse(item, request.where(index)).role == "model":
            break
        opening.append(request.wire.identity(item))
    yield _beside(name, b"".join(opening))


def _beside(name: str, key: bytes) -> str:
    suffix = digest_of(jsonio.dumps([name, key.hex()]))[:_SUFFIX_BYTES].hex()
    return f"{name[: MAX_ID - len(suffix) - 1]}-{suffix}"
