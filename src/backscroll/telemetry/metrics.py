"""Counts events for Prometheus. No label holds message text or a conversation's id."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from backscroll.jsonio import Json

_RATIOS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_TRIGGERS = ("threshold", "model", "caller", "overflow", "refresh", "idle")
# Clients name the model, so without a limit they could make any number of series.
_MOST_MODELS, _LONGEST_MODEL = 50, 100


class Metrics:
    """An event listener with a registry of its own. docs/monitoring.md lists the series."""

    def __init__(self, alerts: Iterable[str] = (), account: Callable[[], Any] | None = None) -> None:
        """`alerts` names the alerts whose series start at zero. `account` gives the store's `Account` at a scrape."""
        from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

        self.registry = registry = CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"backscroll_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"backscroll_{name}", text, buckets=buckets, registry=registry)

        self._steps = counter("steps", "Requests fitted.")
        self._ratio = histogram("context_ratio", "A request's share of its budget.", _RATIOS)
        self._tokens = counter("tokens", "Tokens that the provider reported. Input includes cached.", "model", "kind")
        self._compactions = counter("compactions", "Compactions.", "trigger")
        self._seconds = histogram("compaction_seconds", "The time that a compaction took.", _SECONDS)
        self._removed = counter("compacted_tokens", "Tokens that compactions took out of requests.")
        self._bytes = counter("compacted_bytes", "Bytes that compactions took out of requests.")
        self._offloads = counter("offloads", "Parts that became previews before they were first sent.")
        self._overflows = counter("overflows", "Requests that the provider refused as too large.")
        self._summaries = counter("summaries", "Summaries.", "outcome")
        self._summary_tokens = counter("summary_tokens", "Tokens spent on summaries.", "kind")
        self._alerts = counter("alerts", "Alerts raised.", "alert")
        self._warnings = counter("warnings", "Warnings other than alerts.", "type")
        self._account = account
        self._cost = Gauge("backscroll_cost", "What the stored steps cost.", ("of", "unit"), registry=registry)
        # A series that starts at its first increase shows no rate for that increase.
        for trigger in _TRIGGERS:
            self._compactions.labels(trigger)
        for outcome in ("written", "failed"):
            self._summaries.labels(outcome)
        for kind in ("input", "output"):
            self._summary_tokens.labels(kind)
        for alert in alerts:
            self._alerts.labels(alert)
        self._models: set[str] = set()
        self._lock = threading.Lock()

    def __call__(self, event: Json) -> None:
        kind = event["type"]
        if kind == "context.status" and event["compact_layer"] is None:
            self._steps.inc()
            self._ratio.observe(event["ratio"])
        elif kind == "usage":
            model = self._model(event["model"])
            for name in ("input", "cached", "cache_write", "output"):
                self._tokens.labels(model, name).inc(event[f"{name}_tokens"])
        elif kind == "compaction.after":
            self._compactions.labels(event["trigger"]).inc()
            self._seconds.observe(event["seconds"])
            self._removed.inc(max(0, event["tokens_before"] - event["tokens_after"]))
            self._bytes.inc(event["bytes_offloaded"])
        elif kind == "offload":
            self._offloads.inc()
        elif kind == "overflow":
            self._overflows.inc()
        elif kind == "summary.written":
            self._summaries.labels("written").inc()
            for name in ("input", "output"):
                self._summary_tokens.labels(name).inc(event[f"{name}_tokens"])
        elif kind == "summary.failed":
            self._summaries.labels("failed").inc()
        elif kind == "alert":
            self._alerts.labels(event["alert"]).inc()
        elif event.get("level") == "warning":
            self._warnings.labels(kind).inc()

    def render(self) -> tuple[bytes, str]:
        """The body and the content type of an answer to a scrape."""
        from prometheus_client.exposition import generate_latest

        if self._account:
            account = self._account()
            for name in ("cost", "unmanaged", "saving", "hidden", "summaries"):
                cost, of = getattr(account, name), "managed" if name == "cost" else name
                self._cost.labels(of, "tokens").set(cost.tokens)
                self._cost.labels(of, "dollars").set(cost.dollars or 0)
        return generate_latest(self.registry), "text/plain; version=0.0.4; charset=utf-8"

    def _model(self, name: str) -> str:
        with self._lock:
            if len(self._models) < _MOST_MODELS and len(name) <= _LONGEST_MODEL and name.isprintable():
                self._models.add(name)
            return name if name in self._models else "other"
