"""What is known of a log without reading its blobs, and a stored copy of that.

A web service opens a conversation anew for each request. With a snapshot it reads only the records that came since,
so opening costs about the same however long the history is. A snapshot is only a cache: one that is missing or that
another version wrote is passed over.
"""

import dataclasses
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from backscroll import jsonio
from backscroll.log.records import from_list, to_list
from backscroll.log.tree import Tree
from backscroll.store.base import Record
from backscroll.tokens.calibration import Calibration
from backscroll.tokens.limits import Learned


@dataclass(eq=False, repr=False)
class Outline:
    """The sum of a log's records."""

    seq: int = 0
    tree: Tree = field(default_factory=Tree)
    step_count: int = 0
    head: int = 0  # The tip of the last request, or the entry that was last added.
    is_held: bool = False  # Entries were added one by one, so the log and not the caller holds the history.
    last_erasure: int = 0  # Its record. What was decided before it must be written again.
    learned: defaultdict[str, Learned] = field(default_factory=lambda: defaultdict(Learned))  # By model.
    aliases: dict[tuple[int, bytes], int] = field(default_factory=dict)
    mirrors: set[tuple[str, bool]] = field(default_factory=set)  # Folders of step files, and whether each is local.
    summary_records: list[Record] = field(default_factory=list)
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    hidden_records: list[Record] = field(default_factory=list)


# Adding a field to the outline changes this, and so makes older snapshots count as missing.
_VERSION = [2, sys.byteorder, *(each.name for each in (*dataclasses.fields(Outline), *dataclasses.fields(Learned)))]


def encode(outline: Outline) -> bytes:
    shape, columns = outline.tree.packed()
    values = [
        _VERSION,
        shape,
        [outline.seq, outline.step_count, outline.head, outline.is_held, outline.last_erasure],
        {model: each.to_json() for model, each in outline.learned.items()},
        [[length, key.hex(), tip] for (length, key), tip in outline.aliases.items()],
        sorted(outline.mirrors),
        _encoded(outline.summary_records),
        {model: to_list(each) for model, each in outline.calibrations.items()},
        _encoded(outline.hidden_records),
    ]
    return jsonio.dumps(values) + b"\n" + columns


def decode(data: bytes | None) -> Outline | None:
    if data is None:
        return None
    end = data.index(b"\n")
    version, *values = jsonio.loads(data[:end])
    if version != _VERSION:
        return None
    shape, (seq, step_count, head, is_held, erasure), learned, aliases, mirrors, summaries, calibrations, hidden = (
        values
    )
    return Outline(
        seq,
        Tree.unpacked(shape, memoryview(data)[end + 1 :]),
        step_count,
        head,
        is_held,
        erasure,
        defaultdict(Learned, {model: Learned.from_json(each) for model, each in learned.items()}),
        {(length, bytes.fromhex(key)): tip for length, key, tip in aliases},
        {(folder, is_local) for folder, is_local in mirrors},
        _decoded(summaries),
        {model: from_list(Calibration, each) for model, each in calibrations.items()},
        _decoded(hidden),
    )


def _encoded(records: list[Record]) -> list[list[Any]]:
    return [[*each[:3], each.digest.hex(), each.body.hex(), each.time] for each in records]


def _decoded(rows: list[list[Any]]) -> list[Record]:
    return [
        Record(seq, kind, anchor, bytes.fromhex(digest), bytes.fromhex(body), time)
        for seq, kind, anchor, digest, body, time in rows
    ]
