"""The wordings of refusals whose meaning is certain.

They are shortcuts. They tell the limit, and allow a retry to shorten even the newest round, so a wrong match would
cost the user content. List only a phrase that a provider is known to use and that can mean nothing else. Any other
overflow is found by a trial; see `core/trial.py`.
"""

import re
from dataclasses import dataclass
from typing import Literal

from backscroll.core.refused import Cause, Fault


@dataclass(frozen=True, slots=True)
class Refusal:
    """A refusal that leaving something out may cure."""

    cause: Cause
    limit: int | None = None
    requested: int | None = None  # With the output allowance, where the provider counts it.
    per: Literal["request", "minute"] = "request"  # What the limit on tokens applies to.
    fault: Fault | None = None  # What is wrong with an attachment, if the cause is "media".


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_N = r"(?<![\w.,-])(\d{1,3}(?:,\d{3})+|\d{1,12})(?![\d-]|[.,]\d)"
_RATE = _any(r"rate ?limit|per ?(?:min|hour|day|month)|\b[TR]P[MD]\b|throttl|quota|(?:daily|weekly|monthly) ")
_THROTTLED = _any(
    _RATE.pattern, r"please wait|too many (?:\w+ )?requests|credits?\b|billing|balance\b|usage limit|spend"
)
_TOKENS_A_MINUTE = _any(r"tokens?.{0,20}per ?min", r"\bI?TPM\b")
_THINKING = _any(r"bound to a different conversation", r"block binding.{0,40}(?:not permitted|unknown|requires)")
_TOKENS = _any(
    r"max(?:imum)? (?:context|prompt|model) length|(?:prompt|input) (?:is )?too long|context overflow",
    r"context (?:length|window|size|limit) (?:was |is )?(?:exceed|is only|of only)",
    r"(?:exceed\w*|(?:long|great)er than) (?:[\w']+ ){0,3}context (?:length|window|size|limit)",
    r"(?:input|prompt) token count.{0,40}(?:exceeds|only supports)|input tokens exceeded|exceeded model token limit",
    r"reduce the length of the messages|range of input length|tokens in the prompt cannot exceed",
    r"`inputs` (?:tokens \+|must have less than)|max size: \d+ tokens",
    r"max (?:\w+ )?tokens must be at least 1, got -\d",  # vLLM takes the input from the window, and this is left.
)
_AT_MOST = rf"(?:at most|more than|maximum of|up to) {_N}"
# For each complaint about attachments: the words that show it, and those that give its limit.
_MEDIA: dict[Fault | None, tuple[re.Pattern[str], tuple[str, ...]]] = {
    "pages": (_any(rf"{_AT_MOST} (?:pdf )?pages", "page limit of"), (_AT_MOST, rf"page limit of {_N}")),
    "pixels": (_any(r"image (?:dimensions?|resolution).{0,60}(?:exceed|too large)"), (rf"{_N} ?(?:pixels|px)",)),
    "bytes": (_any(r"image (?:size )?exceeds .{0,30}(?:[KM]i?B|bytes)\b"), (rf"> {_N} bytes",)),
    None: (
        _any(rf"{_AT_MOST} (?:image|document)(?:s|\(s\))", "too many images|too much media|maximum number of images"),
        (rf"> {_N}", _AT_MOST, rf"images \({_N}\)"),
    ),
}
_UNREADABLE = _any(
    r"(?:could not|cannot|unable to|failed to) (?:process|decode|read|load|parse|fetch) (?:\w+ ){0,2}(?:image|pdf)",
    r"(?:image|pdf)\b.{0,40}(?:corrupt|password.protected|does not match the provided media|appears to be)",
    r"(?:image|pdf) (?:specified |data )?(?:is not valid|was not valid|cannot be empty)|document has no pages",
    r"(?:not|n't) support (?:\w+ )?(?:image|vision|multimodal)|not a multimodal|that support image|variant .?image url",
    r"image(?:s| url| inputs?| content)? (?:is|are) (?:not|only) supported",
    # A link that worked when it was first sent may have expired since.
    r"while downloading https?:|(?:unable|failed) to download (?:the )?(?:file|image)",
    r"(?:invalid|unsupported|corrupt\w*|not (?:\w+ )?a valid) (?:base64 )?(?:image|pdf)\b(?! url| detail)",
)
_BYTES = _any(
    r"request (?:entity |body )?too large|payload (?:too large|size exceeds)",
    r"request exceeds the maximum (?:size|allowed number of bytes)",
)

