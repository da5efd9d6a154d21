"""This has moved to engine/state/budget.py and engine/state/drafts.py."""

from backscroll.core.tools.catalogue import Catalogue
from backscroll.core.tools.loading import with_offered_tools
from backscroll.engine.options import Config, Hints
from backscroll.engine.state.budget import Preamble, catalogue_for
from backscroll.wire.request import Request

__all__ = ["Shelves", "with_offered_tools"]


class Shelves:
    def __init__(self, config: Config) -> None:
        self._config = config

    def read(self, request: Request, preamble: Preamble, budget: int, hints: Hints) -> Catalogue | None:
        return catalogue_for(request, preamble, self._config.policy, budget, hints)
