"""When to compact, how deeply, and with which rungs."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, ValidationError, model_validator

from backscroll.core import amounts
from backscroll.core.presets import PRESETS
from backscroll.errors import SettingsError

Amount = Annotated[amounts.Amount, PlainValidator(amounts.any_of), PlainSerializer(lambda amount: tuple(amount))]
Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[int, Field(gt=0)]


def explain(error: ValidationError, source: str) -> SettingsError:
    """One line that names each wrong key or value. Values stay out of it, since some are secrets."""
    faults = []
    for fault in error.errors():
        key = ".".join(map(str, fault["loc"]))
        cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{key}: {cause}" if key else cause)
    return SettingsError(f"{source}: {'; '.join(faults)}")


class Policy(BaseModel):
    """A preset and changes to it. docs/policies.md describes each field."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, defer_build=True)

    preset: str = "default"

    trigger: Amount = (0.94, {"tokens": 70_000, "fraction": 0.25})
    low_mark: Fraction = 0.45
    keep: Amount | None = None

    offload_results_over: Positive | None = 20_000
    offload_user_over: Positive | None = 50_000
    exempt_tools: tuple[str, ...] = ()

    stub_after: Amount = ("rounds", 3)
    stub_arguments_over: Positive | None = 2_000
    stub_results_over: Positive | None = 600
    stub_keeps: Annotated[int, Field(ge=0)] = 100
    stub_media: bool = True

    fold: bool = True
    charter_share: Share = 0.25
    record_share: Share = 0.96
    recall_share: Share = 0.06
    overflow_keeps: Positive | None = None

    tool_share: Fraction = 0.2
    keep_tools: tuple[str, ...] = ()
    defer_tools: bool = True

    summary: Literal["background", "wait", "off"] = "background"
    summary_trigger: Fraction | None = None
    summary_share: Share = 0.2
    summary_prompt: str | None = None
    summary_timeout: Annotated[float, Field(gt=0)] = 120.0
    summary_failures: Positive = 3
    summary_cooldown: Annotated[float, Field(ge=0)] = 60.0

    default_window: Positive = 120_000
    unknown_window: dict[str, Any] = {}
    reserved_tokens: Annotated[int, Field(ge=0)] = 4_096
    warning_threshold: Fraction = 0.7
    error_threshold: Fraction = 0.9
    critical_threshold: Fraction = 0.95
    max_images: Positive | None = None
    max_bytes: Positive | None = None
    cache_breakpoints: bool = True
    cache_ttl: Literal["5m", "1h"] = "5m"
    compact_when_idle: bool = True
    observation: re.Pattern[str] | Callable[[str], bool] | None = re.compile(r"\s*Observation:")

    if not TYPE_CHECKING:

        def __init__(self, /, **fields: Any) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as error:
                raise explain(error, "policy") from None

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, fields: dict[str, Any]) -> dict[str, Any]:
        preset = fields.get("preset", "default")
        if not isinstance(preset, str) or preset not in PRESETS:
            raise ValueError(f"unknown preset {preset!r}; the presets are {', '.join(PRESETS)}")
        merged = PRESETS[preset] | fields
        if "unknown_window" in merged and "unknown_window" not in fields:
            # What the user set holds whether or not the window is known.
            merged["unknown_window"] = {k: v for k, v in merged["unknown_window"].items() if k not in fields}
        return merged

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if not self.warning_threshold <= self.error_threshold <= self.critical_threshold:
            raise ValueError("warning_threshold, error_threshold and critical_threshold must not decrease")
        if self.unknown_window:
            for_unknown_window(self)
        return self


def for_unknown_window(policy: Policy) -> Policy:
    if not policy.unknown_window:
        return policy
    fields: dict[str, Any] = dict(policy) | policy.unknown_window
    fields["unknown_window"] = {}
    return Policy(**fields)


def is_observation(policy: Policy, text: str) -> bool:
    test = policy.observation
    return test is not None and bool(test.match(text) if isinstance(test, re.Pattern) else test(text))
