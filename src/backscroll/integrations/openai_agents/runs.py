"""What the models and tools of a run share. The SDK tells neither of them which session they serve."""

import itertools
import operator
import weakref
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents.models._run_context import get_model_run_owner

from backscroll.conversation.api import Conversation
from backscroll.integrations.adapter import run_name


@dataclass
class Lane:
    """One history: the run's own, or that of an agent which it calls as a tool."""

    chat: Conversation
    items: list[Any] = field(default_factory=list)

    def steady(self, items: list[Any]) -> list[Any]:
        """The SDK rebuilds its items at every step. Equal ones are swapped for the last, which need no hashing."""
        differing = itertools.compress(itertools.count(), map(operator.ne, items, self.items))
        same = next(differing, min(len(items), len(self.items)))
        self.items = self.items[:same] + items[same:]
        return self.items


class Run:
    def __init__(self, name: str, conversation: Callable[[str], Conversation], tools: Iterable[str]) -> None:
        self.tools, self._conversation = set(tools), conversation
        self._main, self._has_started = Lane(conversation(name)), False
        self._lanes: weakref.WeakKeyDictionary[Any, Lane] = weakref.WeakKeyDictionary()
        self._callers: dict[str, Conversation] = {}

    def lane(self) -> Lane:
        """For the model call in progress. The first to make one is the run itself; any other is nested in it."""
        owner = get_model_run_owner() or self
        if owner not in self._lanes:
            name = f"{self._main.chat.id[:400]}/{run_name()}"
            self._lanes[owner] = Lane(self._conversation(name)) if self._has_started else self._main
            self._has_started = True
        return self._lanes[owner]

    def note_calls(self, output: Iterable[Any], chat: Conversation) -> None:
        self._callers |= {item.call_id: chat for item in output if getattr(item, "name", None) in self.tools}

    def caller(self, call_id: str) -> Conversation:
        return self._callers.pop(call_id, self._main.chat)


current: ContextVar[Run | None] = ContextVar("backscroll_run", default=None)
