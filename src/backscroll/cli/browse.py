"""`backscroll ls`, `show`, `search` and `doctor`."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated

import typer

from backscroll.cli.common import (
    IdArgument,
    JsonOption,
    OwnerOption,
    StoreOption,
    existing_store,
    say,
    say_json,
    say_table,
)
from backscroll.cli.step_text import found_lines, step_lines, trail_lines
from backscroll.core.text import one_line, readable
from backscroll.jsonio import Json
from backscroll.log.log import Log
from backscroll.recall import read
from backscroll.reports.account import Statistics, account_of
from backscroll.reports.bill import counted
from backscroll.reports.inspection import branch_of, inspect_step, stats_at
from backscroll.reports.listing import describe, listings_of, open_branch
from backscroll.reports.prices import Cost
from backscroll.reports.searching import search_store
from backscroll.reports.timeline import Timeline
from backscroll.reports.trail.finding import find_in_all, find_in_step
from backscroll.search import describe as parts
from backscroll.search.search import Query
from backscroll.upkeep.verify import each_sound, naming_damage

_MOST_HITS = 10**12  # More than any store has, and few enough for a machine integer.


def ls(store: StoreOption = None, as_json: JsonOption = False, owner: OwnerOption = None) -> None:
    """List the conversations in a store, with what each cost and saved."""
    with existing_store(store) as opened:
        rows, damaged = each_sound(opened, lambda each: describe(opened, each) if owner in (None, each.owner) else {})
    rows = list(filter(None, rows))
    has_owners = any(row["owner"] for row in rows)
    columns = ["id", *["owner"] * has_owners, "model", "entries", "steps", "compactions", "used", "budget"]
    if as_json:
        say_json(rows)
    elif rows:
        cells = ([*(row[c] for c in columns), *_cost_and_date(row)] for row in rows)
        say_table([*columns, "cost", "saving", "updated"], cells)
    elif not damaged:
        say("The store holds no conversations." if owner is None else "That owner has no conversations.")
    _fail_on(damaged)


def _cost_and_date(row: Json) -> list[str]:
    shadow = ", shadow" if row["shadow_steps"] else ""
    share = "" if row["saved_share"] is None else f" ({row['saved_share']:z.0%}{shadow})"
    updated = datetime.fromtimestamp(row["updated"])
    return [str(Cost(**row["cost"])), f"{Cost(**row['saving'])}{share}", f"{updated:%Y-%m-%d %H:%M}"]


def show(
    name: IdArgument,
    ref: Annotated[str | None, typer.Argument(help="A reference such as m12, to print whole.")] = None,
    step: Annotated[int | None, typer.Option(help="Print what this request held, beside the originals.")] = None,
    find: Annotated[
        str | None, typer.Option(help="Say whether --step sent this text, or without --step, which steps did.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a conversation's history and cost, print one original or one step, or say whether the model saw a text."""
    if ref and (step is not None or find is not None):
        raise typer.BadParameter("a reference does not go with --step or --find")
    with existing_store(store) as opened, naming_damage(opened, name):
        branch = open_branch(opened, name)
        if step is not None or find is not None:
            report, lines = _about_steps(branch.log, step, find)
            return say_json(report) if as_json else say("\n".join(lines))
        if ref:
            found = read.original(branch_of(branch.log, ref), ref)
            return (
                say_json({"ref": found.ref, "source": found.source, "text": found.text}) if as_json else say(found.text)
            )
        part_refs = [part_ref for entry in branch.log.entries(branch.lineage) for part_ref in parts.shown(entry)]
        account = account_of(opened, [name])
    if as_json:
        return say_json([{"ref": s.ref, "source": parts.label(s), "text": readable(s.part)} for s in part_refs])
    rows = ([s.ref, parts.label(s), len(s.part.text), one_line(readable(s.part), 80)] for s in part_refs)
    say_table(["ref", "source", "characters", "text"], rows)
    return say("\n".join(["", *account.lines()]))


