"""What each page shows, as JSON."""

import functools
from collections.abc import Sequence

from backscroll.dashboard.reader import Reader
from backscroll.dashboard.sorting import in_order
from backscroll.errors import NotFoundError
from backscroll.jsonio import Json
from backscroll.log.branch import Branch, sent_at
from backscroll.log.log import Log
from backscroll.recall import read
from backscroll.reports.bill import Charge, Cost
from backscroll.reports.finding import find_in_step
from backscroll.reports.inspection import branch_of, inspect_step, stats_at, within
from backscroll.reports.listing import listings_of
from backscroll.reports.searching import search_store
from backscroll.reports.timeline import StepStats
from backscroll.reports.trail.phrase import Phrase
from backscroll.reports.trail.trail import Trail
from backscroll.search.search import Query

_POINTS, _LISTED, _HITS, _ENTRIES = 1_000, 200, 50, 100
_ORIGINAL_CHARS, _PAGE_CHARS = 20_000, 100_000


def overview(reader: Reader, limit: int, sort: str, owner: str) -> Json:
    every, damaged = reader.totals()
    every = [each for each in every if owner in ("", each["owner"])]
    listings = {listing.name: listing for listing in reader.listings()}
    # Dollars and tokens cannot be added, so tokens serve only where no conversation has a price.
    priced = [each for each in every if each["cost"]["dollars"]] or every

    def size(row: Json) -> int:
        return reader.size(listings[row["id"]]) if row["id"] in listings else 0

    counts = ("steps", "compactions", "input_tokens", "cached_tokens", "estimated_steps")
    return {
        "store": reader.location,
        "exists": reader.store is not None,
        "disk_bytes": sum(map(size, every)) if owner else reader.store.disk_bytes() if reader.store else 0,
        "count": len(every),
        "unpriced": 0 if priced is every else sum(each["cost"]["dollars"] is None for each in every),
        **{name: sum(each[name] for each in every) for name in counts},
        **{
            name: _sum([Cost(**each[name]) for each in priced]) for name in ("cost", "summaries", "unmanaged", "saving")
        },
        "conversations": [each | {"bytes": size(each)} for each in in_order(every, sort, size)[:limit]],
        "damaged": list(map(str, damaged)),
    }


def _sum(costs: Sequence[Cost]) -> Json:
    return functools.reduce(Cost.plus, costs, Cost())._asdict()


