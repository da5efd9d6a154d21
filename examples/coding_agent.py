"""A LangGraph coding agent that researches a copy of a repository, refactors it, and prints the diff.

Usage: python coding_agent.py REPOSITORY GOAL
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import langsmith
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from backscroll.integrations.langchain import BackscrollMiddleware

MODEL = os.environ.get("MODEL", "gpt-5.5")
RULE = "Never change a public function's name or signature."
RESEARCHER = {
    "name": "researcher",
    "description": "Reads code and reports on it.",
    "system_prompt": "Read what you are asked about under /repo and report briefly. Change nothing.",
}
PHASES = (
    "Research /repo for this goal, with the researcher's help, and write a plan. Change nothing yet. Goal: {goal}",
    "Call compact_conversation with the plan as its focus, then carry out the plan.",
)


def main(repository: str, goal: str) -> None:
    langsmith.configure(enabled=False)  # The repository's text goes to the model and nowhere else.
    # Leaving these blocks removes the workspace and, since they are temporary, the conversations.
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder, "workspace")
        for copy in (workspace / "repo", Path(folder, "before")):
            shutil.copytree(repository, copy, ignore=shutil.ignore_patterns(".git"))
        backend = FilesystemBackend(root_dir=workspace, virtual_mode=True)
        with BackscrollMiddleware(
            window=16_000,  # One trigger: nearing this window.
            include=["compact_conversation"],  # The other: the model asks.
            pins=[RULE],  # For the sub-agent too.
            backend=backend,
            temporary=True,
        ) as memory:
            agent = create_deep_agent(
                ChatOpenAI(model=MODEL, max_tokens=2_000),
                middleware=[memory],
                subagents=[RESEARCHER],
                backend=backend,
                checkpointer=InMemorySaver(),
            )
            config = {"configurable": {"thread_id": Path(folder).name}}
            for phase in PHASES:
                for status in agent.stream({"messages": phase.format(goal=goal)}, config, stream_mode="custom"):
                    print(f"context {status['ratio']:.0%} {status['compact_layer'] or ''}", file=sys.stderr)
        subprocess.run(["diff", "-ruN", "before", "workspace/repo"], cwd=folder, check=False)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
