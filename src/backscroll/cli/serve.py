"""`backscroll serve` and `backscroll mcp`."""

import os
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.common import PolicyOption, StoreOption, WindowOption, say
from backscroll.engine import Engine, Options, configure
from backscroll.errors import SettingsError

_HOST, _TOKEN = "127.0.0.1", "BACKSCROLL_TOKEN"
AllowHost = Annotated[list[str] | None, typer.Option(help="Another name that this server goes by.")]


def serve(
    upstream: Annotated[str, typer.Option(help="The base URL that the client used before.")],
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 8_787,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = _HOST,
    store: StoreOption = None,
    window: WindowOption = None,
    policy: PolicyOption = None,
    files: Annotated[Path | None, typer.Option(help="Mirror evicted steps into this folder.")] = None,
    shadow: Annotated[bool, typer.Option("--shadow", help="Only measure: forward every request as it came.")] = False,
    single_user: Annotated[bool, typer.Option("--single-user", help="All callers are one tenant.")] = False,
    tenant_header: Annotated[str | None, typer.Option(help="Tell tenants by this header, not by credential.")] = None,
    max_body_mb: Annotated[int, typer.Option(min=1, help="The largest model request, in MiB.")] = 256,
    recall: Annotated[bool, typer.Option("--recall", help="Add the history tools, and answer their calls.")] = False,
    owner_header: Annotated[str | None, typer.Option(help="This header names the owner within a tenant.")] = None,
    allow_host: AllowHost = None,
) -> None:
    """Run the proxy: a client changes only its base URL, and its requests are fitted to the window."""
    from backscroll import serving
    from backscroll.proxy.app import Proxy
    from backscroll.proxy.callers import Tenancy

    if single_user and tenant_header:
        raise SettingsError("give either --single-user or --tenant-header")
    if shadow and recall:
        raise SettingsError("--shadow changes no request, so it does not go with --recall")
    options = Options(store=store, window=window, policy=policy, files=files)
    tenancy, token = Tenancy(tenant_header, single_user, owner_header), os.environ.get(_TOKEN)
    with serving.listen(host, port) as listener:
        proxy = Proxy(
            upstream,
            options,
            tenancy=tenancy,
            shadow=shadow,
            recall=recall,
            max_body=max_body_mb * 2**20,
            token=token,
            hosts=serving.own_names(listener, allow_host or ()),
        )
        if serving.is_reached_by(listener, upstream):
            proxy.engine.close()
            raise SettingsError("upstream: that is this proxy's own address; give the URL that the client used before")
        url = serving.url_of(listener)
        say(f"Listening on {url} (OpenAI clients: {url}/v1)\nStore: {proxy.engine.store.location}")
        serving.run(proxy, listener)


def mcp(
    store: StoreOption = None,
    http: Annotated[bool, typer.Option("--http", help="Serve HTTP at /mcp, not standard input and output.")] = False,
    port: Annotated[int | None, typer.Option(min=0, max=65_535, help="Implies --http. Default: 8788.")] = None,
    host: Annotated[str | None, typer.Option(help=f"Implies --http. Default: {_HOST}.")] = None,
    allow_host: AllowHost = None,
) -> None:
    """Offer the history tools over MCP, for agents behind a proxy on the same store."""
    import asyncio

    if find_spec("mcp") is None:
        raise SettingsError("the MCP server needs the `mcp` extra: pip install 'mcp>=1.10'")
    from backscroll import serving
    from backscroll.proxy import mcp_server

    with closing(Engine(configure(Options(store=store)).visiting())) as engine:
        if not http and port is None and host is None:
            return asyncio.run(mcp_server.over_stdio(engine))
        with serving.listen(host or _HOST, 8_788 if port is None else port) as listener:
            app = mcp_server.over_http(engine, os.environ.get(_TOKEN), serving.own_names(listener, allow_host or ()))
            say(f"Listening on {serving.url_of(listener)}/mcp\nStore: {engine.store.location}")
            return serving.run(app, listener)


COMMANDS = {"serve": serve, "mcp": mcp}
