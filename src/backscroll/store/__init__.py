"""Where conversations are kept: append-only records and content-addressed, compressed blobs."""

import os
from pathlib import Path

from backscroll.errors import SettingsError
from backscroll.store.base import Store
from backscroll.store.sqlite import SqliteStore


def default_path() -> Path:
    import platformdirs

    return platformdirs.user_data_path("backscroll", appauthor=False) / "backscroll.db"


def open_store(location: str | os.PathLike[str] | None, *, create: bool = True) -> Store:
    name = os.fspath(location) if location is not None else str(default_path())
    if "://" in name:
        raise SettingsError(f"store: {name.partition('://')[0]}:// is not supported; give the path of a file")
    return SqliteStore(name, create=create)
