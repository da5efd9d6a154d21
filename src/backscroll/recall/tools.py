"""Runs the history tools and words their answers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from typing import NamedTuple

from backscroll.core.entries import Counter, PartRef, day_of
from backscroll.core.spelling import unescaped
from backscroll.core.text import one_line, readable, within
from backscroll.core.tools.specs import LIST, QUERY, READ, SEARCH, SPECS
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.log.branch import Branch
from backscroll.recall.query import query as run_query
from backscroll.recall.read import numbers_in, original, page, part_index, parts_named
from backscroll.search import dates
from backscroll.search.describe import label, shown
from backscroll.search.embedding import Embedder
from backscroll.search.scope import SECONDS, Scope
from backscroll.search.search import Hit, Page, Query, search
from backscroll.search.texts import REPLY_PREFIX
from backscroll.wire import WIRES
from backscroll.wire.blocks import at_path

PAGE_TOKENS = 5_000
_LOOKS_LIKE_A_PATTERN = re.compile(r"\w\|\w|\.[*+]|\\[bdsw.]")


class Reply(NamedTuple):
    text: str
    media: tuple[Json, ...] = ()


def text_argument(arguments: Json, name: str, default: str | None = None) -> str:
    value = default if arguments.get(name) is None else arguments[name]
    if type(value) is int:  # Such as an error code to search for.
        return str(value)
    if not isinstance(value, str):
        raise InvalidRequestError(f"{name} must be given as a string")
    return value


def _number_argument(arguments: Json, name: str) -> int | None:
    value = arguments.get(name)
    if value is None or value == "":
        return None
    # Small models quote their numbers.
    if isinstance(value, bool) or not str(value).removesuffix(".0").isdecimal():
        raise InvalidRequestError(f"{name} must be a whole number, not negative")
    return int(str(value).removesuffix(".0")[:15])


@dataclass(frozen=True)
class HistoryTools:
    branch: Branch
    count: Counter
    tokens: float = PAGE_TOKENS  # The most that one answer may take.
    wire: str | None = None  # The format of the result, if it can hold media.
    embedder: Embedder | None = None
    timezone: tzinfo | None = None

    def run(self, name: str, arguments: Json) -> Reply:
        tools = {SEARCH: self._search, READ: self._read, LIST: self._list, QUERY: self._query}
        reply, known = tools[name](arguments), SPECS[name][1]["properties"]
        # Otherwise a model that asks for page=2 takes the first page for the second.
        if unknown := [key for key, value in arguments.items() if key not in known and value is not None]:
            note = f"[ignored: {one_line(', '.join(unknown), 60)}; the arguments are {', '.join(known)}]"
            return reply._replace(text=f"{reply.text}\n{note}")
        return reply

    def resolve(self, ref: str) -> tuple[Branch, str]:
        """The branch that a reference points into, and the reference within it."""
        return Scope.around(self.branch, whole_owner=True).resolve(ref) if ":" in ref else (self.branch, ref)

    def _search(self, arguments: Json) -> Reply:
        since, until = (
            dates.bound(text_argument(arguments, key, ""), key, self.timezone) for key in ("since", "until")
        )
        text = text_argument(arguments, "query", None if since is until is None else "")
        limit, number = min(_number_argument(arguments, "limit") or 10, 100), _number_argument(arguments, "page") or 1
        mode = text_argument(arguments, "mode", "").lower()
        scope, query = self._scoped(arguments, Query(text, mode, limit, (number - 1) * limit, since, until))
        found, remark = _first_found(scope, query)
        is_elsewhere = not found.total and query.within is None and scope.widen()
        if is_elsewhere and _first_found(scope, query._replace(offset=0, limit=1))[0].total:
            remark = " here, but this user's other conversations have some: search again with scope=owner"
        if scope.gave_up:
            remark += f"; it stopped after {SECONDS} seconds, so narrow it by ref, dates or a simpler query"
        if not found.hits:
            why = f"all {found.total} hits are on earlier pages" if found.total else f"no matches{remark}"
            return Reply(f"{REPLY_PREFIX}search: {why}]")
        lines = self._fitting([_hit_line(scope, hit) for hit in found.hits])
        total = "" if len(lines) == found.total else f" of {'' if found.is_exact else 'at least '}{found.total}"
        if len(lines) < len(found.hits):
            more = f"; the rest do not fit, so ask with limit={len(lines)}"
        else:
            more = f"; next: page={number + 1}" if query.offset + limit < found.total else ""
        return Reply("\n".join([f"{REPLY_PREFIX}search: {len(lines)}{total} found{remark}{more}]", *lines]))

    def _scoped(self, arguments: Json, query: Query) -> tuple[Scope, Query]:
        reach, ref = text_argument(arguments, "scope", "").lower(), text_argument(arguments, "ref", "")
        if reach not in ("", "conversation", "owner"):
            raise InvalidRequestError("scope must be conversation or owner")
        scope = Scope.around(self.branch, self.embedder, self.timezone, whole_owner=reach == "owner" or ":" in ref)
        if not ref:
            return scope, query
        branch, ref = scope.resolve(ref)
        scope.listings = [each for each in scope.listings if each.name == branch.log.name]
        return scope, query._replace(within=frozenset(numbers_in(branch, ref)), part=part_index(ref))

    def _read(self, arguments: Json) -> Reply:
        branch, ref = self.resolve(text_argument(arguments, "ref"))
        found = original(branch, ref, self._label)
        found = found._replace(ref=self._home_of(branch) + found.ref)
        text, blocks = found.text, tuple(filter(None, (self._block(branch, each) for each in found.media)))
        if found.media and not blocks:
            first = found.media[0]
            if text == first.part.text:
                wire = WIRES[branch.log.tree.wire(first.entry.number)]
                text = wire.media_url(first.entry.item, first.part)
        where = {name: _number_argument(arguments, name) for name in ("offset", "line", "lines")}

        def reply(chars: int) -> str:
            shown = page(text, max(1, chars), **where)
            end, lines = shown.offset + len(shown.text), text.count("\n") + 1
            extent = f"characters {shown.offset}-{end} of {len(text)}, from line {shown.line} of {lines}"
            rest = f"\n[more follows: offset={end}]" if end < len(text) else ""
            source = found.media[0].part.description if found.source == "media" else found.source
            return f"{REPLY_PREFIX}{found.ref}: {source}, {extent}]\n{shown.text}{rest}"

        chars = min(_number_argument(arguments, "limit") or len(text), self.tokens * 5)
        return Reply(within(self.tokens, self.count, reply, chars), blocks)

    def _query(self, arguments: Json) -> Reply:
        branch, ref = self.resolve(text_argument(arguments, "ref"))
        sql = text_argument(arguments, "sql")
        return Reply(run_query(parts_named(branch, ref), sql, self.tokens, self.count, self._home_of(branch)))

    def _home_of(self, branch: Branch) -> str:
        """What stands before a reference. It also lets a copy be found when its source is deleted."""
        return "" if branch is self.branch else f"{branch.log.name}:"

    def _label(self, part_ref: PartRef) -> str:
        """With its day, if that is not the day of the newest entry."""
        day, today = (
            part_ref.entry.day(self.timezone),
            day_of(self.branch.log.tree.times[self.branch.tip], self.timezone),
        )
        return label(part_ref) + ("" if day == today else f", {day}")

    def _block(self, branch: Branch, part_ref: PartRef) -> Json | None:
        """The media as it arrived, if the result can hold it."""
        same_format = self.wire == branch.log.tree.wire(part_ref.entry.number)
        if same_format and self.wire and WIRES[self.wire].results_hold_media and part_ref.part.paths:
            return dict(at_path(part_ref.entry.item, part_ref.part.paths[0]))
        return None

    def _list(self, arguments: Json) -> Reply:
        ref, role = text_argument(arguments, "ref", ""), text_argument(arguments, "role", "").lower()
        branch, ref = self.resolve(ref)
        tree, limit = branch.log.tree, min(_number_argument(arguments, "limit") or 40, 200)
        numbers = numbers_in(branch, ref) if ref else branch.lineage
        if role not in ("", "user", "assistant", "tool"):
            raise InvalidRequestError("role must be user, assistant or tool")
        if role:
            wanted = "model" if role == "assistant" else role
            numbers = [n for n in numbers if tree.role(n) == wanted or (role == "user" and tree.from_user(n))]
        # A range is listed from its start, and the whole history from its end.
        ordered = numbers if ref else numbers[::-1]
        home = self._home_of(branch)
        listed = ((entry, entry.day(self.timezone)) for entry in branch.log.entries(ordered[:limit]))
        rows = self._fitting(["\n".join(home + _row(each, day) for each in shown(e)) or e.ref for e, day in listed])
        rest = sorted(ordered[len(rows) :])
        more = [f"[{len(rest)} more: ref={home}m{rest[0]}-m{rest[-1]}]"] if rest else []
        heading = f"{REPLY_PREFIX}list: {len(rows)} of {len(numbers)} items]"
        return Reply("\n".join([heading, *(rows if ref else rows[::-1]), *more]))

    def _fitting(self, lines: list[str]) -> list[str]:
        tokens = self.tokens
        for index, line in enumerate(lines):
            tokens -= self.count(line)
            if tokens < 0 and index:
                return lines[:index]
        return lines


def _first_found(scope: Scope, query: Query) -> tuple[Page, str]:
    """The hits of the first reading of a query that has any, and a remark if that is not the plain one."""
    found = search(scope, query._replace(mode=query.mode or "literal"))
    for text, mode, remark in () if found.total or query.mode else _other_readings(query):
        with suppress(InvalidRequestError):
            if (other := search(scope, query._replace(text=text, mode=mode))).total:
                return other, remark
    return found, ""


def _other_readings(given: Query) -> Iterator[tuple[str, str, str]]:
    """What a model that named no mode may have meant. A bare "no matches" would tell it that the text never was."""
    query = given.text
    if (bare := query.strip(" \n\"'`*")) != query:
        yield bare, "literal", " without the marks around the query"
    if _LOOKS_LIKE_A_PATTERN.search(query):
        yield f"(?i){query}", "regex", " as a regex; none has it as written"
    if " " in query.strip():
        yield query, "ranked", " for some of the words; none has them as written"
    if given.is_dated:
        yield "", "literal", " by their dates alone; none has those words"


def _hit_line(scope: Scope, hit: Hit) -> str:
    ref, day = scope.full_ref(hit.conversation, hit.ref), day_of(hit.time, scope.timezone)
    return f"{ref} ({hit.source}) line {hit.line}, offset {hit.offset}: {hit.excerpt} [{day}]"


def _row(part_ref: PartRef, day: str) -> str:
    part = part_ref.part
    opening = one_line(unescaped(readable(part)[:1_000]).text, 100)
    return f"{part_ref.ref} {label(part_ref)}, {len(part.text):,} characters: {opening} [{day}]"
