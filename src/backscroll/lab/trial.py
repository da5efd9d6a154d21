"""An engine for an experiment, which must not act on the user's settings by surprise."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from backscroll.engine import Engine, Options, configure
from backscroll.store.sqlite import MEMORY
from backscroll.telemetry.events import logger

# Advice for a live agent, which a recording or a forced compaction cannot take. A kept run still has these events.
_ADVICE = ("alert", "recall.unavailable", "placeholder.copied")


@contextmanager
def trial_engine(options: Options) -> Iterator[Engine]:
    """It has a store or a summariser only if `options` give one, and never step files."""
    config = configure(options | {"store": options.get("store") or MEMORY, "temporary": False})
    config = replace(config, writer=config.writer if options.get("summarizer") else None, files=None)
    logger.addFilter(_is_news)
    try:
        with closing(Engine(config)) as engine:
            yield engine
    finally:
        logger.removeFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    return record.getMessage().partition(":")[0] not in _ADVICE
