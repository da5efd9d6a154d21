"""The stored form of a view.

Its keys are spelled out here, and each named tuple is stored as a list in the order of its fields. A reader ignores
keys and trailing values that it does not know, so a new field needs a default and goes last.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from backscroll.core.view import (
    Candidate,
    Edit,
    Loading,
    Note,
    Offer,
    Quote,
    Said,
    Section,
    Source,
    Story,
    View,
)
from backscroll.jsonio import Json

Reader = Callable[[Any], Any]


def _row(kind: Any, **readers: Reader) -> Reader:
    """Reads a named tuple. `readers` are for those of its fields that are not plain values."""
    nested = [(kind._fields.index(name), read) for name, read in readers.items()]

    def read_row(stored: Sequence[Any]) -> Any:
        values = list(stored[: len(kind._fields)])
        for at, read in nested:
            values[at : at + 1] = map(read, values[at : at + 1])
        return kind(*values)

    return read_row


def _rows(kind: Any, **readers: Reader) -> Reader:
    read = _row(kind, **readers)
    return lambda stored: tuple(map(read, stored))


def _pairs(stored: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(tuple, stored))


def _front(stored: Sequence[Any]) -> tuple[Section, ...]:
    """Earlier releases stored the record under another name."""
    return tuple(each._replace(kind="record") if each.kind == "digest" else each for each in _rows(Section)(stored))


# For each stored key, the attribute that it holds and how that is read. Earlier releases stored other candidates under
# "story" and "files". Those are ignored, and the next compaction reads the history again.
KEYS: dict[str, tuple[str, Reader]] = {
    "folded": ("folded", int),
    "front": ("front", _front),
    "standing": ("standing", tuple),
    "quoted": ("quoted", tuple),
    "mentioned": ("mentioned", tuple),
    "sources": (
        "story",
        _row(Story, sources=_rows(Source, candidates=_rows(Candidate)), calls=_pairs, fetched=tuple, names=_pairs),
    ),
    "said": ("said", _row(Said, quotes=_rows(Quote), left_out=tuple)),
    "tools": ("tools", _row(Offer, always=tuple, names=tuple, loadings=_rows(Loading, names=tuple))),
    "thinking_stale": ("thinking_stale", int),
    "thinking_carried": ("thinking_carried", int),
    "thinking_unbound": ("thinking_unbound", bool),
    "recall": ("recall", str),
    "board": ("pinned", int),
    "requests_met": ("requests_met", int),
    "compactions": ("compactions", int),
    "settled": ("settled", int),
}


def encode_view(view: View, base: View, base_seq: int) -> Json:
    """A compaction is stored whole. What is added between compactions is stored as a difference."""
    if view.compactions != base.compactions:
        base, base_seq = View(), 0
    values = ((key, getattr(view, name), getattr(base, name)) for key, (name, _) in KEYS.items())
    changes = {key: _plain(value) for key, value, before in values if value is not before and value != before}
    changes["edits"] = [[*key, *edit] for key, edit in view.edits.items() if base.edits.get(key) != edit]
    changes["notes"] = _plain(view.notes[len(base.notes) :])
    return {"base": base_seq, "changes": changes}


def decode_view(changes: Json, base: View) -> View:
    known = ((name, read, changes[key]) for key, (name, read) in KEYS.items() if key in changes)
    values: Json = {name: None if stored is None else read(stored) for name, read, stored in known}
    edits = {(number, at): _row(Edit)(edit) for number, at, *edit in changes["edits"]}
    notes = _rows(Note, recalled=tuple)(changes["notes"])
    return replace(base, **values, edits={**base.edits, **edits}, notes=(*base.notes, *notes))


def _plain(value: Any) -> Any:
    return [_plain(each) if isinstance(each, tuple) else each for each in value] if isinstance(value, tuple) else value
