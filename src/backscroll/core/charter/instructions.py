"""Finds the standing instructions in a user's text, and the sentences that lift them."""

import functools
import re
import statistics
from collections import Counter
from typing import Any

from backscroll.core.charter import wording
from backscroll.core.terms import query_terms
from backscroll.core.text import NO_DIGITS, one_line

_SENTENCE = re.compile(r"(?:[^.!?\n。！？；।؟]|[.!?](?=\S))+[.!?。！？；।؟]?")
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
    rf"|不能|不可|总是|只用|请用|所有|规则|以后|今后|确保|避免|别[用再]|{wording.HINTS}",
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
_ELSEWHERE = re.compile(
    rf"\b(?:{'|'.join(wording.ORDERS.values())})\b|{'|'.join(wording.ORDERS_ANYWHERE.values())}", re.IGNORECASE
)
_RETRACTION = re.compile(wording.RETRACTIONS, re.IGNORECASE)
_ANY_CUE = "|".join(each.pattern for each in (_RETRACTION, _COMMAND, _ELSEWHERE, _CUE))
_LETTER_BEYOND_ASCII = re.compile(r"[^\W\x00-\x7f]")
_PERMISSION = re.compile(wording.PERMISSIONS, re.IGNORECASE)
_CUE_TERMS = query_terms("always never must avoid use keep make sure may fine")
_VALUE = re.compile(r"(?<![a-z])[a-z]*+\d[\da-z]*+(?:[.,:-][\da-z]+)*+")
_BREAKS = [re.compile(each) for each in (r"\n", r"(?<=\w{3}[.!?]) |(?<=[。！？])", " ")]
_LIST_MARK_CHARS = 8
_LONGEST = 400
GAP = "\n[…]\n"  # Stands where words were cut out.
# In a text of many like sentences, the few that are unlike the rest are kept, whatever their language.
_MANY_SENTENCES, _MOST_UNUSUAL, _NEW_WORDS_SHARE = 20, 8, 0.5

# How strongly a sentence instructs.
HINT, FIRM, LASTING, LIFTING = 1, 2, 3, 4
Rule = tuple[int, str]  # A sentence, after its strength.


def instructions(text: str) -> list[Rule]:
    """Each sentence that reads as an instruction."""
    found: dict[str, int] = {}
    all_sentences = sentences(text)
    unusual = _unusual(all_sentences)
    # Sentences that differ only in their numbers read the same, and a pasted log has thousands.
    plain: set[str] = set()
    for sentence in all_sentences:
        if (shape := sentence.translate(NO_DIGITS)) in plain:
            continue
        pieces = _around_cues(sentence) if _may_match(_ANY_CUE, sentence) else []
        rules = [(strength, piece) for piece in pieces if (strength := _strength(piece))]
        if not rules and sentence in unusual:
            rules = [(HINT, sentence)]
        if not rules:
            plain.add(shape)
        found |= {piece: strength for strength, piece in rules}
    return _with_lifts(found, all_sentences)


def sentences(text: str) -> list[str]:
    return [sentence for match in _SENTENCE.findall(text) if (sentence := match.strip())]


def permits(sentence: str) -> bool:
    return _holds(_PERMISSION, sentence)


def topics(sentence: str) -> set[str]:
    """The terms that say what a sentence is about, as search finds them."""
    return query_terms(sentence[:1_000]) - _CUE_TERMS


def _may_match(pattern: str, sentence: str) -> bool:
    """Most sentences hold no cue, and RE2 finds that out many times sooner. Its words are only of ASCII letters."""
    if not sentence.isascii() and _LETTER_BEYOND_ASCII.search(sentence):
        return True
    return bool(_in_re2(pattern).search(sentence.encode(errors="replace")))


@functools.cache
def _in_re2(pattern: str) -> Any:
    import re2

    return re2.compile(f"(?i){pattern}".encode())


def _holds(cue: re.Pattern[str], sentence: str) -> bool:
    return _may_match(cue.pattern, sentence) and bool(cue.search(sentence))


def _strength(sentence: str) -> int:
    if _holds(_RETRACTION, sentence):
        return LIFTING
    if _COMMAND.search(sentence):
        return LASTING if _LASTING.search(sentence) else FIRM
    return FIRM if _holds(_ELSEWHERE, sentence) else HINT if _CUE.search(sentence) else 0


