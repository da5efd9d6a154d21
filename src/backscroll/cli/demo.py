"""`backscroll demo`."""

import shlex

from backscroll.cli.common import JsonOption, StoreOption, say, say_json
from backscroll.lab.demo import run_demo


def demo(store: StoreOption = None, window: int = 16_000, as_json: JsonOption = False) -> None:
    """Run a scripted agent that outgrows its window many times, then recovers an early fact."""
    result = run_demo(store, window, (lambda _: None) if as_json else say)
    if as_json:
        return say_json(result)
    option = f" --store {shlex.quote(store)}" if store else ""
    return say(f"\nLook at the run:\n  backscroll show {result['id']}{option}")


COMMANDS = {"demo": demo}
