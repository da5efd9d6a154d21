"""Corrects our count with what the provider reported."""

from typing import NamedTuple

# Below this, the provider's fixed framing outweighs the text.
_TELLING = 300
_TRUNCATED = 0.5
_MOST_SCALE = 4.0
_PRIOR_TOKENS = 300
_MEMORY = 0.9


class Calibration(NamedTuple):
    """The last report, and how many of the provider's tokens one of ours is worth. Stored as a list."""

    scale: float = 1.0
    counted: int = 0
    reported: int = 0
    epoch: str = ""  # Requests of one epoch extend each other, so the report holds for their shared start.
    media: int = 0
    # Recent growth between reports. It prices new text, free of any error in the tools and the framing.
    counted_growth: int = 0
    reported_growth: int = 0

    def apply(self, counted: int, epoch: str) -> float:
        if not self.reported or counted < self.counted:
            return counted * self.scale
        known = self.reported if epoch == self.epoch else self.counted * self.scale
        prior = _PRIOR_TOKENS * max(1.0, self.scale)
        return known + (counted - self.counted) * (self.reported_growth + prior) / (self.counted_growth + _PRIOR_TOKENS)

    def learn(self, counted: int, reported: int, epoch: str, media: int = 0) -> "Calibration":
        """`media` of the counted tokens were media, whose error says nothing about text."""
        if counted < _TELLING or reported > counted * _MOST_SCALE * 2:
            return self
        scale = self.scale if media > counted / 10 else min(_MOST_SCALE, reported / counted)
        growth = [self.counted_growth, self.reported_growth]
        if (epoch, media) == (self.epoch, self.media) and counted > self.counted and reported > self.reported:
            grown = (counted - self.counted, min(reported - self.reported, (counted - self.counted) * _MOST_SCALE))
            growth = [round(old * _MEMORY + new) for old, new in zip(growth, grown, strict=True)]
        return Calibration(round(scale, 4), counted, reported, epoch, media, *growth)

    def looks_truncated(self, text_tokens: int, reported: int) -> bool:
        """Only text is compared, since providers price media and tool schemas in their own ways."""
        return text_tokens >= _TELLING and reported < text_tokens * min(self.scale, 1.0) * _TRUNCATED