def _unusual(all_sentences: list[str]) -> set[str]:
    """The sentences whose words the others do not use, if most sentences do share their words."""
    if len(all_sentences) < _MANY_SENTENCES:
        return set()
    shapes = [sentence.translate(NO_DIGITS) for sentence in all_sentences]
    copies = Counter(shapes)
    words = {shape: vocabulary(shape) for shape in copies}
    uses = Counter(word for shape, own in words.items() for word in [*own] * min(2, copies[shape]))
    new = {shape: sum(uses[word] == 1 for word in own) / max(3, len(own)) for shape, own in words.items()}
    if statistics.median(new[shape] for shape in shapes) >= _NEW_WORDS_SHARE / 2:
        return set()
    ranked = sorted(zip(shapes, all_sentences, strict=True), key=lambda each: -new[each[0]])[:_MOST_UNUSUAL]
    return {sentence for shape, sentence in ranked if new[shape] >= _NEW_WORDS_SHARE and len(sentence) <= _LONGEST}


def _around_cues(sentence: str) -> list[str]:
    """Text without punctuation can run for pages, so an order in it is cut out with what follows it."""
    if len(sentence) <= _LONGEST:
        return [sentence]
    orders = [cue for cue in _CUE.finditer(sentence) if _COMMAND.match(cue[0]) or _LASTING.match(cue[0])]
    starts = [cue.start() for cue in (*orders, *_RETRACTION.finditer(sentence))]
    # Many languages put the cue after what it is about.
    starts += [max(0, cue.start() - _LONGEST // 4) for cue in _ELSEWHERE.finditer(sentence)]
    pieces, end = [], 0
    for start in sorted(starts):
        if start >= end:
            end = start + _LONGEST // 2
            pieces.append(sentence[start:end])
    return pieces


def pattern_of(sentence: str) -> str:
    """The same for sentences that differ only in their numbers and ids."""
    return _VALUE.sub("0", one_line(sentence, 400).lower())


def values_in(text: str) -> set[str]:
    """The numbers and ids in a text."""
    return set(_VALUE.findall(text.lower()))


def vocabulary(text: str) -> set[str]:
    return {term for term in topics(text) if term.isalpha() or not term.isascii()}


def strongest(found: list[Rule], chars: int) -> list[str]:
    """The strongest sentences that fit, in their own order. Boilerplate yields to what is said once."""
    patterns = {sentence: pattern_of(sentence) for _, sentence in found}
    repeats = Counter(patterns[sentence] for _, sentence in found)
    chosen = set()
    for _, sentence in sorted(found, key=lambda each: (repeats[patterns[each[1]]] > 3, -each[0])):
        if len(sentence) < chars:
            chosen.add(sentence)
            chars -= len(sentence) + 1
    return [sentence for _, sentence in found if sentence in chosen]


def _with_lifts(found: dict[str, int], all_sentences: list[str]) -> list[Rule]:
    """The rules, with the sentences that allow again what an earlier one of the same text forbade."""
    ruled: set[str] = set()
    for sentence in dict.fromkeys(all_sentences):
        if ruled and len(sentence) <= _LONGEST and permits(sentence) and len(ruled & topics(sentence)) > 1:
            found[sentence] = max(found.get(sentence, 0), LASTING)
        elif found.get(sentence, 0) >= FIRM:
            ruled |= topics(sentence)
    return [(strength, sentence) for sentence, strength in found.items()]


def abridged(text: str, chars: int, found: list[Rule]) -> str:
    """The start, the end, and the instructions between them.

    Half a sentence can say the opposite of the whole, and an option of a question without its letter reads as a claim.
    So cuts fall between lines or sentences where they can, and an item of a list keeps its mark.
    """
    if len(text) <= chars:
        return text
    rules = strongest(found, chars // 2)
    side = max(0, chars - sum(len(rule) + len(GAP) for rule in rules)) // 2
    head, tail = _break_near(text, side, 0), _break_near(text, len(text) - side, len(text))
    spans = [(0, head), (tail, len(text))]
    for rule in rules:
        if (start := text.find(rule)) >= 0:
            line = text.rfind("\n", 0, start) + 1
            spans.append((line if start - line <= _LIST_MARK_CHARS else start, start + len(rule)))
    shown, at = "", 0
    for start, end in sorted(spans):
        if end >= at:
            shown += GAP + text[start:end] if text[at:start].strip() else text[at:end]
            at = end
    return shown


def _break_near(text: str, cut: int, edge: int) -> int:
    """The best place to cut at `cut`, or up to half of the way from there to the `edge` of the text."""
    low, high = sorted((cut, (cut + edge) // 2))
    for pattern in _BREAKS:
        if places := [each.end() if edge else each.start() for each in pattern.finditer(text, low, high)]:
            return places[0 if edge else -1]
    return cut
