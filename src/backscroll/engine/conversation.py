"""The public face of the engine."""

import contextlib
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from datetime import datetime
from typing import Any, Self, TypeVar, Unpack, overload

from backscroll import jsonio
from backscroll.core.tools.specs import tool_specs
from backscroll.engine.call import toolbox
from backscroll.engine.call.attempt import Attempt, begin_on_thread
from backscroll.engine.call.drivers import arun, run
from backscroll.engine.call.model_call import ModelCall
from backscroll.engine.call.replies import Reply, usage_in
from backscroll.engine.options import Hints, Options, configure
from backscroll.engine.state import held
from backscroll.engine.state.open_logs import OpenLogs
from backscroll.engine.state.pins import Pins, State
from backscroll.engine.state.position import Position
from backscroll.engine.step.learning import Measure, record_usage
from backscroll.engine.threads import on_a_thread
from backscroll.errors import InvalidRequestError, StoreError
from backscroll.jsonio import Json
from backscroll.log.ingest import Branching
from backscroll.log.names import check_id
from backscroll.store.base import Belonging
from backscroll.wire import DEFAULT, WIRES
from backscroll.wire.refusals import StreamRefusedError

T = TypeVar("T")
_AWAITING_USAGE = 8  # How many prepared requests a late response can still be matched to.


