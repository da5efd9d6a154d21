"""Finds the tools that a model asks for, by their names or by what they do."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from backscroll.core.terms import query_terms, terms_of
from backscroll.core.text import inert, leaves, one_line
from backscroll.core.tools.catalogue import loaded_line
from backscroll.wire.tools import Tool

_MOST_NAMED, _MOST_LOADED, _MOST_MENTIONED = 10, 3, 8
# What a word counts for in a tool's name, in its description, and anywhere in its definition. The three add up.
_WEIGHTS = (3.0, 1.0, 0.3)
_CLOSE_TO_BEST = 0.7


def search_tools(tools: Sequence[Tool], query: str, size: int) -> str:
    """The answer to a search. Its first line loads the best match, and others while all fit in `size` characters."""
    by_name = {each.name: each for each in tools}
    words = dict.fromkeys(word.strip(".") for word in re.findall(r"[\w.-]+", query))
    named = [by_name[word] for word in words if word in by_name]
    # A tool may have a plain word for its name, which in a sentence need not mean that tool.
    if named and (len(named) == len(words) or not all(each.name.isalpha() and each.name.islower() for each in named)):
        found, wanted = named, named[:_MOST_NAMED]
    else:
        ranked = _ranked(tools, query)
        found = [tool for _, tool in ranked]
        wanted = [tool for score, tool in ranked[:_MOST_LOADED] if score >= ranked[0][0] * _CLOSE_TO_BEST]
    if not found:
        return "No tool matches. Try other words, or a name from this tool's description."
    while len(wanted) > 1 and sum(len(str(each.definition)) for each in wanted) > size:
        wanted.pop()
    lines = [loaded_line(each.name for each in wanted), "You can call these now."]
    if others := found[len(wanted) :][:_MOST_MENTIONED]:
        lines.append("Other matches, which a search for their names loads:")
        lines += [f"{each.name}: {inert(one_line(each.description, 80))}" for each in others]
    return "\n".join(lines)


def _ranked(tools: Sequence[Tool], query: str) -> list[tuple[float, Tool]]:
    """Best first. A word counts for more the fewer tools have it, and of equals the shorter name is the closer."""
    wanted = query_terms(query)
    places = [[terms_of(text) & wanted for text in _texts(each)] for each in tools]
    spread = Counter(term for each in places for term in set[str]().union(*each))
    rarity = {term: math.log(1 + len(tools) / held_by) for term, held_by in spread.items()}
    scores = (
        sum(weight * rarity[term] for weight, terms in zip(_WEIGHTS, each, strict=True) for term in sorted(terms))
        for each in places
    )
    scored = [(score, tool) for score, tool in zip(scores, tools, strict=True) if score]
    return sorted(scored, key=lambda each: (-each[0], len(each[1].name)))


def _texts(tool: Tool) -> tuple[str, str, str]:
    return tool.name, tool.description, " ".join(str(value) for _, value in leaves(tool.definition))
