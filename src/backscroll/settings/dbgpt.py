"""Reads a DB-GPT settings file as it is."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from backscroll.core.policy import Fraction, explain
from backscroll.jsonio import Json

Count = Annotated[int, Field(ge=0)]


class _AgentContext(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    max_context_tokens: int = 0
    reserved_tokens: Count = 4_096
    warning_threshold: Fraction = 0.7
    error_threshold: Fraction = 0.9
    critical_threshold: Fraction = 0.95
    min_keep_recent_rounds: Count = 3
    max_observation_age_rounds: Count = 5
    truncated_observation_max_chars: Count = 200
    min_keep_tokens: Count = 10_000
    max_compact_failures: Count = 3


def recognises(data: Json) -> bool:
    return isinstance(data.get("service"), dict) or isinstance(data.get("models"), dict)


def relevant(data: Json) -> Json:
    """The rest of the file may name variables that are not set here."""
    models = data.get("models", {}).get("llms", [])
    return {
        "context": data.get("service", {}).get("web", {}).get("agent_context", {}),
        "models": [
            {key: m[key] for key in ("name", "context_length")} for m in models if {"name", "context_length"} <= {*m}
        ],
    }


def translate(data: Json, path: Path) -> Json:
    try:
        given = _AgentContext(**data["context"])
    except ValidationError as error:
        raise explain(error, f"{path}: service.web.agent_context") from None
    policy = {
        "preset": "dbgpt",
        "trigger": given.warning_threshold,
        "summary_trigger": given.error_threshold,
        "keep": {"rounds": given.min_keep_recent_rounds or 1, "tokens": given.min_keep_tokens or 1},
        "stub_after": {"rounds": given.max_observation_age_rounds or 1},
        "stub_results_over": given.truncated_observation_max_chars or 1,
        "stub_keeps": given.truncated_observation_max_chars,
        "summary_failures": given.max_compact_failures or 1,
    } | given.model_dump(include={"reserved_tokens", "warning_threshold", "error_threshold", "critical_threshold"})
    windows = {model["name"]: model["context_length"] for model in data["models"] if model["context_length"]}
    window = {"window": given.max_context_tokens} if given.max_context_tokens > 0 else {}
    return {"policy": policy, "windows": windows, **window}
