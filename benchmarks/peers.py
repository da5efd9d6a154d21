"""The peers as managers for quality.py, each through its own package. Chat Completions only.

No model runs here. Peers that need a summariser get `stand_in`, which is kind to them: it keeps 1,500 tokens
of the newest user messages and the most used names, and never invents or fails.
"""

import asyncio
import tempfile
from collections import Counter

import judge
from judge import ProviderError, count, rules, tokens_of


def stand_in(provider, prompt, said):
    words = [w for w in judge.WORD.findall(prompt) if len(w) < 60 and judge.DISTINCTIVE.search(w)]
    names = [w for w, _ in Counter(w for w in words if not w.startswith(("toolu_", "call_"))).most_common(400)]
    quoted = "\n".join(text for text in said if text.strip() and len(text) <= 1000 and text.strip() in prompt)[-2400:]
    while names and count(summary := quoted + "\n" + " ".join(names)) > 1500:
        names = names[:-10]
    summary = quoted + "\n" + " ".join(names)
    provider.bill_summary(prompt, summary)
    return summary


def _budget(provider):
    return provider.window - judge.OUTPUT_ALLOWANCE


def masking(provider, keep=10):
    """Observation masking as in 'The Complexity Trap': only the last ten results stay."""

    def step(request):
        results = [i for i, m in enumerate(request["messages"]) if m["role"] == "tool"]
        old = set(results[:-keep])
        shown = [m | {"content": "[omitted]"} if i in old else m for i, m in enumerate(request["messages"])]
        return provider(request | {"messages": shown})

    return step


def drop_old(provider):
    """A plain baseline with exact counts: at 90% drop the oldest rounds down to 50%, keeping the first message."""
    cut = [1]

    def step(request):
        messages = request["messages"]
        sizes = [tokens_of(rules.canonical(m)) for m in messages]
        if sizes[0] + sum(sizes[cut[0] :]) > 0.9 * _budget(provider):
            starts = [i for i in range(cut[0], len(messages)) if messages[i]["role"] != "tool"]
            cut[0] = next((i for i in starts if sizes[0] + sum(sizes[i:]) < 0.5 * _budget(provider)), starts[-1])
        return provider(request | {"messages": messages[:1] + messages[cut[0] :]})

    return step


def cliff(provider):
    from cliffcompaction.config import Config
    from cliffcompaction.dialects import detect
    from cliffcompaction.engine import Engine

    engine, dialect = Engine(Config(threshold_tokens=int(_budget(provider) * 0.85))), detect("/v1/chat/completions")

    def step(request):
        context = engine.prepare(request, dialect)
        while True:
            try:
                return provider(context.outgoing_body())
            except ProviderError:
                if not engine.reactive(context):
                    raise

    return step


def _langchain(provider, build):
    from langchain.agents.middleware.types import ModelRequest, ModelResponse
    from langchain_core.exceptions import ContextOverflowError
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, convert_to_messages, convert_to_openai_messages
    from langchain_core.outputs import ChatGeneration, ChatResult

    said, state, taken = [], {"messages": []}, [0]

    class Summariser(BaseChatModel):
        @property
        def _llm_type(self):
            return "stand-in"

        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            text = stand_in(provider, "\n".join(m.text for m in messages), said)
            return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])

    model = Summariser(profile={"max_input_tokens": _budget(provider)})
    middleware, on_result = build(model)

    def step(request):
        fresh = request["messages"][taken[0] :]
        said.extend(filter(None, map(rules.user_text, fresh)))
        for offset, message in enumerate(convert_to_messages(fresh)):
            message.id = str(taken[0] + offset)
            state["messages"].append(on_result(message) if message.type == "tool" else message)
        taken[0] = len(request["messages"])
        answers = []

        def handler(model_request):
            try:
                answers.append(provider(request | {"messages": convert_to_openai_messages(model_request.messages)}))
            except ProviderError as error:
                raise ContextOverflowError(str(error)) from error
            return ModelResponse(result=[AIMessage("")])

        if update := middleware.before_model(state, None):
            state["messages"] = update["messages"][1:]
        model_request = ModelRequest(model=model, messages=list(state["messages"]), state=state, tools=[])
        wraps = type(middleware).wrap_model_call.__qualname__ != "AgentMiddleware.wrap_model_call"
        try:
            result = middleware.wrap_model_call(model_request, handler) if wraps else handler(model_request)
        except ContextOverflowError as error:
            raise ProviderError(str(error)) from error
        update = dict(getattr(getattr(result, "command", None), "update", None) or {})
        changed = {m.id: m for m in update.pop("messages", [])}
        state.update(update, messages=[changed.get(m.id, m) for m in state["messages"]])
        return answers[-1]

    return step


