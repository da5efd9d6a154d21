"""Readers for the logs that agent programs write.

To add one, put a file here that defines what `LogReader` lists. A log is a JSON or JSON Lines file, and a reader gets
its objects as `rows`.
"""

import importlib
import pkgutil
from typing import Protocol, cast

from backscroll.jsonio import Json


class LogReader(Protocol):
    """What a file in this folder defines. If its request is not in Chat Completions, it names the format as `WIRE`."""

    KIND: str  # What messages call such a file, such as "Codex rollout".

    def recognises(self, rows: list[Json]) -> bool:
        """Whether this program wrote the rows."""

    def request_from(self, rows: list[Json]) -> Json:
        """A request body that holds the run's whole history."""

    def unread(self, rows: list[Json]) -> list[Json]:
        """The rows that may hold history but were not understood. The user is told that they were left out."""


def log_readers() -> list[LogReader]:
    """Every reader, in the order of their file names."""
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return [cast(LogReader, importlib.import_module(f"{__name__}.{name}")) for name in names]
