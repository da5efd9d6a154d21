"""The orders of the overview's table. The server sorts, because the page has only the first rows."""

from collections.abc import Callable
from typing import Any

from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json


def in_order(rows: list[Json], sort: str, size: Callable[[Json], int]) -> list[Json]:
    """`sort` names a column, after "-" for the largest first. Rows that have no value in it come last either way."""
    in_dollars = any(row["cost"]["dollars"] for row in rows)
    columns: dict[str, Callable[[Json], Any]] = {
        "updated": lambda row: row["updated"],
        "id": lambda row: row["id"].casefold(),
        "context": lambda row: row["status"] and row["status"]["ratio"],
        "steps": lambda row: row["steps"],
        "compactions": lambda row: row["compactions"],
        "cache": lambda row: row["cached_tokens"] / row["input_tokens"] if row["input_tokens"] else None,
        "cost": lambda row: row["cost"]["dollars" if in_dollars else "tokens"],
        "saving": lambda row: row["saved_share"],
        "bytes": size,
        "alerts": lambda row: sum(alert["active"] for alert in row["alerts"]),
    }
    if (value := columns.get(sort.removeprefix("-"))) is None:
        raise InvalidRequestError(f"sort must be one of {', '.join(columns)}")
    known = sorted((row for row in rows if value(row) is not None), key=value, reverse=sort.startswith("-"))
    return known + [row for row in rows if value(row) is None]
