"""The policies that a command was asked to compare."""

import os
from collections.abc import Sequence

from backscroll.core.policy import Policy
from backscroll.settings.model import load_settings


def named_policies(given: Sequence[str], but: str | None = None) -> dict[str, Policy]:
    """Each is a preset, a settings file, or several joined by commas. With none, the policy of the settings."""
    names = [name.strip() for each in given for name in ([each] if os.path.isfile(each) else each.split(","))]
    if not (names := [name for name in names if name != but]):
        policy = load_settings({})[1]
        return {policy.preset if policy == Policy(preset=policy.preset) else "settings": policy}
    return {name: load_settings({}, name)[1] if _is_file(name) else Policy(preset=name) for name in names}


def _is_file(name: str) -> bool:
    return name.lower().endswith(".toml")
