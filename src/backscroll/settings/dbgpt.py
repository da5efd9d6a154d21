"""Reads a DB-GPT settings file as it is."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from backscroll.core.policy import Fraction, explain
from backscroll.errors import SettingsError
from backscroll.jsonio import Json

Count = Annotated[int, Field(ge=0)]
M = TypeVar("M", bound=BaseModel)

_CONTEXT = "service.web.agent_context"


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str
    context_length: int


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


def relevant(data: Json, path: Path) -> Json:
    """The rest of the file may name variables that are not set here."""

    def at(place: str, kind: type) -> Any:
        value: Any = data
        for key in place.split("."):
            value = value.get(key, kind() if place.endswith(key) else {}) if isinstance(value, dict) else None
        if type(value) is not kind or (isinstance(value, list) and not all(isinstance(each, dict) for each in value)):
            raise SettingsError(f"{path}: {place}: expected {'a list of tables' if kind is list else 'a table'}")
        return value

    keys = _Model.model_fields.keys()
    models = [{key: each[key] for key in keys} for each in at("models.llms", list) if keys <= each.keys()]
    return {"context": at(_CONTEXT, dict), "models": models}


def translate(data: Json, path: Path) -> Json:
    given = _checked(_AgentContext, data["context"], f"{path}: {_CONTEXT}")
    models = [_checked(_Model, each, f"{path}: models.llms") for each in data["models"]]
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
    windows = {model.name: model.context_length for model in models if model.context_length > 0}
    window = {"window": given.max_context_tokens} if given.max_context_tokens > 0 else {}
    return {"policy": policy, "windows": windows, **window}


def _checked(model: type[M], table: Json, where: str) -> M:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        raise explain(error, where) from None
