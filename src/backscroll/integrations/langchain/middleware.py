"""The middleware. It changes what each model call sends, and never the agent's state."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ToolCallRequest, TracePolicy, omit_payload
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import StructuredTool
from langgraph.config import get_stream_writer

from backscroll.core.tools.specs import tool_specs
from backscroll.engine import Attempt, ModelCall, Options, arun, run, run_tool, warn_unmanaged
from backscroll.errors import SettingsError
from backscroll.integrations.adapter import Adapter, engine_for
from backscroll.integrations.langchain import deep_agents, models, private_api
from backscroll.integrations.langchain.runs import Runs
from backscroll.integrations.message_map import MappedCall
from backscroll.integrations.offered import offered
from backscroll.jsonio import Json
from backscroll.recall.files import Files


class BackscrollMiddleware(Adapter, AgentMiddleware[Any, Any, Any]):
    """Fits every model call of an agent to its window, and gives the agent tools to read what left.

    It takes `Conversation`'s options, and `summarizer` may be a chat model. `include` adds "pin_note",
    "compact_conversation" or "tool_search" to the tools. With `backend`, what leaves is also written to that Deep
    Agents backend.
    """

    trace_policy = TracePolicy(process_inputs=omit_payload)  # Or each step's trace would hold the whole history.

    def __init__(self, *, include: Iterable[str] = (), backend: Any = None, **options: Unpack[Options]) -> None:
        private_api.check()
        self.tools = [self._tool(*spec) for spec in tool_specs(include, has_owner=options.get("owner") is not None)]
        summarizer = models.as_summarizer(options.get("summarizer"))
        self._engine = engine_for(options, summarizer=summarizer, files=_files(options.get("files"), backend))
        self._engine.config.listeners.append(_stream_status)
        self._runs = Runs(self._engine.conversation)

    @property
    def name(self) -> str:
        """Deep Agents puts a middleware in the place of the built-in one that has its name."""
        return private_api.SUMMARIZER_NAME

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        mapped, first = self._begin(request)
        call = ModelCall(first, lambda reply: (models.usage_of(reply), mapped.said(reply.result)))
        response: ModelResponse[Any] = run(call, lambda _: handler(_fitted(request, mapped, call.attempt)))
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        # The thread outlives a cancelled task, so it gets a list that nobody else will change.
        request = request.override(messages=list(request.messages))
        mapped, first = await asyncio.to_thread(self._begin, request, asyncio.get_running_loop())
        call = ModelCall(first, lambda reply: (models.usage_of(reply), mapped.said(reply.result)))
        response: ModelResponse[Any] = await arun(call, lambda _: handler(_fitted(request, mapped, call.attempt)))
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        deep_agents.take_over(request.runtime.tools, self)  # A resumed run can start with a tool.
        return handler(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        deep_agents.take_over(request.runtime.tools, self)
        return await handler(request)

    def _begin(self, request: ModelRequest[Any], loop: Any = None) -> tuple[MappedCall, Attempt]:
        agent, history = self._runs.agent(request.runtime, request.state), request.messages
        if models.is_chained(request.model) and not isinstance(request.model, BaseChatModel):
            warn_unmanaged(self._engine, "the history of a bound or configurable model with use_previous_response_id")
        if agent.message_map.is_new:
            deep_agents.take_over(request.tools, self)
            history = deep_agents.without_evictions(history, request.state)
        return agent.message_map.begin(history, models.setup_of(request, agent.schemas, loop))

    def _tool(self, name: str, description: str, schema: Json) -> StructuredTool:
        def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str | list[Json]:
            text, media = run_tool(self._runs.agent(runtime, runtime.state).message_map.chat, name, arguments)
            return [{"type": "text", "text": text}, *media] if media else text

        return StructuredTool(name=name, description=description, args_schema=schema, func=run)


def _fitted(request: ModelRequest[Any], mapped: MappedCall, attempt: Attempt) -> ModelRequest[Any]:
    return models.with_options(request, attempt).override(
        messages=[neutral.source for neutral in mapped.fitted(attempt)], tools=offered(attempt, request.tools)
    )


def _files(files: str | os.PathLike[str] | Files | None, backend: Any) -> Files | None:
    if backend is None:
        return None
    if not callable(getattr(backend, "write", None)):
        raise SettingsError(f"backend: expected a Deep Agents backend, not {type(backend).__name__}")
    default = f"{getattr(backend, 'artifacts_root', '').rstrip('/')}/conversation_history"
    given = files if isinstance(files, Files) else Files(files or default)
    return dataclasses.replace(given, write=deep_agents.writer_for(backend))


def _stream_status(event: Json) -> None:
    if event["type"] == "context.status":
        with contextlib.suppress(RuntimeError, KeyError):  # Outside a run there is no stream.
            get_stream_writer()(event)