def _about_steps(log: Log, step: int | None, find: str | None) -> tuple[Json, Iterable[str]]:
    timeline = Timeline()
    timeline.take(log.records())
    log.refresh()
    if step is None:
        return (found := find_in_all(log, timeline.steps, find or "")), trail_lines(found)
    if find is None:
        return (inspected := inspect_step(log, stats_at(timeline, step))), step_lines(inspected)
    return (found := find_in_step(log, timeline.steps, stats_at(timeline, step), find)), found_lines(found)


def search(
    words: Annotated[list[str], typer.Argument(metavar="[ID] QUERY", help="Without an id, all conversations.")],
    mode: Annotated[str, typer.Option(help="literal, regex or ranked.")] = "literal",
    limit: Annotated[int, typer.Option(min=1, help="Hits on one page.")] = 20,
    page: Annotated[int, typer.Option(min=1, help="Which page of hits.")] = 1,
    owner: OwnerOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search whole histories, with their system prompts, pins and summaries."""
    if len(words) > 2:
        raise typer.BadParameter("put a query of several words in quotes")
    query = Query(words[-1], mode, min(limit, _MOST_HITS), min((page - 1) * limit, _MOST_HITS))
    with existing_store(store) as opened:
        found = search_store(opened, listings_of(opened, words[0] if words[1:] else None, owner), query)
    hits, columns = found["hits"], ["conversation", "ref", "source", "line"]
    if as_json:
        say_json(hits)
    elif hits:
        say_table([*columns, "match"], ([*(hit[c] for c in columns), hit["excerpt"]] for hit in hits))
    # The JSON is a plain list, so its total goes beside it.
    if len(hits) < found["total"] or not (hits or as_json):
        say(_how_many(found, query.offset, page), error=as_json)
    _fail_on(found["damaged"])


def _how_many(found: Json, offset: int, page: int) -> str:
    total, last = f"{'' if found['exact'] else 'at least '}{found['total']:,}", offset + len(found["hits"])
    if not found["hits"]:
        return f"No matches on page {page:,}; there are {total} in all." if found["total"] else "No matches."
    more = f" For the next ones, add --page {page + 1}." if last < found["total"] else ""
    return f"Matches {offset + 1:,}-{last:,} of {total}.{more}"


def doctor(
    name: Annotated[str | None, typer.Argument(metavar="[ID]", help="Without an id, all conversations.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the alerts and warnings that conversations raised, each with what to change."""
    with existing_store(store) as opened:
        listings = listings_of(opened, name, None)
        totals = {listing.name: Statistics().refresh(opened, listing).totals().as_json() for listing in listings}
    found = {
        key: [each | {"conversation": conversation} for conversation in totals for each in totals[conversation][key]]
        for key in ("alerts", "warnings")
    }
    if as_json:
        return say_json({"conversations": len(totals), **found})
    for conversation, each in totals.items():
        if findings := each["alerts"] + each["warnings"]:
            say(f"{conversation} ({counted(each['steps'], 'step')})")
            say("\n".join(map(_described, findings)) + "\n")
    alerts, warnings = (counted(len(found[key]), key[:-1]) for key in found)
    return say(f"{alerts.capitalize()} and {warnings} in {counted(len(totals), 'conversation')}.")


def _described(finding: Json) -> str:
    when = f"{counted(finding['times'], 'time')}, last at step {finding['step']:,}"
    lines = [f"  {finding.get('alert', finding['type'])} ({when})", " ".join(finding["message"].split())]
    if "setting" in finding:
        lines.append(f"Setting: {finding['setting']}. {finding['advice']}")
    return "\n    ".join(lines)


def _fail_on(damaged: Sequence[object]) -> None:
    for error in damaged:
        say(f"backscroll: {error}", error=True)
    if damaged:
        raise typer.Exit(1)


COMMANDS = {"ls": ls, "show": show, "search": search, "doctor": doctor}
