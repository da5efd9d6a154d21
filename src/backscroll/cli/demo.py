"""`backscroll demo`."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.common import JsonOption, StoreOption, say, say_json
from backscroll.cli.ui import PORT
from backscroll.lab.demo import run_demo


def demo(
    store: StoreOption = None,
    window: Annotated[int, typer.Option(help="The scripted model's window, in tokens.")] = 16_000,
    as_json: JsonOption = False,
) -> None:
    """Run a scripted agent that outgrows its window many times, then recovers an early fact."""
    result = run_demo(store, window, (lambda _: None) if as_json else say)
    if as_json:
        return say_json(result)
    if store and store.startswith(("postgresql:", "postgres:")):
        store = "URL"  # It may hold a password.
    option = f" --store {shlex.quote(store)}" if store else ""
    say(f"\nSee the last request in the terminal:\n  {_program()} show {result['id']} --step {result['steps']}{option}")
    return say(f"Or open the dashboard: run this, then go to http://127.0.0.1:{PORT}/\n  {_program()} ui{option}")


def _program() -> str:
    """How to start this very program from here, which need not be on the PATH."""
    started = Path(sys.argv[0])
    if started.stem != "backscroll":
        return shlex.join([sys.executable, "-m", "backscroll"])
    on_path = shutil.which("backscroll")
    if on_path and os.path.realpath(on_path) == os.path.realpath(started):
        return "backscroll"
    return shlex.quote(sys.argv[0])


COMMANDS = {"demo": demo}
