"""Runs one agent program under `backscroll run` against a scripted model, and prints what happened as JSON.

test_agents.py starts it in a network namespace of its own:  python -m proxy.agent_run AGENT PROGRAM FOLDER MODE WAY
"""

import itertools
import json
import re
import secrets
import shlex
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from backscroll.store import open_store
from kit import histories
from kit.other_formats import OtherServer
from kit.provider import text_of
from kit.server import Server
from proxy.agent_setups import PORT, SETUPS, WINDOW, Place

RULE = "Never touch the auth schema."
CUE = "the passphrase is"
# By the file that holds each: one from before any compaction, and one from between two.
FACTS = {1: "plum heron lantern", 25: "quince otter ribbon"}
_FILES = 80


class Model:
    """Reads files until three windows of history have passed, then looks for two evicted facts, and ends."""

    def __init__(self, agent, wire, sizes):
        self.agent, self.wire, self.sizes = agent, wire, sizes
        self.steps, self.seen, self.has_asked = [], set(), False
        self.report = {"side_calls": 0, "rule_always_sent": True, "recovered": False}

    def __call__(self, body):
        text = text_of(body)
        self.seen |= {fact for fact in FACTS.values() if fact in text}
        if not body.get("tools") or "CONTEXT CHECKPOINT COMPACTION" in text:
            self.report["side_calls"] += 1
            self.has_asked = False  # The client may compact the answer away before the model sees it.
            return self._say(f"{len(self.steps)} files were read.")
        self.steps.append(self.sizes[-1])
        self.report["rule_always_sent"] &= RULE in text
        self.report["steps"] = len(self.steps)
        self.report["tokens"] = self.steps[0] + sum(max(0, b - a) for a, b in itertools.pairwise(self.steps))
        if self.has_asked:
            self.report["recovered"] = all(fact in text for fact in FACTS.values())
            return (
                self._shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
                if self.agent == "mini"
                else self._say("Done.")
            )
        if self.report["tokens"] < 3 * WINDOW and len(self.steps) < _FILES:
            return self._shell(f"cat log_{len(self.steps)}.txt")
        self.has_asked = True
        self.report["seen"] = self.seen == {*FACTS.values()}
        self.report.setdefault("evicted", not any(fact in text for fact in self.seen))
        return self._recall(body, text)

    def _recall(self, body, text):
        """It knows only what the request tells it."""
        if handle := re.search(r'history_read\(handle="(\w+)"', text):
            self.report["through"] = "mcp"
            for tool in body["tools"]:
                for inner in tool.get("tools", [tool]):
                    if inner.get("name", "").endswith("history_search"):
                        call = self._call(inner["name"], {"handle": handle[1], "query": CUE})
                        return [call[0] | {"namespace": tool["name"]}] if inner is not tool else call
        if "history_search" in json.dumps(body["tools"]):
            self.report["through"] = "proxy"
            return self._call("history_search", {"query": CUE})
        if folder := re.search(r"is a file in (\S+);", text):
            self.report["through"] = "files"
            return self._shell(f"grep -rho {shlex.quote(CUE + ' [a-z ]*')} {shlex.quote(folder[1])}")
        return self._say("There is no way to look it up.")

    def _shell(self, command):
        if self.agent == "gemini":
            return self._call("read_file", {"file_path": command.removeprefix("cat ")})
        if self.agent == "claude":
            return self._call("Bash", {"command": command})
        if self.agent == "codex":
            return self._call("exec_command", {"cmd": command, "login": False})
        return self._call("bash", {"command": command} | ({"description": "Read"} if self.agent == "opencode" else {}))

    def _call(self, name, arguments):
        return histories.calls(self.wire, (f"call_{secrets.token_hex(12)}", name, arguments))

    def _say(self, text):
        return [histories.reply(self.wire, text)]


def run(agent, program, folder, mode, way):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this must run where there is only loopback"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    home, work, store = Path(folder, "home"), Path(folder, "work"), f"{folder}/store.db"
    home.mkdir()
    work.mkdir()
    for number in range(1, _FILES):
        # Gemini CLI itself cuts each old result to its first 2 KB, so there a fact must stand within those.
        before = 1_000 if agent == "gemini" else 4_500
        halves = [histories.filler(before, number), histories.filler(9_000 - before, -number - _FILES)]
        (work / f"log_{number}.txt").write_text(
            (f"\n{CUE} {FACTS[number]}\n" if number in FACTS else "\n").join(halves)
        )
    setup, wire = SETUPS[agent]
    with (OtherServer if agent == "gemini" else Server)(WINDOW) as server:
        provider = server.providers["gemini" if agent == "gemini" else wire]
        model = provider.script = Model(agent, wire, provider.sizes)
        arguments, variables = setup(Place(home, store, f"Read the logs. {RULE}", mode == "compacts", way == "mcp"))
        options = ["--store", store, "--window", WINDOW]
        options += ["--upstream", f"{server.url}/v1", "--port", PORT] * (agent in ("codex", "opencode"))
        options += ["--no-recall", "--files", f"{folder}/steps"] * (way == "files")
        mocks = dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"), server.url)
        environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "OPENAI_BASE_URL": f"{server.url}/v1", **mocks}
        line = [sys.executable, "-m", "backscroll", "run", *map(str, options), "--", program, *arguments]
        with open(f"{folder}/agent.log", "w") as log:
            how = {
                "cwd": work,
                "env": environment | variables,
                "stdin": subprocess.DEVNULL,
                "stdout": log,
                "stderr": log,
            }
            status = subprocess.run(line, timeout=600, **how).returncode
    Path(folder, "requests.json").write_text(json.dumps([server.headers, provider.requests]))
    with closing(open_store(store)) as opened:
        names = [each.name for each in opened.conversations()]
    refused = {"invalid": provider.invalid, "overflows": provider.overflows}
    return model.report | refused | {"status": status, "conversations": names}


if __name__ == "__main__":
    print(json.dumps(run(*sys.argv[1:])))
