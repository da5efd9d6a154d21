"""Adds meaning to ranked search with the user's embedding model. Whatever fails here, words still find their hits."""

import concurrent.futures
import contextlib
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from backscroll import jsonio
from backscroll.forks import after_fork
from backscroll.log.log import Log
from backscroll.search.texts import texts_of
from backscroll.store import index, open_store
from backscroll.store.base import Database, DeletedError, Listing
from backscroll.store.full_text import Posting
from backscroll.store.sqlite import MEMORY
from backscroll.telemetry.events import Listener, deliver, warning

Embed = Callable[[list[str]], Any]  # From texts to one vector for each.
_BATCH, _CHARS = 32, 2_000


class _Worker:
    """One thread for the whole process, which outlives the short-lived conversations of a web service."""

    def __init__(self) -> None:
        self._start()
        after_fork(self, _Worker._start)

    def _start(self) -> None:
        self._lock, self._is_running = threading.Lock(), False
        self._jobs: queue.SimpleQueue[tuple[Any, Callable[[], None]]] = queue.SimpleQueue()
        self._waiting: dict[Any, Future[None]] = {}

    def submit(self, key: Any, job: Callable[[], None]) -> Future[None]:
        """A job with the key of one that is still waiting is not queued again."""
        with self._lock:
            if key not in self._waiting:
                self._waiting[key] = Future()
                self._jobs.put((key, job))
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, name="backscroll-embedder", daemon=True).start()
            return self._waiting[key]

    def _run(self) -> None:
        while True:
            key, job = self._jobs.get()
            with self._lock:
                done = self._waiting.pop(key)
            job()
            done.set_result(None)


_worker = _Worker()


class Embedder:
    def __init__(self, embed: Embed, name: str, listeners: Sequence[Listener]) -> None:
        """Vectors are stored under `name`, and those of another name are made again."""
        self._embed, self._name, self._listeners = embed, name, listeners
        self._stored_as = ""  # The name with the vectors' length, which the first answer tells.

    def fill_later(self, store: Database, listing: Listing) -> Future[None]:
        """Embed, in the background, the conversation's indexed entries that have no vector yet."""
        return _worker.submit((store.location, listing.secret, self._name), lambda: self._fill(store, listing))

    def similarities(
        self, store: Database, listings: Sequence[Listing], query: str, seconds: float, limit: int
    ) -> list[tuple[Posting, float]]:
        """The nearest entries, with their cosines. It waits at most twice `seconds`, and then does with what it has."""
        import numpy

        asked: Future[list[bytes]] = Future()
        threading.Thread(target=lambda: asked.set_result(self._tried([query])), daemon=True).start()
        if not concurrent.futures.wait([asked], seconds).done or not asked.result():
            return []
        behind = (each for each in listings if index.lacking_vectors(store, each.key, self._stored_as))
        concurrent.futures.wait([self.fill_later(store, each) for each in behind], seconds)
        if not (stored := index.vectors(store, [each.key for each in listings], self._stored_as)):
            return []
        packed = b"".join([*asked.result(), *(vector for _, vector in stored)])
        matrix = numpy.frombuffer(packed, numpy.int8).reshape(len(stored) + 1, -1).astype(numpy.float32)
        matrix /= numpy.linalg.norm(matrix, axis=1, keepdims=True).clip(1)
        cosines = matrix[1:] @ matrix[0]
        return [(stored[at][0], float(cosines[at])) for at in numpy.argsort(-cosines)[:limit]]

    def _fill(self, shared: Database, listing: Listing) -> None:
        try:
            with contextlib.ExitStack() as stack:
                # The caller may close its handle before this is done.
                own = None if shared.location == MEMORY else open_store(shared.address, create=False)
                store = stack.enter_context(contextlib.closing(own)) if own else shared
                if not self._stored_as:
                    self._vectors(["probe"])  # The first answer tells the vectors' length.
                numbers, log = index.lacking_vectors(store, listing.key, self._stored_as), Log(store, listing.name)
                for at in range(0, len(numbers) if log.refresh().secret == listing.secret else 0, _BATCH):
                    batch = numbers[at : at + _BATCH]
                    texts = ["\n".join(text for _, text in texts_of(log, entry)) for entry in log.entries(batch)]
                    vectors = dict(zip(batch, self._vectors(texts), strict=True))
                    index.add_vectors(store, listing, self._stored_as, vectors)
        except DeletedError:
            return
        except Exception as error:
            self._warn(error)

    def _tried(self, texts: list[str]) -> list[bytes]:
        try:
            return self._vectors(texts)
        except Exception as error:
            self._warn(error)
            return []

    def _vectors(self, texts: list[str]) -> list[bytes]:
        """Only a vector's direction matters, so one byte for each number is enough."""
        import numpy

        matrix = numpy.asarray(self._embed([jsonio.encodable(text[:_CHARS]) for text in texts]), numpy.float32)
        if matrix.ndim != 2 or len(matrix) != len(texts) or not matrix.size or not numpy.isfinite(matrix).all():
            raise ValueError("it must return one vector of numbers for each text")
        self._stored_as = f"{self._name}/{matrix.shape[1]}"
        scaled = matrix * 127 / numpy.abs(matrix).max(axis=1, keepdims=True).clip(1e-12)
        return [row.tobytes() for row in scaled.round().astype(numpy.int8)]

    def _warn(self, error: Exception) -> None:
        message = f"the embedder failed, so search goes by words alone: {type(error).__name__}: {error}"
        deliver(self._listeners, warning("embedder.failed", message))
