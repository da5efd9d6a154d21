"""Works out a model's window, and how much of it a request may take."""

from dataclasses import dataclass

from backscroll.core.policy import Policy
from backscroll.engine.options import Config
from backscroll.errors import CannotFitError
from backscroll.jsonio import Json
from backscroll.tokens.families import family_window
from backscroll.tokens.models import default_allowance, input_budget, known_window, window_set_for
from backscroll.wire.request import Request


@dataclass(frozen=True)
class Budget:
    """A model's window, and how it is shared between the request and the reply."""

    window: int
    allowance: int  # The room that is kept for the reply.
    tokens: int  # What the request may take.
    is_guess: bool  # Nobody stated the window, and no refusal has shown it.
    given: int | None = None  # The window that was set or looked up, before any refusal lowered it.
    held_prompt: str = ""  # Names a prompt that the provider keeps, and puts before the request.
    unseen: int | None = None  # The tokens of that prompt, once a usage has shown them.

    @property
    def beside(self) -> int:
        """What shares the window with the request."""
        return self.allowance + (self.unseen or 0)


def budget_for(request: Request, config: Config, learned: Json, hint: int | None, stretch: int = 1) -> Budget:
    """`hint` is a window that a framework or a server gave. What an overflow taught can only lower a known one.

    A window that is only a guess is taken `stretch` times.
    """
    settings, model = config.settings, request.model
    wire, stated = request.wire, request.wire.stated_window(request.fields)
    given = settings.window or window_set_for(model, settings.windows) or hint or stated
    given = given or (None if wire.assumed_window else known_window(model))
    given = given and min(given, stated or given)
    # If the window was set anew since a refusal, that may have been for a larger server.
    known = min(filter(None, (given, learned.get("given") == given and learned.get("window"))), default=None)
    window = known or wire.assumed_window or _guessed_window(model, config) * stretch
    allowance = request.allowance or default_allowance(config.policy.reserved_tokens, window)
    allowance = wire.room_for_reply(allowance, window)
    held_prompt = request.held_prompt
    unseen = learned.get("unseen") if held_prompt and learned.get("held_prompt") == held_prompt else None
    beside = allowance + (unseen or 0)
    if not known:  # A caller who asks for so much room knows that the window is larger than our guess.
        window = max(window, 2 * beside)
    if allowance >= window:
        raise CannotFitError(f"the output allowance of {allowance:,} tokens leaves no room in a window of {window:,}")
    return Budget(window, allowance, input_budget(model, window, beside), not known, given, held_prompt, unseen)


def _guessed_window(model: str, config: Config) -> int:
    """A policy that says what to do about an unknown window has its way."""
    policy = config.policy
    has_own = policy.unknown_window or policy.default_window != Policy.model_fields["default_window"].default
    return policy.default_window if has_own else family_window(model) or policy.default_window
