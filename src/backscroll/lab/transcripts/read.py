"""Tells what kind of record a file is, by its content and never by its name."""

import itertools
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from backscroll.core.text import one_line
from backscroll.engine import client_tools
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.lab.textfile import name_of, read_values
from backscroll.lab.transcripts import langchain, messages, spans
from backscroll.lab.transcripts.logs import log_readers
from backscroll.lab.transcripts.transcript import Transcript
from backscroll.log.branch import request_of
from backscroll.reports.account import Statistics
from backscroll.reports.listing import open_branch
from backscroll.store.base import Database
from backscroll.wire import DEFAULT, WIRES
from backscroll.wire.tools import without_tools

# LangGraph's states and checkpoints, and logs of requests, hold the history one level down.
_WRAPPER_KEYS = ("values", "checkpoint", "channel_values", "body", "request")
_SQLITE = b"SQLite format 3"
_NO_CALLS = "it holds no reply from the model, so there is no call to replay"


def read_file(path: Path) -> list[Transcript]:
    """Most files hold one run. A file with a request body on each line may hold several."""
    _check_is_text(path)
    values, notes = read_values(path)
    read = _named(path, values)
    if not (found := [each for each in read if each.calls]):
        raise InvalidRequestError(f"{path}: {'; '.join([_NO_CALLS, *read[0].notes, *notes])}. {_kinds_read()}")
    for transcript in found:
        if unknown := transcript.unread_calls():
            problem = f"its tool calls are in a form that is not understood ({unknown}), so any figures would be wrong"
            raise InvalidRequestError(f"{path}: {problem}. {_kinds_read()}")
    found[-1].notes += notes
    return found


def read_as_request(path: Path) -> tuple[Json, list[str]]:
    """The request that a file holds, or one with the whole history of the run that it records, and any notes."""
    _check_is_text(path)
    values, notes = read_values(path)
    if len(values) == 1 and not notes and (request := _plain_request(values[0])):
        return request, []
    first, *others = _named(path, values)
    if others:
        raise InvalidRequestError(f"{name_of(path)} holds {len(others) + 1} runs, and only one can be fitted")
    return first.fields | {first.wire.key: first.items}, first.notes + notes


def _plain_request(value: Any) -> Json | None:
    """A request body or a list of its items needs no reader, and must not lose what replay would leave out."""
    rows = [row for row in (value if isinstance(value, list) else [value]) if isinstance(row, dict)]
    if any(reader.recognises(rows) for reader in log_readers()) or langchain.recognises(rows):
        return None
    if isinstance(value, list):
        return messages.request_from(value, {}) if value and all(map(messages.is_item, value)) else None
    is_body = isinstance(value, dict) and any(wire.holds(value) for wire in WIRES.values())
    listed = value.get(DEFAULT.key) if is_body else None
    is_state = isinstance(listed, list) and langchain.recognises([row for row in listed if isinstance(row, dict)])
    return value if is_body and not is_state else None


def _named(path: Path, values: list[Any]) -> list[Transcript]:
    """The runs in a file's values. An error names the file."""
    try:
        return _transcripts(str(path), values)
    except RecursionError:
        raise InvalidRequestError(f"{name_of(path)} is nested too deeply") from None
    except InvalidRequestError as error:
        raise InvalidRequestError(f"{name_of(path)}: {error}. {_kinds_read()}") from None


def _kinds_read() -> str:
    kinds = ["request body", "message list", *(reader.KIND for reader in log_readers()), "LangGraph state", spans.KIND]
    return f"The kinds of file that can be read are: {', '.join(kinds)}"


def read_stored(store: Database, name: str) -> Transcript:
    """Its calls are the steps of the latest branch that would have been taken without Backscroll, with their usage."""
    branch = open_branch(store, name)
    if (step := branch.log.step_at(branch.tip)) is None:
        raise InvalidRequestError(f"{name}: {_NO_CALLS}")
    request, statistics = request_of(branch.log, step), Statistics(detailed=True).refresh(store, store.get(name))
    wire, fields = request.wire, request.fields
    if step.own_tools and not statistics.timeline.steps[0].step.own_tools:  # They joined later, as they will again.
        fields = without_tools(wire, fields, set(wire.tool_names(fields)) - client_tools(request))
    transcript = Transcript.of(name, "stored conversation", fields | {wire.key: branch.history()}, step.wire)
    lengths = {number: at for at, number in enumerate(branch.log.tree.path(branch.tip), len(request.leading) + 1)}
    steps = [(each.step.tip, charge.whole) for each, charge in statistics.charged(1, statistics.timeline.count)]
    transcript.recorded = [(lengths[tip], whole) for tip, whole in steps if whole and tip in lengths]
    if others := sum(bool(whole) and tip not in lengths for tip, whole in steps):
        transcript.notes.append(f"{others:,} steps on other branches, as after an edit or a rewind, were left out")
    if not transcript.calls:
        raise InvalidRequestError(f"{name}: {_NO_CALLS}")
    return transcript


