"""Opens stored conversations for reading."""

from backscroll.core.text import one_line
from backscroll.errors import NotFoundError
from backscroll.jsonio import Json
from backscroll.log.branch import Branch
from backscroll.log.log import Log
from backscroll.reports.timeline import count_compactions
from backscroll.store.base import Database, Listing


def open_branch(store: Database, name: str) -> Branch:
    """The branch of the conversation's last request."""
    log = Log(store, name)
    if not name.isprintable() or log.refresh().secret is None:
        raise NotFoundError(f"there is no conversation {one_line(name, 80)!r} in {store.location}")
    return Branch(log, log.head)


def listings_of(store: Database, name: str | None, owner: str | None) -> list[Listing]:
    """The named conversation, or an owner's, or all. Given both, it is the named one if it is that owner's."""
    listings = [store.get(name)] if name else store.owned_by(owner) if owner is not None else store.conversations()
    return [each for each in listings if owner in (None, each.owner)]


def describe(store: Database, listing: Listing) -> Json:
    log = Log(store, listing.name).refresh()
    step = log.step_at(log.head)
    return {
        "id": listing.name,
        "owner": listing.owner,
        "model": step.model if step else None,
        "entries": log.tree.depths[log.head],
        "steps": log.step_count,
        "compactions": count_compactions(log.records()),
        "used": step.used if step else 0,
        "budget": step.budget if step else 0,
        "created": listing.created,
        "updated": listing.updated,
    }
