"""One step as it was sent, beside the originals, for the dashboard and the terminal."""

from collections.abc import Iterator
from dataclasses import replace

from backscroll.core.entries import Entry, PartRef
from backscroll.core.layout import Inserted, Kept, MissingResult
from backscroll.core.text import readable
from backscroll.core.view import Offer, View
from backscroll.errors import NotFoundError
from backscroll.jsonio import Json
from backscroll.log.branch import Branch, request_of, sent_at
from backscroll.log.log import Log
from backscroll.recall import read
from backscroll.reports.compactions import explained, removals
from backscroll.reports.timeline import StepStats, Timeline
from backscroll.wire.base import Rendered, Wire
from backscroll.wire.request import Request
from backscroll.wire.tools import as_offered

_WHY = {
    "preview": "It was too large when it arrived, so a preview was sent in its place.",
    "stub": "It was old and long at a compaction, so it became a stub.",
    "media": "It was old at a compaction, or the request had too many images or bytes.",
    "squeeze": "The request was still too large after older rounds had left, so this was cut as well.",
    "thinking": "Its signature covered history that has changed since, so the provider would refuse it.",
    "reasoning": "No output follows it, so the provider would refuse it.",
    "orphan": "It has no call before it, so it is quoted in a message instead.",
    "malformed": "Its arguments were not a JSON object, so they were wrapped in one.",
    "folded": "Its round left the request; only the provider's checkpoint in it stays.",
    "tidied": "It was adjusted to the rules of the provider's format.",
}
_OURS = {
    "charter": "The user's words and the pins, kept from rounds that left.",
    "digest": "A record of the rounds that left.",
    "note": "A change to pins or state, tools that a search loaded, or a turn that the format requires.",
    "recalled": "Older text that matched the newest message, brought back without being asked.",
    "orphan": "A result that has no call, quoted as data.",
    "answer": "A result for a call that had none.",
}

_USAGE_NAMES = ("input", "cached", "written", "output")


def stats_at(timeline: Timeline, number: int) -> StepStats:
    if not 1 <= number <= timeline.count:
        raise NotFoundError(f"there is no step {number}; the conversation has {timeline.count:,} steps, from 1")
    return timeline.steps[number - 1]


def every_branch(log: Log) -> Branch:
    """For a person, who may also read what an edit or a rewind left behind.

    A reply is stored as it arrives. If the caller then sent it back in another spelling, only that one is listed.
    """
    tree, branch, needed = log.tree, Branch(log, len(log.tree)), set[int]()
    for number in range(len(tree), 0, -1):
        if not (tree.replies[number] and tree.has_children(number)) or number in needed:
            needed.update((number, tree.parents[number]))
    branch.lineage = sorted(needed - {0})
    return branch


def as_shown(request: Request, offer: Offer | None) -> Request:
    """With only the tools that the model could read. A provider may get more, and hide them until they are loaded."""
    if offer is None:
        return request
    return replace(
        request, fields=as_offered(request.wire, request.fields, offer._replace(defers=False, loadings=()), ())
    )


def branch_of(log: Log, ref: str) -> Branch:
    """Where a person reads a reference. Numbers run on across branches, so a range follows that of its last entry."""
    anywhere = Branch(log, len(log.tree))
    anywhere.lineage = list(range(1, len(log.tree) + 1))
    return anywhere if ref.strip().lower().startswith("s") else Branch(log, read.numbers_in(anywhere, ref)[-1])


