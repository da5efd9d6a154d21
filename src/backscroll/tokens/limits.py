"""What a provider's answers have taught about one model, and how long its limits are believed."""

from dataclasses import dataclass, field, replace

from backscroll.jsonio import Json
from backscroll.tokens.hidden import Key

SIZES = ("window", "max_bytes", "max_images")
# A limit may be wrong, or the server may grow, and no request would ever show it. So a limit lapses after this many
# steps. If it was right, that costs one refused request, and it is then believed four times as long.
_GUESS_LASTS, _STATED_LASTS, _LONGER = 25, 400, 4


@dataclass
class Learned:
    """What the "limit" and "usage" records of a conversation add up to. `values` has the stored keys."""

    values: Json = field(default_factory=dict)
    accepted: int = 0  # The largest request that the provider has taken, in its own tokens.
    written: int = 0  # The output tokens of its last reply.
    charges: dict[Key, int] = field(default_factory=dict)  # See `tokens/hidden.py`.
    _since: int = 0  # The step at which a size was last learned.

    def to_json(self) -> Json:
        return vars(self) | {"charges": list(self.charges.items())}

    @classmethod
    def from_json(cls, stored: Json) -> "Learned":
        return replace(cls(**stored), charges={tuple(key): tokens for key, tokens in stored["charges"]})

    def limits(self) -> Json:
        """What a later "limit" record `restores`, to undo those in between."""
        return {"values": dict(self.values), "since": self._since, "accepted": self.accepted}

    def add(self, values: Json, step: int) -> None:
        """Take in a "limit" record."""
        if earlier := values.get("restores"):
            self.values, self._since, self.accepted = earlier["values"], earlier["since"], earlier["accepted"]
            return
        if any(name in values for name in SIZES):
            self.values, self._since = self.in_force(step), step
        self.values |= values
        if values.get("doubts"):  # The server says that it takes less than it has taken, so it may have changed.
            self.accepted = 0

    def in_force(self, step: int) -> Json:
        """The values, without the limits that have lapsed or that an accepted request disproves."""
        if step - self._since > self.values.get("lasts", _GUESS_LASTS):
            return {name: value for name, value in self.values.items() if name not in SIZES}
        is_wrong = self.values.get("window", self.accepted) < self.accepted
        return {name: value for name, value in self.values.items() if name != "window" or not is_wrong}

    def next_lasts(self, step: int, *, is_stated: bool) -> int:
        """For how many steps to believe a limit that is learned now."""
        lasts: int = self.values.get("lasts", 0)
        is_confirmed = step - self._since > lasts
        return max(lasts * _LONGER if is_confirmed else lasts, _STATED_LASTS if is_stated else _GUESS_LASTS)
