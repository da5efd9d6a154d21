"""One module for each wire format, and what they share."""

from backscroll.wire.anthropic import Anthropic
from backscroll.wire.base import Wire
from backscroll.wire.chat import Chat
from backscroll.wire.responses import Responses

WIRES: dict[str, Wire] = {wire.name: wire for wire in (Chat(), Responses(), Anthropic())}