class Conversation:
    """Keeps an agent's whole history in a store, and fits each request to the model's window.

    Pass the whole history at every call, as you would to a provider. The request that goes out fits the window, is
    valid for its provider, holds the user's instructions, and only grows at its end between compactions. What leaves
    it stays in the store, where the model can read it with the tools from `tools`.

        with Conversation("task-42", store="agent.db", window=128_000) as chat:
            request = {"model": "gpt-4o", "messages": messages, "tools": chat.tools("chat")}
            response = chat.call(lambda body: client.chat.completions.create(**body), request)

    Opening the same `id` again, in any process, continues the conversation. Without an id it gets a random one.

    Options:
        store: A SQLite path, ":memory:" or a postgresql:// URL. The default is a file in the user's data folder.
        window: The model's window in tokens. By default it is looked up by the model's name.
        policy: A preset's name or a `Policy`, which says when and how to compact.
        pins: Texts to keep in every request.
        summarizer: A function from a prompt to text, or an endpoint as a dict. None is needed.
        on_event: A function that gets each event as a dict.
        wire: The requests' format. It is detected unless you set it.
        counter: A function from text to tokens, or "tiktoken". The default is an estimate that needs no download.
        files: A folder or `Files`. What leaves the request is also written there, for agents with file tools.
        redact: "secrets", or a function from text to text. It runs before anything is stored.
        timezone: The zone in which days are told and searched, such as "Asia/Kolkata". The default is UTC.
        temporary: Delete the conversation at `close`.
        settings: A settings file in place of backscroll.toml.
        owner: The user or project that it belongs to. It can then recall that owner's other conversations.
        embedder: "local", a model's folder, a function from texts to vectors, or an endpoint. It searches by meaning.
        share_with_subagents: Only for adapters, which then give each sub-agent its `parent`.
        parent: The id of the conversation whose sub-agent this is. Its pins reach this one, and it can search this one.

    In async code, open it with `aopen`, and use the methods whose names start with "a", such as `aadd`.
    """

    def __init__(self, id: str | None = None, *, parent: str | None = None, **options: Unpack[Options]) -> None:
        for name in (id, parent):
            if name is not None:
                check_id(name)
        config, name = configure(options), id or uuid.uuid4().hex
        belonging = Belonging(config.owner_of(parent or name), parent)
        sessions = OpenLogs(config, shared=False)
        session = sessions.get(name, belonging)
        try:
            with contextlib.suppress(StoreError):  # Every later read checks the owner too.
                session.log.check_owner(sessions.store.find(name))
        except InvalidRequestError:
            sessions.store.close()
            raise
        self._start(Position(session, Branching.INHERITS if id else Branching.STARTS_AFRESH), sessions)

    @classmethod
    async def aopen(cls, id: str | None = None, *, parent: str | None = None, **options: Unpack[Options]) -> Self:
        """Open a conversation without stalling the event loop. Use the result in `async with`."""
        return await on_a_thread(lambda: cls(id, parent=parent, **options))()

    @classmethod
    def _at(cls, position: Position) -> Self:
        """A conversation whose store an `Engine` owns and closes."""
        chat = cls.__new__(cls)
        chat._start(position, None)
        return chat

    def _start(self, position: Position, owned: OpenLogs | None) -> None:
        self._position, self._pins, self._owned = position, Pins(position), owned
        self._prepared: Attempt | None = None
        self._measures: deque[Measure] = deque(maxlen=_AWAITING_USAGE)

    @property
    def id(self) -> str:
        """The name under which the conversation is stored."""
        return self._position.session.name

    @property
    def state(self) -> MutableMapping[str, Any]:
        """JSON values that the model always sees. Reading gives a copy, so assign a value again to change it."""
        return State(self._pins)

    def add(self, *items: Any, at: datetime | None = None) -> None:
        """Append to the stored history: items, SDK objects or a whole response. `at` dates them, in place of now.

        A request that has no history then uses the stored one, and `call` adds the reply too.
        """
        held.add(self._position, items, at)

    def call(self, send: Callable[[Json], T], request: Mapping[str, Any]) -> T:
        """Fit `request`, pass the fitted body to `send`, and return what `send` returns.

        If the provider reports an overflow, `send` gets a smaller body, at most four times. Other errors pass through.
        A stream is read up to its first content, so that an overflow which opens one is retried too.
        """
        response: T = run(ModelCall(self._begin(request, Hints())), send)
        return response

    @overload
    async def acall(self, send: Callable[[Json], Awaitable[T]], request: Mapping[str, Any]) -> T: ...
    @overload
    async def acall(self, send: Callable[[Json], T], request: Mapping[str, Any]) -> T: ...
    async def acall(self, send: Callable[[Json], Any], request: Mapping[str, Any]) -> Any:
        """As `call`, for an async `send`. The store is used on a thread, so it never stalls the event loop."""
        first: Attempt = await begin_on_thread(self._begin, request, Hints())
        return await arun(ModelCall(first), send)

    def prepare(self, request: Mapping[str, Any]) -> Json:
        """Fit `request` and return the body, for you to send. Follow it with `observe`, or `recover` after an error.

        The input is not changed. Items that need no change are shared with it.
        """
        self._prepared = self._begin(request, Hints())
        return self._prepared.body

    async def aprepare(self, request: Mapping[str, Any]) -> Json:
        """As `prepare`, without stalling the event loop."""
        attempt: Attempt = await begin_on_thread(self._begin, request, Hints())
        self._prepared = attempt
        return attempt.body

    def observe(self, response: Any) -> None:
        """Store a response's reply, and correct the token count by its usage, or by that in an event of a stream."""
        wire, prepared = WIRES.get(self._position.session.log.wire or "", DEFAULT), self._prepared
        usage = usage_in(wire, response)
        measure = _measured_by(self._measures, usage.size) if usage and self._measures else None
        if prepared:
            (reply := Reply(prepared)).take(response)
            if measure and measure is prepared.measure and not prepared.is_held:  # The caller adds to a held history.
                reply.keep()
                return
        if usage and measure:
            self._position.session.monitor.spans.answered(measure.step, usage[:4])
            record_usage(self._position.session.journal, measure, usage)

    def recover(self, error: Any) -> Json:
        """Return a smaller body for the last prepared request if `error` is an overflow.

        Any other error is raised. If it is an event or a body, and no exception, it is the `body` of the one raised.
        """
        smaller = self._prepared.failed(error) if self._prepared else None
        if smaller is None:
            raise error if isinstance(error, BaseException) else StreamRefusedError(error)
        self._prepared = self._noted(smaller)
        return smaller.body

    def tools(self, wire: str = "chat", *, include: Iterable[str] = ()) -> list[Json]:
        """The definitions of the three history tools, to add to a request's tools. `answer` runs them.

        With an owner there are "memory_keep" and "memory_forget" too.
        `include` adds "history_query", "pin_note", "compact_conversation" or "tool_search".
        """
        if wire not in WIRES:
            raise InvalidRequestError(f"unknown format {wire!r}; the formats are {', '.join(WIRES)}")
        specs = tool_specs(include, has_owner=self._position.session.log.owner is not None)
        return [jsonio.plain(WIRES[wire].tool(*spec), "tool") for spec in specs]

    def answer(self, tool_call: Any) -> Json | None:
        """Run a call to one of our tools, and return its result in the call's own format. Any other call gives None."""
        given = jsonio.plain(tool_call, "the tool call")
        # A call in Ollama's format would pass for Chat Completions too, so the conversation's own format goes first.
        for wire in sorted(WIRES.values(), key=lambda wire: wire.name != self._position.session.log.wire):
            call = wire.read_call(given) if isinstance(given, dict) else None
            if call and toolbox.is_ours(self._position, call.name):
                reply = toolbox.run_tool(self._position, call.name, call.arguments, wire.name)
                return wire.result(call.id, *reply, name=call.name)
        return None

    def run_tool(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """Run one of our tools by name. It never raises: a failure comes back as text for the model."""
        return toolbox.run_tool(self._position, name, arguments).text

    def pin(self, text: str) -> str:
        """Keep a text in every later request, word for word. The result is what `unpin` takes."""
        return self._pins.pin(text)

    def unpin(self, pin: str) -> None:
        """Stop sending a pin. The start of the next request changes, so the prompt cache is lost once."""
        self._pins.unpin(pin)

    def compact(self, focus: str | None = None) -> str:
        """Compact at the next request, favouring what `focus` names. It never raises, and says what will happen."""
        try:
            return self._pins.ask_to_compact(str(focus or ""), "caller")
        except StoreError as error:
            return f"Error: {error}. Nothing was removed."

    def history(self) -> list[Json]:
        """The whole history of the current branch, as it was passed in."""
        with self._position.session.journal.lock:
            return self._position.branch().history()

    def close(self) -> None:
        """Release the store, and delete the conversation if it is temporary. It does not wait for summaries."""
        if self._owned:
            try:
                if end_stream := self._position.end_stream:  # The caller may have left its loop with `break`.
                    end_stream()
            finally:
                self._owned.close()

    aadd, aobserve, arecover = on_a_thread(add), on_a_thread(observe), on_a_thread(recover)
    aanswer, arun_tool, ahistory = on_a_thread(answer), on_a_thread(run_tool), on_a_thread(history)
    apin, aunpin, acompact, aclose = on_a_thread(pin), on_a_thread(unpin), on_a_thread(compact), on_a_thread(close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    def _begin(self, request: Any, hints: Hints) -> Attempt:
        return self._noted(Attempt.begin(self._position, request, hints))

    def _noted(self, attempt: Attempt) -> Attempt:
        if attempt.measure:
            self._measures.append(attempt.measure)
        return attempt


def _measured_by(measures: deque[Measure], reported: int) -> Measure:
    """Usage belongs to the last request, unless its size shows that it is a late response to an earlier one."""

    def error(measure: Measure) -> float:
        return abs(reported - measure.used) / measure.used

    closest = min(measures, key=error)
    return closest if error(measures[-1]) > 0.25 and error(closest) < 0.1 else measures[-1]
