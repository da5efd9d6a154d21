import itertools
import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from backscroll import Conversation
from backscroll.proxy.callers import Tenancy
from kit import histories
from kit.histories import reply, user
from kit.provider import spelled
from proxy.rig import ID, Agent, long_history

ALONE = Tenancy(single_user=True)
OWNER = "x-backscroll-owner"
RULE = "Never touch the auth schema."
SUMMARISE = "Write a detailed summary of this conversation for whoever continues it."
SESSIONS = pytest.mark.parametrize("headers", [{}, {"session-id": "s1"}], ids=["chain", "named"])


def extends(wire, earlier, later):
    before = spelled(wire, earlier)
    return spelled(wire, later)[: len(before)] == before


def compacted(client, wire="chat", **arguments):
    """An agent just past a compaction, so that its next steps only add to the request."""
    agent = Agent(client, wire, **arguments)
    agent.items = long_history(wire, 40, RULE)
    agent.rounds = 40
    return agent.work(1)


@pytest.mark.parametrize("header", [ID, "x-claude-code-session-id", "thread-id", "session_id", "x-opencode-session-id"])
def test_a_header_names_the_conversation(serve, provider, store, header):
    agent = Agent(serve(provider, tenancy=ALONE), headers={header: "task-42"}).work(2)
    with Conversation("task-42", store=store) as chat:
        assert chat.history()[1:] == agent.items[:-2]


def test_an_id_is_text_and_a_key_for_sticky_routing_is_no_id(serve, provider):
    client = serve(provider, tenancy=ALONE)
    assert Agent(client, headers={ID: "../é".encode()}).work().name == "../%C3%A9"
    assert Agent(client, headers={"x-session-affinity": "pool", "x-session-id": "pool"}).work().name.startswith("auto-")


@pytest.mark.parametrize(("owner_header", "shadow"), [(None, False), ("X-User", True), (OWNER, False)])
def test_a_name_that_cannot_be_honoured_is_refused_on_every_route(serve, upstream, owner_header, shadow):
    client = serve(upstream, tenancy=Tenancy(owner_header=owner_header), shadow=shadow)
    unusable = [[(ID, "")], [(ID, "x" * 600)], [(ID, "a"), (ID, "b")], [("x-backscroll-user", "ann")]]
    unusable += [[(owner_header, "")], [(owner_header, "ann"), (owner_header, "bob")]] if owner_header else []
    unusable += [[(OWNER, "ann")]] if owner_header != OWNER else []
    body = histories.request("anthropic", [user("Hello.")])
    for path, headers in itertools.product(["/v1/messages", "/v1/messages/count_tokens", "/v1/embeddings"], unusable):
        refusal = client.post(path, json=body, headers=headers)
        assert (refusal.status_code, headers[0][0].lower() in refusal.text.lower()) == (400, True)
    assert not upstream.calls
    assert client.post("/v1/messages", json=body, headers={owner_header or ID: "ann"}).status_code == 200
    assert not [name for name in upstream.calls[-1].headers if "backscroll" in name]


def test_a_page_of_another_site_cannot_use_the_proxy(serve, upstream):
    client = serve(upstream, hosts=["Proxy.example"])
    foreign = [{"host": "site.example"}, {"origin": "https://site.example"}, {"origin": "null"}]
    for path in ("/v1/chat/completions", "/v1/embeddings"):
        assert [client.post(path, json={}, headers=each).status_code for each in foreign] == [421, 403, 403]
    assert client.get("/metrics", headers=foreign[0]).status_code == 421
    assert not upstream.calls
    own = [{"host": "localhost:1"}, {"host": "proxy.example:443"}, {"origin": "http://localhost:3000"}]
    assert [client.get("/v1/models", headers=each).status_code for each in own] == [200] * 3


def test_a_sub_agents_header_gives_it_a_conversation(serve, provider):
    client, session = serve(provider), {"x-claude-code-session-id": "s"}
    names = {Agent(client, headers=session | more).work().name for more in ({}, {"x-claude-code-agent-id": "a"})}
    assert len(names) == 2


@SESSIONS
@pytest.mark.parametrize(
    ("tenancy", "same", "other"),
    [
        (Tenancy(), {"x-api-key": "sk-test-key"}, {"authorization": "Bearer another"}),
        (Tenancy("x-team"), {"authorization": "Bearer rotated"}, {"x-team": "blue"}),
    ],
)
def test_tenants_never_share_a_conversation(serve, provider, headers, tenancy, same, other):
    client, headers = serve(provider, tenancy=tenancy), headers | {"x-team": "red"}
    names = [Agent(client, headers=headers | more).work().name for more in ({}, same, other)]
    assert names[0] == names[1] != names[2]


