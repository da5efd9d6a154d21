"""The runner. Only a runner sees the session, and only a model can retry a call, so it sets up both."""

import asyncio
import contextlib
import contextvars
import dataclasses
import functools
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, Unpack

from agents import Agent, FunctionTool, Model, RunConfig, Runner, RunResult, RunResultStreaming
from agents.tool import ToolOutputFileContent, ToolOutputImage, ToolOutputText
from agents.tool_context import ToolContext

from backscroll.core.tools.specs import tool_specs
from backscroll.engine import Options, run_tool
from backscroll.integrations.adapter import Adapter, engine_for, run_name
from backscroll.integrations.openai_agents import private_api
from backscroll.integrations.openai_agents.model import FittedProvider, fitted
from backscroll.integrations.openai_agents.runs import Run, current
from backscroll.jsonio import Json


class BackscrollRunner(Adapter):
    """Use it in place of `Runner`. It fits every model call to its window, and adds tools to read what left.

    It takes `Conversation`'s options, and `summarizer` may be a `Model` or an `Agent`. `include` adds "pin_note",
    "compact_conversation" or "tool_search" to the tools. The thread id is the session's id, or else the run's
    `group_id`.
    """

    def __init__(self, *, include: Iterable[str] = (), **options: Unpack[Options]) -> None:
        private_api.check()
        self._tools = [_tool(*spec) for spec in tool_specs(include, has_owner=options.get("owner") is not None)]
        self._engine = engine_for(options, summarizer=_as_summarizer(options.get("summarizer")))

    async def run(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        with self._running(starting_agent, arguments):
            return await Runner.run(starting_agent, input, **arguments)

    def run_sync(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        with self._running(starting_agent, arguments):
            return Runner.run_sync(starting_agent, input, **arguments)

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResultStreaming:
        with self._running(starting_agent, arguments):
            return Runner.run_streamed(starting_agent, input, **arguments)

    @contextlib.contextmanager
    def _running(self, agent: Agent[Any], arguments: Json) -> Iterator[None]:
        """The SDK's tasks inherit the run from this context."""
        given = arguments.get("run_config") or {}
        config = given if isinstance(given, RunConfig) else RunConfig(**given)
        model = fitted(config.model) if isinstance(config.model, Model) else config.model
        provider = FittedProvider(config.model_provider)
        arguments["run_config"] = dataclasses.replace(config, model=model, model_provider=provider)
        self._equip(agent, set())
        name = functools.partial(self._thread_id, arguments, config)
        run = Run(name, self._engine.conversation, (tool.name for tool in self._tools))
        arguments["hooks"] = run.watching(arguments.get("hooks"))
        token = current.set(run)
        try:
            yield
        finally:
            current.reset(token)

    def _thread_id(self, arguments: Json, config: RunConfig) -> str:
        named = getattr(arguments.get("session"), "session_id", None) or config.group_id
        return named or self._engine.holder_of(arguments.get("previous_response_id")) or run_name()

    def _equip(self, agent: Any, seen: set[int]) -> None:
        """In place, since results, hooks and saved runs refer to agents by identity."""
        if not isinstance(agent, Agent) or id(agent) in seen:
            return
        seen.add(id(agent))
        if isinstance(agent.model, Model):
            agent.model = fitted(agent.model)
        names = {tool.name for tool in agent.tools}
        if missing := [tool for tool in self._tools if tool.name not in names]:
            agent.tools = [*agent.tools, *missing]
        for handoff in agent.handoffs:
            self._equip(private_api.agent_of_handoff(handoff), seen)
        for tool in agent.tools:
            self._equip(private_api.agent_of_tool(tool), seen)


def _tool(name: str, description: str, schema: Json) -> FunctionTool:
    """It belongs to no one runner, and is offered only in runs that want it."""

    def is_enabled(*_: Any) -> bool:
        return (run := current.get()) is not None and name in run.tools

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        run = current.get()
        assert run is not None
        text, blocks = await asyncio.to_thread(run_tool, run.caller(context.tool_call_id), name, arguments)
        return [ToolOutputText(text=text), *map(_output, blocks)] if blocks else text

    return FunctionTool(name, description, schema, invoke, strict_json_schema=False, is_enabled=is_enabled)


def _output(block: Json) -> ToolOutputImage | ToolOutputFileContent:
    fields = {key: value for key, value in block.items() if key != "type"}
    return ToolOutputImage(**fields) if block["type"] == "input_image" else ToolOutputFileContent(**fields)


def _as_summarizer(writer: Any) -> Callable[[str], Awaitable[str]] | None:
    if not isinstance(writer, Model | Agent):
        return None
    agent = writer if isinstance(writer, Agent) else Agent("Summarizer", model=writer)

    async def summarize(prompt: str) -> str:
        # The caller's choice about tracing is not known here, so the history is not sent to it.
        run = Runner.run(agent, prompt, run_config=RunConfig(tracing_disabled=True))
        return str((await asyncio.create_task(run, context=contextvars.Context())).final_output)

    return summarize
