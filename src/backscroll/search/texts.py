"""Which text of an entry is searched."""

from collections.abc import Iterator

from backscroll.core.credentials import mask_credentials
from backscroll.core.entries import Entry, PartRef
from backscroll.core.spelling import unescaped
from backscroll.core.text import readable
from backscroll.core.tools.specs import LOOKUPS, MEMORY_TOOLS
from backscroll.log.log import Log
from backscroll.log.own_tools import usual_name

REPLY_PREFIX = "[history "
_CALL_DISTANCE = 20  # How many entries back a result's call is looked for.


class Searched:
    """A part as it is searched and shown: with JSON's escapes decoded, and a call with its tool's name first."""

    def __init__(self, part_ref: PartRef) -> None:
        self.part_ref, self._original = part_ref, readable(part_ref.part)
        self._name = f"{part_ref.part.name} " if part_ref.part.kind == "call" else ""
        self._decoded = unescaped(self._original)
        self.text = self._name + self._decoded.text
        self._line, self._counted = 1, 0

    def offset(self, at: int) -> int:
        """Where a place in `text` is in the original that `history_read` gives."""
        return self._decoded.origin(max(0, at - len(self._name)))

    def line(self, offset: int) -> int:
        """The line of an offset in the original. Offsets must be asked for in rising order."""
        self._line, self._counted = self._line + self._original.count("\n", self._counted, offset), offset
        return self._line


def searched_parts(log: Log, entry: Entry) -> Iterator[PartRef]:
    return (
        each for each in entry.part_refs() if (each.part.text or each.part.kind == "call") and not _is_echo(log, each)
    )


def _is_echo(log: Log, part_ref: PartRef) -> bool:
    """The model's own searches, their answers and what it keeps in a profile only repeat what is found elsewhere."""
    part = part_ref.part
    if part.kind == "call":
        return usual_name(log, part_ref.entry.number, part.name) in (*LOOKUPS, *MEMORY_TOOLS)
    if part.kind != "result" or not part.text.startswith(REPLY_PREFIX):
        return False
    # Any tool can print that prefix, so look at the call.
    before = [part_ref.entry.number]
    while len(before) < _CALL_DISTANCE and (parent := log.tree.parents[before[-1]]):
        before.append(parent)
    calls = (each for entry in log.entries(before) for each in entry.part_refs("call"))
    return any(call.part.call_id == part.call_id and _is_echo(log, call) for call in calls)


def indexed_text(log: Log, entry: Entry) -> str:
    """An owner's conversations share the index and the vectors, so neither is made from a credential."""
    return mask_credentials("\n".join(Searched(each).text for each in searched_parts(log, entry)))
