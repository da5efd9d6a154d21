"""The file that moves conversations between stores: each one's readable history, and its whole log.

docs/storage.md describes the format. A released version must stay readable: add a new one.
"""

import base64
import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import zstandard

from backscroll.core.text import one_line
from backscroll.errors import BackscrollError, InvalidRequestError, NotFoundError, StoreError
from backscroll.jsonio import Json
from backscroll.log.names import check_id
from backscroll.reports.listing import open_branch
from backscroll.store import profile
from backscroll.store.base import Belonging, Database, DeletedError, Listing, Record
from backscroll.store.compression import compress, decompress
from backscroll.store.sqlite import MEMORY, SqliteStore
from backscroll.store.transfer import Blob, Rows, add_rows, rows_of
from backscroll.upkeep.verify import naming_damage, verify

# Version 2 added the owner, and version 3 the profile and erased entries, which an older reader would bring back.
FORMAT, VERSION = "backscroll-conversation", 3
MAX_LOG_BYTES = 2**31
_LAST_TIME = 2**34
_MALFORMED = (BackscrollError, zstandard.ZstdError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
_RECORD_TYPES, _BLOB_TYPES = [int, str, int, str, str, float], [str, int, str]
_PROFILE_TYPES, _PROFILE_STATES = [str, int, str, float, str], ("kept", "replaced", "withheld")


def export_all(
    store: Database, names: Sequence[str] | None, *, owner: str | None = None, history_only: bool = False
) -> list[Json]:
    """The named conversations, or all of an owner's, or all that are kept."""
    if names:
        listings = [store.get(name) for name in dict.fromkeys(names)]
    elif owner is not None:
        if not (listings := store.owned_by(owner)):
            raise NotFoundError(f"the owner {one_line(owner, 80)!r} has no conversations in {store.location}")
    else:
        listings = [listing for listing in store.conversations() if not listing.temporary]
    documents = []
    for listing in listings:
        try:
            documents.append(_history(store, listing.name) if history_only else _export(store, listing))
        except (DeletedError, NotFoundError):
            if names:
                raise
    return documents


def write_file(path: Path, value: Any, limit: int) -> int:
    """Private, whole or absent, and never over another file, which might be the store or the only other copy."""
    data = json.dumps(value, ensure_ascii=False, indent=2).encode("utf-8", "backslashreplace") + b"\n"
    if len(data) > limit:
        raise InvalidRequestError(
            f"import reads at most {limit:,} bytes, and this is {len(data):,}: export fewer at once"
        )
    created = False
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            created = True
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        if created:
            path.unlink()
        raise InvalidRequestError(f"cannot write {path}: {error.strerror}") from None
    return len(data)


def _history(store: Database, name: str) -> Json:
    with naming_damage(store, name):
        return {"id": name, "history": open_branch(store, name).history()}


def _export(store: Database, listing: Listing) -> Json:
    rows = rows_of(store, listing)
    # Read from the copy, so that the history and the log agree although an agent is still writing.
    with closing(_in_memory(rows)) as copy:
        if problems := verify(copy, copy.conversations()):
            raise StoreError(
                f"conversation {rows.name!r} is damaged, so it could not be imported: {problems[0].problem}"
            )
        readable = _history(copy, rows.name)
    log = {
        "created": rows.created,
        "updated": rows.updated,
        "records": [[*r[:3], r.digest.hex(), _to_text(r.body), r.time] for r in rows.records],
        "blobs": [[blob.digest.hex(), blob.seq, _to_text(decompress(blob.data))] for blob in rows.blobs],
    }
    if any(rows.belonging):
        log |= {"owner": rows.belonging.owner, "parent": rows.belonging.parent, "owner_pins": rows.owner_pins}
        log["profile"] = [[row.topic, row.entry, row.quote, row.time, row.state] for row in rows.profile_rows]
    if len(data := json.dumps(log, separators=(",", ":")).encode()) > MAX_LOG_BYTES:
        raise InvalidRequestError(f"the log of {rows.name!r} is over the limit of {MAX_LOG_BYTES:,} bytes")
    document = {"format": FORMAT, "version": VERSION, **readable}
    document["log"] = base64.b64encode(compress(data)).decode()
    return document | {"sha256": _checksum(document)}


def read_export(value: Any, where: str) -> list[Rows]:
    """The conversations in a parsed file, each checked as `backscroll verify` would. No store is touched."""
    found = [_read(document, where) for document in (value if isinstance(value, list) else [value])]
    names: set[str] = set()
    for rows in found:
        if rows.name in names:
            raise InvalidRequestError(f"{where} holds the conversation {rows.name!r} twice")
        names.add(rows.name)
    return found


def renamed(conversations: Sequence[Rows], name: str) -> list[Rows]:
    if len(conversations) != 1:
        raise InvalidRequestError(f"--as names one conversation, but the file holds {len(conversations)}")
    return [conversations[0]._replace(name=name)]


def _read(document: Any, where: str) -> Rows:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InvalidRequestError(
            f"{where} is not a whole export: write one with `backscroll export ID --output FILE`, without --history"
        )
    if type(version := document.get("version")) is int and version > VERSION:
        raise InvalidRequestError(
            f"{where} has version {version}, and this Backscroll reads up to {VERSION}: upgrade it"
        )
    damaged = f"{where} is damaged, so nothing was imported: conversation {one_line(str(document.get('id')), 80)!r}"
    if document.get("sha256") != _checksum(document):
        raise InvalidRequestError(f"{damaged} does not match its checksum")
    try:
        rows = _rows(document)
        with closing(_in_memory(rows)) as copy:
            problems = verify(copy, copy.conversations())
    except _MALFORMED as error:
        raise InvalidRequestError(f"{damaged} has a malformed log ({one_line(str(error), 200)})") from error
    if problems:
        raise InvalidRequestError(f"{damaged}: {problems[0].problem}")
    return rows


def _rows(document: Json) -> Rows:
    packed = base64.b64decode(document["log"], validate=True)
    if not 0 < zstandard.frame_content_size(packed) <= MAX_LOG_BYTES:
        raise ValueError(f"it must state its size, of at most {MAX_LOG_BYTES:,} bytes")
    log = json.loads(decompress(packed))
    _typed([document["id"], log["created"], log["updated"]], [str, float, float])
    records = [
        Record(seq, kind, anchor, bytes.fromhex(digest), _to_bytes(body), time)
        for seq, kind, anchor, digest, body, time in (_typed(row, _RECORD_TYPES) for row in log["records"])
    ]
    blobs = [
        Blob(bytes.fromhex(digest), seq, compress(_to_bytes(data)))
        for digest, seq, data in (_typed(row, _BLOB_TYPES) for row in log["blobs"])
    ]
    places = [record.seq for record in records] + [blob.seq for blob in blobs]
    if not records or min(places) < 1 or max(places) > len(records):
        raise ValueError("records are missing")
    belonging, pins = Belonging(log.get("owner"), log.get("parent")), log.get("owner_pins", [])
    for name in belonging:
        if name is not None:
            check_id(name)
    _typed(pins, [str] * len(pins))
    listed = (_typed(row, _PROFILE_TYPES) for row in log.get("profile", []))
    said = [profile.Row(topic, document["id"], *rest) for topic, *rest in listed]
    if any(row.state not in _PROFILE_STATES or not belonging.owner for row in said):
        raise ValueError("its profile has no owner, or a line in an unknown state")
    return Rows(document["id"], log["created"], log["updated"], records, blobs, belonging, pins, said)


def _typed(row: list[Any], types: Sequence[type]) -> list[Any]:
    if list(map(type, row)) != types:
        raise ValueError("a value has the wrong type")
    if not all(0 <= each < _LAST_TIME for each in row if type(each) is float):
        raise ValueError("a time is out of range")
    return row


def _in_memory(rows: Rows) -> Database:
    add_rows(copy := SqliteStore(MEMORY), [rows])
    return copy


def _checksum(document: Json) -> str:
    """Of the values and not of the file, so that the file may be laid out or encoded anew."""
    values = [document.get(key) for key in ("version", "id", "history", "log")]
    return hashlib.sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
