"""What each page shows, as JSON. A function's name is its route, and its parameters are those of the query."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

from backscroll.core.text import one_line, readable
from backscroll.dashboard.reader import Reader
from backscroll.errors import InvalidRequestError, NotFoundError
from backscroll.jsonio import Json
from backscroll.log.branch import Branch, sent_at
from backscroll.log.log import Log
from backscroll.recall import read
from backscroll.reports.bill import Account, Charge
from backscroll.reports.compactions import explained
from backscroll.reports.inspection import branch_of, every_branch, inspect_step, stats_at, within
from backscroll.reports.listing import listings_of
from backscroll.reports.searching import search_store
from backscroll.reports.timeline import StepStats
from backscroll.reports.trail.finding import find_in_all, find_in_step
from backscroll.search.search import Query
from backscroll.store import profile

_POINTS, _LISTED, _HITS, _ENTRIES = 1_000, 200, 50, 100
_ORIGINAL_CHARS, _PAGE_CHARS = 20_000, 100_000


def overview(
    reader: Reader, limit: int = 50, sort: str = "-updated", owner: str | None = None, match: str = ""
) -> Json:
    """`match` keeps the conversations whose id or owner has any of its words. "-" reverses a `sort`."""
    every, damaged = reader.totals(owner)
    kept = {each.name: (each, totals) for each, totals in every if _matches(match, each.name, each.owner or "")}
    rows = [
        {"id": name, "owner": listing.owner, "updated": listing.updated, **totals.as_json()}
        for name, (listing, totals) in kept.items()
    ]

    def size(row: Json) -> int:
        return reader.size(kept[row["id"]][0])

    store = reader.store
    facts = profile.read(store, owner) if store and owner else []
    return Account.total(totals.account for _, totals in kept.values()).as_json() | {
        "store": reader.location,
        "exists": store is not None,
        "disk_bytes": sum(map(size, rows)) if owner or match or not store else store.disk_bytes(),
        "count": len(rows),
        "owners": len({listing.owner for listing, _ in every} - {None}),
        "profile": [fact._asdict() | {"time": fact.time.timestamp()} for fact in facts],
        "conversations": [each | {"bytes": size(each)} for each in _in_order(rows, sort, size)[:limit]],
        "damaged": list(map(str, damaged)),
    }


def _in_order(rows: list[Json], sort: str, size: Callable[[Json], int]) -> list[Json]:
    """The server sorts, since the page has only the first rows. A row without a value comes last either way."""
    in_dollars = any(row["cost"]["dollars"] for row in rows)
    columns: dict[str, Callable[[Json], Any]] = {
        "updated": lambda row: row["updated"],
        "id": lambda row: row["id"].casefold(),
        "context": lambda row: row["status"] and row["status"]["ratio"],
        "steps": lambda row: row["steps"],
        "compactions": lambda row: row["compactions"],
        "cache": lambda row: row["cached_tokens"] / row["input_tokens"] if row["input_tokens"] else None,
        "cost": lambda row: row["cost"]["dollars" if in_dollars else "tokens"],
        "saving": lambda row: row["saved_share"],
        "bytes": size,
        "alerts": lambda row: sum(alert["active"] for alert in row["alerts"]),
    }
    if (value := columns.get(sort.removeprefix("-"))) is None:
        raise InvalidRequestError(f"sort must be one of {', '.join(columns)}")
    known = sorted((row for row in rows if value(row) is not None), key=value, reverse=sort.startswith("-"))
    return known + [row for row in rows if value(row) is None]


def owners(reader: Reader, limit: int = 50, match: str = "") -> Json:
    """The owner who was active last comes first."""
    accounts, updated = defaultdict(list), dict[str, float]()
    for listing, totals in reader.totals()[0]:
        if listing.owner and _matches(match, listing.owner):
            accounts[listing.owner].append(totals.account)
            updated.setdefault(listing.owner, listing.updated)
    rows = [
        Account.total(each).as_json() | {"owner": owner, "count": len(each), "updated": updated[owner]}
        for owner, each in islice(accounts.items(), limit)
    ]
    return {"count": len(accounts), "owners": rows}


def _matches(words: str, *names: str) -> bool:
    return any(word in name.casefold() for word in words.casefold().split() or [""] for name in names)


def conversation(reader: Reader, id: str = "", span: int = 0, last: int = 0) -> Json:
    """The `span` steps up to `last`. Zero means all of them, and the newest."""
    with reader.open(id) as opened:
        log, totals, count = opened.log.refresh(), opened.statistics.totals(), opened.statistics.timeline.count
        last = min(last or count, count)
        first = max(1, last - span + 1) if span else 1
        charged = list(opened.statistics.charged(first, last))
        steps = [stats for stats, _ in charged]
        newest = _point(steps[-1]) | within(log.view(steps[-1].step.view), steps[-1]) if steps else None
        recalled = list(islice(_recalled(log, steps[-_POINTS:]), _LISTED))
    # Where several steps share a point, the largest stands for them, so that no peak is hidden.
    width = max(1, -(-len(steps) // _POINTS))
    points = [max(steps[at : at + width], key=lambda each: each.step.used) for at in range(0, len(steps), width)]
    compacted = [(stats, charge) for stats, charge in charged if stats.compaction]
    hidden = [(stats, charge) for stats, charge in charged if stats.hidden_tools]
    return totals.as_json() | {
        "id": id,
        "owner": opened.listing.owner,
        "updated": opened.listing.updated,
        "bytes": reader.size(opened.listing),
        "first": first,
        "last": last,
        "last_step": count,
        "points": list(map(_point, points)),
        "newest": newest,
        "marks": [[stats.number, (stats.compaction or {})["trigger"]] for stats, _ in compacted],
        "listed": [_compaction(stats, charge) for stats, charge in compacted[::-1][:_LISTED]],
        "recalled": recalled,
        "recalled_from": max(first, last - _POINTS + 1),
        "hidden_steps": [stats.number for stats, _ in hidden],
        "hidden_listed": [
            {"step": stats.number, "tools": stats.hidden_tools, "used": stats.step.used, "cost": asdict(charge.cost)}
            for stats, charge in hidden[::-1][:_LISTED]
        ],
    }


def _point(stats: StepStats) -> Json:
    return {
        "step": stats.number,
        "used": stats.step.used,
        "budget": stats.step.budget,
        "trigger": stats.step.trigger,
        "unmanaged": stats.unmanaged,
        "cached": stats.usage.cached / stats.usage.input if stats.usage else None,
        **stats.makeup,
    }


def _compaction(stats: StepStats, charge: Charge) -> Json | None:
    return (event := explained(stats)) and event | {"cache_break": asdict(charge.cache_break)}


def _recalled(log: Log, steps: Sequence[StepStats]) -> Iterator[Json]:
    """What automatic recall added at each of these steps, the latest first. Its note follows the step's last entry."""
    firsts = {stats.step.view: stats for stats in reversed(steps)}
    for view, stats in sorted(firsts.items(), key=lambda each: -each[1].number):
        for note in log.view(view).notes:
            if note.recalled and note.after == stats.step.tip:
                (entry,) = log.entries([note.after])
                asked = one_line(" ".join(map(readable, entry.parts)), 200)
                yield {"step": stats.number, "ref": entry.ref, "asked": asked, "sources": note.recalled}


