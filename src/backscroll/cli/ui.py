"""`backscroll ui`."""

from typing import Annotated

import typer

from backscroll.cli.common import StoreOption, say
from backscroll.settings.model import load_settings

PORT = 8471


def ui(
    store: StoreOption = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = PORT,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback it needs a token.")
    ] = "127.0.0.1",
    token: Annotated[str | None, typer.Option(envvar="BACKSCROLL_TOKEN", help="Required of every request.")] = None,
    allow_host: Annotated[list[str] | None, typer.Option(help="Another name that this server goes by.")] = None,
    allow_origin: Annotated[list[str] | None, typer.Option(help="A page that may read the status stream.")] = None,
) -> None:
    """Serve a live dashboard of a store, its Prometheus metrics and a stream of statuses."""
    from backscroll.dashboard.app import Dashboard
    from backscroll.dashboard.guard import Access

    access = Access(host, token, allow_host or (), allow_origin or ())
    dashboard = Dashboard(load_settings({"store": store})[0].store, port, access)
    say(f"Showing {dashboard.reader.location} at {dashboard.url}{'?token=YOUR_TOKEN' if token else ''}")
    if dashboard.reader.store is None:
        say("That store does not exist yet. The page fills in when an agent creates it.")
    say("Press Ctrl+C to stop.")
    dashboard.run()


COMMANDS = {"ui": ui}
