import asyncio
import re
import sys
from contextlib import asynccontextmanager, closing

import mcp
import pytest
from mcp import StdioServerParameters
from mcp.server.lowlevel import Server

from backscroll import serving
from backscroll.cli import serve as cli
from backscroll.engine.engine import Engine
from backscroll.errors import SettingsError
from backscroll.proxy import mcp_server
from backscroll.proxy.callers import Tenancy
from kit import histories
from proxy import rig
from proxy.rig import ID, Agent, long_history

FACT = "The deploy port is 84721."


def evict(client, provider, fact=FACT, **arguments):
    """The handle in the very first request of a history that is long already."""
    agent = Agent(client, **arguments)
    agent.items = long_history("chat", 60)
    agent.items[2]["content"] += f"\n{fact}\n{histories.filler(2_000)}"
    agent.send()
    text = provider.providers["chat"].last_text
    assert fact not in text
    return re.search(r'history_read\(handle=\\?"(\w+)', text)[1]


@asynccontextmanager
async def client_of_1x(server):
    """What `mcp.Client` does from 2.0 on: connect through a transport, to a URL, or to a server in this process."""
    from mcp.client.streamable_http import streamablehttp_client
    from mcp.shared.memory import create_connected_server_and_client_session

    if not isinstance(server, Server):
        transport = streamablehttp_client(server) if isinstance(server, str) else server
        async with transport as streams, mcp.ClientSession(*streams[:2]) as session:
            await session.initialize()
            yield session
    else:
        async with create_connected_server_and_client_session(server) as session:
            yield session


def call(server, *calls):
    """The server's tools, and for each call whether it failed and its text."""

    async def run():
        async with getattr(mcp, "Client", client_of_1x)(server) as client:
            results = [(await client.call_tool(*each)).model_dump(by_alias=True) for each in calls]
            tools = (await client.list_tools()).model_dump(by_alias=True)["tools"]
            return tools, [(each["isError"], each["content"][0]["text"]) for each in results]

    return asyncio.run(run())


@pytest.fixture
def engine(store):
    with closing(Engine({"store": store})) as opened:
        yield opened


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_an_evicted_fact_comes_back(serve, provider, store, engine, stack, transport):
    handle = evict(serve(provider), provider)
    command = StdioServerParameters(command=sys.executable, args=["-m", "backscroll", "mcp", "--store", store])
    server = mcp.stdio_client(command)
    if transport == "http":
        server = stack.enter_context(rig.running(mcp_server.over_http(engine, None))) + "/mcp"
    tools, (found, read, listed) = call(
        server,
        ("history_search", {"handle": handle, "query": "deploy port"}),
        ("history_read", {"handle": handle, "ref": "m3"}),
        ("history_list", {"handle": handle, "ref": "m1-m3"}),
    )
    assert {tool["name"] for tool in tools} == {"history_search", "history_read", "history_list", "history_query"}
    assert all("handle" in tool["inputSchema"]["required"] for tool in tools)
    assert all(tool["annotations"]["readOnlyHint"] for tool in tools)
    assert FACT in found[1]
    assert FACT in read[1]
    assert "3 of 3 items" in listed[1]


def test_a_handle_opens_its_own_conversation_and_nothing_else_opens_any(serve, provider, engine):
    client = serve(provider)
    ours, theirs = evict(client, provider, headers={ID: "a"}), evict(client, provider, "Other.", headers={ID: "b"})
    wrong = [None, "", 7, "0" * 32, ours[:-1], "%", "\0", *(each.name for each in engine.store.conversations())]
    searches = [("history_search", {"handle": handle, "query": "84721"}) for handle in [ours, theirs, *wrong]]
    _, (found, missed, *refused) = call(
        mcp_server.history_server(engine), *searches, ("pin_note", {"handle": ours, "note": "x"})
    )
    assert FACT in found[1]
    assert "no matches" in missed[1]
    assert all(is_error and "84721" not in text for is_error, text in refused)
    assert "the same --store as the proxy" in refused[3][1]


