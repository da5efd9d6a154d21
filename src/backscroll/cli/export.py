"""`backscroll export`."""

from backscroll.cli.common import IdArgument, JsonOption, StoreOption, existing_store, say_json
from backscroll.log.listing import open_branch


def export(name: IdArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Print a conversation's whole history. The output is JSON with or without --json."""
    with existing_store(store) as opened:
        say_json({"id": name, "history": open_branch(opened, name).history()})


COMMANDS = {"export": export}
