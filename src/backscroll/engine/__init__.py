"""Joins the pure core to the store, the model and the events.

The adapters, `wrap`, the proxy and the lab are the engine's doors. They use the names below and no module inside this
package, which import-linter enforces. A door fits a request with `begin`, and then runs a `ModelCall`.
"""

from backscroll.engine.call.attempt import Attempt, Said, begin_on_thread
from backscroll.engine.call.drivers import AS_IT_IS, Codec, arun, run
from backscroll.engine.call.model_call import ModelCall, Work
from backscroll.engine.call.own_tools import client_tools
from backscroll.engine.call.replies import BILL_KEY, Bill
from backscroll.engine.comparison import Comparison
from backscroll.engine.conversation import Conversation
from backscroll.engine.engine import (
    Engine,
    begin,
    finish_summaries,
    owner_of,
    run_tool,
    stored_wire,
    warn_unmanaged,
)
from backscroll.engine.options import Config, Hints, Options, configure
from backscroll.log.names import check_id

__all__ = [
    "AS_IT_IS",
    "BILL_KEY",
    "Attempt",
    "Bill",
    "Codec",
    "Comparison",
    "Config",
    "Conversation",
    "Engine",
    "Hints",
    "ModelCall",
    "Options",
    "Said",
    "Work",
    "arun",
    "begin",
    "begin_on_thread",
    "check_id",
    "client_tools",
    "configure",
    "finish_summaries",
    "owner_of",
    "run",
    "run_tool",
    "stored_wire",
    "warn_unmanaged",
]
