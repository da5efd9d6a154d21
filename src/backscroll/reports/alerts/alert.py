"""What a rule finds."""

from typing import NamedTuple


class Alert(NamedTuple):
    """A problem, the setting that is most likely to help, and advice on how to change it.

    Alerts go to logs and monitors, so they never quote the history. They point at it with references such as "m12".
    """

    alert: str
    message: str
    setting: str
    advice: str
    refs: tuple[str, ...] = ()
