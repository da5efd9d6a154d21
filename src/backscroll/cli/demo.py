"""`backscroll demo`."""

from typing import Annotated

import typer

from backscroll.cli.common import JsonOption, StoreOption, command_line, say, say_json, ui_command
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
    last = command_line(store, "show", result["id"], "--step", str(result["steps"]))
    say(f"\nSee the last request in the terminal:\n  {last}")
    return say(f"Or run this, and open the address that it prints:\n  {ui_command(store, [result['id']])}")


COMMANDS = {"demo": demo}
