"""Cuts a span into pieces that the summariser can read, and writes the prompt for each."""

import re
from collections.abc import Iterable, Iterator
from importlib import resources
from typing import NamedTuple

from backscroll import jsonio
from backscroll.core.charter.voices import own_words
from backscroll.core.entries import Counter, Entry
from backscroll.core.text import inert
from backscroll.search.describe import transcript

_HAN = re.compile("[\u4e00-\u9fff]")
_OTHER_CJK = re.compile("[\u3040-\u30ff\uac00-\ud7af]")


class Chunk(NamedTuple):
    first: int
    last: int
    texts: list[str]  # More than one only when a single entry is larger than the summariser's window.


def default_prompt() -> str:
    return resources.files("backscroll.summary").joinpath("prompt.txt").read_text("utf-8").strip()


def chunks(entries: Iterable[Entry], tokens: int, count: Counter) -> Iterator[Chunk]:
    """Every entry, in order, skipping nothing."""
    first, last, texts, size = 0, 0, list[str](), 0
    for entry in entries:
        text = inert("\n".join(transcript([entry])))
        weight = count(text)
        if texts and size + weight > tokens:
            yield Chunk(first, last, ["\n".join(texts)])
            texts, size = [], 0
        if weight > tokens:
            yield Chunk(entry.number, entry.number, list(_split(text, tokens, count)))
            continue
        first, last = first if texts else entry.number, entry.number
        texts.append(text)
        size += weight + 1
    if texts:
        yield Chunk(first, last, ["\n".join(texts)])


def _split(text: str, tokens: int, count: Counter) -> Iterator[str]:
    if len(text) < 200 or count(text) <= tokens:
        yield text
        return
    middle = text.rfind("\n", len(text) // 3, len(text) // 2) + 1 or len(text) // 2
    yield from _split(text[:middle], tokens, count)
    yield from _split(text[middle:], tokens, count)


def language_of(spoken: Iterable[Entry]) -> str:
    words = "".join(own_words(entry)[:1_000] for entry in spoken)
    if len(_HAN.findall(words)) > len(words) / 10 and not _OTHER_CJK.search(words):
        return "Write in Chinese (请用中文), and keep the headings as they are."
    return "Write in the language that the user writes in."


def prompt_for(instructions: str, span: str, *, language: str, focus: str, words: int) -> str:
    lines = [instructions, f"Use at most {words} words. {language}"]
    if focus:
        lines.append(f"Give most room to what bears on: {inert(focus)}")
    return str(jsonio.encodable("\n".join([*lines, "", "<bs:span>", span, "</bs:span>", "Now write the summary."])))