def step(reader: Reader, id: str = "", step: int = 0, find: str = "") -> Json:
    with reader.open(id) as opened:
        timeline = opened.statistics.timeline
        found = inspect_step(opened.log.refresh(), stats_at(timeline, step))
        ((stats, charge),) = opened.statistics.charged(step, step)
    found["found"] = find_in_step(*_apart(reader, id), stats, find) if find.strip() else None
    del found["request"]
    for item in found["items"]:
        if "original" in item:
            item["characters"], item["original"] = len(item["original"]), item["original"][:_ORIGINAL_CHARS]
    compaction = _compaction(stats, charge)
    return found | {"id": id, "steps": timeline.count, "cost": asdict(charge.cost), "compaction": compaction}


def trail(reader: Reader, id: str = "", find: str = "") -> Json:
    return {"id": id} | find_in_all(*_apart(reader, id), find)


def _apart(reader: Reader, name: str) -> tuple[Log, list[StepStats]]:
    """A log and steps of the caller's own, so that reading a whole history holds up no other page."""
    with reader.open(name) as opened:
        store, steps = opened.log.store, list(opened.statistics.timeline.steps)
    return Log(store, name).refresh(), steps


def request(reader: Reader, id: str = "", step: int = 0) -> Json:
    with reader.open(id) as opened:
        return sent_at(opened.log.refresh(), stats_at(opened.statistics.timeline, step).step).body


def reference(reader: Reader, id: str = "", ref: str = "", offset: int = 0, length: int = 0) -> Json:
    """The page that holds `offset`. A match of `length` characters there is not cut by the page's end."""
    with reader.open(id) as opened:
        branch = branch_of(opened.log.refresh(), ref)
        numbers = [0] if ref.strip().lower().startswith("s") else read.numbers_in(branch, ref)
        number, rest = numbers[0], numbers[_ENTRIES:]
        found = read.original(branch, f"m{number}-m{rest[0] - 1}" if rest else ref)
        steps = (each.number for each in opened.statistics.timeline.steps if each.step.tip >= number)
        arrived = next(steps, None) if number else None
        left = every_branch(opened.log).members - Branch(opened.log, opened.log.end).members
        abandoned = [each for each in numbers[:_ENTRIES] if each in left]
    start = min(offset, len(found.text)) // _PAGE_CHARS * _PAGE_CHARS
    return {
        "id": id,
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
        "text": found.text[start : max(start + _PAGE_CHARS, offset + min(length, _PAGE_CHARS))],
    }


def search(
    reader: Reader, id: str = "", owner: str | None = None, q: str = "", mode: str = "literal", offset: int = 0
) -> Json:
    """It has logs of its own, so a long scan holds up no other page."""
    if (store := reader.store) is None:
        raise NotFoundError(f"there is no store at {reader.location} yet")
    found = search_store(store, listings_of(store, id, owner), Query(q, mode, _HITS, offset))
    return found | {"offset": offset, "page": _HITS, "more": offset + len(found["hits"]) < found["total"]}


PAGES = (overview, owners, conversation, step, trail, request, reference, search)