def test_the_memory_tools_serve_a_conversation_that_has_an_owner(serve, provider, engine):
    client, seen = serve(provider, tenancy=Tenancy(owner_header="x-user")), provider.providers["chat"]
    ownerless = evict(client, provider)
    offered = rig.tools("chat", "mcp__backscroll__history_read", "mcp__backscroll__memory_keep")
    Agent(client, task="I moved to Porto.", headers={"x-user": "ann"}, tools=offered).send()
    handle = re.search(r'handle=\\?"(\w+)', seen.last_text)[1]
    tools, (kept, invented, refused) = call(
        mcp_server.history_server(engine),
        ("memory_keep", {"handle": handle, "topic": "home", "quote": "I moved to Porto."}),
        ("memory_keep", {"handle": handle, "topic": "job", "quote": "I am a pilot."}),
        ("memory_keep", {"handle": ownerless, "topic": "task", "quote": "Refactor the billing module."}),
    )
    writers = {tool["name"] for tool in tools if not tool["annotations"]["readOnlyHint"]}
    assert writers == {"memory_keep", "memory_forget"}
    assert (kept[0], invented[0], refused[0]) == (False, True, True)
    for owner, knows in (("ann", True), ("bob", False)):
        Agent(client, task="Suggest a walk.", headers={"x-user": owner}).send()
        assert ("Porto" in seen.last_text) == knows
    call(mcp_server.history_server(engine), ("memory_forget", {"handle": handle, "topic": "home"}))
    Agent(client, task="Suggest a ride.", headers={"x-user": "ann"}).send()
    assert "Porto" not in seen.last_text


def test_another_run_of_the_same_task_does_not_hide_the_history(serve, provider, engine):
    client = serve(provider)
    handle = evict(client, provider)
    Agent(client).send()
    _, ((_, text),) = call(mcp_server.history_server(engine), ("history_read", {"handle": handle, "ref": "m3"}))
    assert FACT in text


def test_a_client_without_the_tools_gets_no_tool_and_no_handle_but_files(serve, provider, tmp_path):
    tools = rig.tools("chat", "bash")
    agent = Agent(serve(provider, options={"files": tmp_path / "steps"}, recall=False), tools=tools).work(1, FACT)
    agent.items += long_history("chat", 60)[5:]
    agent.send()
    seen = provider.providers["chat"]
    assert seen.requests[-1]["tools"] == tools
    assert "history_read" not in seen.last_text
    assert str(folder := tmp_path / "steps" / agent.name) in seen.last_text
    assert any(FACT in path.read_text() for path in folder.iterdir())


def test_http_can_need_a_token_and_refuses_other_sites(engine):
    hello = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    allowed = {"authorization": "Bearer secret", "accept": "application/json, text/event-stream"}
    with rig.running(mcp_server.over_http(engine, "secret")) as url, rig.client() as client:
        changes = [{}, {"authorization": "Bearer wrong"}, {"origin": "http://site.example"}, {"host": "site.example"}]
        changes += [{"origin": "http://localhost:3000"}, {"origin": "null"}]
        changes += [{"x-backscroll-owner": "ann"}, {ID: "task"}]
        statuses = [client.post(f"{url}/mcp", json=hello, headers=allowed | each).status_code for each in changes]
    assert statuses == [200, 401, 403, 421, 200, 403, 400, 400]


@pytest.mark.parametrize("option", [{"http": True}, {"port": 0}, {"host": "127.0.0.1"}])
def test_the_command_serves_http_when_asked(store, stack, monkeypatch, capsys, option):
    listener = stack.enter_context(serving.listen("127.0.0.1", 0))
    announced = f"Listening on {serving.url_of(listener)}/mcp\nStore: {store}\n"
    monkeypatch.setattr(serving, "listen", lambda *_: listener)
    monkeypatch.setattr(serving, "run", lambda *_: None)
    cli.mcp(store, **option)
    assert capsys.readouterr().out == announced


def test_the_command_says_what_to_install(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(SettingsError, match="needs the `mcp` extra"):
        cli.mcp(store)