def deepagents(provider):
    from deepagents.backends import FilesystemBackend
    from deepagents.middleware.filesystem import FilesystemMiddleware
    from deepagents.middleware.summarization import create_summarization_middleware
    from langchain.agents.middleware.types import ToolCallRequest

    folder = tempfile.TemporaryDirectory()
    backend = FilesystemBackend(root_dir=folder.name, virtual_mode=True)
    files = FilesystemMiddleware(backend=backend)

    def on_result(message, _alive=folder):
        call = {"name": "tool", "args": {}, "id": message.tool_call_id}
        return files.wrap_tool_call(
            ToolCallRequest(tool_call=call, tool=None, state={}, runtime=None), lambda _: message
        )

    return _langchain(provider, lambda model: (create_summarization_middleware(model, backend), on_result))


def langchain_summary(provider):
    from langchain.agents.middleware import SummarizationMiddleware

    options = {"trigger": ("fraction", 0.85), "keep": ("fraction", 0.3), "trim_tokens_to_summarize": None}
    return _langchain(provider, lambda model: (SummarizationMiddleware(model, **options), lambda m: m))


def pydantic_tiered(provider):
    """TieredCompaction as its own documentation sets it up: at 80%, down to 50%."""
    from pydantic_ai import messages as pm
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai_harness.compaction import ClearToolResults, SummarizingCompaction, TieredCompaction, compact_now

    said, history, names, taken = [], [], {}, [0]

    def summarise(messages, info):
        prompt = "\n".join(str(getattr(part, "content", "")) for m in messages for part in m.parts)
        return pm.ModelResponse(parts=[pm.TextPart(stand_in(provider, prompt, said))])

    model = FunctionModel(summarise)
    tiers = [ClearToolResults(), SummarizingCompaction(model=model)]
    strategy = TieredCompaction(tiers=tiers, target_tokens=_budget(provider) // 2)

    def take(message):
        text = rules.text_of(message.get("content"))
        if message["role"] == "assistant":
            calls = [
                (c["function"]["name"], c["function"]["arguments"], c["id"]) for c in message.get("tool_calls") or []
            ]
            names.update({call_id: name for name, _, call_id in calls})
            parts = [pm.TextPart(text)] * bool(text) + [pm.ToolCallPart(*call) for call in calls]
            return history.append(pm.ModelResponse(parts=parts))
        if message["role"] == "tool":
            part = pm.ToolReturnPart(names[message["tool_call_id"]], text, message["tool_call_id"])
        else:
            part = pm.UserPromptPart(text) if message["role"] == "user" else pm.SystemPromptPart(text)
        before = history.pop().parts if history and isinstance(history[-1], pm.ModelRequest) else []
        history.append(pm.ModelRequest(parts=[*before, part]))
        return None

    def rendered():
        for message in history:
            if isinstance(message, pm.ModelResponse):
                calls = [
                    {
                        "id": p.tool_call_id,
                        "type": "function",
                        "function": {"name": p.tool_name, "arguments": p.args_as_json_str()},
                    }
                    for p in message.tool_calls
                ]
                text = "\n".join(
                    str(getattr(p, "content", "")) for p in message.parts if not isinstance(p, pm.ToolCallPart)
                )
                yield {"role": "assistant", "content": text, "tool_calls": calls}
                continue
            for part in message.parts:
                if isinstance(part, pm.ToolReturnPart):
                    yield {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response_str()}
                else:
                    content = part.content if isinstance(part.content, list) else [part.content]
                    yield {"role": "user", "content": "\n".join(str(getattr(c, "content", c)) for c in content)}

    def compact():
        history[:] = asyncio.run(compact_now(strategy, list(history), model=model))

    def step(request):
        fresh = request["messages"][taken[0] :]
        said.extend(filter(None, map(rules.user_text, fresh)))
        for message in fresh:
            take(message)
        taken[0] = len(request["messages"])
        if sum(tokens_of(rules.canonical(m)) for m in rendered()) > 0.8 * _budget(provider):
            compact()
        try:
            return provider(request | {"messages": list(rendered())})
        except ProviderError:
            compact()
            return provider(request | {"messages": list(rendered())})

    return step
