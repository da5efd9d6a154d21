"""`history_query`: read-only SQL over one stored result, so that a model computes over it and need not read it all."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from backscroll import jsonio
from backscroll.core.entries import Counter, PartRef
from backscroll.core.tables import Column, Table, numbered_lines, read_table
from backscroll.core.text import one_line, readable, unwrapped, within, without_label
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json

SECONDS, MEMORY_BYTES = 10, 512 * 2**20
_PROCESS = Path(__file__).with_name("query_process.py")
# With these, SQLite compares '5' with 5 as the column's type would have it. Other columns keep each value as it is.
_AFFINITIES = {"integer": "INTEGER", "boolean": "INTEGER", "real": "REAL", "text": "TEXT"}
_LISTED_CHARS = 2_000


def query(part_refs: list[PartRef], sql: str, tokens: float, count: Counter, home: str = "") -> str:
    """The answer to `sql`, in at most about `tokens`. `part_refs` are the parts that the model's reference names.

    `home` is what stands before that reference, if they are in another conversation.
    """
    part_ref = _only(part_refs)
    text = unwrapped(without_label(part_ref)[1] if part_ref.part.kind == "result" else readable(part_ref.part))
    lines = numbered_lines(text)
    table = read_table(text) or lines
    tables = {"result": table} | ({"lines": lines} if "lines" in sql.lower() else {})
    found = _run(tables, sql, chars=int(tokens * 5))
    about = f"{home}{part_ref.ref} is read as {table.source}, {table.rows:,} rows" + "".join(
        f"; {n}" for n in table.notes
    )
    if "error" in found:
        columns = one_line(", ".join(column.label for column in table.columns), _LISTED_CHARS)
        raise InvalidRequestError(f"{one_line(found['error'], 300)}. {about}. The table `result` has: {columns}")

    def reply(chars: int) -> str:
        rows, room = [], chars
        for row in found["rows"]:
            if room <= 0:
                break
            rows.append(line if len(line := _row(row)) <= room else f"{line[:room]}…")
            room -= len(line)
        is_cut = found["more"] or room < 0 or len(rows) < len(found["rows"])
        rest = ["[more follows: aggregate, select less, or page with LIMIT and OFFSET]"] if is_cut else []
        return "\n".join(
            [f"[history query: {len(rows):,} rows. {about}]", _row(found["columns"])[:_LISTED_CHARS], *rows, *rest]
        )

    return within(tokens, count, reply, tokens * 5)


def _only(part_refs: list[PartRef]) -> PartRef:
    texts = [each for each in part_refs if each.part.kind != "media"]
    candidates = [each for each in texts if each.part.kind == "result"] or texts
    if len(candidates) != 1:
        names = f"; name one of {one_line(', '.join(each.ref for each in candidates), 200)}" if candidates else ""
        raise InvalidRequestError(f"ref must name exactly one text{names}")
    return candidates[0]


def _run(tables: dict[str, Table], sql: str, chars: int) -> Json:
    columns = {name: [_for_sqlite(column) for column in table.columns] for name, table in tables.items()}
    job = json.dumps(jsonio.encodable({"tables": columns, "sql": sql, "chars": chars, "memory": MEMORY_BYTES}))
    # The process ends itself a moment later, in case this one is gone by then.
    command = [sys.executable, "-I", "-S", str(_PROCESS), str(SECONDS + 1)]
    try:
        done = subprocess.run(command, input=job.encode(), capture_output=True, timeout=SECONDS, check=True)
    except subprocess.TimeoutExpired:
        return {"error": f"the query took more than {SECONDS} seconds"}
    except (OSError, subprocess.CalledProcessError) as error:
        return {"error": f"the process that runs queries failed: {error}"}
    found: Json = json.loads(done.stdout)
    return found


def _for_sqlite(column: Column) -> list[Any]:
    if any(type(value) is int and abs(value) >= 2**63 for value in column.values):  # SQLite would round these.
        return [column.name, "TEXT", [None if value is None else str(value) for value in column.values]]
    return [column.name, _AFFINITIES.get(column.type, ""), list(column.values)]


def _row(cells: list[Any]) -> str:
    return " | ".join(map(_cell, cells))


def _cell(value: Any) -> str:
    """Text that could be taken for several cells, several rows or a missing value is quoted."""
    if isinstance(value, str):
        is_plain = value not in ("", "NULL") and value.isprintable() and "|" not in value
        return value if is_plain else jsonio.to_text(value)
    return "NULL" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
