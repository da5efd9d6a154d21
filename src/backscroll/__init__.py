"""Context management for long-running LLM agents. Only the names here and the adapters are public."""

import importlib
from typing import TYPE_CHECKING

from backscroll.errors import (
    BackscrollError,
    CannotFitError,
    InvalidRequestError,
    NoAnswerError,
    NotFoundError,
    SettingsError,
    StoreError,
)

if TYPE_CHECKING:
    from backscroll.core.policy import Policy
    from backscroll.engine.conversation import Conversation
    from backscroll.engine.store import Store
    from backscroll.integrations.sdks.clients import conversation_of, usage_of, wrap
    from backscroll.recall.files import Files

__all__ = [
    "BackscrollError",
    "CannotFitError",
    "Conversation",
    "Files",
    "InvalidRequestError",
    "NoAnswerError",
    "NotFoundError",
    "Policy",
    "SettingsError",
    "Store",
    "StoreError",
    "conversation_of",
    "usage_of",
    "wrap",
]

# The engine loads on first use, so a program that only catches our errors or saves checkpoints does not pay for it.
_HOMES = {
    "Conversation": "engine.conversation",
    "Files": "recall.files",
    "Policy": "core.policy",
    "Store": "engine.store",
    "conversation_of": "integrations.sdks.clients",
    "usage_of": "integrations.sdks.clients",
    "wrap": "integrations.sdks.clients",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'backscroll' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"backscroll.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
