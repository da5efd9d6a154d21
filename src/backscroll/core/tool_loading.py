"""Decides which tools a request offers, when there are too many to send and the model can search for them.

Tools stand before the history, so any change to them breaks the provider's cache and signed thinking. A tool is
therefore loaded when the model needs it, but unloaded only at a compaction, which breaks both anyway.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from backscroll.core.draft import Draft, Limits
from backscroll.core.entries import Counter
from backscroll.core.policy import Policy
from backscroll.core.thresholds import newest_start
from backscroll.core.tools.catalogue import Catalogue, listing, loaded_in
from backscroll.core.view import Loading, Offer, View

# Shares of the catalogue's room. What they leave is for the tools that are loaded.
_CATALOGUE_SHARE, _FIRST_SHARE = 0.3, 0.25


def catalogue_in_use(
    read: Callable[[], Catalogue | None],
    policy: Policy,
    budget: int,
    sizes: tuple[int, int],
    *,
    can_defer: bool,
    forced: Iterable[str],
) -> Catalogue | None:
    """None if all tools are sent: they are within their share, or the model could not load one that is not.

    `sizes` are the tokens of the system prompt and of all the tools. `read` is slow, so it is called only if need be.
    """
    (system, tools), share = sizes, budget * policy.tool_share
    if tools <= share or (catalogue := read()) is None:
        return None
    # Tools that always stay take from the share, but must leave the catalogue and loaded tools some of it.
    room = max(share / 2, share - (catalogue.base - system))
    return replace(catalogue, defers=can_defer and policy.defer_tools, room=room, forced=tuple(forced))


def with_offered_tools(limits: Limits, view: View) -> Limits:
    """The limits of a request that offers the tools that the last one did."""
    return replace(limits, fixed=limits.catalogue.fixed(view.tools)) if limits.catalogue and view.tools else limits


def with_tools_loaded(draft: Draft, last_sent: int) -> Draft:
    """The draft with the tools that its new entries searched for or called, and those that the request forces."""
    catalogue, offer = draft.limits.catalogue, draft.view.tools
    if catalogue is None:
        return draft.changed(tools=None) if offer else draft
    if offer is None or (offer.shelf, offer.defers) != (catalogue.identity, catalogue.defers):
        before = offer.names if offer else ()
        offer, last_sent = _opening_offer(catalogue, draft.limits.count), last_sent if offer else 0
        offer = _loading(offer, catalogue, before)
    elif offer.defers:
        offer = _loading_in_place(offer, catalogue, draft, last_sent)
    if any(name in each.names for each in offer.loadings for name in catalogue.forced):
        offer = offer._replace(loadings=())  # A choice of tools can name only those that stand in front.
    return _offering(
        draft, catalogue, _loading(offer, catalogue, [*_used(draft, catalogue, last_sent), *catalogue.forced])
    )


def with_tools_unloaded(draft: Draft) -> Draft:
    """The draft with the tools that its newest round needs, and as many others as fit, the latest used first.

    A tool is not unloaded while there is room for it, since loading it again costs far more than keeping it.
    """
    catalogue, before = draft.limits.catalogue, draft.view.tools
    if catalogue is None or before is None:
        return draft
    newest = draft.entries[newest_start(draft)].number
    opening = _opening_offer(catalogue, draft.limits.count)
    offer = _loading(opening, catalogue, [*_used(draft, catalogue, newest - 1), *catalogue.forced])
    called = [each.name for each in draft.rounds.exchanges if each.name in before.names]
    for name in dict.fromkeys(reversed([*before.names, *called])):
        if catalogue.fixed(more := _loading(offer, catalogue, [name])) - catalogue.base <= catalogue.room:
            offer = more
    # They keep their order, so that the cache of the tools outlasts a compaction that unloads none.
    in_order = [name for name in (*before.names, *offer.names) if name in offer.names]
    return _offering(draft, catalogue, _loading(opening, catalogue, in_order))


def changes_front(before: Offer | None, after: Offer | None) -> bool:
    """Whether the model reads other tools before the history than it did."""
    if before is None or after is None:
        return before is not after
    return before._replace(names=before.in_front, loadings=()) != after._replace(names=after.in_front, loadings=())


def _opening_offer(catalogue: Catalogue, count: Counter) -> Offer:
    """The first tools, since agents list their own before those of MCP servers, and a catalogue of the rest."""
    definitions, first, tokens = list(catalogue.definitions.values()), 0, 0
    while first < len(definitions) and (tokens := tokens + definitions[first].tokens) <= catalogue.room * _FIRST_SHARE:
        first += 1
    text = listing(definitions[first:], catalogue.room * _CATALOGUE_SHARE, count)
    names = tuple(each.name for each in definitions[:first])
    return Offer(catalogue.identity, catalogue.search, text, count(text), catalogue.always, names, catalogue.defers)


def _loading(offer: Offer, catalogue: Catalogue, names: Iterable[str]) -> Offer:
    new = [name for name in dict.fromkeys(names) if name in catalogue.definitions and name not in offer.names]
    return offer._replace(names=(*offer.names, *new)) if new else offer


def _loading_in_place(offer: Offer, catalogue: Catalogue, draft: Draft, after: int) -> Offer:
    """Load tools where new searches found them. A tool must come before its first call, so some cannot be."""
    called = set()
    for exchange in draft.rounds.exchanges:
        called.add(exchange.name)
        if exchange.name == catalogue.search and (result := exchange.result) and result.entry.number > after:
            more = _loading(offer, catalogue, (name for name in loaded_in(result.part.text) if name not in called))
            if (names := more.names[len(offer.names) :]) and result.part.call_id:
                loading = Loading(result.entry.number, result.part.call_id, names)
                offer = more._replace(loadings=(*offer.loadings, loading))
    return offer


def _used(draft: Draft, catalogue: Catalogue, after: int) -> Iterator[str]:
    """The names that entries after this one called or loaded, oldest first. Only our own search's answers load."""
    for exchange in draft.rounds.exchanges:
        if exchange.last.entry.number > after:
            yield exchange.name
            if exchange.name == catalogue.search and exchange.result:
                yield from loaded_in(exchange.result.part.text)


def _offering(draft: Draft, catalogue: Catalogue, offer: Offer) -> Draft:
    if offer == draft.view.tools:
        return draft
    return draft.changed(tools=offer).with_limits(replace(draft.limits, fixed=catalogue.fixed(offer)))
