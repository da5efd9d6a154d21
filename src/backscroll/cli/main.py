"""The `backscroll` command."""

import importlib
import io
import logging
import pkgutil
import sys

import typer

from backscroll import cli
from backscroll.cli.common import safe, say
from backscroll.errors import BackscrollError

app = typer.Typer(
    help="Context management for long-running LLM agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# Each module here lists its own commands, and imports what is heavy only when one runs.
for module in pkgutil.iter_modules(cli.__path__):
    if module.name != "main":
        for name, command in getattr(importlib.import_module(f"{cli.__name__}.{module.name}"), "COMMANDS", {}).items():
            app.command(name)(command)


class _SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter("backscroll: %(message)s"))
    logging.getLogger("backscroll").addHandler(handler)
    try:
        app()
    except BackscrollError as error:
        say(f"backscroll: {error}", error=True)
        sys.exit(1)
