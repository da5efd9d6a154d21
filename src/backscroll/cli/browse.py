"""`backscroll ls`, `show` and `search`."""

from datetime import datetime
from typing import Annotated

import typer

from backscroll.cli.common import IdArgument, JsonOption, StoreOption, existing_store, say, say_json, say_table
from backscroll.cli.step_text import step_lines
from backscroll.core.text import one_line, readable
from backscroll.log.inspection import every_branch, inspect_step, moment_at
from backscroll.log.listing import describe, open_branch
from backscroll.log.timeline import Timeline
from backscroll.recall import describe as parts
from backscroll.recall import read
from backscroll.recall import search as searching


def ls(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List the conversations in a store."""
    with existing_store(store) as opened:
        rows = [describe(opened, listing) for listing in opened.conversations()]
    if as_json:
        return say_json(rows)
    columns = ["id", "model", "entries", "steps", "compactions", "used", "budget"]
    cells = ([*(row[c] for c in columns), f"{datetime.fromtimestamp(row['updated']):%Y-%m-%d %H:%M}"] for row in rows)
    return say_table([*columns, "updated"], cells) if rows else say("The store holds no conversations.")


def show(
    name: IdArgument,
    ref: Annotated[str | None, typer.Argument(help="A reference such as m12, to print whole.")] = None,
    step: Annotated[int | None, typer.Option(help="Print what this request held, beside the originals.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a conversation's history, or print one original or one step."""
    if ref and step is not None:
        raise typer.BadParameter("give a reference or --step, not both")
    with existing_store(store) as opened:
        branch = open_branch(opened, name)
        if step is not None:
            timeline = Timeline()
            timeline.take(branch.log.records())
            inspected = inspect_step(branch.log.refresh(), moment_at(timeline, step))
            return say_json(inspected) if as_json else say("\n".join(step_lines(inspected)))
        if ref:
            found = read.original(every_branch(branch.log), ref)
            return (
                say_json({"ref": found.ref, "source": found.source, "text": found.text}) if as_json else say(found.text)
            )
        spots = [spot for entry in branch.log.entries(branch.lineage) for spot in parts.shown(entry)]
    if as_json:
        return say_json([{"ref": s.ref, "source": parts.label(s), "text": readable(s.part)} for s in spots])
    rows = ([s.ref, parts.label(s), len(s.part.text), one_line(readable(s.part), 80)] for s in spots)
    return say_table(["ref", "source", "characters", "text"], rows)


def search(
    words: Annotated[list[str], typer.Argument(metavar="[ID] QUERY", help="Without an id, all conversations.")],
    mode: Annotated[str, typer.Option(help="literal, regex or ranked.")] = "literal",
    limit: Annotated[int, typer.Option(min=1, help="Most hits in each conversation.")] = 20,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search whole histories."""
    if len(words) > 2:
        raise typer.BadParameter("put a query of several words in quotes")
    with existing_store(store) as opened:
        names = words[:-1] or [listing.name for listing in opened.conversations()]
        hits = [
            (name, hit) for name in names for hit in searching.search(open_branch(opened, name), words[-1], mode, limit)
        ]
    if as_json:
        return say_json([{"conversation": name, **hit._asdict()} for name, hit in hits])
    rows = ([name, hit.ref, hit.source, hit.line, hit.excerpt] for name, hit in hits)
    return say_table(["conversation", "ref", "source", "line", "match"], rows) if hits else say("No matches.")


COMMANDS = {"ls": ls, "show": show, "search": search}
