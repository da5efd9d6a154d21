"""Where conversations are kept: append-only records and content-addressed, compressed blobs."""

import os
import re
from pathlib import Path

from backscroll.errors import SettingsError
from backscroll.store.base import Database
from backscroll.store.sqlite import SqliteStore


def default_path() -> Path:
    import platformdirs

    return platformdirs.user_data_path("backscroll", appauthor=False) / "backscroll.db"


def open_store(location: str | os.PathLike[str] | None, *, create: bool = True, temporary: bool = False) -> Database:
    """With `temporary`, the conversations that are started through this handle are marked as temporary."""
    store = _open(os.fspath(location) if location is not None else str(default_path()), create)
    store.temporary = temporary
    return store


def _open(name: str, create: bool) -> Database:
    if name.startswith(("postgresql:", "postgres:")):
        try:
            from backscroll.store.postgres import PostgresStore
        except ImportError as error:
            raise SettingsError(f"store: PostgreSQL needs Backscroll's extra 'postgres' ({error})") from error
        return PostgresStore(name, create=create)
    # Anything meant for a server may hold a password, so it is neither shown nor made into a file's name.
    if "://" in name or re.search(r"(^|\s)(host|dbname|user|password)\s*=", name):
        scheme = re.match(r"[\w+.-]+://", name)
        what = scheme[0] if scheme else "that form"
        raise SettingsError(f"store: {what} is not supported; give the path of a file or a postgresql:// URL")
    return SqliteStore(name, create=create)
