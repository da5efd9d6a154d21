"""Works out what a request must fit into."""

from dataclasses import dataclass, replace

from backscroll import jsonio
from backscroll.core.catalogue import Shelf
from backscroll.core.draft import Limits
from backscroll.core.policy import Policy, for_unknown_window
from backscroll.core.thresholds import below_price_step
from backscroll.core.tools.ours import OwnTools
from backscroll.core.ways_back import WaysBack
from backscroll.engine.options import Config
from backscroll.errors import CannotFitError
from backscroll.jsonio import Json
from backscroll.log.own_tools import own_tools_in
from backscroll.log.redaction import redact_item, without_credentials
from backscroll.tokens.families import family_window
from backscroll.tokens.models import default_allowance, input_budget, known_window, price_step
from backscroll.wire.identity import digest_of
from backscroll.wire.preamble import preamble_tokens
from backscroll.wire.request import Request
from backscroll.wire.tools import tools_in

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
    own: OwnTools
    own_tokens: int  # The part of `tools` that our own definitions take.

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
        own,
        sum(config.count(jsonio.to_text(each.definition)) for each in ours),
    )


@dataclass(frozen=True)
class Budget:
    """A model's window, and how it is shared between the request and the reply."""

    window: int
    allowance: int  # The room that is kept for the reply.
    tokens: int  # What the request may take.
    is_guess: bool  # Nobody stated the window, and no refusal has shown it.
    given: int | None = None  # The window that was set or looked up, before any refusal lowered it.


def budget_for(request: Request, config: Config, learned: Json, hint: int | None, stretch: int = 1) -> Budget:
    """`hint` is a window that a framework or a server gave. What an overflow taught can only lower a known one.

    A window that is only a guess is taken `stretch` times.
    """
    settings, model = config.settings, request.model
    wire, stated = request.wire, request.wire.stated_window(request.fields)
    given = settings.window or settings.windows.get(model) or stated or hint
    given = given or (None if wire.assumed_window else known_window(model))
    given = given and min(given, stated or given)
    if learned.get("given") != given:  # The window was set anew since, perhaps for a larger server.
        learned = {}
    known = min(filter(None, (given, learned.get("window"))), default=None)
    window = known or wire.assumed_window or _guessed_window(model, config) * stretch
    allowance = request.allowance or default_allowance(config.policy.reserved_tokens, window)
    allowance = allowance if wire.output_shares_window else 0
    if not known:  # A caller who asks for so much output knows that the window is larger than our guess.
        window = max(window, 2 * allowance)
    if allowance >= window:
        raise CannotFitError(f"the output allowance of {allowance:,} tokens leaves no room in a window of {window:,}")
    return Budget(window, allowance, input_budget(model, window, allowance), is_guess=not known, given=given)


def _guessed_window(model: str, config: Config) -> int:
    """A policy that says what to do about an unknown window has its way."""
    policy = config.policy
    has_own = policy.unknown_window or policy.default_window != Policy.model_fields["default_window"].default
    return policy.default_window if has_own else family_window(model) or policy.default_window


def recall_for(preamble: Preamble, *, folder: str, handle: str, on_demand: bool = False) -> WaysBack:
    return WaysBack.of(preamble.own, folder=folder, handle=handle, on_demand=on_demand)


def limits_for(
    request: Request,
    config: Config,
    preamble: Preamble,
    budget: Budget,
    recall: WaysBack,
    learned: Json,
    shelf: Shelf | None,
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
        shelf.base if shelf else preamble.tokens,
        max_bytes=int(max_bytes * _BYTE_MARGIN) - len(preamble.data),
        max_images=max_images,
        manual_thinking=request.wire.thinks_manually(request.fields) and not learned.get("strips_thinking"),
        shelf=shelf,
        timezone=config.timezone,
    )


def scaled(limits: Limits, scale: float) -> Limits:
    return replace(limits, budget=limits.budget * limits.scale / scale, scale=scale)
