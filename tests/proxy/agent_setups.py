"""How each agent program is set up, as docs/agents.md gives it. Each returns its arguments and its variables."""

import json
import sys
from typing import NamedTuple

KEY = "dummy-key"
WINDOW, OUTPUT = 32_000, 4_000


class Place(NamedTuple):
    url: str
    home: object
    store: str
    task: str
    compacts: bool  # Whether the agent is made to compact by itself too.

    @property
    def mcp(self):
        return [sys.executable, "-m", "backscroll", "mcp", "--store", self.store]


def codex(place):
    (folder := place.home / ".codex").mkdir()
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
base_url = "{place.url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[mcp_servers.backscroll]
command = {json.dumps(place.mcp[0])}
args = {json.dumps(place.mcp[1:])}
required = true
startup_timeout_sec = 60
""")
    return ["exec", "--strict-config", "--skip-git-repo-check", place.task], {"OPENAI_API_KEY": KEY}


def mini(place):
    arguments = ["--model", "openai/scripted", "--task", place.task, "--yolo", "--exit-immediately"]
    return arguments, {
        "OPENAI_BASE_URL": f"{place.url}/v1",
        "OPENAI_API_KEY": KEY,
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }


def opencode(place):
    limit = {"context": 26_000 if place.compacts else WINDOW, "output": OUTPUT}
    provider = {
        "npm": "@ai-sdk/anthropic",
        "options": {"baseURL": f"{place.url}/v1", "apiKey": KEY},
        "models": {"scripted": {"limit": limit}},
    }
    settings = {
        "model": "backscroll/scripted",
        "enabled_providers": ["backscroll"],
        "provider": {"backscroll": provider},
        "mcp": {"backscroll": {"type": "local", "command": place.mcp, "timeout": 60_000}},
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


SETUPS = {"codex": (codex, "responses"), "mini": (mini, "chat"), "opencode": (opencode, "anthropic")}