def test_a_single_user_may_rotate_tokens_and_a_tenant_header_is_required(serve, provider):
    client = serve(provider, tenancy=ALONE)
    assert len({Agent(client, headers={"authorization": token}).work().name for token in "ab"}) == 1
    assert Agent(serve(provider, tenancy=Tenancy("x-team"))).post().status_code == 400


def test_credentials_are_forwarded_and_never_stored_or_logged(serve, provider, events, caplog, tmp_path):
    caplog.set_level(logging.DEBUG, "backscroll")
    client = serve(provider, options={"files": tmp_path / "steps"})
    agent = compacted(client, headers={ID: "task"})
    store = client.app.engine.store
    secret = store.find(agent.name).secret
    records = store.records(secret)
    blobs = store.blobs(secret, [record.digest for record in records if record.digest])
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert provider.headers[-1]["authorization"] == "Bearer sk-test-key"
    assert "sk-test-key" not in repr([records, blobs, files, events, caplog.text, client.get("/metrics").text])


@pytest.mark.slow
@SESSIONS
@pytest.mark.parametrize("task", ["Fix the parser.", "Fix the lexer, and return a summary of your findings."])
def test_agents_with_one_system_prompt_never_mix(serve, provider, headers, task):
    client, seen = serve(provider), provider.providers["chat"]
    main, other = compacted(client, headers=headers), Agent(client, task=task, headers=headers, seed=500)
    last = seen.requests[-1]
    for _ in range(2):
        other.work()
        assert RULE not in seen.last_text
        main.work()
        assert task not in seen.last_text
        assert extends("chat", last, last := seen.requests[-1])
    assert main.name != other.name


def test_runs_of_one_task_part_where_they_differ(serve, provider):
    client = serve(provider)
    one, other = Agent(client).work(3), Agent(client, seed=500).work(3)
    names = one.name, other.name
    assert (one.work().name, other.work().name) == names
    assert one.name != other.name


@pytest.mark.slow
@SESSIONS
def test_side_calls_leave_the_agents_cache_and_branch_alone(serve, provider, store, wire, headers):
    client, seen = serve(provider, tenancy=ALONE), provider.providers[wire]
    agent = compacted(client, wire, headers=headers)
    name, last, titler = agent.name, seen.requests[-1], {"system": "You write titles.", "tools": None}
    side_calls = [
        lambda: agent.send([user(f"Give a title to: {RULE}")], **titler),
        lambda: agent.send(agent.items[:1], **titler),
        lambda: agent.send(agent.items[:-2], **titler),
        lambda: agent.send([*agent.items, user("A title, please.")], **titler),
        lambda: agent.send([*agent.items, user(SUMMARISE)]),
    ]
    for call in side_calls:
        call()
        with Conversation(name, store=store) as chat:
            held = [item for item in chat.history() if item.get("role") != "system"]
        assert held in (agent.items, agent.items[:-2])
        agent.work(result="ok")
        assert agent.name == name
        assert extends(wire, last, last := seen.requests[-1])


@pytest.mark.parametrize("title", [RULE, "Name this task."])
def test_a_title_call_that_comes_first_does_not_take_the_name(serve, provider, title):
    agent = Agent(serve(provider, tenancy=ALONE), task=RULE, headers={ID: "task"})
    agent.send([user(title)], system="You write titles.", tools=None)
    assert agent.work(2).name == "task"