def _check_is_text(path: Path) -> None:
    """A stored conversation's id, or its store, is easily given where a file belongs."""
    if str(path) != "-" and not os.path.exists(path):
        raise InvalidRequestError(f"there is no file {path}; for a stored conversation, give --id")
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_SQLITE)) == _SQLITE:
                    raise InvalidRequestError(f"{path} is a database; for a stored conversation, give --from and --id")


def _transcripts(name: str, values: list[Any]) -> list[Transcript]:
    listed = [row for value in values for row in (value if isinstance(value, list) else [value])]
    rows = [row for row in listed if isinstance(row, dict)]
    if spans.recognises(rows):
        return spans.transcripts(name, rows)
    for reader in log_readers():
        if reader.recognises(rows):
            transcript = Transcript.of(name, reader.KIND, reader.request_from(rows), getattr(reader, "WIRE", "chat"))
            return [_noting(reader.unread(rows), transcript)]
    if langchain.recognises(rows) or any("role" in row for row in rows):
        return [_from_list(name, listed, {})]
    bodies = _longest([found for row in rows if (found := _body_in(row))])
    if not bodies:
        keys = f" (its keys: {one_line(', '.join(rows[0]), 100)})" if rows else ""
        raise InvalidRequestError(f"found no messages{keys}")
    names = [name] if len(bodies) == 1 else [f"{name}#{number}" for number in range(1, len(bodies) + 1)]
    return [_from_body(each, *body) for each, body in zip(names, bodies, strict=True)]


def _body_in(row: Json) -> tuple[Json, str] | None:
    """The object that holds a history, and the history's key."""
    for key in (*(wire.key for wire in WIRES.values()), "history"):
        if isinstance(row.get(key), list) and row[key]:
            return row, key
    inner = (_body_in(row[key]) for key in _WRAPPER_KEYS if isinstance(row.get(key), dict))
    return next(filter(None, inner), None)


def _longest(bodies: list[tuple[Json, str]]) -> list[tuple[Json, str]]:
    """A log of requests, or of states, holds each run many times over as it grew."""
    kept, starts = list[tuple[Json, str]](), set[int]()
    for body, key in sorted(bodies, key=lambda found: -len(found[0][found[1]])):
        # By identity, since cache markers move from one request to the next.
        wire = next((each for each in WIRES.values() if each.key == key), DEFAULT)
        digests = (wire.identity(wire.unmark(item)[0]) if isinstance(item, dict) else b"" for item in body[key])
        chain = list(itertools.accumulate(digests, lambda before, digest: hash((before, digest)), initial=0))
        if chain[-1] not in starts:
            kept.append((body, key))
            starts.update(chain)
    return kept


def _from_body(name: str, body: Json, key: str) -> Transcript:
    if key == "history":  # As `backscroll export` writes it.
        return _from_list(name, body[key], {})
    if langchain.recognises([row for row in body[key] if isinstance(row, dict)]):
        return _from_list(name, body[key], {"model": body["model"]} if "model" in body else {})
    return Transcript.of(name, "request body", body)


def _from_list(name: str, rows: list[Any], fields: Json) -> Transcript:
    is_state = langchain.recognises([row for row in rows if isinstance(row, dict)])
    wanted: Callable[[Json], bool] = langchain.is_message if is_state else messages.is_item
    items, skipped = list[Json](), list[Any]()
    for row in rows:
        (items if isinstance(row, dict) and wanted(row) else skipped).append(row)
    if is_state:
        return _noting(skipped, Transcript.of(name, "LangGraph state", langchain.request_from(items, fields), "chat"))
    return _noting(skipped, Transcript.of(name, "message list", messages.request_from(items, fields)))


def _noting(skipped: list[Any], transcript: Transcript) -> Transcript:
    kinds = Counter(repr(str(row.get("type", ""))[:30]) if isinstance(row, dict) else "no object" for row in skipped)
    if kinds:
        counts = ", ".join(f"{kind} ({count:,})" for kind, count in kinds.most_common(5))
        transcript.notes.append(f"rows of unknown types were left out: {counts}")
    return transcript
