"""The tools that a request could offer, and the words that tell the model about those that are not sent."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from backscroll.core.entries import Counter
from backscroll.core.policy import Policy
from backscroll.core.text import inert, one_line
from backscroll.core.tools.ours import OwnTools
from backscroll.core.view import Offer

_HEADING = "\n\nTools that it can load:\n"
_HINT_LENGTHS = (80, 40)  # Characters of each description, as far as there is room.
_LOADED = re.compile(r"\[tools loaded: ([^\]\n]*)\]")


class Definition(NamedTuple):
    """What the core needs to know of one of the caller's tools."""

    name: str
    description: str
    tokens: int


@dataclass(frozen=True, slots=True)
class Catalogue:
    """The tools that may be left out of a request, because the model can load them by searching."""

    definitions: Mapping[str, Definition]  # By name, in the caller's order.
    always: tuple[str, ...]  # The names of the caller's other tools.
    identity: str  # It changes with the names and descriptions.
    search: str  # The name of the tool that loads them.
    base: int  # The tokens of the system prompt and of the tools that are always sent.
    defers: bool = False  # The provider can load a tool in the middle of the history, which breaks no cache.
    room: float = 0  # The tokens that the policy allows these tools and their catalogue.
    forced: tuple[str, ...] = ()  # Those that this request must have, as when it tells the model to call one.

    def tokens(self, names: Iterable[str]) -> int:
        return sum(self.definitions[name].tokens for name in names if name in self.definitions)

    def fixed(self, offer: Offer) -> int:
        """The tokens of the system prompt and the tools in a request that makes this offer."""
        return self.base + offer.tokens + self.tokens(offer.names)


def may_leave_out(name: str, own: OwnTools, policy: Policy) -> bool:
    return not own.usual_name(name) and not any(fnmatchcase(name, each) for each in policy.keep_tools)


def listing(definitions: Sequence[Definition], tokens: float, count: Counter) -> str:
    """The fullest list of these tools that fits: with a few words on each, by name, or by how their names start."""
    if not definitions:
        return ""
    for length in _HINT_LENGTHS:
        lines = (f"{each.name}: {_hint(each.description, length)}".removesuffix(": ") for each in definitions)
        if count(text := _HEADING + "\n".join(lines)) <= tokens:
            return text
    names = [each.name for each in definitions]
    if count(text := _HEADING + ", ".join(names)) <= tokens:
        return text
    families = _families(names)
    shown = len(families)
    while count(text := _HEADING + ", ".join([*families[:shown], f"{len(names)} in all"])) > tokens and shown:
        shown = shown * 3 // 4
    return text


def loaded_line(names: Iterable[str]) -> str:
    """The line that opens a search's answer. The history holds it, so any process learns from it what was loaded."""
    return f"[tools loaded: {', '.join(names)}]"


def loaded_in(answer: str) -> list[str]:
    found = _LOADED.search(answer)
    return found[1].split(", ") if found else []


def _hint(description: str, length: int) -> str:
    return inert(one_line(re.split(r"\.\s|\n", description.strip(), maxsplit=1)[0].rstrip("."), length))


def _families(names: Sequence[str]) -> list[str]:
    """Tools from one server mostly start alike, as in `github_*` and `mcp__github__*`."""
    families: dict[str, list[str]] = {}
    for name in names:
        start = re.match(r".+__|[^_.-]+[_.-]", name)
        families.setdefault(start[0] if start else name, []).append(name)
    largest_first = sorted(families.items(), key=lambda family: -len(family[1]))
    return [f"{start}* ({len(each)})" if each[1:] else each[0] for start, each in largest_first]
