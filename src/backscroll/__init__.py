"""Context management for long-running LLM agents. Only the names here and the adapters are public."""

from backscroll.conversation.api import Conversation
from backscroll.core.policy import Policy
from backscroll.errors import (
    BackscrollError,
    CannotFitError,
    InvalidRequestError,
    NotFoundError,
    SettingsError,
    StoreError,
)
from backscroll.integrations.clients import conversation_of, wrap
from backscroll.recall.files import Files

__all__ = [
    "BackscrollError",
    "CannotFitError",
    "Conversation",
    "Files",
    "InvalidRequestError",
    "NotFoundError",
    "Policy",
    "SettingsError",
    "StoreError",
    "conversation_of",
    "wrap",
]
