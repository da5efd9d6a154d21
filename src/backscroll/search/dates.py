"""Reads the period that a question names, such as "on 8 May 2026" or "last week". All dates are in UTC."""

import re
from datetime import UTC, datetime, timedelta

from backscroll.errors import InvalidRequestError

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r")\b"
_DAY, _YEAR = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b", r"(?P<year>(?:19|20)\d\d)\b"
_DATES = [
    re.compile(rf"\b{pattern}", re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
        rf"{_DAY}\s+(?:of\s+)?{_MONTH},?\s*{_YEAR}",
        rf"{_MONTH}\s+{_DAY},?\s*{_YEAR}",
        rf"{_MONTH},?\s*(?:of\s+)?{_YEAR}",
        rf"(?:on|of)\s+(?:the\s+)?{_DAY}\s+(?:of\s+)?{_MONTH}",
        rf"(?:in|on|during|last)\s+{_MONTH}(?:\s+{_DAY})?",
    )
]
# How many days back each phrase starts and ends. They are generous, since people are loose with them.
_RELATIVE = {"yesterday": (2, 0.25), "last week": (14, 2), "last month": (62, 14), "last year": (730, 90)}
# People speak of a day's events for some days afterwards.
_AFTERWARDS = timedelta(days=3)

Period = tuple[float, float]


def period_in(question: str, now: float) -> Period | None:
    today = datetime.fromtimestamp(now, UTC)
    for found in filter(None, (pattern.search(question) for pattern in _DATES)):
        name, day = found["month"].lower(), found.groupdict().get("day")
        month = int(name) if name.isdigit() else 1 + [each[:3] for each in _MONTHS].index(name[:3])
        year = int(found.groupdict().get("year") or today.year - ((month, int(day or 1)) > (today.month, today.day)))
        try:
            start = datetime(year, month, int(day or 1), tzinfo=UTC)
            return start.timestamp(), (start + timedelta(days=1 if day else 31) + _AFTERWARDS).timestamp()
        except (ValueError, OverflowError):
            continue
    back = next((days for phrase, days in _RELATIVE.items() if phrase in question.lower()), None)
    return back and (now - back[0] * 86_400, now - back[1] * 86_400)


def bound(value: datetime | str | None, name: str) -> float | None:
    """A caller's date as a timestamp. A time without a zone is in UTC, and a bare `until` date includes its day."""
    if value is None or value == "":
        return None
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip())
        if name == "until" and not isinstance(value, datetime) and len(str(value).strip()) <= len("2026-05-08"):
            moment += timedelta(days=1, microseconds=-1)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        raise InvalidRequestError(f"{name} must be a date such as 2026-05-08, or a date and time") from None


def day_of(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}"
