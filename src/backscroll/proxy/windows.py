"""Asks the upstream for a model's window, which for a local server depends on how it was started."""

import asyncio
import time
from dataclasses import dataclass

import httpx2
from cachetools import LRUCache

from backscroll.proxy.upstream import Upstream
from backscroll.wire.base import Wire
from backscroll.wire.transport import WindowSource

_FRESH_SECONDS = 300
_WAIT_SECONDS = 5
_REMEMBERED = 1_024


@dataclass
class _Answer:
    window: int | None = None  # It outlasts a server that is down, since a guess in its place could force a compaction.
    expiry: float = 0
    asking: asyncio.Task[None] | None = None


class Windows:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._answers: LRUCache[tuple[str, str, int | None], _Answer] = LRUCache(_REMEMBERED)

    async def of(
        self, model: str, tenant: str, headers: list[tuple[str, str]], wire: Wire, stated: int | None = None
    ) -> int | None:
        """Each tenant asks for itself, since the answer may depend on the credential. See `Wire.window_sources`."""
        answer = self._answers.setdefault((tenant, model[:200], stated), _Answer())
        if answer.asking is None or time.monotonic() > answer.expiry:
            answer.expiry = time.monotonic() + _FRESH_SECONDS
            answer.asking = asyncio.create_task(self._renew(answer, wire.window_sources(model, stated), headers, wire))
        await asyncio.shield(answer.asking)
        return answer.window

    async def _renew(
        self, answer: _Answer, sources: list[WindowSource], headers: list[tuple[str, str]], wire: Wire
    ) -> None:
        try:
            answer.window = await self._ask(sources, headers, wire) or answer.window
        except httpx2.HTTPError:  # The server may not be up yet, so the next request asks again.
            answer.asking = None

    async def _ask(self, sources: list[WindowSource], headers: list[tuple[str, str]], wire: Wire) -> int | None:
        for source in sources:
            try:
                url = self._upstream.url(wire, source.path.encode())
                response = await self._upstream.ask(url, headers, source.body, _WAIT_SECONDS)
                if response.status_code == 503:  # llama.cpp is still loading its model.
                    response.raise_for_status()
                window = source.read(response.json()) if response.is_success else None
            except (ValueError, httpx2.ReadTimeout, httpx2.InvalidURL):
                continue
            if type(window) is int and window > 0:
                return window
        return None
