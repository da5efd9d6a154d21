"""Deep Agents with its defaults and LangGraph's SQLite saver, on the history of flat_cost.py. The model is scripted."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from deepagents import create_deep_agent
from deepagents.middleware.filesystem import FilesystemMiddleware
from deepagents.middleware.summarization import SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver

import flat_cost

CONFIG = {"configurable": {"thread_id": "run"}, "recursion_limit": 10**6}
RESUME = """
import sys, time
import deep_agents_peer as peer
started = time.process_time()
with peer.SqliteSaver.from_conn_string(sys.argv[1] + "/peer.db") as saver:
    peer.build(saver, iter(())).invoke({"messages": [("user", "Go on.")]}, peer.CONFIG, durability="sync")
print(time.process_time() - started)
"""


def build(saver, rounds):
    results = {}

    @tool
    def fetch(path: str) -> str:
        """Read a module."""
        return results.pop(path)

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **_):
            return self.bind(acts=True)

        def _generate(self, messages, stop=None, run_manager=None, acts=False, **_):
            reply = AIMessage("The modules so far were read.")
            if acts and (items := next(rounds, None)):
                (call,) = items[0]["tool_calls"]
                arguments = json.loads(call["function"]["arguments"])
                results[arguments["path"]] = items[1]["content"]
                reply = AIMessage(
                    items[0]["content"], tool_calls=[{"id": call["id"], "name": "fetch", "args": arguments}]
                )
            return ChatResult(generations=[ChatGeneration(message=reply)])

    model = Scripted(profile={"max_input_tokens": flat_cost.WINDOW - flat_cost.ALLOWANCE})
    return create_deep_agent(model, [fetch], checkpointer=saver)


def time_hook(owner, name, times, *, starts_step=False):
    """Count a hook's own CPU, without that of the handler that it calls."""
    hook = getattr(owner, name)

    def timed_hook(self, request, handler):
        def untimed(inner):
            paused = time.thread_time()
            try:
                return handler(inner)
            finally:
                times[-1] -= time.thread_time() - paused

        if starts_step:
            times.append(0.0)
        started = time.thread_time()
        try:
            return hook(self, request, untimed)
        finally:
            times[-1] += time.thread_time() - started

    setattr(owner, name, timed_hook)


def run(folder: Path, rounds: Iterator[list[dict]], steps: int) -> list[float]:
    """The CPU seconds of its summarisation and eviction middleware at each step, without the graph and saver."""
    times = [0.0]
    time_hook(SummarizationMiddleware, "wrap_model_call", times, starts_step=True)
    time_hook(FilesystemMiddleware, "wrap_model_call", times)
    time_hook(FilesystemMiddleware, "wrap_tool_call", times)
    with SqliteSaver.from_conn_string(str(folder / "peer.db")) as saver:
        agent = build(saver, rounds)
        messages = agent.invoke({"messages": [flat_cost.TASK]}, CONFIG, durability="sync")["messages"]
    assert sum(message.type == "tool" for message in messages) == steps
    return times[1:]
