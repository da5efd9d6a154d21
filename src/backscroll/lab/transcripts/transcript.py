"""A recorded run, as the model calls that made it."""

import itertools
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from backscroll.core.entries import Entry
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.lab.facts import facts_in, facts_used, text_of
from backscroll.wire.base import Wire
from backscroll.wire.request import read_request
from backscroll.wire.usage import Usage

_NAMES_A_CALL = re.compile(r"(tool|function)[-_]?(call|request|use|invocation)s?", re.IGNORECASE)


class RecordedCall(NamedTuple):
    history: int  # How many items the request held.
    needs: frozenset[str]  # What the reply's tool calls copied from them.
    replied: int = 0  # How many items the reply had.
    usage: Usage | None = None  # What the provider reported for the whole history, if that was recorded.


@dataclass
class Transcript:
    name: str
    kind: str
    wire: Wire
    fields: Json  # The request without its history.
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)
    # If the source lists its model calls: how many items each one's request held, and its usage.
    recorded: list[tuple[int, Usage | None]] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, kind: str, body: Json, wire: str | None = None) -> "Transcript":
        request = read_request(body, wire)
        if request.wire.held_by_provider(request.fields):
            raise InvalidRequestError("the provider holds this request's history, so there is none to replay")
        _ = request.allowance  # Checked here, where the error can name the file.
        entries = [
            request.wire.parse(_as_sent(request.item(at)), request.where(at)) for at in range(len(request.items))
        ]
        return cls(name, kind, request.wire, request.fields, entries)

    @property
    def model(self) -> str:
        return str(self.fields.get(self.wire.model_key) or "")

    @cached_property
    def items(self) -> list[Json]:
        return [entry.item for entry in self.entries]

    @cached_property
    def calls(self) -> list[RecordedCall]:
        """Those that were recorded, or else one for each turn of the model that answers something."""
        calls, known, history = dict[int, RecordedCall](), set[str](), 0
        for from_model, run in itertools.groupby(self.entries, lambda entry: entry.role == "model"):
            turn = list(run)
            if from_model and history:
                calls[history] = RecordedCall(history, frozenset(facts_used(turn) & known), len(turn))
            history += len(turn)
            known |= facts_in("\n".join(map(text_of, turn)))
        listed = [
            calls.get(at, RecordedCall(at, frozenset()))._replace(usage=usage) for at, usage in self.recorded if at
        ]
        return listed or list(calls.values())

    def unread_calls(self) -> str:
        """The name of a block or field that seems to hold tool calls which the format's parser did not find."""
        for entry in self.entries:
            if entry.role == "model" and not entry.has("call") and not any(part.hosted for part in entry.parts):
                blocks = [block for block in _listed(entry.item.get("content")) if isinstance(block, dict)]
                filled = [key for holder in (entry.item, *blocks) for key, value in holder.items() if value]
                for name in (*filled, *(str(block.get("type")) for block in blocks)):
                    if _NAMES_A_CALL.fullmatch(name):
                        return repr(name)
        return ""


def _listed(content: object) -> list[object]:
    return content if isinstance(content, list) else []


def _as_sent(item: Json) -> Json:
    """Logs keep a chat model's reasoning, but most providers do not take it back."""
    return {key: value for key, value in item.items() if key not in ("reasoning_content", "reasoning")}
