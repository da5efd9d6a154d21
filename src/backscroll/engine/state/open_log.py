"""What this process keeps of one conversation between steps."""

from backscroll.engine.options import Config
from backscroll.engine.state.budget import Preambles
from backscroll.engine.state.drafts import Drafts
from backscroll.engine.state.journal import Journal
from backscroll.engine.state.memory import Memory
from backscroll.engine.state.monitor import Monitor
from backscroll.engine.state.profile import Profile
from backscroll.engine.state.summaries import Summaries
from backscroll.forks import after_fork
from backscroll.log.hidden import Restorer
from backscroll.log.log import Log
from backscroll.log.matching import Matcher
from backscroll.store.base import Belonging, Database


class OpenLog:
    """One conversation's log, with all that works on it.

    It is only a cache over the store: a new one, in any process, behaves the same.

    The journal's lock guards all of its parts.
    """

    def __init__(self, store: Database, name: str, config: Config, belonging: Belonging, *, shared: bool) -> None:
        self.name, self.config, self._store, self._shared = name, config, store, shared
        self._start(belonging)
        after_fork(self, OpenLog._restart)

    def _start(self, belonging: Belonging | None) -> None:
        self.log = Log(self._store, self.name, belonging)
        self.journal = Journal(self.log, self.config.listeners, shared=self._shared)
        self.monitor = Monitor(self.journal)
        self.summaries = Summaries(self.journal, self.monitor, self.config)
        self.matcher = Matcher()
        self.preambles = Preambles(self.config)
        self.drafts = Drafts(self.log)
        self.hidden = Restorer(self.log)
        self.profile = Profile(self.log, self.config)
        self.memory = Memory(self.log, self.config)

    def _restart(self) -> None:
        closed = self.journal.closed
        self._start(self.log.belonging)
        self.journal.closed = closed
