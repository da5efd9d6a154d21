"""Copes with a client that rewrites its first message at every step, as by putting the time in it.

An edit makes a branch, so each of its steps would log the whole history again. Once that has happened twice in a row,
the *opening* (the user's messages before the model's first turn) is treated as the system prompt is: it is stored with
each step and always sent whole, and the history starts after it.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from backscroll.jsonio import Json
from backscroll.log.log import Log
from backscroll.log.matching import Match
from backscroll.log.stand_ins import ERASED, gist_of
from backscroll.log.tree import ROOT, Tree
from backscroll.wire.base import Wire
from backscroll.wire.request import Request

# An opening that stands apart can never be shortened, so only a small one may.
_MOST_ITEMS, _MOST_CHARS = 4, 8_000


def with_changing_opening_apart(request: Request, log: Log) -> Request:
    """The request with its opening among the leading messages if that keeps changing, and otherwise as it is."""
    tree, first = log.tree, len(request.leading)
    if not tree.forks or not (end := _end_of_opening(request)):
        return request
    identify = Match(request, ROOT, first, first).identify
    if not tree.child(ROOT, identify(end)):
        path, size = tree.path(log.head), end - first
        last = first + len(path) - 1
        # The last request was new from its opening on, and this one is too although it only continues that work.
        if not (size < len(path) and last < len(request.items) - 1 and any(n in tree.forks for n in path[:size])):
            return request
        opens_alike = all(identify(first + at) == tree.digest(path[at]) for at in range(size))
        continues = (identify(end), identify(last)) == (tree.digest(path[size]), tree.digest(path[-1]))
        if opens_alike or not continues or tree.last_steps[tree.parents[log.head]] > tree.last_steps[path[size]]:
            return request
    leading = without_erased([*request.leading, *map(request.item, range(first, end))], tree.erased, tree, request.wire)
    return replace(request, leading=leading, items=[*leading, *request.items[end:]] if tree.erased else request.items)


def without_erased(leading: Sequence[Json], erased: Iterable[int], tree: Tree, wire: Wire) -> list[Json]:
    """A request's leading messages, without those of its opening that stand where an erased entry stood in one."""
    first = sum(item.get("role") in wire.leading_roles for item in leading)
    places = {first + tree.depths[n] - 1 for n in erased if tree.role(n) == "user" and not tree.has_model_turn(n)}
    return [wire.message(ERASED) if at in places else item for at, item in enumerate(leading)]


def variants_of(numbers: Collection[int], log: Log) -> set[int]:
    """The entries that stood in the place of any of these, in the steps before the opening was set apart."""
    tree = log.tree
    early = [n for n in range(1, len(tree) + 1) if tree.depths[n] <= _MOST_ITEMS + 1]
    early = [n for n in early if not tree.has_model_turn(tree.parents[n])]
    turns = {each.number: gist_of(each) for each in log.entries([n for n in early if tree.role(n) == "model"])}
    if not (apart := {gist for number, gist in turns.items() if not tree.parents[number]}):
        return set()
    of_other_work = {tree.parents[number] for number, gist in turns.items() if gist not in apart}
    openings = {number for number in early if tree.role(number) == "user"} - of_other_work
    depths = {tree.depths[number] for number in openings.intersection(numbers)}
    return {number for number in openings if tree.depths[number] in depths}


def _end_of_opening(request: Request) -> int:
    """The index of the model's first turn, or 0 if what stands before it is not a short, plain opening."""
    first, chars = len(request.leading), 0
    for index in range(first, min(first + _MOST_ITEMS + 1, len(request.items) - 1)):
        item, markers = request.wire.unmark(request.item(index))
        entry = request.wire.parse(item, request.where(index))
        if entry.role == "model":
            return index if index > first else 0
        chars += len(entry.text)
        if entry.role != "user" or markers or chars > _MOST_CHARS or any(part.kind != "text" for part in entry.parts):
            break
    return 0
