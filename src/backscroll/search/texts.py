"""Which text of an entry is searched."""

from collections.abc import Iterator

from backscroll.core.entries import Entry, PartRef
from backscroll.core.text import readable
from backscroll.core.ways_back import OWN_TOOLS
from backscroll.log.log import Log

REPLY_PREFIX = "[history "
_CALL_DISTANCE = 20  # How many entries back a result's call is looked for.


def texts_of(log: Log, entry: Entry) -> Iterator[tuple[PartRef, str]]:
    return ((each, readable(each.part)) for each in entry.part_refs() if each.part.text and not _is_echo(log, each))


def _is_echo(log: Log, part_ref: PartRef) -> bool:
    """The model's own searches and their answers only repeat what is found elsewhere."""
    part = part_ref.part
    if part.kind == "call":
        return part.name.endswith(OWN_TOOLS)
    if part.kind != "result" or not part.text.startswith(REPLY_PREFIX):
        return False
    # Any tool can print that prefix, so look at the call.
    before = [part_ref.entry.number]
    while len(before) < _CALL_DISTANCE and (parent := log.tree.parents[before[-1]]):
        before.append(parent)
    calls = (each.part for entry in log.entries(before) for each in entry.part_refs("call"))
    return any(call.call_id == part.call_id and call.name.endswith(OWN_TOOLS) for call in calls)
