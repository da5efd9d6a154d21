"""Takes over the rest of Deep Agents' context management.

A middleware's name replaces the built-in summariser, but no hook reaches eviction or declared sub-agents.
Their tools are all that a middleware sees of them, so they are found through what those tools close over.
"""

import threading
import weakref
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

from langchain_core.messages import AnyMessage

from backscroll.telemetry.events import logger

NAME = "SummarizationMiddleware"
_EVICTION_LIMITS = ("_tool_token_limit_before_evict", "_human_message_token_limit_before_evict")
_lock = threading.Lock()
_taken: weakref.WeakSet[FunctionType] = weakref.WeakSet()


def take_over(tools: Iterable[Any], middleware: Any) -> None:
    for tool in tools:
        function = getattr(tool, "func", None)
        if isinstance(function, FunctionType) and function.__module__.startswith("deepagents."):
            with _lock:
                if function not in _taken:
                    _take(tool.name, function, middleware)
                    _taken.add(function)


def without_evictions(messages: list[AnyMessage], state: Any) -> list[AnyMessage]:
    """Eviction runs before this middleware does, so it can still shorten a user's message at the first step."""
    if not any("lc_evicted_to" in message.additional_kwargs for message in messages):
        return messages
    whole = {message.id: message for message in state["messages"]}
    return [whole.get(m.id, m) if "lc_evicted_to" in m.additional_kwargs else m for m in messages]


def writer_for(backend: Any) -> Callable[[str, str], None]:
    def write(path: str, text: str) -> None:
        if error := backend.write(path, text).error:
            raise OSError(error)

    return write


def _take(tool_name: str, function: FunctionType, middleware: Any) -> None:
    try:
        if tool_name == "read_file":  # The one tool that the file system always has.
            _stop_eviction(_closed_over(function)["self"])
        elif tool_name == "task":
            _join_subagents(_closed_over(function), middleware)
    except (KeyError, AttributeError, TypeError):
        logger.warning(
            "this version of Deep Agents keeps its own eviction or its sub-agents' summariser; give each sub-agent "
            "the middleware, and pass a FilesystemMiddleware whose eviction limits are None",
            exc_info=True,
        )


def _stop_eviction(filesystem: Any) -> None:
    for name in _EVICTION_LIMITS:
        if getattr(filesystem, name) is not None:
            setattr(filesystem, name, None)


def _join_subagents(found: dict[str, Any], middleware: Any) -> None:
    for name, spec in found["subagents_by_name"].items():
        stack = spec.get("middleware", [])
        for at, each in enumerate(stack):
            if each.name == NAME and type(each).__module__.startswith("deepagents."):
                stack[at] = middleware
                found["subagent_graphs"][name] = found["_compile_spec"](spec)["runnable"]


def _closed_over(function: FunctionType) -> dict[str, Any]:
    """The variables that a function closes over, and those of the functions among them."""
    found: dict[str, Any] = {}
    pending = [function]
    while pending:
        current = pending.pop(0)
        for name, cell in zip(current.__code__.co_freevars, current.__closure__ or (), strict=True):
            if name not in found:
                found[name] = cell.cell_contents
                pending += [found[name]] if isinstance(found[name], FunctionType) else []
    return found