def inspect_step(log: Log, stats: StepStats) -> Json:
    """`request` is the exact body. `items` tell its history part by part, with the original of what was changed."""
    step = stats.step
    sent, view, request = sent_at(log, step), log.view(step.view), request_of(log, step)
    request = as_shown(request, view.tools)
    path = log.tree.path(step.tip)
    left = [number for number in path if number <= view.folded]
    pieces = [piece for each in sent.rendered for piece in each.apart]
    items = [row for each in pieces for row in _rows(each, view, request.wire)]
    shown = {each.slot.entry.number for each in pieces if isinstance(each.slot, Kept)}
    for entry in log.entries([number for number in path[len(left) :] if number not in shown]):
        later = (at for at, row in enumerate(items) if row["entry"] > entry.number)
        at = next(later, len(items))
        items[at:at] = [_row(part_ref, None, _why(part_ref, view, None)) for part_ref in entry.part_refs()]
    return {
        "step": stats.number,
        "time": step.time,
        "model": step.model,
        "status": stats.status,
        "makeup": stats.makeup,
        "within": within(view, stats),
        "unmanaged": stats.unmanaged,
        "usage": dict(zip(_USAGE_NAMES, stats.usage, strict=False)) if stats.usage else None,
        "refused": stats.refused,
        "shadow": stats.shadow,
        "retried": stats.retried,
        "hidden_tools": stats.hidden_tools,
        "events": list(stats.events),
        "left": _span(log, left[0], left[-1]) if left else None,
        "compaction": explained(stats),
        "removed": removals(log, stats),
        "system": request.system_texts(),
        "tools": request.wire.tool_names(request.fields)[::-1],
        "items": items,
        "request": sent.body,
    }


def within(view: View, stats: StepStats) -> dict[str, int]:
    """Tokens that the makeup counts within the rounds."""
    recalled = sum(note.tokens for note in view.notes if note.recalled)
    return {"recalled": min(int(recalled * stats.scale), stats.makeup["rounds"])}


def _span(log: Log, first: int, last: int) -> Json:
    """It counts what the range opens, which includes any history that the caller replaced in between."""
    return {"first": f"m{first}", "last": f"m{last}", "count": sum(each >= first for each in log.tree.lineage(last))}


def _rows(rendered: Rendered, view: View, wire: Wire) -> Iterator[Json]:
    slot, parsed = rendered.slot, wire.parse(rendered.item, "a sent item")
    if isinstance(slot, Inserted | MissingResult):
        kind = slot.kind if isinstance(slot, Inserted) else "answer"
        kind = "digest" if kind == "record" else kind  # The name that the routes and `--json` were released with.
        text = "\n".join(part.text for part in parsed.parts)
        recalled = next((note.recalled for note in view.notes if note.text == slot.text), ())
        yield {
            "entry": 0,
            "ref": None,
            "role": "backscroll",
            "kind": "recalled" if recalled else kind,
            "name": "",
            "sent": text,
            "why": _OURS["recalled" if recalled else kind],
            "recalled": list(recalled),
        }
        return
    if slot.opens_with:
        yield from (_row(part_ref, readable(part_ref.part)) for part_ref in slot.opens_with.part_refs("thinking"))
    yield from _parts(slot, parsed, view)


def _parts(slot: Kept, parsed: Entry, view: View) -> Iterator[Json]:
    texts = {part.text for part in parsed.parts}
    expected = {*slot.changes.values(), *(part.text for part in slot.entry.parts)}
    rewritten = [part for part in parsed.parts if part.text not in expected]
    for part_ref in slot.entry.part_refs():
        part = part_ref.part
        if part_ref.at in slot.changes:
            text = slot.changes[part_ref.at]
            yield _row(part_ref, text, "folded" if slot.standing else _why(part_ref, view, text))
        elif part.kind == "media" or (part.text in texts and (part.text or part.kind != "text")):
            yield _row(part_ref, readable(part))
        elif part.text or part.kind != "text":
            if tidied := next((each for each in rewritten if each.kind == part.kind), None):
                rewritten.remove(tidied)
            yield _row(part_ref, readable(tidied) if tidied else None, "tidied")


def _why(part_ref: PartRef, view: View, sent: str | None) -> str:
    if sent is None:
        return {"thinking": "thinking", "reasoning": "reasoning", "result": "orphan"}.get(part_ref.part.kind, "tidied")
    return view.edits[part_ref.key].why if part_ref.key in view.edits else "malformed"


def _row(part_ref: PartRef, sent: str | None, change: str | None = None) -> Json:
    part, entry = part_ref.part, part_ref.entry
    row = {"entry": entry.number, "ref": part_ref.ref, "role": entry.role, "kind": part.kind, "name": part.name}
    if change is None:
        return row | {"sent": sent}
    return row | {"sent": sent, "change": change, "why": _WHY.get(change, change), "original": part.text}
