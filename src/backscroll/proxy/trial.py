"""A proxy that serves one command for as long as it runs, and then tells what came of it."""

import contextlib
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping

from starlette.types import Message, Receive, Scope, Send

from backscroll import serving
from backscroll.errors import SettingsError, StoreError
from backscroll.jsonio import Json
from backscroll.proxy import base_urls
from backscroll.proxy.app import Proxy
from backscroll.proxy.upstream import Upstream
from backscroll.reports.account import account_of
from backscroll.telemetry.events import logger

_MOST_WARNINGS = 20


class Trial:
    """`variables` are what the command needs in its environment."""

    def __init__(
        self,
        make: Callable[..., Proxy],
        urls: Mapping[str, str],
        instead: str | None,
        host: str,
        port: int,
        allowed: Collection[str],
    ) -> None:
        """`urls` has each variable's base URL. Each gets a port of its own, unless all go to one `instead`."""
        if not urls:
            raise SettingsError("there is no base URL left to redirect")
        upstreams: dict[str, Upstream] = {}
        for name, url in urls.items():
            try:
                if (key := instead or url) not in upstreams:
                    upstreams[key] = Upstream(instead or base_urls.without_credential(url), keeps_paths=not instead)
            except (SettingsError, ValueError) as error:
                raise SettingsError(str(error) if instead else f"{name} is no usable base URL: {error}") from None
        listeners = {key: serving.listen(host, port and port + index) for index, key in enumerate(upstreams)}
        self._listeners = list(listeners.values())
        if any(serving.is_reached_by(listener, key) for key in upstreams for listener in self._listeners):
            raise SettingsError("--port: an upstream has that address")
        address = serving.LOOPBACK_OF_WILDCARD.get(host, host)
        self.variables = base_urls.past_web_proxy(os.environ, address) | {
            name: base_urls.moved(url, serving.url_of(listeners[instead or url], address)) for name, url in urls.items()
        }
        self.proxy = make(
            {listeners[key].getsockname()[1]: upstream for key, upstream in upstreams.items()},
            hosts=serving.own_names(self._listeners[0], allowed),
        )
        self.proxy.engine.config.listeners.append(self._hear)
        self.conversations: dict[str, None] = {}  # In the order of their first steps.
        self.requests: Counter[int] = Counter()  # By the status that they got.
        self.account: list[str] = []
        self.warnings = _Held()
        self._began = time.time()

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        server = serving.server_for(self, patience=2)
        serving.prepare_process()

        def serve() -> None:
            try:
                server.run(self._listeners)
            finally:  # Should the server fail, the command's calls are refused and do not wait for ever.
                for listener in self._listeners:
                    listener.close()

        thread = threading.Thread(target=serve, daemon=True)
        # The command may be drawing on the terminal, so all that we would print waits until it has ended.
        logging.captureWarnings(True)
        logger.handlers.clear()
        logging.getLogger().addHandler(self.warnings)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receiving() -> Message:
            # By now every call has ended, and the store is still open, which matters for a temporary one.
            if (message := await receive())["type"] == "lifespan.shutdown":
                self._settle()
            return message

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.requests[message["status"]] += 1
            await send(message)

        await self.proxy(scope, receiving, sending)

    def _hear(self, event: Json) -> None:
        if name := event.get("conversation"):
            self.conversations[name] = None

    def _settle(self) -> None:
        try:
            account = account_of(self.proxy.engine.store, self.conversations, self._began)
            self.account = list(account.lines()) if account.steps else []
        except StoreError as error:
            self.account = [f"The run's figures cannot be read: {error}"]


class _Held(logging.Handler):
    """Keeps the first warnings, and counts their repeats and the rest."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._counts: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        self._counts[text if text in self._counts or len(self._counts) < _MOST_WARNINGS else "other warnings"] += 1

    def lines(self) -> list[str]:
        return [text + (f" ({count:,} times)" if count > 1 else "") for text, count in self._counts.items()]
