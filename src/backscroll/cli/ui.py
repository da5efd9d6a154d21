"""`backscroll ui`."""

import secrets
from typing import Annotated
from urllib.parse import urlencode

import typer

from backscroll.cli.common import StoreOption, say
from backscroll.settings.model import load_settings


def ui(
    names: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Open these conversations.")] = None,
    store: StoreOption = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 8471,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(envvar="BACKSCROLL_TOKEN", help="Required of every request. Default: a new one.")
    ] = None,
    allow_host: Annotated[list[str] | None, typer.Option(help="Another name that this server goes by.")] = None,
    allow_origin: Annotated[list[str] | None, typer.Option(help="A page that may read the status stream.")] = None,
) -> None:
    """Serve a live dashboard of a store, its Prometheus metrics and a stream of statuses."""
    from backscroll.dashboard.app import Dashboard
    from backscroll.dashboard.guard import Access

    access = Access(secrets.token_hex(24) if token is None else token, host, allow_host or (), allow_origin or ())
    dashboard = Dashboard(load_settings({"store": store})[0].store, port, access)
    page = f"#/overview?{urlencode({'match': ' '.join(names)}, errors='replace')}" if names else ""
    if names and len(names) == 1:
        page = f"#/conversation?{urlencode({'id': names[0]}, errors='replace')}"
    # A token of the user's own outlasts this server, so it stays out of the terminal and of logs.
    say(f"Showing {dashboard.reader.location} at {dashboard.url}?token={'YOUR_TOKEN' if token else access.token}{page}")
    if dashboard.reader.store is None:
        say("That store does not exist yet. The page fills in when an agent creates it.")
    say("Press Ctrl+C to stop.")
    dashboard.run()


COMMANDS = {"ui": ui}