# A bare number in brackets after "limit" is some providers' error code.
_LIMITS = (
    rf"\(\d+\)[a-z' ]* (?:exceed\w*|than) [a-z' ]*\({_N}\)",
    rf"(?:context|max\w* prompt|model) (?:length|size|window) (?:is |of )?(?:only )?\(?{_N}",
    rf"> {_N}",
    rf"{_N} maximum context",
    rf"\[\d, ?{_N}\]",
    rf"(?:limit|maximum|\bmax|allowed|up to|at most|than|cannot exceed|<=?)(?! \(\d+\))"
    rf"(?:(?! by )[a-z ':=(]){{0,30}}{_N}",
)
_REQUESTED = (
    rf"limit: {_N} \+ {_N}",
    rf"passed {_N} input tokens and requested {_N}",
    rf"(?:resulted in|requested:?(?: about| a total of)?|too long:|contains(?: at least)?|keep the first) {_N}"
    r"(?: input)?(?: tokens|\))",
    rf"(?:token count|input length|request|input|prompt) (?:is |of |has |\((?:length )?){_N}(?! char)",
)
_SMALLEST_WINDOW = 256


def is_throttling(text: str) -> bool:
    """Whether an error is about a rate, a quota or money."""
    return bool(_THROTTLED.search(_plain(text)))


def states_overflow(text: str) -> Refusal | None:
    """An overflow that gives both sizes. It is one even beside talk of billing, or with a rate limit's status."""
    refusal = None if _RATE.search(_plain(text)) else refusal_in(text)
    return refusal if refusal and refusal.limit and (refusal.requested or 0) > refusal.limit else None


def over_a_minute(text: str, sent: int) -> Refusal | None:
    """A rate limit that no waiting can cure, because the one request of `sent` tokens is more than a minute's worth."""
    text = _plain(text)
    if not _TOKENS_A_MINUTE.search(text) or re.search(r"output tokens per", text):
        return None
    limit = _number((rf"limit:? {_N}", rf"{_N} (?:input )?tokens per min"), text)
    requested = _number((rf"requested:? ~?{_N}",), text)
    is_over = limit is not None and _SMALLEST_WINDOW <= limit < (requested or sent)
    return Refusal("tokens", limit, requested, per="minute") if is_over else None


def refusal_in(text: str) -> Refusal | None:
    """What an error that is not a rate limit says was too much."""
    text = _plain(text)
    if _THINKING.search(text):
        return Refusal("thinking")
    if _TOKENS.search(text):
        limit = _number(_LIMITS, text, _SMALLEST_WINDOW)
        return Refusal("tokens", limit, _number(_REQUESTED, text))
    for fault, (words, limits) in _MEDIA.items():
        if words.search(text):
            return Refusal("media" if fault else "images", _number(limits, text), fault=fault)
    if _BYTES.search(text):
        return Refusal("bytes")
    return Refusal("media", fault="unreadable") if _UNREADABLE.search(text) else None


def _plain(text: str) -> str:
    """Codes and class names become words: "context_length_exceeded", "ContextWindowExceededError"."""
    text = re.sub(r"\\+u([0-9a-f]{4})", lambda escape: chr(int(escape[1], 16)), text)  # A body may quote another.
    return re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_", " ", text).replace("\\'", "'")


def _number(patterns: tuple[str, ...], text: str, least: int = 1) -> int | None:
    for pattern in patterns:
        for found in re.finditer(pattern, text, re.IGNORECASE):
            if (number := sum(int(group.replace(",", "")[:12]) for group in found.groups())) >= least:
                return number
    return None
