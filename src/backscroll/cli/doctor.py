"""`backscroll doctor`."""

from typing import Annotated

import typer

from backscroll.cli.common import JsonOption, StoreOption, existing_store, say, say_json
from backscroll.jsonio import Json
from backscroll.reports.account import Statistics
from backscroll.reports.bill import counted
from backscroll.reports.listing import listings_of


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


COMMANDS = {"doctor": doctor}
