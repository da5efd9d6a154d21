"""What the storage tests share."""

import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import typer

from backscroll import Conversation
from backscroll.cli.main import app
from backscroll.errors import BackscrollError
from backscroll.store import open_store
from backscroll.store.base import Record
from backscroll.store.compression import decompress
from kit.histories import Agent

_COMMAND = typer.main.get_command(app)


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def cli(*arguments, code=0, terminal=False):
    """The command in this process, which is much quicker than starting one. A `code` of None allows any."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch.object(out, "isatty", return_value=terminal),
    ):
        try:
            _COMMAND([str(each) for each in arguments])
        except SystemExit as leaving:
            status = leaving.code
        except BackscrollError as error:
            status = 1
            print(error, file=err)
    assert code in (status, None), out.getvalue() + err.getvalue()
    return Ran(status, out.getvalue(), err.getvalue())


def python(*arguments, env=None, **how):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | (env or {})
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, text=True, **how)


def opened(location):
    return contextlib.closing(open_store(location))


def names(location):
    with opened(location) as store:
        return sorted(listing.name for listing in store.conversations())


def query(location, text, *values):
    with opened(location) as store, store.writing() as sql:
        cursor = sql.execute(text, values)
        return cursor.fetchall() if cursor.description else None


def age(location, name, days):
    query(location, "UPDATE backscroll_conversations SET updated = updated - ? WHERE name = ?", days * 86_400.0, name)


def record(seq, body=b"{}", digest=b"", kind="event"):
    return Record(seq, kind, 0, digest, body, 1.5)


def run(location, name, rounds=1, result=None, **options):
    """A finished run in a small window, which compacts after a few rounds."""
    with Conversation(name, store=location, window=5_000, **options) as chat:
        agent = Agent(chat, window=5_000).work(rounds, result)
        agent.send()
    return agent


def everything_in(location):
    """All that a store holds: each value of each table, each blob unpacked, and on SQLite the bytes of its files."""
    with opened(location) as store, store.reading() as sql:
        listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE '%VIRTUAL%'"
        if not location.endswith(".db"):
            listing = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()"
        tables = [name for (name,) in sql.execute(listing).fetchall()]
        values = [value for name in tables for row in sql.execute(f"SELECT * FROM {name}").fetchall() for value in row]
        found = [value if isinstance(value, bytes) else str(value).encode() for value in values]
        for name in ("backscroll_blobs", "backscroll_snapshots"):
            found += [decompress(data) for (data,) in sql.execute(f"SELECT data FROM {name}").fetchall()]
        if location.endswith(".db"):
            # In another process, since closing a file here would drop this one's locks on it.
            found.append(subprocess.check_output(["cat", *Path(location).parent.glob(Path(location).name + "*")]))
    return b"\n".join(found).decode(errors="replace")
