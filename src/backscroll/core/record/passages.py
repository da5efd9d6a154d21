"""Cuts a text into passages that can be kept or dropped alone. It knows only structure: lines, sentences, JSON."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from pydantic_core import from_json

from backscroll import jsonio

# A passage of prose ends with the first sentence that takes it past `SENTENCE` characters. Lines of output are taken
# a few at a time, and lines of code more, since one alone means little.
SENTENCE, OUTPUT, CODE = 36, 70, 200
_WRAPPED, _LONGEST, _TITLE = 240, 420, 80
_FIELDS_CHARS, _LONG_VALUE = 160, 120
_SENTENCE_END = re.compile(r"(?<=[.!?।؟])(?<![ \n]\d\.)(?<!^\d\.) +(?=[^a-z\d])|(?<=[。！？])")
_CLAUSE = re.compile(
    rf".{{1,{_LONGEST}}}$|.{{{_TITLE},{_WRAPPED}}}(?:\}},|\],|[;；])|.{{{_TITLE},{_WRAPPED}}}[, ，]|.{{1,{_WRAPPED}}}"
)
_ITEM = re.compile(r"(?:[-*•]|\d+[.)]) |\|")
_HEADING = re.compile(r"(#{1,6}) \S|\*\*[^*]+\*\*:?$")
_WORD = re.compile(r"\w")
_OPENS_JSON, _CLOSES_JSON = re.compile(r'[\[\s]{0,20}\{\s*"'), re.compile(r"(?:^|\n)(?:[{\[].*)?[}\]] *\n")
_ENDS = ".!?。！？।؟"


class Passage(NamedTuple):
    text: str  # It starts with the space or the line break that joins it to the passage before.
    under: int = -1  # The index of the passage without which it would mislead, such as its heading.
    is_heading: bool = False


def parsed(text: str) -> Any:
    """The object or array in a text, or None. Agent programs cut long results, so its end may be missing."""
    if (value := jsonio.parse(text)) is not None or not _OPENS_JSON.match(text):
        return value
    try:
        # A text that goes on after a whole value, as JSON Lines does, is refused here and read as lines.
        return None if _CLOSES_JSON.search(text) else from_json(_marked(text), allow_partial="trailing-strings")
    except ValueError:
        return None


def _marked(cut: str) -> bytes:
    """A value that was cut must not pass for whole. One that ends in a number could not be marked, so that goes."""
    return (cut.rstrip("\\0123456789.…") + "…" * (cut.replace('\\"', "").count('"') % 2)).encode(errors="replace")


def passages_of(text: str, size: int = SENTENCE) -> list[Passage]:
    """The passages of prose, of a tool's output or of JSON."""
    value = parsed(text)
    if not value:
        return _of_lines(text, size)
    found: list[Passage] = []
    _of_json(value, "", -1, found)
    return found


def passages_of_code(lines: list[str], openings: Collection[int]) -> list[Passage]:
    """`openings` are the indexes of the lines that declare something. What is indented after one stands under it."""
    found: list[Passage] = []
    above: list[tuple[int, int]] = []  # The indent and the passage of each declaration that is still open.
    text = ""
    for at, line in enumerate(lines):
        bare = line.lstrip()
        indent = len(line) - len(bare)
        closes = bool(above and bare) and indent <= above[-1][0] and bare[0] not in ")]}"
        if text and (closes or at in openings or (len(text) >= (CODE if bare else OUTPUT) and len(bare) not in (1, 2))):
            found.append(Passage(text, above[-1][1] if above else -1))
            text = ""
        while closes and above and indent <= above[-1][0]:
            above.pop()
        if not text and found and found[-1].is_heading and _is_unclosed(found[-1].text) and at not in openings:
            found[-1] = found[-1]._replace(text=f"{found[-1].text}\n{line[:_LONGEST]}")
        elif at in openings:
            found.append(Passage(f"\n{line[:_LONGEST]}", above[-1][1] if above else -1, True))
            above.append((indent, len(found) - 1))
        elif bare:
            text += f"\n{line}" if len(line) <= 3 * _LONGEST else f"\n{line[:_LONGEST]}…"
    return [*found, Passage(text, above[-1][1] if above else -1)] if text else found


def _is_unclosed(signature: str) -> bool:
    return len(signature) < _WRAPPED and signature.count("(") > signature.count(")")


