"""The proxy's side of the engine: bytes in, bytes out. All of it may block, so it runs on threads."""

import functools
from dataclasses import dataclass, replace

from backscroll import jsonio
from backscroll.engine import Attempt, Engine, Hints
from backscroll.jsonio import Json
from backscroll.proxy import codings
from backscroll.proxy.bodies import Bodies, History
from backscroll.proxy.callers import Caller
from backscroll.proxy.routing import route
from backscroll.wire import WIRES
from backscroll.wire.request import Request, read_request
from backscroll.wire.transport import Route


@dataclass(frozen=True)
class Arrived:
    route: Route
    caller: Caller
    data: bytes
    coding: str
    body: Json
    history: History

    def request(self) -> Request:
        return read_request(self.body, self.route.wire, model=self.route.model)

    def encoded(self, body: Json) -> bytes:
        """A request that needs no change goes on as the very bytes that came."""
        return self.data if body == self.body else codings.encode(jsonio.dumps(body), self.coding)


class Fitter:
    def __init__(self, engine: Engine, max_body: int, *, recall: bool | None = None) -> None:
        self._engine, self._max_body, self._recall, self._bodies = engine, max_body, recall, Bodies()

    def read(self, route: Route, caller: Caller, data: bytes, coding: str) -> Arrived:
        body, history = self._bodies.parse(codings.decode(data, coding, self._max_body), WIRES[route.wire].key, caller)
        return Arrived(route, caller, data, coding, body, history)

    def fit(self, arrived: Arrived, hints: Hints) -> Attempt:
        attempt = route(self._engine, arrived.request(), self._hints(arrived, hints), *arrived.caller)
        forget = functools.partial(self._engine.forget_items, attempt.conversation_id, attempt.owner)
        self._bodies.remember(arrived.caller, arrived.history, forget)
        return attempt

    def rescue(self, arrived: Arrived, hints: Hints) -> Attempt:
        """Fit a request without the store, and so without our tools. The next step records the client's history."""
        return route(self._engine.without_store(), arrived.request(), hints, *arrived.caller)

    def dry_run(self, arrived: Arrived, hints: Hints) -> Json:
        """The body that would be sent, for counting. Nothing is recorded."""
        hints = self._hints(arrived, hints)
        return self._engine.body_to_count(
            arrived.request(), lambda engine, request: route(engine, request, hints, *arrived.caller)
        )

    def _hints(self, arrived: Arrived, hints: Hints) -> Hints:
        recall = arrived.route.generates and self._recall
        return replace(hints, handle=True, recall=recall, tenant=arrived.caller.tenant)
