"""Starts summaries ahead of need and records them. They enter a request only at a compaction."""

import threading

from backscroll.core.compaction import Compaction
from backscroll.core.draft import Draft
from backscroll.core.summary_plan import summary_due, summary_tokens
from backscroll.engine.options import Config, Hints
from backscroll.engine.state.journal import Journal
from backscroll.engine.state.monitor import Monitor
from backscroll.errors import StoreError
from backscroll.log.branch import Branch
from backscroll.log.log import Batch
from backscroll.log.records import SummaryNote, to_list
from backscroll.log.redaction import redact_value
from backscroll.log.tree import Tree
from backscroll.summary.writer import Job, Written
from backscroll.telemetry.events import warning


class Summaries:
    def __init__(self, journal: Journal, monitor: Monitor, config: Config) -> None:
        self._journal, self._monitor, self._config, self._writer = journal, monitor, config, config.writer
        self._thread: threading.Thread | None = None

    def waits(self, draft: Draft) -> bool:
        return draft.limits.policy.summary == "wait" and self._wanted(draft)

    def write_now(self, draft: Draft, branch: Branch, hints: Hints) -> None:
        self._run(self._job(draft, branch, draft.view.folded, hints))

    def after_step(self, draft: Draft, branch: Branch, compaction: Compaction | None, hints: Hints) -> None:
        if draft.limits.policy.summary != "background" or not self._wanted(draft) or self.busy:
            return
        if not (until := summary_due(draft, branch.summarised, compaction.leaving if compaction else ())):
            return
        job = self._job(draft, branch, until, hints)
        # A new thread has no context variables, so a framework does not stream the summary to its caller.
        self._thread = threading.Thread(target=self._run, args=(job,), name="backscroll-summary", daemon=True)
        self._thread.start()

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    @property
    def busy(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def _wanted(self, draft: Draft) -> bool:
        level = draft.limits.policy.summary_trigger or 0
        return bool(self._writer and self._writer.available) and draft.tokens >= level * draft.limits.budget

    def _job(self, draft: Draft, branch: Branch, until: int, hints: Hints) -> Job:
        limits = draft.limits
        _ = branch.lineage  # Walked now, under the session's lock.
        return Job(
            branch, until, int(limits.budget * limits.scale), summary_tokens(draft), draft.pinned.focus, hints.loop
        )

    def _run(self, job: Job) -> None:
        assert self._writer is not None
        tree, done = job.branch.log.tree, job.branch.summarised
        try:
            for written in self._writer.write(job):
                if self._journal.closed or not self._record(job, written, tree, done):
                    return
                done = written.last
        except Exception as error:
            if self._journal.closed:
                return
            cause = redact_value(f"{type(error).__name__}: {error}"[:500], self._config.redact)
            events = [warning("summary.failed", f"no summary was written, so the record goes without one: {cause}")]
            if not isinstance(error, StoreError) and self._writer.record_failure():
                seconds = self._config.policy.summary_cooldown
                events.append(
                    warning("summary.circuit_open", f"summaries keep failing; next try in {seconds:g} seconds")
                )
            self._monitor.trouble(job.branch.tip, *events)

    def _record(self, job: Job, written: Written, tree: Tree, done: int) -> bool:
        assert self._writer is not None
        note = SummaryNote(written.first, self._writer.model, written.input_tokens, written.output_tokens)
        log = self._journal.log

        def add(batch: Batch) -> int:
            # The first writer wins, and what was deleted or erased meanwhile stays so: the log then has a new tree.
            if log.tree is not tree or job.branch.summarised != done:
                return 0
            text = redact_value(written.text, self._config.redact)
            batch.add("summary", written.last, to_list(note), batch.blob(text))
            return len(log.summary_records) + 1

        if number := self._journal.write(add):
            span = {"ref": f"s{number}", "first": f"m{written.first}", "last": f"m{written.last}"}
            tokens = {"input_tokens": written.input_tokens, "output_tokens": written.output_tokens}
            self._journal.report(
                job.branch.tip, {"type": "summary.written", **span, **tokens, "unsourced": list(written.unsourced)}
            )
        return bool(number)
