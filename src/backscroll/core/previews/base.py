"""What a previewer is given and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

# Parsing more than this would take too much time and memory, so a longer text is treated as plain text.
MOST_JSON_CHARS = 20_000_000
# With fewer lines than this, there is nothing to choose among.
_FEWEST_LINES = 6


@dataclass(frozen=True)
class ToolOutput:
    """A result that needs a preview, and the call that produced it."""

    text: str  # Without any JSON envelope such as {"output": "...", "exit_code": 0}.
    tool: str = ""  # The tool's name. It is empty if the result has no call.
    arguments: str = ""  # As the model wrote them, which is usually JSON.
    query: str = ""  # The start of a call to history_query for this result, if the request offers that tool.
    said: str = ""  # What the user and the model said lately. It shows which parts of the result they are after.

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @property
    def has_several_lines(self) -> bool:
        return len(self.lines) >= _FEWEST_LINES


# Takes a number of characters, and returns an extract of about that length. It is called again with smaller numbers
# until the extract fits its tokens, so slow work belongs in the previewer.
Preview = Callable[[int], str]
# Returns None for a result that is not of its kind.
Previewer = Callable[[ToolOutput], Preview | None]
