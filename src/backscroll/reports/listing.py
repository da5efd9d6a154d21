"""Opens stored conversations for reading."""

from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.log.branch import Branch
from backscroll.log.log import Log
from backscroll.reports.account import Statistics
from backscroll.store.base import Database, Listing


def open_branch(store: Database, name: str) -> Branch:
    """The branch of the conversation's last request, with the reply to it."""
    log = Log(store, store.get(name).name).refresh()
    return Branch(log, log.end)


def checked_owner(owner: str | None) -> str | None:
    """An empty owner is what an unset variable gives. Taking it for "everyone" would show other people's words."""
    if owner is not None and not owner.strip():
        raise InvalidRequestError("the owner is empty; name one, or leave it out to mean the whole store")
    return owner


def listings_of(store: Database, name: str | None, owner: str | None) -> list[Listing]:
    """The named conversation, or an owner's, or all. Given both, it is the named one if it is that owner's."""
    checked_owner(owner)
    listings = [store.get(name)] if name else store.owned_by(owner) if owner is not None else store.conversations()
    return [each for each in listings if owner in (None, each.owner)]


def describe(store: Database, listing: Listing) -> Json:
    log, totals = Log(store, listing.name).refresh(), Statistics().refresh(store, listing).totals()
    step = log.step_at(log.head)
    return {
        "id": listing.name,
        "owner": listing.owner,
        "model": step.model if step else None,
        "entries": log.tree.depths[log.end],
        "used": step.used if step else 0,
        "budget": step.budget if step else 0,
        "created": listing.created,
        "updated": listing.updated,
        **totals.account.as_json(),
    }
