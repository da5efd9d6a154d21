"""`backscroll rm`, `gc` and `verify`."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer

from backscroll.cli.common import JsonOption, StoreOption, existing_store, say, say_json, say_table
from backscroll.cli.export import counted
from backscroll.errors import NotFoundError
from backscroll.store import owner_pins
from backscroll.upkeep import lifecycle
from backscroll.upkeep import verify as checks
from backscroll.upkeep.erasure import MESSAGE_REF

DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Say what would be removed, and change nothing.")]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {"b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def rm(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Conversations, graph threads, or messages as ID:m12.")
    ] = None,
    keep_files: Annotated[bool, typer.Option("--keep-files", help="Leave the step files.")] = False,
    dry_run: DryRunOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
    owner: Annotated[
        str | None, typer.Option(help="Delete all that this owner has, their pins and profile too.")
    ] = None,
) -> None:
    """Delete conversations for good, with their sub-agents, step files and the checkpoints of the same id.

    Or erase single messages. Either way, what other conversations recalled of the text goes too.
    """
    if not names and owner is None:
        raise typer.BadParameter("give one or more ids, or --owner")
    with existing_store(store) as opened:
        has_pins = owner is not None and owner.isprintable() and owner_pins.read(opened, owner)
        if owner is not None and not (has_pins or opened.owned_by(owner)):
            raise NotFoundError(f"the owner {owner[:80]!r} has nothing in {opened.location}, so nothing was removed")
        messages = [name for name in names or () if MESSAGE_REF.fullmatch(name) and not opened.find(name)]
        if messages and (messages != names or keep_files):
            raise typer.BadParameter("give messages by themselves, without conversations or --keep-files")
        if messages:
            outcome = lifecycle.forget(opened, messages, owner=owner, dry_run=dry_run)
        else:
            outcome = lifecycle.remove(opened, names or [], owner=owner, keep_files=keep_files, dry_run=dry_run)
    _report(outcome, dry_run, as_json, messages)


def gc(
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Delete what is this idle: 30d, 12h.")] = None,
    max_size: Annotated[str | None, typer.Option(metavar="SIZE", help="Delete the oldest until it fits: 2GB.")] = None,
    min_idle: Annotated[str, typer.Option(metavar="AGE", help="--max-size spares what was used since.")] = "1h",
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Rewrite even a large store. Agents wait.")] = False,
    dry_run: DryRunOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete by age and by size, and give the space back. Without limits, delete only what was abandoned."""
    age = None if older_than is None else _amount(older_than, _SECONDS, "--older-than")
    quota = None if max_size is None else int(_amount(max_size.lower(), _BYTES, "--max-size"))
    idle = _amount(min_idle, _SECONDS, "--min-idle")
    with existing_store(store) as opened:
        outcome = lifecycle.collect(
            opened, older_than=age, max_bytes=quota, min_idle=idle, rebuild=rebuild, dry_run=dry_run
        )
    if quota is not None and outcome.held > quota:
        over = f"{outcome.held:,} bytes are kept, which is over the quota"
        say(f"backscroll: {over}: what was used in the last {min_idle} is spared (see --min-idle)", error=True)
    _report(outcome, dry_run, as_json)


def verify(
    names: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: the whole store.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read everything back and report damage. The exit status is 1 if there is any."""
    with existing_store(store) as opened:
        listings = [opened.get(name) for name in names] if names else opened.conversations()
        problems = ([] if names else checks.verify_database(opened)) + checks.verify(opened, listings)
    if as_json:
        say_json({"ok": not problems, "conversations": len(listings), "problems": [p._asdict() for p in problems]})
    elif problems:
        say_table(["conversation", "problem"], ([each.id or "(store)", each.problem] for each in problems))
    else:
        say(f"No damage found in {counted(len(listings))}{'' if names else ', the checkpoints or the database'}.")
    if problems:
        raise typer.Exit(1)


def _amount(text: str, units: dict[str, int], option: str) -> float:
    """A bare number is refused: 30 meant as days and read as seconds would delete everything."""
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([a-z]+)", text.strip())
    if found and found[2] in units:
        return float(found[1]) * units[found[2]]
    if text.strip() == "0":
        return 0
    example = "30d; the units are s, m, h, d and w" if units is _SECONDS else "500MB or 2GiB"
    raise typer.BadParameter(f"expected a number with a unit, such as {example}", param_hint=option)


def _report(outcome: lifecycle.Outcome, dry_run: bool, as_json: bool, messages: Sequence[str] = ()) -> None:
    if as_json:
        removed = [each._asdict() for each in outcome.removed]
        say_json({"dry_run": dry_run} | asdict(outcome) | {"removed": removed, "erased": messages})
    else:
        _describe(outcome, dry_run, messages)
    for failure in outcome.failures:
        say(f"backscroll: {failure}", error=True)
    if outcome.failures:
        raise typer.Exit(1)


def _describe(outcome: lifecycle.Outcome, dry_run: bool, messages: Sequence[str]) -> None:
    removed, verb = outcome.removed, "Would remove" if dry_run else "Removed"
    if removed:
        say_table(
            ["id", "reason", "updated", "bytes", "files", "checkpoints"],
            (
                [
                    *(each.id, each.reason, f"{datetime.fromtimestamp(each.updated):%Y-%m-%d %H:%M}"),
                    *(each.bytes, each.files, "yes" if each.checkpoints else "no"),
                ]
                for each in removed
            ),
        )
    if not messages:
        say(f"{verb} {counted(len(removed))}, {sum(each.bytes for each in removed):,} bytes.")
    elif not outcome.failures:
        say(f"{'Would erase' if dry_run else 'Erased'} {', '.join(messages)}.")
    if outcome.changed:
        say(f"Text was erased from {counted(len(outcome.changed))}: {', '.join(outcome.changed)}.")
    if outcome.unreachable_bytes:
        say(f"{verb} {outcome.unreachable_bytes:,} bytes that no checkpoint refers to.")
    for remark in outcome.out_of_reach:
        say(remark)
    if not dry_run:
        say(f"The store took {outcome.disk_before:,} bytes and now takes {outcome.disk_after:,}.")
        if (removed or outcome.changed) and not outcome.rebuilt:
            say("Scraps of deleted text may stay in its files until `backscroll gc --rebuild`.")


COMMANDS = {"rm": rm, "gc": gc, "verify": verify}
