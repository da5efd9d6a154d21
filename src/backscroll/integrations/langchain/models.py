"""Reads a LangChain model call's limits and options, and puts the fitted ones back."""

import contextvars
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from backscroll.engine import Attempt, Hints
from backscroll.integrations.langchain import messages
from backscroll.integrations.message_map import CallSetup, changed_thinking
from backscroll.integrations.offered import names_in
from backscroll.jsonio import Json
from backscroll.wire.anthropic import beta_header
from backscroll.wire.usage import Usage

_ALLOWANCES = ("max_completion_tokens", "max_tokens", "max_output_tokens", "num_predict")


class ToolSchemas:
    """Working out a schema takes milliseconds, and middleware copies tools at every step, so they are kept by value."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str, int], tuple[BaseTool, Json]] = {}

    def of(self, tools: Sequence[BaseTool | Json]) -> list[Json]:
        before, known, schemas = self._known, {}, []
        for tool in itertools.filterfalse(_is_deferred, tools):
            if isinstance(tool, BaseTool):
                key = (tool.name, tool.description, id(tool.args_schema))
                known[key] = before.get(key) or (tool, convert_to_openai_tool(tool))
                marker = (tool.extras or {}).get("cache_control")
                tool = known[key][1] | ({"cache_control": marker} if marker else {})
            schemas.append(tool)
        self._known = known
        return schemas


def setup_of(request: ModelRequest[Any], schemas: ToolSchemas, loop: Any = None) -> CallSetup:
    model, profile = request.model, getattr(request.model, "profile", None) or {}
    allowance = next(filter(None, (_option(request, name) for name in _ALLOWANCES)), None)
    # ChatAnthropic asks for the most that the model can write unless told otherwise, which is no reservation.
    if _is_anthropic(model) and allowance == profile.get("max_output_tokens"):
        allowance = None
    names = ("thinking", "cache_control") if _is_anthropic(model) else ()
    return CallSetup(
        next(filter(None, (getattr(model, name, None) for name in ("model_name", "model", "model_id"))), ""),
        _is_anthropic(model),
        Hints(window=profile.get("max_input_tokens"), keeps=names_in(request.tool_choice), loop=loop),
        messages.split(request.system_message) if request.system_message else [],
        schemas.of(request.tools),
        {"max_tokens": allowance} | {name: _option(request, name) for name in names},
    )


def with_options(request: ModelRequest[Any], attempt: Attempt) -> ModelRequest[Any]:
    model, settings = request.model, dict(request.model_settings)
    if is_chained(model) and isinstance(model, BaseChatModel) and not attempt.is_unchanged:
        # The provider's copy of the history is not the fitted one, so that must be sent in full.
        in_full = {"use_previous_response_id": False, "use_responses_api": True}
        return request.override(model=model.model_copy(update=in_full))
    if not _is_anthropic(model):
        return request
    # Only the automatic breakpoint: middleware after this one may use the other three, and a fifth is refused.
    if attempt.placed_breakpoints:
        settings["cache_control"] = {"type": "ephemeral"} | ({"ttl": "1h"} if attempt.cache_ttl == "1h" else {})
    if thinking := changed_thinking(attempt):
        model = model.model_copy(update={"thinking": thinking})  # Its own wins over a call's.
        if betas := beta_header(attempt.body, ",".join(_option(request, "betas") or ())):
            settings["betas"] = betas.split(",")
    return request.override(model=model, model_settings=settings)


def is_chained(model: Any) -> bool:
    """Whether it sends only the newest messages, and names a response that the provider holds for the rest."""
    return getattr(model, "use_previous_response_id", False) is True


def usage_of(response: ModelResponse[Any]) -> Usage | None:
    usage: Any = next((each.usage_metadata for each in response.result if isinstance(each, AIMessage)), None) or {}
    details = usage.get("input_token_details") or {}
    cached, written = details.get("cache_read"), details.get("cache_creation")
    return (
        Usage(usage["input_tokens"], cached or 0, written or 0, usage.get("output_tokens", 0))
        if usage.get("input_tokens")
        else None
    )


def as_summarizer(model: Any) -> Callable[[str], str] | None:
    if not isinstance(model, Runnable):
        return None

    def summarize(prompt: str) -> str:
        # A run's callbacks travel in context variables, and would stream the summary to its caller.
        reply = contextvars.Context().run(model.invoke, prompt)
        return reply if isinstance(reply, str) else str(reply.text)

    return summarize


def _is_deferred(tool: BaseTool | Json) -> bool:
    """It takes no room until the provider's tool search loads it."""
    return bool((tool.extras or {} if isinstance(tool, BaseTool) else tool).get("defer_loading"))


def _option(request: ModelRequest[Any], name: str) -> Any:
    model = request.model
    extra = getattr(model, "model_kwargs", None) or {}
    return request.model_settings.get(name) or getattr(model, name, None) or extra.get(name)


def _is_anthropic(model: BaseChatModel) -> bool:
    return any(kind.__name__ == "ChatAnthropic" for kind in type(model).__mro__)
