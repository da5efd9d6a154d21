"""Runs one read-only query in a process of its own, where a limit on memory or time cannot harm the agent.

It is run as a script with only the standard library, so it starts quickly. It reads a job from standard input and
writes the answer to standard output, both as JSON. Its argument is how many seconds it may live.
"""

import faulthandler
import json
import re
import sqlite3
import sys
from typing import Any

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
# Strings are matched so that they are passed over, and so is a "value" that something is compared with.
_QUOTED = re.compile(r"""'(?:[^']|'')*'|(?:=|<>|LIKE)\s*"[^"]*"|IN\s*\("[^)]*\)|"((?:[^"]|"")*)\"""", re.IGNORECASE)


def answer(job: dict[str, Any]) -> dict[str, Any]:
    database = sqlite3.connect(":memory:")
    database.execute(f"PRAGMA hard_heap_limit = {job['memory']}")
    database.execute("PRAGMA temp_store = MEMORY")  # A large sort must not spill into a file.
    for table, columns in job["tables"].items():
        names = ", ".join(f"{_quoted(name)} {affinity}" for name, affinity, _ in columns)
        database.execute(f"CREATE TABLE {table} ({names})")
        rows = zip(*(values for _, _, values in columns), strict=True)
        database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
    database.commit()
    # These declare their tables at first use, which the authorizer would take for a write.
    database.execute("SELECT * FROM json_each('[]'), json_tree('[]')")
    database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY)
    _refuse_unknown_names(database, job["sql"])
    cursor = database.execute(job["sql"])
    found: list[list[Any]] = []
    room = job["chars"]
    for row in cursor:
        if room < 0:
            return {"columns": [each[0] for each in cursor.description], "rows": found, "more": True}
        found.append([_cell(value, job["chars"]) for value in row])
        room -= len(str(found[-1]))
    return {"columns": [each[0] for each in cursor.description or ()], "rows": found, "more": False}


def _refuse_unknown_names(database: sqlite3.Connection, sql: str) -> None:
    """SQLite takes a misspelt "column" for a string, which would sum to 0 in silence. In backticks it is an error."""
    quoted = _QUOTED.sub(_in_backticks, sql)
    database.execute(quoted if sql.lstrip()[:7].lower() == "explain" else f"EXPLAIN {quoted}")


def _in_backticks(found: re.Match[str]) -> str:
    return found[0] if found[1] is None else "`" + found[1].replace('""', '"').replace("`", "``") + "`"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _cell(value: Any, chars: int) -> Any:
    text = value.hex() if isinstance(value, bytes) else value
    return text[:chars] + "…" if isinstance(text, str) and len(text) > chars else text


if __name__ == "__main__":
    # This watchdog needs no lock of the interpreter's, and works on every platform.
    faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
    try:
        outcome = answer(json.load(sys.stdin.buffer))
    except MemoryError:
        outcome = {"error": "the query needs too much memory"}
    except (sqlite3.Error, ValueError) as error:
        is_refused = "not authorized" in str(error) or "authorization denied" in str(error)
        outcome = {"error": "only SELECT is allowed" if is_refused else str(error)}
    json.dump(outcome, sys.stdout)