def _of_lines(text: str, size: int) -> list[Passage]:
    found: list[Passage] = []
    above: list[tuple[int, int]] = []  # The depth and the passage of each line that may govern the next.
    is_open = in_code = False
    last = ""
    for line in text.splitlines():
        bare = line.strip()
        in_code ^= bare.startswith("```")
        if bare.startswith("```") or not _WORD.search(bare):
            is_open = is_open and len(found[-1].text) < SENTENCE
            continue
        if bare == last and len(text) > _WRAPPED:
            found[-1] = found[-1]._replace(text=found[-1].text.removesuffix(" …") + " …")
            continue
        heading = None if in_code or bare[0] not in "#*" else _HEADING.match(bare)
        item = None if in_code else _ITEM.match(bare)
        # A heading governs all until the next of its rank, and any other line only what is listed or indented below it.
        depth = (
            len(heading[1] or "#######")
            if heading
            else 8 + 2 * (len(line) - len(line.lstrip())) + bool(item or in_code)
        )
        opens_table = bare[0] == "|" and last[:1] != "|"
        depth, last = depth + (bare[0] == "|" and not opens_table), bare
        while above and above[-1][0] >= depth:
            above.pop()
        under = above[-1][1] if above else -1
        is_title = bool(heading) or opens_table or (bare[-1] in ":：" and len(bare) <= _TITLE and not in_code)
        if is_title or (
            is_open and (under not in (found[-1].under, len(found) - 1) or (item and len(found[-1].text) >= SENTENCE))
        ):
            is_open = False
        for at, piece in enumerate(_sentences(line.rstrip())):
            # A short sentence goes with the one before it on its line, or else with what follows.
            if is_open or (at and len(piece) < SENTENCE and piece.isascii()):
                found[-1] = Passage(found[-1].text + piece, found[-1].under)
            else:
                found.append(Passage(piece, under, is_title))
            if at == 0 and (is_title or not item or not is_open):
                above.append((depth, len(found) - 1))
            enough = SENTENCE if piece[-1] in _ENDS else _WRAPPED if size == SENTENCE else size
            is_open = not is_title and len(found[-1].text.encode(errors="replace")) < enough
    return found


def _sentences(line: str) -> Iterator[str]:
    joint = "\n"
    for sentence in filter(None, _SENTENCE_END.split(line)) if len(line) > _TITLE else [line]:
        for clause in _CLAUSE.findall(sentence) if len(sentence) > _LONGEST else [sentence]:
            yield joint + clause
            joint = ""
        joint = " " * (sentence[-1] not in "。！？")


def _of_json(value: Any, key: str, under: int, found: list[Passage]) -> None:
    """A small value is one passage. A large one has a passage for its plain fields, under which the rest stand."""
    label = f"\n{key}: " if key else "\n"
    if isinstance(value, str):
        if inner := parsed(value):  # Tools often put JSON inside a JSON string.
            return _of_json(inner, key, under, found)
        start, passages = len(found), _of_lines(value, OUTPUT)
        found += [Passage(text, under if up < 0 else start + up, title) for text, up, title in passages]
        if passages:
            found[start] = found[start]._replace(text=label + found[start].text.lstrip())
        return None
    if isinstance(value, list) and len(value) > 2 and isinstance(value[0], dict | list):
        # The record may show only some of them, which must not pass for all.
        found.append(Passage(f"{label}{len(value)} items", under, True))
        under, label = len(found) - 1, "\n"
    large, groups = [], [""]
    for name, item in value.items() if isinstance(value, dict) else (("", each) for each in value):
        text = "" if isinstance(item, dict | list) and not _is_small(item) else flat(item)
        if not text or len(text) > _LONG_VALUE or "\n" in text or (not name and isinstance(item, dict | list)):
            large.append((name, item))
            continue
        if len(groups[-1]) > _FIELDS_CHARS:
            groups.append("")
        groups[-1] += f", {_field(name, item, text)}"
    for at, group in enumerate(filter(None, groups)):
        found.append(Passage(label + group[2:] if at == 0 else group, under))
        under, label = (len(found) - 1 if at == 0 else under), "\n"
    for name, item in large:
        if item and isinstance(item, str | dict | list):
            _of_json(item, str(name) or label.strip("\n: "), under, found)
    return None


def _is_small(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return len(value) <= 8 and not any(isinstance(item, dict | list) for item in items)


def flat(value: Any) -> str:
    """A JSON value on one line, without the quotation marks and colons, which take a third of its tokens."""
    if isinstance(value, dict):
        return ", ".join([_field(key, item, flat(item)) for key, item in value.items()])
    if isinstance(value, list):
        return ", ".join([_field("", item, flat(item)) for item in value])
    if isinstance(value, str):
        return flat(inner) if (inner := parsed(value)) else value or '""'
    return "null" if value is None else str(value).lower()


def _field(key: str, value: Any, text: str) -> str:
    text = f"{{{text}}}" if isinstance(value, dict) else f"[{text}]" if isinstance(value, list) else text
    return f"{key} {text}" if key else text
