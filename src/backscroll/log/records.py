"""The bodies of records. Those stored as lists take new fields last, with defaults."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

from backscroll.core.view import Board, Edit, Note, Section, Touched, View
from backscroll.jsonio import Json
from backscroll.wire.identity import Marker


class Step(NamedTuple):
    """One request that was sent. With the log, it is enough to render that request again.

    `window`, `budget` and `used` are in the provider's tokens, and the other counts in the counter's.
    """

    seq: int
    tip: int
    time: float
    preamble_blob: bytes
    # The rest is the record's body.
    wire: str
    model: str
    options_blob: str
    preamble: str  # Its identity.
    view: int
    markers: Sequence[Any]
    placed_breakpoints: bool
    altered: bool
    window: int
    budget: int
    used: int
    counted: int
    system: int
    tools: int
    charter: int
    digest: int
    history: int  # The whole branch, as it would have been sent without management.
    trigger: int = 0  # In the provider's tokens.
    thresholds: Sequence[float] = (0.7, 0.9, 0.95)  # The policy's warning, error and critical shares.

    @property
    def marked(self) -> dict[int, list[Marker]]:
        found: dict[int, list[Marker]] = {}
        for number, path, key, value in self.markers:
            found.setdefault(number, []).append(Marker(tuple(path), key, value))
        return found


STEP_COLUMNS = 4


class Report(NamedTuple):
    """The provider's usage for a step, and the calibration that followed."""

    step: int
    model: str
    usage: Sequence[int]  # As wire.usage.Usage. Empty if only an overflow was seen.
    calibration: Sequence[Any]


class SummaryNote(NamedTuple):
    first: int
    model: str
    input_tokens: int
    output_tokens: int


def encode_view(view: View, base: View, base_seq: int) -> Json:
    """A compaction is stored whole. What is added between compactions is stored as a difference."""
    if view.compactions != base.compactions:
        base, base_seq = View(), 0
    changes = {each.name: getattr(view, each.name) for each in fields(View)}
    changes = {name: value for name, value in changes.items() if value != getattr(base, name)}
    changes["edits"] = [[*key, *edit] for key, edit in view.edits.items() if base.edits.get(key) != edit]
    changes["notes"] = view.notes[len(base.notes) :]
    for name in ("notes", "front", "files"):
        if name in changes:
            changes[name] = [list(each) for each in changes[name]]
    return {"base": base_seq, "changes": changes}


def decode_view(changes: Json, base: View) -> View:
    changes["edits"] = {**base.edits, **{(number, at): Edit(*edit) for number, at, *edit in changes["edits"]}}
    changes["notes"] = (*base.notes, *(Note(*each) for each in changes["notes"]))
    for name, kind in (("front", Section), ("files", Touched), ("standing", None), ("quoted", None)):
        if name in changes:
            changes[name] = tuple(kind(*each) if kind else each for each in changes[name])
    return replace(base, **changes)


def encode_board(board: Board) -> Json:
    return {each.name: getattr(board, each.name) for each in fields(Board)}


def decode_board(data: Json) -> Board:
    values: Json = {name: tuple(value) if isinstance(value, list) else value for name, value in data.items()}
    return Board(**values)
