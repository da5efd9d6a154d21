"""Calls the summariser under a timeout and a circuit breaker."""

import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from backscroll.core.entries import Counter
from backscroll.core.policy import Policy
from backscroll.log.branch import Branch
from backscroll.summary.check import checked, unsourced
from backscroll.summary.endpoint import Endpoint
from backscroll.summary.prompting import chunks, default_prompt, language_of, prompt_for
from backscroll.tokens.models import known_window
from backscroll.wire.refusals import classify, rejection_status
from backscroll.wire.usage import Usage

if TYPE_CHECKING:
    import asyncio

Summarizer = Callable[[str], str | Awaitable[str]]
_SMALLEST_CHUNK = 200


@dataclass(frozen=True)
class Job:
    branch: Branch
    until: int  # The last entry to cover.
    window: int  # The conversation's, which a summariser of unknown size is taken to share.
    tokens: float  # The room that summaries have in a request.
    focus: str = ""
    loop: "asyncio.AbstractEventLoop | None" = None  # Async clients are bound to the caller's loop.


@dataclass
class Written:
    first: int
    last: int
    text: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    unsourced: tuple[str, ...] = ()


class Writer:
    """Shared by all conversations of an engine, since it is the summariser that fails, not one conversation."""

    def __init__(self, summarizer: Summarizer | Endpoint, policy: Policy, count: Counter) -> None:
        self._summarizer, self._policy, self._count = summarizer, policy, count
        self.model = summarizer.model if isinstance(summarizer, Endpoint) else ""
        self._failures = 0
        self._retry_at = 0.0
        self._learned_chunk = 2**62

    @property
    def available(self) -> bool:
        return self._failures < self._policy.summary_failures or time.monotonic() >= self._retry_at

    def record_failure(self) -> bool:
        """Whether the breaker is now open."""
        self._failures += 1
        self._retry_at = time.monotonic() + self._policy.summary_cooldown
        return self._failures >= self._policy.summary_failures

    def write(self, job: Job) -> Iterator[Written]:
        """Summaries of all that none covers yet, each written from the originals."""
        done, proven = job.branch.summarised, self._learned_chunk
        while True:
            tokens = self._chunk_tokens(job)
            try:
                for written in self._write_after(done, job, tokens):
                    done, proven, self._failures = written.last, self._learned_chunk, 0
                    yield written
                return
            except Exception as error:
                # A rejection in unknown words may be an overflow too, which only smaller chunks can show.
                refusal = classify(error)
                if not (refusal or rejection_status(error)) or tokens <= _SMALLEST_CHUNK:
                    self._learned_chunk = proven
                    raise
                self._learned_chunk = max(_SMALLEST_CHUNK, min(tokens, (refusal and refusal.limit) or tokens) // 2)

    def _chunk_tokens(self, job: Job) -> int:
        window, reserved = job.window, min(2_000, job.window // 4)
        if isinstance(endpoint := self._summarizer, Endpoint):
            window, reserved = endpoint.window or known_window(endpoint.model) or window, endpoint.max_tokens
        return min(self._learned_chunk, max(_SMALLEST_CHUNK, int((window - reserved - 400) * 0.8)))

    def _write_after(self, done: int, job: Job, tokens: int) -> Iterator[Written]:
        log, lineage = job.branch.log, job.branch.lineage
        instructions = self._policy.summary_prompt or default_prompt()
        language = language_of(log.entries([number for number in lineage if log.tree.from_user(number)][-10:]))
        span = log.entries([number for number in lineage if done < number <= job.until])
        for chunk in chunks(span, tokens, self._count):
            written, texts = Written(chunk.first, chunk.last), []
            for source in chunk.texts:
                if self._count(source) < _SMALLEST_CHUNK / 2:  # No summary could be shorter.
                    texts.append(source)
                    continue
                words = max(40, int(min(job.tokens / len(chunk.texts), self._count(source) / 2, 1_200) / 2))
                prompt = prompt_for(instructions, source, language=language, focus=job.focus, words=words)
                texts.append(checked(self._ask(prompt, job, written), source, instructions, self._count))
            written.text = "\n".join(texts)
            written.unsourced = tuple(unsourced(written.text, "\n".join(chunk.texts))[:20])
            if written.unsourced:
                written.text += f"\n[Not in the source, so check before use: {', '.join(written.unsourced)}]"
            yield written

    def _ask(self, prompt: str, job: Job, written: Written) -> Any:
        """A summariser that hangs is left behind on a daemon thread."""
        answer: Future[tuple[Any, Usage | None]] = Future()

        def run() -> None:
            try:
                answer.set_result(self._call(prompt, job.loop))
            except BaseException as error:
                answer.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))

        threading.Thread(target=run, name="backscroll-summarizer", daemon=True).start()
        try:
            reply, usage = answer.result(self._policy.summary_timeout)
        except TimeoutError:
            raise TimeoutError(f"no answer in {self._policy.summary_timeout:g} seconds") from None
        written.input_tokens += usage.input if usage else self._count(prompt)
        written.output_tokens += usage.output if usage else self._count(str(reply))
        return reply

    def _call(self, prompt: str, loop: "asyncio.AbstractEventLoop | None") -> tuple[Any, Usage | None]:
        timeout = self._policy.summary_timeout
        if isinstance(self._summarizer, Endpoint):
            return self._summarizer.complete(prompt, timeout)
        reply = self._summarizer(prompt)
        if not inspect.isawaitable(reply):
            return reply, None
        import asyncio

        bounded = asyncio.wait_for(reply, timeout)
        if loop and loop.is_running():
            return asyncio.run_coroutine_threadsafe(bounded, loop).result(timeout), None
        return asyncio.run(bounded), None
