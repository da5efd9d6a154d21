"""The limits of one call: what the settings give, what refusals have taught, and how far either is believed."""

from dataclasses import replace

from backscroll.core.draft import Limits
from backscroll.core.ways_back import WaysBack
from backscroll.engine.options import Hints
from backscroll.engine.state.budget import Preamble, catalogue_for, limits_for
from backscroll.engine.state.open_log import OpenLog
from backscroll.engine.state.window import Budget, budget_for
from backscroll.engine.step.learning import Retry
from backscroll.errors import CannotFitError
from backscroll.jsonio import Json
from backscroll.tokens.calibration import Calibration
from backscroll.tokens.limits import SIZES
from backscroll.wire.request import Request

_MOST_STRETCH = 16  # How many times a guessed window may be multiplied before a request is refused.


class Sizing:
    def __init__(self, session: OpenLog, model: str, hints: Hints, retry: Retry | None) -> None:
        self._session, self._log, self._model, self._hints, self._retry = session, session.log, model, hints, retry
        self._trusts_learned, self._is_guess, self._stretch = True, False, 1

    @property
    def calibration(self) -> Calibration:
        return (self._retry and self._retry.calibration) or self._log.calibration(self._model)

    def limits(self, request: Request, preamble: Preamble, folder: str) -> tuple[Budget, Limits]:
        """`folder` is where the agent sees its step files, if it has any."""
        config, learned = self._session.config, self._learned()
        budget = budget_for(request, config, learned, self._hints.window, self._stretch)
        self._is_guess = budget.is_guess
        catalogue = catalogue_for(request, preamble, config.policy, budget.tokens, self._hints)
        fixed = round((catalogue.base if catalogue else preamble.tokens) * self.calibration.scale)
        if fixed >= budget.tokens:
            raise CannotFitError(
                f"the system prompt and tools take {fixed:,} tokens, but a window of {budget.window:,} less an "
                f"output allowance of {budget.allowance:,} leaves {budget.tokens:,}"
            )
        handle = (self._log.secret or "") if self._hints.handle else ""
        recall = WaysBack.of(preamble.own, folder=folder, handle=handle, has_owner=self._log.owner is not None)
        limits = limits_for(request, config, preamble, budget, recall, learned, catalogue)
        if learned.get("refuses_markers"):
            limits = replace(limits, policy=limits.policy.model_copy(update={"cache_breakpoints": False}))
        return budget, limits

    def widen(self) -> bool:
        """Widen the limits that are not certain, and say whether there were any."""
        if self._retry and self._retry.cause in ("tokens", "bytes", "images", "unknown"):
            return False
        if self._trusts_learned and not self._learned().keys().isdisjoint(SIZES):
            self._trusts_learned = False
            return True
        self._stretch *= 2
        return self._is_guess and self._stretch <= _MOST_STRETCH

    def _learned(self) -> Json:
        learned = self._log.learned[self._model].in_force(self._log.step_count)
        learned = {name: value for name, value in learned.items() if self._trusts_learned or name not in SIZES}
        return learned | self._retry.learned | self._retry.for_now if self._retry else learned
