"""Where a caller stands in a conversation's tree. Pins, state and recall are those of the branch that ends there."""

from collections.abc import Callable

from backscroll.engine.state.open_log import OpenLog
from backscroll.log.branch import Branch
from backscroll.log.ingest import Branching
from backscroll.log.log import Log
from backscroll.log.records import Step
from backscroll.tokens.models import default_allowance


class Position:
    def __init__(self, session: OpenLog, branching: Branching = Branching.INHERITS) -> None:
        self.session, self.branching = session, branching
        self._tip: int | None = None
        self._secret: str | None = None
        self.added = 0  # The entry that this caller last added.
        self.end_stream: Callable[[], None] | None = None  # It stores the reply that a stream is still bringing.

    def move_to(self, tip: int) -> None:
        self._tip, self._secret = tip, self.session.log.secret

    def was_deleted(self, log: Log) -> bool:
        """Whether the conversation was deleted since this caller last moved. The caller holds the journal's lock."""
        return self._secret is not None and self._secret != log.secret

    def tip(self, log: Log) -> int:
        """The entry that the branch ends with. The caller holds the journal's lock."""
        if self._tip is None or self._secret != log.secret:
            return log.head
        # Under an id, another worker's next step on this branch is ours too. Without one, it may be a stranger's.
        follows = self.branching is Branching.INHERITS and log.tree.descends(log.head, self._tip)
        return log.head if follows else self._tip

    def end_to_answer(self, log: Log) -> int:
        """Where a request without a history ends. The caller holds the journal's lock."""
        # If the reply to someone else's turn has come in since ours was added, ours still needs its own.
        tree, ours = log.tree, self.added if self._secret == log.secret else 0
        is_overtaken = ours and tree.role(log.head) == "model" != tree.role(ours) and tree.descends(log.head, ours)
        return ours if is_overtaken else log.head

    def branch(self) -> Branch:
        with self.session.journal.reading() as log:
            branch = Branch(log, self.tip(log))
            _ = branch.lineage  # It is walked now, while no other thread changes the tree.
            return branch

    def step(self) -> Step | None:
        with self.session.journal.reading() as log:
            return log.step_at(self.tip(log))

    def room(self) -> float:
        """The tokens that the history has beside the system prompt and tools, as far as is known yet."""
        if step := self.step():
            return step.budget - step.system - step.tools
        config = self.session.config
        window = config.settings.window or config.policy.default_window
        return window - default_allowance(config.policy.reserved_tokens, window)
