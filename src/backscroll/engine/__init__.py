"""Joins the pure core to the store, the model and the events.

The adapters, `wrap`, the proxy and the lab are the engine's doors. They use the names below and no module inside this
package, which import-linter enforces. A door fits a request with `begin`, and then works with the `Attempt`.
"""

from backscroll.engine.call.attempt import Attempt
from backscroll.engine.call.own_tools import client_tools, has_client_tools, offer_tools
from backscroll.engine.call.tool_loop import ToolLoop
from backscroll.engine.comparison import Comparison
from backscroll.engine.conversation import Conversation
from backscroll.engine.engine import (
    Engine,
    abegin,
    begin,
    finish_summaries,
    run_tool,
    stored_wire,
    warn_unmanaged,
)
from backscroll.engine.options import Config, Hints, Options, configure
from backscroll.log.names import check_id

__all__ = [
    "Attempt",
    "Comparison",
    "Config",
    "Conversation",
    "Engine",
    "Hints",
    "Options",
    "ToolLoop",
    "abegin",
    "begin",
    "check_id",
    "client_tools",
    "configure",
    "finish_summaries",
    "has_client_tools",
    "offer_tools",
    "run_tool",
    "stored_wire",
    "warn_unmanaged",
]
