"""`backscroll serve`, `backscroll run` and `backscroll mcp`."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from backscroll.cli.common import PolicyOption, StoreOption, WindowOption, say, ui_command
from backscroll.engine import Engine, Options, configure
from backscroll.errors import SettingsError

if TYPE_CHECKING:
    from backscroll.proxy.app import Proxy
    from backscroll.proxy.trial import Trial

_HOST, _TOKEN, _MAX_BODY_MB = "127.0.0.1", "BACKSCROLL_TOKEN", 256
Port = Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")]
Files = Annotated[Path | None, typer.Option(help="Mirror evicted steps into this folder.")]
Shadow = Annotated[bool, typer.Option("--shadow", help="Only measure: forward every request as it came.")]
SingleUser = Annotated[bool, typer.Option("--single-user", help="All callers are one tenant.")]
TenantHeader = Annotated[str | None, typer.Option(help="Tell tenants by this header, not by credential.")]
OwnerHeader = Annotated[str | None, typer.Option(help="This header names the owner within a tenant.")]
MaxBody = Annotated[int, typer.Option(min=1, help="The largest model request, in MiB.")]
Recall = Annotated[
    bool | None,
    typer.Option(
        "--recall/--no-recall",
        help="Offer the history tools from the first request, or never. Default: once there is something to look up.",
        show_default=False,
    ),
]
AllowHost = Annotated[list[str] | None, typer.Option(help="Another name that this server goes by.")]


def serve(
    upstream: Annotated[str, typer.Option(help="The base URL that the client used before.")],
    port: Port = 8_787,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = _HOST,
    store: StoreOption = None,
    window: WindowOption = None,
    policy: PolicyOption = None,
    files: Files = None,
    shadow: Shadow = False,
    recall: Recall = None,
    single_user: SingleUser = False,
    tenant_header: TenantHeader = None,
    owner_header: OwnerHeader = None,
    max_body_mb: MaxBody = _MAX_BODY_MB,
    allow_host: AllowHost = None,
) -> None:
    """Run the proxy: a client changes only its base URL, and its requests are fitted to the window."""
    from backscroll import serving

    options = Options(store=store, window=window, policy=policy, files=files)
    make = _maker(options, shadow, recall, single_user, tenant_header, owner_header, max_body_mb)
    with serving.listen(host, port) as listener:
        proxy = make(upstream, hosts=serving.own_names(listener, allow_host or ()))
        if serving.is_reached_by(listener, upstream):
            proxy.engine.close()
            raise SettingsError("upstream: that is this proxy's own address; give the URL that the client used before")
        url = serving.url_of(listener)
        say(f"Listening on {url} (OpenAI clients: {url}/v1)\nStore: {proxy.engine.store.location}")
        serving.run(proxy, listener)


def run(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The command and its arguments.")],
    upstream: Annotated[
        str | None, typer.Option(help="Send every format here. Default: where its variable points, or its provider.")
    ] = None,
    port: Port = 0,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = _HOST,
    store: StoreOption = None,
    window: WindowOption = None,
    policy: PolicyOption = None,
    files: Files = None,
    shadow: Shadow = False,
    recall: Recall = None,
    single_user: SingleUser = False,
    tenant_header: TenantHeader = None,
    owner_header: OwnerHeader = None,
    max_body_mb: MaxBody = _MAX_BODY_MB,
    allow_host: AllowHost = None,
) -> None:
    """Run a command with its model calls going through the proxy, and say what that saved."""
    if not command[0]:
        raise SettingsError("the command's name is empty")
    if os.name != "posix":
        raise SettingsError("`run` needs Linux or macOS; use `serve`, and set the program's base URL yourself")
    from backscroll.proxy.command import Command, exit_as

    child = Command(command)  # Before the imports below, since a library may start threads as it loads.
    from backscroll.proxy import base_urls
    from backscroll.proxy.trial import Trial

    options = Options(store=store, window=window, policy=policy, files=files)
    make = _maker(options, shadow, recall, single_user, tenant_header, owner_header, max_body_mb)
    in_file = [] if upstream else base_urls.set_in(Path(".env"))
    urls = base_urls.upstreams({} if upstream else os.environ, in_file)
    if left := [name for name in in_file if name not in urls]:
        say(f"backscroll: .env sets {', '.join(left)}, so those calls go past the proxy; export it first", error=True)
    trial = Trial(make, urls, upstream, host, port, allow_host or ())
    try:
        with trial.serving():
            status = child.run(os.environ | trial.variables)
    except OSError as error:
        say(f"backscroll: cannot run {command[0]}: {error.strerror}", error=True)
        raise typer.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None
    with suppress(OSError):  # The terminal may be gone, and the status is still the command's.
        say("\n".join(_report(trial, store)), error=True)
    exit_as(status)


def _report(trial: "Trial", store: str | None) -> Iterator[str]:
    yield from (f"backscroll: {line}" for line in trial.warnings.lines())
    if trial.account:
        yield "\nbackscroll: this run"
        yield from trial.account
        if not trial.proxy.engine.config.settings.temporary:
            yield f"See it with: {ui_command(store, list(trial.conversations))}"
    elif trial.requests:
        statuses = ", ".join(f"{count:,} got status {status}" for status, count in sorted(trial.requests.items()))
        yield f"backscroll: requests came ({statuses}), but none was a model call that could be stored."
    else:
        yield (
            "backscroll: no request came. The command may have made no model call, or it takes its base URL from its "
            "own code or settings, or it runs in a container, or it uses Azure, Bedrock or Vertex. It was given "
            f"{', '.join(name for name in trial.variables if name.lower() != 'no_proxy')}."
        )


def _maker(
    options: Options,
    shadow: bool,
    recall: bool | None,
    single_user: bool,
    tenant_header: str | None,
    owner_header: str | None,
    max_body_mb: int,
) -> Callable[..., "Proxy"]:
    """Check the options that `serve` and `run` share. The result makes a proxy from its upstream and `hosts`."""
    from backscroll.proxy.app import Proxy
    from backscroll.proxy.callers import Tenancy

    if single_user and tenant_header:
        raise SettingsError("give either --single-user or --tenant-header")
    if shadow and recall:
        raise SettingsError("--shadow changes no request, so it does not go with --recall")
    return functools.partial(
        Proxy,
        options=options,
        tenancy=Tenancy(tenant_header, single_user, owner_header),
        shadow=shadow,
        recall=recall,
        max_body=max_body_mb * 2**20,
        token=os.environ.get(_TOKEN),
    )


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


COMMANDS = {"serve": serve, "run": run, "mcp": mcp}
