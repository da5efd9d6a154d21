"""Works out what a request must fit into."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

from backscroll import jsonio
from backscroll.core.draft import Limits
from backscroll.core.policy import Policy, for_unknown_window
from backscroll.core.thresholds import below_price_step
from backscroll.core.tool_loading import catalogue_in_use
from backscroll.core.tools.catalogue import Catalogue, Definition, may_leave_out
from backscroll.core.tools.ours import OwnTools
from backscroll.core.tools.specs import TOOL_SEARCH
from backscroll.core.ways_back import WaysBack
from backscroll.engine.options import Config, Hints
from backscroll.engine.state.window import Budget
from backscroll.jsonio import Json
from backscroll.log.own_tools import own_tools_in
from backscroll.log.redaction import redact_item, redact_value, without_credentials
from backscroll.tokens.models import price_step
from backscroll.wire.blocks import text_in
from backscroll.wire.identity import digest_of
from backscroll.wire.preamble import preamble_tokens
from backscroll.wire.request import Request
from backscroll.wire.tools import forced_names, tools_in, without_tools

_BYTE_MARGIN = 0.95
# Loading the prices takes a while, so a budget up to this does without them. Few models have a lower price step.
_LOWEST_PRICE_STEP = 64_000


@dataclass(frozen=True)
class Preamble:
    """What stands before the history. It seldom changes, so it is counted and stored once."""

    data: bytes  # As the caller gave it, to notice a change.
    stored: bytes  # Redacted and without credentials.
    digest: bytes  # Of `stored`.
    identity: str  # It is the same wherever the cache markers stand.
    system: int  # In tokens, as `tools` is.
    tools: int
    system_text: str
    own: OwnTools
    own_tokens: int  # The part of `tools` that our own definitions take.
    catalogue: Callable[[], Catalogue | None]  # It counts each tool, once, when it is first called.

    @property
    def tokens(self) -> int:
        return self.system + self.tools


class Preambles:
    """Reads a conversation's preambles, and does not count one again while it stays the same."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._last: Preamble | None = None

    def read(self, request: Request) -> Preamble:
        preamble = self._last = _read_preamble(request, self._config, self._last)
        return preamble


def _read_preamble(request: Request, config: Config, last: Preamble | None) -> Preamble:
    wire = request.wire
    fields = {key: request.fields[key] for key in wire.preamble_keys if key in request.fields}
    value = [fields, request.leading, request.as_string]
    data = jsonio.dumps(value)
    if last and last.data == data:
        return last
    kept = [without_credentials(fields), *value[1:]]
    stored = jsonio.dumps(redact_item(kept, config.redact, wire) if config.redact else kept)
    own = own_tools_in(request)
    ours = (each for each in tools_in(wire, request.fields) if own.usual_name(each.name))
    return Preamble(
        data,
        stored,
        digest_of(stored),
        request.preamble_identity(),
        *preamble_tokens(request, config.count),
        text_in(request.system),
        own,
        sum(config.count(jsonio.to_text(each.definition)) for each in ours),
        functools.cache(functools.partial(_read_catalogue, replace(request, items=[]), own, config)),
    )


def _read_catalogue(request: Request, own: OwnTools, config: Config) -> Catalogue | None:
    wire, fields, search = request.wire, request.fields, own.offered_as(TOOL_SEARCH)
    tools = tools_in(wire, fields)
    if not any(each.name == search for each in tools):
        return None
    definitions = {
        # The catalogue is stored, so it is written from redacted text.
        name: Definition(name, redact_value(description, config.redact), config.count(jsonio.to_text(definition)))
        for name, description, definition, _ in tools
        if may_leave_out(name, own, config.policy)
    }
    always = tuple(sorted({each.name for each in tools} - definitions.keys()))
    identity = digest_of(jsonio.dumps([search, always, sorted(each[:2] for each in definitions.values())]))[:8].hex()
    base = sum(preamble_tokens(replace(request, fields=without_tools(wire, fields, definitions)), config.count))
    return Catalogue(definitions, always, identity, search, base) if definitions else None


def catalogue_for(request: Request, preamble: Preamble, policy: Policy, budget: int, hints: Hints) -> Catalogue | None:
    can_defer = hints.defers_tools and request.wire.defers_tools(request.fields, request.model)
    sizes, forced = (preamble.system, preamble.tools), chain(hints.keeps, forced_names(request.fields))
    return catalogue_in_use(preamble.catalogue, policy, budget, sizes, can_defer=can_defer, forced=forced)


def limits_for(
    request: Request,
    config: Config,
    preamble: Preamble,
    budget: Budget,
    recall: WaysBack,
    learned: Json,
    catalogue: Catalogue | None,
) -> Limits:
    policy = for_unknown_window(config.policy) if budget.is_guess else config.policy
    if budget.tokens > _LOWEST_PRICE_STEP:
        policy = below_price_step(policy, price_step(request.model))
    max_bytes = min(filter(None, (policy.max_bytes or request.wire.max_bytes, learned.get("max_bytes"))))
    max_images = min(policy.max_images or request.wire.max_images(budget.window), learned.get("max_images", 2**62))
    return Limits(
        policy,
        config.count,
        recall,
        budget.tokens,
        catalogue.base if catalogue else preamble.tokens,
        max_bytes=int(max_bytes * _BYTE_MARGIN) - len(preamble.data),
        max_images=max_images,
        manual_thinking=request.wire.thinks_manually(request.fields) and not learned.get("strips_thinking"),
        catalogue=catalogue,
        system=preamble.system_text,
        timezone=config.timezone,
    )


def scaled(limits: Limits, scale: float) -> Limits:
    return replace(limits, budget=limits.budget * limits.scale / scale, scale=scale)
