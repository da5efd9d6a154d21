"""What is kept whole where it fits: a document that governs the work, and what the model had to fetch again."""

import collections
import re
from collections.abc import Container, Mapping, Sequence

from backscroll.core.record.calls import MOST_CHARS
from backscroll.core.record.reading import with_kind
from backscroll.core.record.words import words_of
from backscroll.core.view import Source

_RESULTS = ("found", "output", "code", "verdict", "value", "heading", "signature")
# The shares of the room that governing documents, and those and what was read back together, may take whole.
_GUIDES_SHARE, _WHOLE_SHARE = 0.45, 0.6
_EARLY_ROUNDS, _SHORTEST_DOCUMENT = 3, 400
_MOST_AT_ONCE, _MOST_GUIDES = 2, 4
_SENTENCE = re.compile(r"[^\W\d]{2}[.。।](?:\s|$)|。")


def with_guides(
    sources: Sequence[Source], first_new: int, said: Sequence[str], calls: Mapping[str, int]
) -> list[Source]:
    """Mark the documents that govern the work. `said` is the system prompt and the user's messages.

    Such a document is prose. It came early from a tool that was called only once, or one of those texts names it.
    """
    documents = [at for at in range(first_new, len(sources)) if _is_document(sources[at])]
    if not documents:
        return list(sources)
    heads = {each.candidates[0].text for each in sources if each.tool}
    spread = collections.Counter(word for head in heads for word in set(words_of(head)))
    named, found = set(words_of("\n".join(said))), []
    for at in documents:
        # Only a word that no other call has can name it, and a tool such as get_handbook is named by its last word.
        own = [word for word in words_of(sources[at].candidates[0].text) if spread[word] == 1 and len(word) > 3]
        is_named = not named.isdisjoint([*own, *(word.rpartition(b"_")[2] for word in own)])
        if is_named or (calls.get(sources[at].tool, 0) <= 1 and sources[at].round <= _EARLY_ROUNDS):
            found.append(at)
    # Many documents that were all named are the material of the work, and not its rules.
    are_few = len(found) <= _MOST_AT_ONCE and len(_guides(sources)) < _MOST_GUIDES
    guides = [at for at in found if are_few or calls.get(sources[at].tool, 0) <= 1]
    marked = list(sources)
    for at in guides:
        marked[at] = _with_result_as(_with_result_as(marked[at], "outline", ["heading"]), "guide")
    return marked


def _is_document(source: Source) -> bool:
    texts = [each.text for each in source.candidates if each.kind in ("found", "output")]
    if source.failed or source.chars < _SHORTEST_DOCUMENT:
        return False
    return sum(len(text) for text in texts if _SENTENCE.search(text)) > source.chars / 2


def with_needed(sources: Sequence[Source], needed: Sequence[int]) -> list[Source]:
    marked = {at: _with_result_as(sources[at], "needed") for at in needed}
    return [marked.get(at, each) for at, each in enumerate(sources)]


def _with_result_as(source: Source, kind: str, kinds: Sequence[str] = _RESULTS) -> Source:
    return with_kind(source, kind, {each.at for each in source.candidates if each.kind in kinds})


def _guides(sources: Sequence[Source]) -> list[int]:
    """The index of each governing document's last version, in the order in which they first came."""
    found = (at for at, each in enumerate(sources) if any(one.kind == "guide" for one in each.candidates))
    return list({sources[at].candidates[0].text: at for at in found}.values())


def kept_whole(sources: Sequence[Source], needed: Sequence[int], chars: float) -> list[int]:
    """The indexes of the sources to show whole in a story of `chars` characters."""
    guides = _that_fit(sources, _guides(sources), chars * _GUIDES_SHARE)
    return _that_fit(sources, [*guides, *(at for at in reversed(needed) if at not in guides)], chars * _WHOLE_SHARE)


def _that_fit(sources: Sequence[Source], indexes: Sequence[int], chars: float) -> list[int]:
    found = []
    for at in indexes:
        if (size := sum([len(each.text) for each in sources[at].candidates])) <= chars:
            found.append(at)
            chars -= size
    return found


def carried(sources: Sequence[Source], best: Sequence[Source], in_view: Container[int]) -> tuple[Source, ...]:
    """What the next compaction starts from: the best candidates, and whatever may come into play later.

    That is every section of a governing document, and the latest request, whose work may all be still to come.
    """
    requests = [at for at, each in enumerate(sources) if each.candidates[0].kind == "request"]
    more = [sources[at] for at in (*_that_fit(sources, _guides(sources), MOST_CHARS), *requests[-1:])]
    found = {(each.number, each.ref, each.candidates[0].text): each for each in (*best, *more)}
    return tuple(sorted((each for each in found.values() if each.number not in in_view), key=lambda each: each.number))
