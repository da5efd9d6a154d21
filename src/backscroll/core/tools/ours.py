"""Decides which of a request's tools are ours, by the definitions that we wrote.

A name alone does not tell. An MCP client puts a prefix before ours, and a caller may have a `purchase_history_search`,
or a `tool_search` of its own. A schema does not tell either, since frameworks rewrite those. The description survives.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from backscroll import jsonio
from backscroll.core.tools.specs import LOOKUPS, OPENINGS, OUR_PREFIX, QUERY, READ, SPECS
from backscroll.jsonio import Json


def _letters(text: str) -> str:
    """Frameworks change the case, the spacing and the punctuation of names and descriptions."""
    return re.sub(r"[^a-z]", "", text.lower())


_NAMES = {name: _letters(name) for name in SPECS}


@dataclass(frozen=True, slots=True)
class OwnTools:
    """What one request's definitions say about whose its tools are."""

    # The usual name of each of our tools, by the name that it has in the request. It is empty for a caller's tool
    # whose name is like one of ours.
    defined: Mapping[str, str] = field(default_factory=dict)

    def usual_name(self, name: str) -> str:
        """Which of our tools a call is to, or "" if it is to the caller's.

        A history can hold calls to tools that the request no longer defines. Only their names can tell then.
        """
        return self.defined.get(name, name if name in SPECS else _branded(name))

    def is_lookup(self, name: str) -> bool:
        """Whether a call's answer only repeats what is elsewhere in the history."""
        return self.usual_name(name) in LOOKUPS

    def offered_as(self, usual: str) -> str:
        """The name that one of our tools has in the request, or "" if the request does not offer it."""
        return min((name for name, each in self.defined.items() if each == usual), key=len, default="")


def own_tools(definitions: list[Json], system: str = "") -> OwnTools:
    """Read a request's tools, in any format. An agent that has none there describes them in its system prompt."""
    if not definitions:
        named = (name for name in (*LOOKUPS, QUERY) if name in system)
        return OwnTools({name: name for name in named if re.search(rf"(?<![\w-]){name}\b", system)})
    alike = {each["name"]: each for each in _named(definitions) if resembles_ours(each["name"])}
    # A caller who wraps `run_tool` by hand writes new descriptions, but only our tool reads by `ref`.
    by_hand = READ in alike and '"ref"' in jsonio.to_text(alike[READ])
    return OwnTools(
        {
            name: _described(name, each) or _branded(name) or (name if by_hand and name in (*LOOKUPS, QUERY) else "")
            for name, each in alike.items()
        }
    )


def resembles_ours(name: str) -> bool:
    """Whether it is worth reading a tool's definition."""
    letters = _letters(name)
    return any(each in letters for each in _NAMES.values())


def _described(name: str, definition: Json) -> str:
    letters, description = _letters(name), _letters(str(definition.get("description")))
    found = (usual for usual in SPECS if _NAMES[usual] in letters and _letters(OPENINGS[usual]) in description)
    return next(found, "")


def _branded(name: str) -> str:
    """A name such as `mcp__backscroll__history_read` says whose it is."""
    _, brand, rest = name.rpartition(OUR_PREFIX)
    return rest.lstrip("_") if brand and rest.lstrip("_") in SPECS else ""


def _named(value: Any) -> Iterator[Json]:
    """The definitions inside whatever a format wraps them in."""
    if isinstance(value, dict) and isinstance(value.get("name"), str) and "tools" not in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _named(each)
