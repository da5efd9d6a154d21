"""The `backscroll` command."""

import importlib
import io
import logging
import os
import pkgutil
import re
import sys
from typing import Annotated

import typer

from backscroll import cli
from backscroll.cli.common import safe, say
from backscroll.cli.compat import check_versions, for_typer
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
            # Left to itself, the list of commands cuts each sentence short.
            short_help = re.split(r"\.\s", command.__doc__ or "")[0].rstrip(".") + "."
            # All that follows the name of the command that `run` runs is that command's own.
            app.command(name, short_help=short_help, context_settings={"allow_interspersed_args": name != "run"})(
                for_typer(command)
            )


def _say_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"backscroll {version('backscroll')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_say_version)] = False,
) -> None:
    pass


class _SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record))


def _to_nowhere(stream: str) -> None:
    setattr(sys, stream, open(os.devnull, "r" if stream == "stdin" else "w"))  # noqa: SIM115


def main() -> None:
    for stream in ("stdin", "stdout", "stderr"):
        if getattr(sys, stream) is None:  # Whoever started us closed it.
            _to_nowhere(stream)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter("backscroll: %(message)s"))
    logging.getLogger("backscroll").addHandler(handler)
    try:
        check_versions()
        app()
    except BackscrollError as error:
        say(f"backscroll: {error}", error=True)
        sys.exit(1)
    except OSError as error:  # Such as a full disk under a redirection.
        _to_nowhere("stdout")  # Or else what is still buffered fails again at exit.
        say(f"backscroll: {error}", error=True)
        sys.exit(1)
