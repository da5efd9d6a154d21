"""Adds meaning to ranked search with the user's embedding model. Whatever fails here, words still find their hits."""

import concurrent.futures
import contextlib
import importlib.util
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from backscroll import jsonio
from backscroll.errors import SettingsError
from backscroll.forks import after_fork
from backscroll.log.log import Log
from backscroll.search.local_model import LocalModel
from backscroll.search.texts import indexed_text
from backscroll.store import index, open_store
from backscroll.store.base import Database, DeletedError, Listing
from backscroll.store.full_text import NUMBER_BITS, Posting, row_of
from backscroll.store.sqlite import MEMORY
from backscroll.telemetry.events import Listener, deliver, warning

Embed = Callable[[list[str]], Any]  # From texts to one vector for each.
_BATCH, _CHARS = 32, 2_000
_LOADING_SECONDS = 10  # What a process's first search waits for the local model to load.
_MOST_USUAL = 0.95
# Models differ in how near they put unrelated texts. A query's cosines with these, and with all that is stored, tell.
_UNRELATED = ["The committee adjourned at noon.", "Basalt is a volcanic rock.", "Insert tab A into slot B."]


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
        if not importlib.util.find_spec("numpy"):
            raise SettingsError("embedder: it needs the `embeddings` extra; install backscroll[embeddings]")
        self._embed, self._name, self._listeners = embed, name, listeners
        self.local = embed if isinstance(embed, LocalModel) else None
        self._stored_as = ""  # The name with the vectors' length, which the first answer tells.
        self._unrelated: list[bytes] = []

    def fill_later(self, store: Database, listing: Listing) -> Future[None]:
        """Embed, in the background, the conversation's indexed entries that have no vector yet."""
        return _worker.submit((store.location, listing.secret, self._name), lambda: self._fill(store, listing))

    def nearest(
        self, store: Database, listings: Sequence[Listing], query: str, seconds: float, limit: int
    ) -> list[tuple[Posting, float]]:
        """The entries that are nearer than an unrelated text, each with how much of the way from there to 1 it is.

        It waits at most twice `seconds`, and then does with what it has.
        """
        import numpy

        if self.local and not self.local.was_awaited:
            seconds, self.local.was_awaited = max(seconds, _LOADING_SECONDS), True
        asked: Future[list[bytes]] = Future()
        texts = [query] if self._unrelated else [query, *_UNRELATED]
        threading.Thread(target=lambda: asked.set_result(self._tried(texts)), daemon=True).start()
        if not concurrent.futures.wait([asked], seconds).done or not asked.result():
            return []
        self._unrelated = self._unrelated or asked.result()[1:]
        lacking = {row >> NUMBER_BITS for row in index.lacking_vectors(store, listings, self._stored_as)}
        concurrent.futures.wait([self.fill_later(store, each) for each in listings if each.key in lacking], seconds)
        stored = index.vectors(store, [each.key for each in listings], self._stored_as)
        packed = b"".join([asked.result()[0], *(vector for _, vector in stored), *self._unrelated])
        matrix = numpy.frombuffer(packed, numpy.int8).reshape(-1, len(asked.result()[0])).astype(numpy.float32)
        matrix /= numpy.linalg.norm(matrix, axis=1, keepdims=True).clip(1)
        cosines = matrix[1:] @ matrix[0]
        usual = min(float(numpy.median(cosines)), _MOST_USUAL)
        closeness = (cosines[: len(stored)] - usual) / (1 - usual)
        return [(stored[at][0], float(closeness[at])) for at in numpy.argsort(-closeness)[:limit] if closeness[at] > 0]

    def _fill(self, shared: Database, listing: Listing) -> None:
        try:
            with contextlib.ExitStack() as stack:
                # The caller may close its handle before this is done.
                own = None if shared.location == MEMORY else open_store(shared.address, create=False)
                store = stack.enter_context(contextlib.closing(own)) if own else shared
                if not self._stored_as:
                    self._vectors(["probe"])  # The first answer tells the vectors' length.
                rows, log = index.lacking_vectors(store, [listing], self._stored_as), Log(store, listing.name)
                numbers = [row - row_of(listing.key, 0) for row in rows]
                for at in range(0, len(numbers) if log.refresh().secret == listing.secret else 0, _BATCH):
                    batch = numbers[at : at + _BATCH]
                    texts = [indexed_text(log, entry) for entry in log.entries(batch)]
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
