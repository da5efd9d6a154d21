"""Stands in for an agent's model. Outside a run of ours it passes every call through."""

import contextlib
import functools
import inspect
import operator
from collections.abc import AsyncIterator
from typing import Any

from agents import FunctionTool, Model, ModelProvider, ModelResponse

from backscroll.engine import Attempt, Conversation, Hints, ModelCall, Said, arun, begin, begin_on_thread
from backscroll.integrations.adapter import NO_MESSAGES
from backscroll.integrations.offered import names_in, offered
from backscroll.integrations.openai_agents import private_api
from backscroll.integrations.openai_agents.runs import Run, current
from backscroll.jsonio import Json
from backscroll.wire import WIRES
from backscroll.wire.usage import Usage

_PARAMETERS = list(inspect.signature(Model.get_response).parameters)[1:]
_NOTHING = {"role": "system", "content": NO_MESSAGES}


class FittedModel(Model):
    def __init__(self, wrapped: Model) -> None:
        self.wrapped = wrapped

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        call = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        if (run := current.get()) is None:
            return await self.wrapped.get_response(**call)
        chat, first = await self._begin(run, call)
        fitted = ModelCall(first, _read)
        response: ModelResponse = await arun(
            fitted, lambda _: self.wrapped.get_response(**_fitted(call, fitted.attempt))
        )
        run.note_calls(response.output, chat)
        return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        call = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        stream: Any
        if run := current.get():
            chat, first = await self._begin(run, call)
            fitted = ModelCall(first)
            stream = await arun(fitted, lambda _: self.wrapped.stream_response(**_fitted(call, fitted.attempt)))
        else:
            stream = self.wrapped.stream_response(**call)
        async with contextlib.aclosing(stream) if hasattr(stream, "aclose") else contextlib.nullcontext():
            async for event in stream:
                if run and event.type in ("response.output_item.done", "response.completed"):
                    run.note_calls([event.item] if hasattr(event, "item") else event.response.output, chat)
                yield event

    async def _begin(self, run: Run, call: Json) -> tuple[Conversation, Attempt]:
        history, given = run.history_for(call["input"]), call["input"]
        name = getattr(self.wrapped, "model", "")
        body = {
            "model": name if isinstance(name, str) else "",
            "instructions": call["system_instructions"],
            "input": given if isinstance(given, str) else history.reusing_items(given or [_NOTHING]),
            "tools": _definitions(call),
            "max_output_tokens": call["model_settings"].max_tokens,
            "previous_response_id": call.get("previous_response_id"),
            "conversation": call.get("conversation_id"),
        }
        if (schema := call["output_schema"]) and not schema.is_plain_text():
            body["text"] = {"format": {"type": "json_schema", "schema": schema.json_schema()}}
        present = {key: value for key, value in body.items() if value is not None}
        keeps = (*(each.tool_name for each in call["handoffs"]), *names_in(call["model_settings"].tool_choice))
        # The SDK may turn these items into a request for Chat Completions, which has no item for tools.
        hints = Hints(wire="responses", keeps=keeps, defers_tools=False)
        return history.chat, await begin_on_thread(functools.partial(begin, history.chat), present, hints)

    def __getattr__(self, name: str) -> Any:
        if name == "wrapped":  # While it is being copied.
            raise AttributeError(name)
        return getattr(self.wrapped, name)


# `Model` has defaults for these, so `__getattr__` would not pass them on.
for _hook in private_api.model_hooks():
    setattr(FittedModel, _hook, property(operator.attrgetter(f"wrapped.{_hook}")))


class FittedProvider(ModelProvider):
    """For agents that give their model by name."""

    def __init__(self, wrapped: ModelProvider) -> None:
        self._wrapped = wrapped

    def get_model(self, model_name: str | None) -> Model:
        return fitted(self._wrapped.get_model(model_name))

    async def aclose(self) -> None:
        await self._wrapped.aclose()


def fitted(model: Model) -> Model:
    return model if isinstance(model, FittedModel) else FittedModel(model)


def _fitted(call: Json, attempt: Attempt) -> Json:
    items = attempt.body["input"]
    items = items if call["input"] else [item for item in items if item != _NOTHING]
    previous = {"previous_response_id": attempt.body.get("previous_response_id")}  # A compaction starts a new chain.
    return call | previous | {"input": items, "tools": offered(attempt, call["tools"])}


def _read(response: ModelResponse) -> tuple[Usage, Said]:
    used, details = response.usage, response.usage.input_tokens_details
    written = getattr(details, "cache_write_tokens", 0)
    usage = Usage(used.input_tokens, details.cached_tokens or 0, written or 0, used.output_tokens)
    return usage, Said(list(map(dict, response.to_input_items())), id=response.response_id or "")


def _definitions(call: Json) -> list[Json]:
    """Hosted tools are left out: the provider knows their size, and usage corrects the count."""
    define = WIRES["responses"].tool
    functions = (tool for tool in call["tools"] if isinstance(tool, FunctionTool) and not tool.defer_loading)
    return [define(tool.name, tool.description, tool.params_json_schema) for tool in functions] + [
        define(handoff.tool_name, handoff.tool_description, handoff.input_json_schema) for handoff in call["handoffs"]
    ]
