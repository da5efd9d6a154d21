"""Reads the period that a question names, such as "on 8 May 2026" or "yesterday". The default zone is UTC."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from backscroll.core.spelling import fold
from backscroll.errors import InvalidRequestError

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r")\b"
_DAY, _YEAR = r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?(?!\w)", r"(?P<year>(?:19|20)\d\d)\b"
_DATES = [
    re.compile(rf"(?<![a-z0-9]){pattern}")
    for pattern in (
        r"(?P<year>\d{4})[-/年](?P<month>\d\d?)[-/月](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>20\d\d)",
        r"(?P<month>\d\d?)月(?P<day>\d\d?)[日号]",
        rf"{_DAY}\s+(?:of\s+)?{_MONTH},?\s*{_YEAR}",
        rf"{_MONTH}\s+{_DAY},?\s*{_YEAR}",
        rf"{_MONTH},?\s*(?:of\s+)?{_YEAR}",
        rf"(?:on|of)\s+(?:the\s+)?{_DAY}\s+(?:of\s+)?{_MONTH}",
        rf"(?:in|on|during|last)\s+{_MONTH}(?:\s+{_DAY})?",
    )
]
# By how many days back a period's first and last day are. Weeks and longer are generous, since people are loose with
# them. These are only a shortcut: in any language, a model can give `history_search` the dates.
_RELATIVE = {
    (2, 2): "day before yesterday|vorgestern|anteayer|avant-hier|anteontem|позавчера|前天|一昨日|그저께",
    (1, 1): "yesterday|last night|gestern|ayer|anoche|hier soir|hier \\?|ontem|ieri|вчера|昨天|昨晚|昨日|어제",
    (0, 0): "earlier today|this morning|heute morgen|esta manana|ce matin|сегодня утром|今天早上|今朝",
    (14, 2): "last week|letzten? woche|semana pass?ada|semaine derniere|прошлой неделе|上个?(?:周|星期)|先週|지난주",
    (62, 14): "last month|letzten monat|mes pass?ado|mois dernier|прошлом месяце|上个月|先月|지난달",
    (730, 90): "last year|letztes jahr|ano pass?ado|annee derniere|прошлом году|去年|작년",
}
_NUMBERS = "one two three four five six seven eight nine ten".split()  # noqa: SIM905
_DAYS_AGO = re.compile(rf"\b(\d{{1,3}}|{'|'.join(_NUMBERS)}) days? ago")
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_WEEKDAY = re.compile(rf"\b(?:on|last) ({'|'.join(_WEEKDAYS)})\b")

Period = tuple[float, float]


def period_in(question: str, now: float, timezone: tzinfo | None = None) -> Period | None:
    text = fold(question)
    today = datetime.fromtimestamp(now, timezone or UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for found in filter(None, (pattern.search(text) for pattern in _DATES)):
        name, day = found["month"], found.groupdict().get("day")
        month = int(name) if name.isdigit() else 1 + [each[:3] for each in _MONTHS].index(name[:3])
        year = int(found.groupdict().get("year") or today.year - ((month, int(day or 1)) > (today.month, today.day)))
        try:
            start = today.replace(year, month, int(day or 1))
            return start.timestamp(), (start + timedelta(days=1 if day else 31)).timestamp()
        except (ValueError, OverflowError):
            continue
    back = _days_back(text, today.weekday())
    return back and ((today - timedelta(back[0])).timestamp(), (today - timedelta(back[1] - 1)).timestamp())


def _days_back(text: str, weekday: int) -> tuple[int, int] | None:
    if found := _DAYS_AGO.search(text):
        days = int(found[1]) if found[1].isdigit() else 1 + _NUMBERS.index(found[1])
    elif found := _WEEKDAY.search(text):
        days = (weekday - _WEEKDAYS.index(found[1])) % 7 or 7
    else:
        named = (days for days, words in _RELATIVE.items() if re.search(f"(?<![a-z])(?:{words})(?![a-z])", text))
        return next(named, None)
    return days, days


def bound(value: datetime | str | None, name: str, timezone: tzinfo | None = None) -> float | None:
    """A caller's date as a timestamp. A time without a zone is in `timezone`. A bare `until` date includes its day."""
    if value is None or value == "":
        return None
    try:
        # A model may copy a day as we show it.
        text = str(value).strip().removesuffix(" UTC")
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(text)
        if name == "until" and len(text) <= len("2026-05-08"):
            moment += timedelta(days=1, microseconds=-1)
        return (moment if moment.tzinfo else moment.replace(tzinfo=timezone or UTC)).timestamp()
    except (ValueError, OverflowError):
        raise InvalidRequestError(f"{name} must be a date such as 2026-05-08, or a date and time") from None
