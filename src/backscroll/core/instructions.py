"""Finds the standing instructions in a user's text, in English and Chinese."""

import functools
import hashlib
import re

from backscroll.core.text import one_line

_SENTENCE = re.compile(r"(?:[^.!?\n。！？；]|[.!?](?=\S))+[.!?。！？；]?")
# Wording that gives an order wherever it stands in a sentence.
_ORDER = (
    r"\b(?:from now on|going forward|for the rest of|at all times|under no circumstances|no matter what|"
    r"must (?:not|never|always)|(?:should|shall|to) (?:never|always)|you (?:may not|can[’']?t|cannot|shouldn[’']t)|"
    r"forbidden|prohibited|not (?:allowed|permitted|to be)|off[- ]limits|hands off|refrain from|be sure to|"
    r"(?:ask|tell|check with) me (?:first|before)|whenever you|(?:each|every) time you|rather you did ?n[o’']t)\b"
    r"|不要|不得|不准|不许|不允许|禁止|严禁|必须|务必|切勿|请勿|千万|一定要|记住|只能|一律|始终|永远|别[动改删碰]|"
    r"以后都|每次.{0,20}都要|先问我"
)
_CUE = re.compile(
    rf"{_ORDER}|\b(?:never|always|must|do not|don[’']?t|should(?:n[’']t)?|make sure|ensure|avoid|only|remember|"
    r"required?|requirements?|rules?|constraints?|policy|important|critical|prefer|stick to|keep|use|leave|stop|"
    r"instead of|call me|(?:reply|answer|respond|write) in)\b|^(?:no|all|every) \w"
    r"|不能|不可|总是|只用|请用|所有|规则|以后|今后|确保|避免|别[用再]",
    re.IGNORECASE,
)
_COMMAND = re.compile(
    r"(?:^|[:;,—-]\s)\W*(?:(?:please|also|and|but|oh|ok|just|you)\W+)*"
    r"(?:never|always|do not|don[’']?t|must|only use|use only|avoid|make sure|remember|stick to)\b"
    rf"|{_ORDER}|\b(?:rules?|constraints?|important|requirements?|policy)\b[^:.]{{0,30}}:",
    re.IGNORECASE,
)
_LASTING = re.compile(
    r"\b(?:never|always|ever|whenever|(?:each|every) time|from now on|going forward|for the rest of|at all times|"
    r"under no circumstances|rules?)\b|永远|始终|以后|今后|每次|一律|严禁|禁止|任何|规则",
    re.IGNORECASE,
)
_CHATTER = re.compile(
    r"\b(?:never ?mind|(?:don[’']?t|do not) (?:worry|know|think|mind)|"
    r"i (?:always|never|don[’']?t|do not|must)(?! want)|"
    r"always (?:nice|good|great|a pleasure|happy))\b|不要紧|不得不|不得了|不要客气",
    re.IGNORECASE,
)
# Chinese has no spaces, so each pair of its characters stands for a word.
_WORD = re.compile(r"(?=([\u3400-\u9fff]{2}))|\b([^\W\d_\u3400-\u9fff]{3,})")
_LONGEST, _PASTE_CHARS = 400, 10_000
FIRM = 2


def instructions(text: str) -> list[tuple[int, str]]:
    """Each sentence that reads as an instruction, with its strength: 1 a hint, 2 an order, 3 a lasting order."""
    return _found_in(_Paste(text)) if len(text) > _PASTE_CHARS else _scan(text)


class _Paste:
    """A cache key that lets go of its text. Every compaction asks again about the user's long messages."""

    def __init__(self, text: str) -> None:
        self.text, self._digest = text, hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Paste) and self._digest == other._digest


@functools.lru_cache(maxsize=64)
def _found_in(paste: _Paste) -> list[tuple[int, str]]:
    text, paste.text = paste.text, ""
    return _scan(text)


def _scan(text: str) -> list[tuple[int, str]]:
    found: dict[str, int] = {}
    for match in _SENTENCE.finditer(text):
        for sentence in _around_cues(match[0].strip()):
            meant = _CHATTER.sub("", sentence)
            if _COMMAND.search(meant):
                found[sentence] = FIRM + bool(_LASTING.search(meant))
            elif _CUE.search(meant):
                found[sentence] = 1
    return [(strength, sentence) for sentence, strength in found.items()]


def _around_cues(sentence: str) -> list[str]:
    """Text without punctuation can run for pages, so an order in it is cut out with what follows it."""
    if not _CUE.search(sentence):
        return []
    if len(sentence) <= _LONGEST:
        return [sentence]
    pieces, end = [], 0
    for cue in _CUE.finditer(sentence):
        if cue.start() >= end and (_COMMAND.match(cue[0]) or _LASTING.match(cue[0])):
            end = cue.start() + _LONGEST // 2
            pieces.append(sentence[cue.start() : end])
    return pieces


def pattern_of(sentence: str) -> str:
    """The same for sentences that differ only in their numbers."""
    return re.sub(r"\d+", "0", one_line(sentence, 200).lower())


def vocabulary(text: str) -> set[str]:
    return {pair or word for pair, word in _WORD.findall(text[:1_000].lower())}


def strongest(found: list[tuple[int, str]], chars: int) -> list[str]:
    """The strongest sentences that fit, in their own order. Boilerplate yields to what is said once."""
    repeats: dict[str, int] = {}
    for _, sentence in found:
        repeats[pattern_of(sentence)] = repeats.get(pattern_of(sentence), 0) + 1
    chosen = set()
    for _, sentence in sorted(found, key=lambda each: (repeats[pattern_of(each[1])] > 3, -each[0])):
        if len(sentence) < chars:
            chosen.add(sentence)
            chars -= len(sentence) + 1
    return [sentence for _, sentence in found if sentence in chosen]


def abridged(text: str, chars: int, found: list[tuple[int, str]]) -> str:
    """The start, the end, and the instructions between them."""
    if len(text) <= chars:
        return text
    rules = strongest(found, chars // 2)
    side = (chars - sum(len(rule) + 5 for rule in rules)) // 2
    head, tail = text[: max(0, side)], text[len(text) - max(0, side) :]
    return "\n[…]\n".join([head, *(rule for rule in rules if rule not in head and rule not in tail), tail])
