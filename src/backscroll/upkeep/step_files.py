"""Finds the step files that a conversation wrote. Their folder may hold other people's files too."""

import contextlib
import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from backscroll import jsonio
from backscroll.core.entries import REF
from backscroll.disk import PARTIAL_PREFIX
from backscroll.errors import StoreError
from backscroll.store.base import OWNED, Database, Listing

_STEP_FILE = re.compile(r"step_(\d{3,})_[A-Za-z0-9_-]+\.json")


class Mirrored(NamedTuple):
    files: dict[Path, int]  # With their sizes.
    folders: list[Path]
    elsewhere: list[str]  # Folders that the caller's own function wrote to, which only the caller can reach.


def mirrored(store: Database, listing: Listing, entries: Collection[int] | None = None) -> Mirrored:
    """All of a conversation's, or those that hold any of these entries."""
    # Not read through the log, so that a damaged conversation can still be removed.
    with store.reading() as sql:
        query = f"SELECT body FROM backscroll_records WHERE {OWNED} AND kind = 'mirror' ORDER BY seq"
        bodies = sql.execute(query, (listing.secret,)).fetchall()
    found = Mirrored({}, [], [])
    for (body,) in bodies:
        with contextlib.suppress(ValueError, TypeError):
            folder, is_local = jsonio.loads(body)
            if not is_local:
                found.elsewhere.append(str(folder))
            elif files := _written(Path(folder), listing.name, entries):
                found.files.update(files)
                found.folders.append(Path(folder))
    return found


def delete_files(found: Mirrored) -> None:
    try:
        for path in found.files:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(f"cannot delete {error.filename}: {error.strerror}") from error
    for folder in found.folders:
        with contextlib.suppress(OSError):  # It holds something else.
            folder.rmdir()


def _written(folder: Path, conversation: str, entries: Collection[int] | None) -> dict[Path, int]:
    """In the order to delete them: a step's JSON file is the proof that its text files are ours, so it goes last."""
    try:
        sizes = {}
        for each in list(os.scandir(folder)):
            with contextlib.suppress(FileNotFoundError):  # A running agent renames its partial files.
                if each.is_file(follow_symlinks=False):
                    sizes[each.name] = each.stat().st_size
        names = []
        for name in sizes:
            if _STEP_FILE.fullmatch(name) and _is_step_of(folder / name, conversation, entries):
                stem = name.removesuffix(".json")
                names += [f"{stem}.txt", f"{stem}.input.txt", name]
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise StoreError(f"cannot read the step files in {folder}: {error.strerror}") from error
    partial = [name for name in sizes if name.startswith(PARTIAL_PREFIX)] if names else []
    return {folder / name: sizes[name] for name in (*partial, *names) if name in sizes}


def _is_step_of(path: Path, conversation: str, entries: Collection[int] | None) -> bool:
    try:
        step = json.loads(path.read_bytes())
    except (ValueError, RecursionError, FileNotFoundError):
        return False
    if not (isinstance(step, dict) and step.get("conversation_id") == conversation and "refs" in step):
        return False
    return entries is None or any(int(number) in entries for number, _ in REF.findall(str(step["refs"])))
