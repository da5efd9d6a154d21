"""The settings, checked and merged."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from backscroll.core.policy import Policy, explain
from backscroll.errors import SettingsError
from backscroll.jsonio import Json
from backscroll.settings.sources import from_environment, from_file
from backscroll.summary.endpoint import Endpoint
from backscroll.wire import known_name


def _token_count(window: Any) -> Any:
    if isinstance(window, bool | dict):
        hint = "; put a model's name in quotes if it has a dot" * isinstance(window, dict)
        raise ValueError(f"expected a number of tokens{hint}")
    return window


def _endpoint_or_name(value: Any) -> Any:
    """Left to the union, one mistake would be reported once for each of its members."""
    if value is None or isinstance(value, str | Endpoint):
        return value
    if not isinstance(value, Mapping):
        raise ValueError('expected "local", a folder, or a table with url and model')
    return Endpoint.model_validate(value)


Window = Annotated[int, Field(gt=0), BeforeValidator(_token_count)]


class FileSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    path: str
    every_step: bool = False
    extra: Json = {}


class Settings(BaseModel):
    """Only what text can express. Functions come from arguments alone."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    store: Annotated[str, Field(min_length=1)] | None = None
    window: Window | None = None
    windows: dict[str, Window] = {}
    wire: Annotated[str, AfterValidator(lambda name: known_name(name))] | None = None
    policy: Json = {}
    pins: tuple[Annotated[str, Field(pattern=r"\S")], ...] = ()
    summarizer: Endpoint | None = None
    embedder: Annotated[Endpoint | str | None, BeforeValidator(_endpoint_or_name)] = None
    redact: Literal["secrets"] | None = None
    counter: str | None = None
    files: FileSettings | None = None
    timezone: ZoneInfo | None = None
    temporary: bool = False
    share_with_subagents: bool = False

    @field_validator("pins", mode="before")
    @classmethod
    def _a_list(cls, pins: Any) -> Any:
        if isinstance(pins, str):
            raise ValueError('expected a list of texts, such as ["Never touch the auth schema."]')
        return pins


def load_settings(arguments: Mapping[str, Any], path: str | os.PathLike[str] | None = None) -> tuple[Settings, Policy]:
    named = path or os.environ.get("BACKSCROLL_SETTINGS")
    file = Path(os.path.expanduser(named or "backscroll.toml"))
    layers = [
        (str(file), from_file(file, Settings.model_fields) if named or file.is_file() else {}),
        ("BACKSCROLL_* variables", from_environment(os.environ, Settings.model_fields)),
        (
            "arguments",
            {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in arguments.items() if v is not None},
        ),
    ]
    merged: Json = {}
    origins: dict[str, str] = {}
    for source, layer in layers:
        for key, value in layer.items():
            merged[key] = _merged(key, merged.get(key), value, replaces=source == "arguments")
            origins[key] = source
    try:
        settings = Settings(**merged)
    except ValidationError as error:
        raise explain(error, origins[str(error.errors()[0]["loc"][0])]) from None
    try:
        return settings, Policy(**settings.policy)
    except SettingsError as error:
        raise SettingsError(f"{origins['policy']}: {error}") from None


def _merged(key: str, below: Any, value: Any, *, replaces: bool) -> Any:
    if isinstance(value, Policy):
        return dict(value)
    if isinstance(value, str) and key in ("policy", "files"):
        value = {"preset" if key == "policy" else "path": value}
    return below | value if isinstance(below, dict) and isinstance(value, dict) and not replaces else value
