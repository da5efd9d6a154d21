"""The capability. It works on each attempt at a model request, whose changes never reach the message history."""

import asyncio
import base64
import contextvars
import copy
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

from pydantic_ai import BinaryContent, FunctionToolset, ModelRequest, ModelResponse, RetryModelRequest, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestContext

from backscroll.core.tools.specs import tool_specs
from backscroll.engine import Attempt, Hints, Options, run_tool
from backscroll.integrations.adapter import Adapter, engine_for, run_name
from backscroll.integrations.message_map import CallSetup, MappedCall, MessageMap, changed_thinking
from backscroll.integrations.neutral import NeutralMessage
from backscroll.integrations.offered import names_in, offered
from backscroll.integrations.pydantic_ai import messages
from backscroll.jsonio import Json
from backscroll.wire import WIRES, media
from backscroll.wire.usage import Usage

# The conversation whose tool is running. Pydantic AI does not tell a delegate's run who called it.
_caller: contextvars.ContextVar[str | None] = contextvars.ContextVar("backscroll_caller", default=None)
# The ids that Pydantic AI makes up are UUIDs of version 7.
_MADE_UP_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


@dataclass
class _Fitting:
    mapped: MappedCall
    attempt: Attempt
    is_pending: bool = False  # It was made after an overflow, and is still to be sent.


class BackscrollCapability(Adapter, AbstractCapability[Any]):
    """Fits every model request of an agent to its window, and gives the agent tools to read what left.

    It takes `Conversation`'s options, and `summarizer` may be a `Model`. `include` adds "pin_note",
    "compact_conversation" or "tool_search" to the tools.
    """

    # Only the copy that serves a run has these, so they go when the run does.
    _message_map: MessageMap
    _thread: str  # The conversation of the main agent.
    _fitting: _Fitting | None = None

    def __init__(self, *, include: Iterable[str] = (), **options: Unpack[Options]) -> None:
        super().__init__()
        self._specs = tool_specs(include, has_owner=options.get("owner") is not None)
        self._engine = engine_for(options, summarizer=_as_summarizer(options.get("summarizer")))

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """Last to see a request, so that it counts what others add, and first to see an overflow."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        run, name, parent = copy.copy(self), ctx.conversation_id or run_name(), _caller.get()
        # A delegate is named as a sub-agent, so that it has its caller's owner and is deleted with it.
        if parent and _MADE_UP_ID.fullmatch(name) and not await asyncio.to_thread(self._engine.store.find, name):
            name = f"{parent[:400]}/run-{name.replace('-', '')}"
        is_delegate = parent and name.startswith(f"{parent[:400]}/run-")
        run._thread = parent if parent and is_delegate else name
        run._message_map = MessageMap(self._engine.conversation(name, parent=parent if is_delegate else None), messages)
        return run

    async def wrap_tool_execute(self, ctx: RunContext[Any], *, args: Any, handler: Any, **_: Any) -> Any:
        token = _caller.set(self._thread)
        try:
            return await handler(args)
        finally:
            _caller.reset(token)

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([self._tool(*spec) for spec in self._specs], id="backscroll")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        fitting = self._fitting
        if not (fitting and fitting.is_pending and fitting.attempt.request.model == request_context.model.model_name):
            setup = _setup(request_context)
            fitting = _Fitting(*await asyncio.to_thread(self._message_map.begin, list(request_context.messages), setup))
        self._fitting = replace(fitting, is_pending=False)
        request_context.messages = messages.join(fitting.mapped.fitted(fitting.attempt))
        request_context.model_settings = _with_options(request_context, fitting.attempt)
        parameters = request_context.model_request_parameters
        if (tools := offered(fitting.attempt, parameters.function_tools)) != parameters.function_tools:
            request_context.model_request_parameters = replace(parameters, function_tools=tools)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if self._fitting:
            used = response.usage
            usage = Usage(used.input_tokens, used.cache_read_tokens, used.cache_write_tokens, used.output_tokens)
            await asyncio.to_thread(self._fitting.attempt.done, usage, self._fitting.mapped.said([response]))
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if fitting := self._fitting:
            # A FallbackModel raises its models' errors together.
            for cause in error.exceptions if isinstance(error, ExceptionGroup) else [error]:
                if attempt := await asyncio.to_thread(fitting.attempt.failed, cause):
                    self._fitting = _Fitting(fitting.mapped, attempt, is_pending=True)
                    raise RetryModelRequest
        raise error

    def _tool(self, name: str, description: str, schema: Json) -> Tool[Any]:
        def run(**arguments: Any) -> Any:
            text, blocks = run_tool(self._message_map.chat, name, arguments)
            inline = filter(all, map(media.payload, blocks))
            files = [BinaryContent(base64.b64decode(data), media_type=media_type) for media_type, data in inline]
            return [text, *files] if files else text

        return Tool.from_schema(run, name, description, schema)


def _settings(request: ModelRequestContext) -> Json:
    return {**(request.model.settings or {}), **(request.model_settings or {})}


def _is_anthropic(request: ModelRequestContext) -> bool:
    return request.model.system == "anthropic"


def _setup(request: ModelRequestContext) -> CallSetup:
    model, parameters, settings = request.model, request.model_request_parameters, _settings(request)
    options = {"max_tokens": settings.get("max_tokens")}
    if _is_anthropic(request):
        is_manual = settings.get("thinking") and not model.profile.get("anthropic_supports_adaptive_thinking")
        options["thinking"] = settings.get("anthropic_thinking") or ({"type": "enabled"} if is_manual else None)
        chosen = [value for name, value in settings.items() if name == "cache" or name.startswith("anthropic_cache")]
        if chosen:  # Even if the caller has chosen against caching.
            in_hours = re.search(r"\dh", repr(chosen))
            options["cache_control"] = {"type": "ephemeral"} | ({"ttl": "1h"} if in_hours else {})
    # Pydantic AI needs its output tools, and decides itself when a tool that it defers is shown.
    own = [*parameters.output_tools, *(tool for tool in parameters.function_tools if tool.defer_loading)]
    keeps = (*(tool.name for tool in own), *names_in(settings.get("tool_choice")))
    return CallSetup(
        model.model_name,
        _is_anthropic(request),
        Hints(window=model.context_window, keeps=keeps, loop=asyncio.get_running_loop()),
        [NeutralMessage("system", part.content) for part in parameters.instruction_parts or ()],
        [
            WIRES["chat"].tool(tool.name, tool.description or "", tool.parameters_json_schema)
            for tool in parameters.declared_tool_defs.values()
        ],
        options,
    )


def _with_options(request: ModelRequestContext, attempt: Attempt) -> Any:
    settings: Json = dict(request.model_settings or {})
    if _is_anthropic(request) and attempt.placed_breakpoints:
        settings["cache"] = "1h" if attempt.cache_ttl == "1h" else True
    # A budget that Pydantic AI works out is not known here. It drops stale thinking itself if that is refused.
    if (thinking := changed_thinking(attempt)) and (thinking["type"] == "disabled" or "budget_tokens" in thinking):
        settings["anthropic_thinking"] = thinking
    return settings or None


def _as_summarizer(model: Any) -> Callable[[str], Awaitable[str]] | None:
    if not isinstance(model, Model):
        return None

    async def summarize(prompt: str) -> str:
        request = model_request(model, [ModelRequest.user_text_prompt(prompt)])
        return (await asyncio.create_task(request, context=contextvars.Context())).text or ""

    return summarize