def conversation(reader: Reader, name: str, span: int, last: int) -> Json:
    """The `span` steps up to `last`. Zero means all of them, and the newest."""
    with reader.open(name) as opened:
        totals = opened.statistics.totals()
        last = min(last or totals["steps"], totals["steps"])
        first = max(1, last - span + 1) if span else 1
        charged = list(opened.statistics.charged(first, last))
        shares = within(opened.log.refresh().view(charged[-1][0].step.view), charged[-1][0]) if charged else {}
    steps = [stats for stats, _ in charged]
    # Where several steps share a point, the largest stands for them, so that no peak is hidden.
    width = max(1, -(-len(steps) // _POINTS))
    points = [max(steps[at : at + width], key=lambda each: each.step.used) for at in range(0, len(steps), width)]
    compacted = [(stats, charge) for stats, charge in charged if stats.compaction]
    hidden = [(stats, charge) for stats, charge in charged if stats.hidden_tools]
    return totals | {
        "id": name,
        "owner": opened.listing.owner,
        "updated": opened.listing.updated,
        "bytes": reader.size(opened.listing),
        "first": first,
        "last": last,
        "points": list(map(_point, points)),
        "newest": _point(steps[-1]) | shares if steps else None,
        "marks": [[stats.number, (stats.compaction or {})["trigger"]] for stats, _ in compacted],
        "listed": [_compaction(stats, charge) for stats, charge in compacted[::-1][:_LISTED]],
        "hidden_steps": [stats.number for stats, _ in hidden],
        "hidden_listed": [_hidden_round(stats, charge) for stats, charge in hidden[::-1][:_LISTED]],
    }


def _point(stats: StepStats) -> Json:
    step = stats.step
    return {
        "step": stats.number,
        "used": step.used,
        "budget": step.budget,
        "trigger": step.trigger,
        "thresholds": step.thresholds,
        "unmanaged": stats.unmanaged,
        "cached": stats.usage.cached / stats.usage.input if stats.usage else None,
        **stats.makeup,
    }


def _compaction(stats: StepStats, charge: Charge) -> Json:
    return (stats.compaction or {}) | {"step": stats.number, "cache_break": charge.cache_break._asdict()}


def _hidden_round(stats: StepStats, charge: Charge) -> Json:
    return {"step": stats.number, "tools": stats.hidden_tools, "used": stats.step.used, "cost": charge.cost._asdict()}


def step(reader: Reader, name: str, number: int, text: str) -> Json:
    with reader.open(name) as opened:
        timeline = opened.statistics.timeline
        found = inspect_step(opened.log.refresh(), stats_at(timeline, number))
        ((stats, charge),) = opened.statistics.charged(number, number)
    found["found"] = find_in_step(*_apart(reader, name), stats, text) if text.strip() else None
    del found["request"]
    for item in found["items"]:
        if "original" in item:
            item["characters"], item["original"] = len(item["original"]), item["original"][:_ORIGINAL_CHARS]
    compaction = _compaction(stats, charge) if stats.compaction else None
    return found | {"id": name, "steps": timeline.count, "cost": charge.cost._asdict(), "compaction": compaction}


def trail(reader: Reader, name: str, text: str) -> Json:
    return {"id": name, "text": text, "steps": Trail(*_apart(reader, name), Phrase(text)).spans()}


def _apart(reader: Reader, name: str) -> tuple[Log, list[StepStats]]:
    """A log and steps of the caller's own, so that reading a whole history holds up no other page."""
    with reader.open(name) as opened:
        store, steps = opened.log.store, list(opened.statistics.timeline.steps)
    return Log(store, name).refresh(), steps


def request(reader: Reader, name: str, number: int) -> Json:
    with reader.open(name) as opened:
        return sent_at(opened.log.refresh(), stats_at(opened.statistics.timeline, number).step).body


def reference(reader: Reader, name: str, ref: str, offset: int, length: int) -> Json:
    """The page that holds `offset`. A match of `length` characters there is not cut by the page's end."""
    with reader.open(name) as opened:
        branch = branch_of(opened.log.refresh(), ref)
        numbers = [0] if ref.strip().lower().startswith("s") else read.numbers_in(branch, ref)
        number, rest = numbers[0], numbers[_ENTRIES:]
        found = read.original(branch, f"m{number}-m{rest[0] - 1}" if rest else ref)
        steps = (each.number for each in opened.statistics.timeline.steps if each.step.tip >= number)
        arrived = next(steps, None) if number else None
        abandoned = sorted(set(numbers[:_ENTRIES]) - {0, *Branch(opened.log, opened.log.head).members})
    start = min(offset, len(found.text)) // _PAGE_CHARS * _PAGE_CHARS
    return {
        "id": name,
        "ref": found.ref,
        "source": found.source,
        "rest": f"m{rest[0]}-m{rest[-1]}" if rest else None,
        "entry": number,
        "entries": len(branch.log.tree),
        "abandoned": [f"m{each}" for each in abandoned],
        "step": arrived,
        "characters": len(found.text),
        "offset": start,
        "page": _PAGE_CHARS,
        "line": found.text.count("\n", 0, start) + 1,
        "text": found.text[start : max(start + _PAGE_CHARS, offset + min(length, _PAGE_CHARS))],
    }


def search(reader: Reader, name: str, owner: str, text: str, mode: str, offset: int) -> Json:
    """It has logs of its own, so a long scan holds up no other page."""
    if (store := reader.store) is None:
        raise NotFoundError(f"there is no store at {reader.location} yet")
    found = search_store(store, listings_of(store, name, owner or None), Query(text, mode, _HITS, offset))
    hits = [hit | {"id": hit["conversation"]} for hit in found["hits"]]
    return found | {"hits": hits, "offset": offset, "page": _HITS, "more": offset + len(hits) < found["total"]}
