"""Windows and prices of known models, from genai-prices."""

import functools
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

# These OpenAI windows include a fixed output reserve, which input can never use.
_INPUT_CAPS = {400_000: 272_000, 1_050_000: 922_000}
# Bedrock puts a region and the maker before the name: "us.anthropic.claude-opus-4-6-v1".
_BEDROCK_ID = re.compile(r"[a-z-]+\.[a-z]")


def window_set_for(model: str, windows: Mapping[str, int]) -> int | None:
    """The window that the settings give under the model's name, or else under the longest pattern that matches it."""
    matching = (pattern for pattern in windows if fnmatchcase(model, pattern))
    return windows.get(model) or windows.get(max(matching, key=len, default=model))


@functools.lru_cache(maxsize=256)
def known_window(model: str) -> int | None:
    priced = _priced(model, input_tokens=1)
    return priced.model.context_window if priced else None


@functools.lru_cache(maxsize=256)
def price_step(model: str) -> int | None:
    """The size above which all of a request's input costs more, if there is one."""
    priced = _priced(model, input_tokens=1)
    tiers = getattr(priced.model_price.input_mtok, "tiers", ()) if priced else ()
    return min((tier.start for tier in tiers), default=None)


def default_allowance(reserved_tokens: int, window: int) -> int:
    """The room left for the reply when a request asks for none. It must not swallow a tiny window."""
    return min(reserved_tokens, window // 2)


def input_budget(model: str, window: int, allowance: int) -> int:
    """The most tokens that a request may hold if `allowance` tokens are left for the reply."""
    return min(window - allowance, _INPUT_CAPS.get(window, window) if "gpt-" in model else window)


def cost(
    model: str, *, input_tokens: int, cached: int = 0, written: int = 0, written_long: int = 0, output_tokens: int = 0
) -> float | None:
    """Dollars for one call, or None for an unknown model. `input_tokens` includes the cached and the written."""
    tokens = {"cache_read_tokens": cached, "cache_write_tokens": written, "output_tokens": output_tokens}
    tokens |= {"cache_write_1h_tokens": written_long} if written_long else {}
    priced = _priced(model, input_tokens=input_tokens, **tokens)
    return float(priced.total_price) if priced else None


def _priced(model: str, **tokens: int) -> Any:
    if not model:
        return None
    from genai_prices import Usage, calc_price

    # Gateways put the provider first: "openai/gpt-4o", "anthropic:claude-sonnet-4-5". An ARN ends with the id.
    names = dict.fromkeys((model, model.rpartition("/")[2], model.partition(":")[2] or model))
    on_bedrock = [(name, "aws") for name in names if _BEDROCK_ID.match(name)]
    for name, provider in [*on_bedrock, *((name, None) for name in names)]:
        try:
            return calc_price(Usage(**tokens), model_ref=name, provider_id=provider)
        except (LookupError, ValueError, TypeError):  # Older releases do not know of the longer cache.
            continue
    return None
