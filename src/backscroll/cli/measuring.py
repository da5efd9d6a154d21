"""Options and output that `replay`, `tune` and `eval` share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.common import existing_store, say
from backscroll.jsonio import Json
from backscroll.lab.replay import Setup, describe
from backscroll.lab.transcripts.read import read_file, read_stored
from backscroll.lab.transcripts.transcript import Transcript
from backscroll.upkeep.verify import naming_damage

FilesArgument = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="FILE...",
        help="Request bodies, message lists, agents' logs or OpenTelemetry spans; - is standard input.",
    ),
]
IdsOption = Annotated[list[str] | None, typer.Option("--id", help="Read this stored conversation. Repeatable.")]
FromOption = Annotated[str | None, typer.Option("--from", help="The store that --id reads.")]
PoliciesOption = Annotated[
    list[str] | None, typer.Option("--policy", help="A preset or a .toml file. Repeatable. Default: from the settings.")
]
ModelOption = Annotated[str | None, typer.Option("--model", help="Take the window and prices of this model.")]
CounterOption = Annotated[
    str | None, typer.Option("--counter", help="The provider's tokenizer: estimate, tiktoken or tiktoken:NAME.")
]


def read_transcripts(files: list[Path] | None, names: list[str] | None, store: str | None) -> list[Transcript]:
    if not files and not names:
        raise typer.BadParameter("give a FILE, or --id for a stored conversation")
    transcripts = [transcript for file in files or [] for transcript in read_file(file)]
    if names:
        with existing_store(store) as opened:
            for name in names:
                with naming_damage(opened, name):
                    transcripts.append(read_stored(opened, name))
    return transcripts


def introduce(transcripts: list[Transcript], setup: Setup, *, quietly: bool) -> list[Json]:
    """Say how each input was read. Notes go to standard error even beside JSON."""
    inputs = [describe(transcript, setup) for transcript in transcripts]
    for each in inputs:
        if not quietly:
            model = f", {each['model']}" if each["model"] else ""
            say(f"{each['name']}: {each['kind']}{model}, {each['steps']:,} steps, window {each['window']:,}")
        for note in each["notes"]:
            say(f"note: {each['name']}: {note}", error=True)
    return inputs


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """A bar on standard error, if that is a terminal. The result advances it by one."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not console.is_terminal:  # In older versions of Rich, even a disabled bar prints a blank line.
        yield lambda: None
        return
    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)
