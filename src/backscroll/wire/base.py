"""What every wire format provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from backscroll.core.entries import Entry, Part
from backscroll.core.layout import Slot
from backscroll.core.view import View
from backscroll.jsonio import Json


class Call(NamedTuple):
    id: str
    name: str
    arguments: Any


@dataclass(slots=True)
class Rendered:
    """An item to send, with the slot that it came from."""

    item: Json
    slot: Slot


class Wire(ABC):
    name: str
    key: str  # Where a request holds its history.
    allowance_keys: tuple[str, ...]
    max_bytes = 512_000_000
    leading_roles: tuple[str, ...] = ("system", "developer")
    results_hold_media = True

    @abstractmethod
    def parse(self, item: Json, where: str) -> Entry:
        """The neutral form of an item, not yet numbered or counted."""

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Json:
        """A tool's definition."""

    @abstractmethod
    def read_call(self, call: Json) -> Call | None:
        """The call, if it is in this format."""

    @abstractmethod
    def result(self, call_id: str, text: str, media: Sequence[Json] = ()) -> Json:
        """What a caller adds to its history to answer a call."""

    def repair(self, call: Part, text: str) -> Json:
        """A whole item that answers a call."""
        return self.result(call.call_id or "", text)

    def message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def text_block(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def max_images(self, window: int) -> int:
        return 1_500

    def held_by_provider(self, request: Json) -> bool:
        return False

    def tidy(self, rendered: list[Rendered], model: str) -> list[Rendered]:
        """Apply the format's own rules. Items may be the caller's, so they are replaced, never changed."""
        return rendered

    def finish(self, body: Json, view: View) -> Json:
        """Adjust the request's options to its history."""
        return body

    def thinks_manually(self, request: Json) -> bool:
        return False

    def tool_names(self, request: Json) -> list[str]:
        names, pending = [], list(request.get("tools") or [])
        while pending:
            tool = pending.pop()
            if isinstance(tool, dict):
                names.append(tool.get("name"))
                nested = tool.get("tools")
                pending += [tool.get("function"), *(nested if isinstance(nested, list) else [])]
        return [name for name in names if isinstance(name, str)]
