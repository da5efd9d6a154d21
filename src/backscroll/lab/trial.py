"""A conversation for an experiment, which must not act on the user's settings by surprise."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from backscroll.conversation import reports
from backscroll.conversation.api import Conversation, attached
from backscroll.conversation.engine import Engine
from backscroll.conversation.options import Options
from backscroll.store.sqlite import MEMORY


@contextmanager
def trial_conversation(name: str, options: Options) -> Iterator[Conversation]:
    """It has a store, a summariser or step files only if `options` give them. Pins and the counter are the user's."""
    with closing(Engine(options | {"store": options.get("store") or MEMORY, "temporary": False})) as engine:
        writer = engine.config.writer if options.get("summarizer") else None
        engine.config = replace(engine.config, writer=writer, files=None)
        session = engine.session(name)
        session.warned.add(reports.RECALL_UNAVAILABLE["type"])  # A recording cannot take the advice.
        yield attached(session)
