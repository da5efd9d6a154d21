"""A conversation as another one sees it: without its credentials, and without what the model was told to forget.

Recall and every history tool reach other conversations only through these two classes. Matching happens afterwards, so
no query can probe for what was taken out.
"""

from collections.abc import Iterable
from functools import cached_property

from backscroll.core.credentials import mask_credentials
from backscroll.core.entries import Entry
from backscroll.core.tools.ours import resembles_ours
from backscroll.core.view import Summary
from backscroll.log.branch import Branch
from backscroll.log.log import Log
from backscroll.log.redaction import redact_item
from backscroll.log.stand_ins import OUR_ANSWER
from backscroll.log.withheld import Withheld
from backscroll.store.base import Database
from backscroll.wire import WIRES


class OutsideLog(Log):
    def __init__(self, store: Database, name: str, withheld: Withheld) -> None:
        super().__init__(store, name)
        self.withheld = withheld

    def entry_from(self, number: int, data: bytes, *, media: bool = False) -> Entry:
        entry = super().entry_from(number, data, media=media)
        for part in entry.parts:
            part.text = mask_credentials(part.text)
            # What went to our tools or came from them only repeats other messages, which may be forgotten ones.
            if self.withheld and part.kind == "call" and resembles_ours(part.name):
                part.text = "{}"
            elif self.withheld and part.kind == "result" and OUR_ANSWER.match(part.text):
                part.text = "[history copy: look up the original]"
        if media:  # Only then are the item's own blocks handed on.
            entry.item = redact_item(entry.item, mask_credentials, WIRES[self.tree.wire(number)])
        return entry

    def summaries(self, numbers: Iterable[int]) -> list[Summary]:
        return [each._replace(text=mask_credentials(each.text)) for each in super().summaries(numbers)]


class OutsideBranch(Branch):
    def __init__(self, log: OutsideLog) -> None:
        super().__init__(log, log.end)
        self._withheld = log.withheld.entries_in(log.name, log.tree)

    @cached_property
    def lineage(self) -> list[int]:
        return [number for number in self.log.tree.lineage(self.tip) if number not in self._withheld]

    @property
    def summary_numbers(self) -> list[int]:
        """A summary can repeat anything that came before its end."""
        first, records = min(self._withheld, default=self.tip + 1), self.log.summary_records
        return [number for number in super().summary_numbers if records[number - 1].anchor < first]

    def holds(self, number: int) -> bool:
        return number not in self._withheld and super().holds(number)
