"""Sets up an experiment: its policies, and an engine that does not act on the user's settings by surprise."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from backscroll.core.policy import Policy
from backscroll.engine import Engine, Options, configure
from backscroll.settings.model import load_settings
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


def named_policies(given: Sequence[str], but: str | None = None) -> dict[str, Policy]:
    """Each is a preset, a settings file, or several joined by commas. With none, the policy of the settings."""
    names = [name.strip() for each in given for name in ([each] if os.path.isfile(each) else each.split(","))]
    if not (names := [name for name in names if name != but]):
        policy = load_settings({})[1]
        return {policy.preset if policy == Policy(preset=policy.preset) else "settings": policy}
    return {
        name: load_settings({}, name)[1] if name.lower().endswith(".toml") else Policy(preset=name) for name in names
    }
