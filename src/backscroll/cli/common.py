"""Options and output that the commands share."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Annotated, Any

import typer

from backscroll.reports.listing import checked_owner
from backscroll.settings.model import load_settings
from backscroll.store import open_store
from backscroll.store.base import Database

StoreOption = Annotated[
    str | None, typer.Option("--store", help="A SQLite file or a postgresql:// URL. Default: from the settings.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WindowOption = Annotated[int | None, typer.Option("--window", help="The model's window, in tokens.")]
PolicyOption = Annotated[str | None, typer.Option("--policy", help="A preset's name.")]
OwnerOption = Annotated[
    str | None, typer.Option("--owner", help="Only this owner's conversations.", callback=checked_owner)
]
IdArgument = Annotated[str, typer.Argument(metavar="ID", help="A conversation's id.")]

_MOST_NAMED = 5
# Control characters could drive the terminal, and direction marks could reorder what it shows.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def existing_store(location: str | None) -> AbstractContextManager[Database]:
    return closing(open_store(load_settings({"store": location})[0].store, create=False))


def command_line(store: str | None, *words: str) -> str:
    """A command for the user to run next, with this very program, which need not be on the PATH."""
    started, on_path = sys.argv[0], shutil.which("backscroll")
    is_on_path = on_path and os.path.realpath(on_path) == os.path.realpath(started)
    program = ["backscroll" if is_on_path else started]
    if Path(started).stem != "backscroll":
        program = [sys.executable, "-m", "backscroll"]
    if store and store.startswith(("postgresql:", "postgres:")):
        store = "URL"  # It may hold a password.
    return shlex.join([*program, *words, *(["--store", store] if store else [])])


def ui_command(store: str | None, names: Iterable[str]) -> str:
    """The command that opens these conversations in the dashboard. For many, the overview lists the latest first."""
    named = sorted(name for name in names if not name.startswith("-"))
    return command_line(store, "ui", *(named if len(named) <= _MOST_NAMED else ()))


def safe(text: object) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def say(text: object = "", *, error: bool = False) -> None:
    print(safe(text), file=sys.stderr if error else sys.stdout, flush=True)


def say_json(value: Any) -> None:
    text = json.dumps(value, ensure_ascii="utf" not in (sys.stdout.encoding or "").lower(), indent=2)
    print(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text), flush=True)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A row is one line however narrow the terminal, so that an id can be copied and a pipe can grep."""
    from rich.cells import cell_len

    table = [list(map(_cell, row)) for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    padded = ((cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)) for row in table)
    say("\n".join("  ".join(row).rstrip() for row in padded))


def _cell(value: object) -> str:
    if type(value) is int:
        return f"{value:,}"
    return "" if value is None else safe(re.sub(r"\r\n?|[\n\t]", " ", str(value)))