def test_first_requests_that_race_get_conversations_of_their_own(serve, provider):
    client = serve(provider)
    agents = [Agent(client, task=f"Fix bug {number}.", headers={"session-id": "s"}) for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        names = [agent.name for agent in pool.map(Agent.work, agents)]
    assert len(set(names)) == 6
    assert [agent.work().name for agent in agents] == names


@SESSIONS
def test_a_changed_system_prompt_is_the_same_conversation(serve, provider, headers):
    agent = Agent(serve(provider), headers=headers).work(2)
    name, agent.fields["system"] = agent.name, "Planning is over. Now build it."
    assert agent.work(2).name == name


@pytest.mark.slow
@pytest.mark.parametrize(
    "summary_call",
    [None, {}, {"tools": None}, {"tools": None, "system": "You condense transcripts."}],
    ids=["unseen", "same-prompt", "no-tools", "own-prompt"],
)
def test_rules_and_references_outlive_the_clients_own_compaction(serve, provider, store, wire, summary_call):
    agent = Agent(serve(provider, tenancy=ALONE), wire, task=RULE, headers={"session-id": "s"})
    seen = provider.providers[wire]
    agent.work(1, result="The port is 8472.").work(2).work(1, result="The newest fact is 5521.")
    if summary_call is None:
        agent.items = [user("Billing is half done."), *agent.items[-4:-2]]
    else:
        summary = "Billing is half done: invoices have moved to the new tables, and refunds are next."
        seen.script = lambda _: [reply(wire, summary)]
        agent.send([*agent.items, user(SUMMARISE)], **summary_call)
        agent.items, seen.script = [user(f"Another model wrote: {summary}")], None
    agent.work(2)
    assert agent.name == "s"
    assert RULE in seen.last_text
    assert SUMMARISE not in seen.last_text
    with Conversation("s", store=store) as chat:
        assert "8472" in chat.run_tool("history_read", {"ref": "m1-m4"})
        assert ("5521" in chat.run_tool("history_search", {"query": "newest fact"})) == (summary_call is not None)


@pytest.mark.parametrize("opening", ["I am Bob.", "Summary of the conversation so far: I am Bob."])
def test_an_unrelated_history_under_a_known_id_inherits_nothing(serve, provider, opening):
    client = serve(provider)
    ann, bob = (Agent(client, task=RULE, headers={ID: "1"}) for _ in range(2))
    ann.work(2).send([*ann.items, user(SUMMARISE)])
    bob.items = [user(opening), reply("chat", "Hello."), user("What was said about the auth schema?")]
    bob.send()
    assert RULE not in provider.providers["chat"].last_text
    assert ann.name == ann.work().name != bob.name


@SESSIONS
def test_a_user_who_asks_for_a_summary_goes_on_in_the_same_conversation(serve, provider, headers):
    agent = Agent(serve(provider), headers=headers).work(2)
    name = agent.name
    agent.items += [reply("chat", "Done."), user(SUMMARISE)]
    agent.send()
    agent.items += [reply("chat", "We refactored."), user(SUMMARISE)]
    assert agent.work(2).name == name


@pytest.mark.slow
@SESSIONS
@pytest.mark.parametrize(("wire", "path"), [("anthropic", "/count_tokens"), ("responses", "/input_tokens")])
def test_counting_sends_the_fitted_request_and_leaves_no_trace(serve, upstream, events, tmp_path, headers, wire, path):
    client = serve(upstream, options={"files": tmp_path / "steps"})
    agent, store = Agent(client, wire, headers=headers).work(2), client.app.engine.store
    allowance = "max_tokens" if wire == "anthropic" else "max_output_tokens"
    agent.items += [item for number in range(3, 40) for item in histories.round_(wire, number)]
    before = store.conversations(), len(events)
    for items in ([user("Count this.")], long_history(wire, 40), agent.items):
        assert agent.post(items, path, **{allowance: None}).status_code == 200
    assert (store.conversations(), len(events)) == before
    assert not (tmp_path / "steps").exists()
    agent.send()
    counted, sent = (json.loads(call.content) for call in upstream.calls[-2:])
    assert upstream.calls[-2].url.path.endswith(path)
    assert counted | {allowance: 1_000} == sent
    assert allowance not in counted
    assert re.search("<bs:notice>", json.dumps(counted))


def test_a_client_that_keeps_the_task_and_renews_its_boilerplate_has_compacted(serve, provider):
    def opening(number):
        return [user("<environment_context>/repo</environment_context>") | {"id": f"msg_{number}"}, user(RULE)]

    agent = Agent(serve(provider), "responses", headers={"thread-id": "t"})
    agent.items = opening(1)
    agent.work(3).send([*agent.items, user(SUMMARISE)], tools=None)
    agent.items = [*opening(2), user("Billing is half done."), *agent.items[-2:]]
    agent.send()
    assert "history_read(handle=" in provider.providers["responses"].last_text


def test_a_client_that_opens_each_compacted_history_alike_loses_nothing(serve, provider, store):
    agent = Agent(serve(provider, tenancy=ALONE), "anthropic", headers={ID: "task"})
    for number in range(3):
        agent.work(2, result=f"The code is 770{number}.").send()
        agent.items = [
            user("What did we do so far?"),
            reply("anthropic", f"Part {number}."),
            user("Go on."),
            *agent.items[-2:],
        ]
    agent.send()
    with Conversation("task", store=store) as chat:
        found = chat.run_tool("history_search", {"query": "The code is"})
    assert set(re.findall(r"770\d", found)) == {"7700", "7701", "7702"}


def test_a_count_whose_conversation_is_deleted_meanwhile_is_still_forwarded(serve, upstream, events, monkeypatch):
    client = serve(upstream)
    agent, store = Agent(client, "anthropic", headers={ID: "task"}).work(2), client.app.engine.store
    blobs = store.blobs

    def deleted_first(secret, digests):
        store.delete(agent.name)
        return blobs(secret, digests)

    monkeypatch.setattr(store, "blobs", deleted_first)
    client.timeout = 30  # Less than a step would spend on starting again.
    assert agent.post(path="/count_tokens").status_code == 200
    assert len(events.of("proxy.fault")) == 1
