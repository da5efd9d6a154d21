"""How each agent program is set up, as docs/agents.md gives it. Each returns its arguments and its variables."""

import json
import sys
from typing import NamedTuple

KEY = "dummy-key"
WINDOW, OUTPUT = 32_000, 4_000
PORT = 8_787  # It is free, because each run has a network of its own.


class Place(NamedTuple):
    home: object
    store: str
    task: str
    compacts: bool  # Whether the agent is made to compact by itself too.
    has_mcp: bool

    @property
    def mcp(self):
        return [sys.executable, "-m", "backscroll", "mcp", "--store", self.store]


def codex(place):
    (folder := place.home / ".codex").mkdir()
    mcp = f"""
[mcp_servers.backscroll]
command = {json.dumps(place.mcp[0])}
args = {json.dumps(place.mcp[1:])}
required = true
startup_timeout_sec = 60
"""
    (folder / "config.toml").write_text(f"""
model = "scripted"
model_provider = "backscroll"
model_context_window = {WINDOW if place.compacts else 10_000_000}
model_auto_compact_token_limit = {23_000 if place.compacts else 9_000_000}
approval_policy = "never"
sandbox_mode = "read-only"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
features = {{ apps = false, plugins = false, remote_plugin = false, daemon_auto_start = false, daemon_updates = false }}

[model_providers.backscroll]
name = "Backscroll"
base_url = "http://127.0.0.1:{PORT}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
{mcp * place.has_mcp}""")
    return ["exec", "--strict-config", "--skip-git-repo-check", place.task], {"OPENAI_API_KEY": KEY}


def mini(place):
    arguments = ["--model", "openai/scripted", "--task", place.task, "--yolo", "--exit-immediately"]
    return arguments, {
        "OPENAI_API_KEY": KEY,
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }


def opencode(place):
    limit = {"context": 26_000 if place.compacts else WINDOW, "output": OUTPUT}
    provider = {
        "npm": "@ai-sdk/anthropic",
        "options": {"baseURL": f"http://127.0.0.1:{PORT}/v1", "apiKey": KEY},
        "models": {"scripted": {"limit": limit}},
    }
    settings = {
        "model": "backscroll/scripted",
        "enabled_providers": ["backscroll"],
        "provider": {"backscroll": provider},
        "mcp": {"backscroll": {"type": "local", "command": place.mcp, "timeout": 60_000, "enabled": place.has_mcp}},
        "compaction": {"auto": place.compacts, "prune": False},
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
        "experimental": {"openTelemetry": False},
    }
    (folder := place.home / ".config" / "opencode").mkdir(parents=True)
    (folder / "opencode.json").write_text(json.dumps(settings))
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE", "EXTERNAL_SKILLS")
    return ["run", place.task], {"OPENCODE_PURE": "1"} | {f"OPENCODE_DISABLE_{name}": "1" for name in off}


def claude(place):
    return ["--print", place.task, "--allowedTools", "Bash(cat:*)"], {
        "ANTHROPIC_API_KEY": KEY,
        "DISABLE_AUTO_COMPACT": "1",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(OUTPUT),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def gemini(place):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        "model": {"disableLoopDetection": True},  # It asks the model, which has no script for that.
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    (folder := place.home / ".gemini").mkdir()
    (folder / "settings.json").write_text(json.dumps(settings))
    return ["--model", "gemini-2.5-flash", "--prompt", place.task], {
        "GEMINI_API_KEY": KEY,
        "GEMINI_CLI_CUSTOM_HEADERS": "x-backscroll-conversation:task-1",
    }


# With the format that the scripted model reads and writes. The mock of Gemini gives it Chat Completions.
SETUPS = {
    "claude": (claude, "anthropic"),
    "codex": (codex, "responses"),
    "gemini": (gemini, "chat"),
    "mini": (mini, "chat"),
    "opencode": (opencode, "anthropic"),
}
