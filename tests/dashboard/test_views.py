"""The figures and steps that the page and the terminal show, against what the provider really got."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from backscroll import Policy, Store
from backscroll.reports.prices import price
from backscroll.store import open_store
from backscroll.tokens.models import cost
from backscroll.wire.usage import Usage
from kit import histories as h
from kit.histories import Agent
from kit.stores import names

MODEL = "gpt-4o"


def get(client, page, **values):
    response = client.get(f"/api/{page}", params={"id": "test"} | values)
    assert response.status_code == 200, response.text
    return response.json()


def billed(events):
    return sum(
        cost(MODEL, input_tokens=e["input_tokens"], cached=e["cached_tokens"], output_tokens=e["output_tokens"])
        for e in events.of("usage")
    )


@pytest.mark.slow
def test_each_step_is_exactly_what_was_sent(open_chat, serve, wire):
    agent = Agent(open_chat(), wire).work(1, h.filler(90_000)).work(30, thinking=True)
    client = serve()
    for number in (1, 2, 15, 31):
        assert get(client, "request", step=number) == agent.provider.requests[number - 1]
    (preview,) = [item for item in get(client, "step", step=2)["items"] if "change" in item]
    assert (preview["change"], preview["characters"]) == ("preview", 90_000)
    assert get(client, "reference", ref=preview["ref"])["text"] == h.filler(90_000)
    last = get(client, "step", step=31)
    assert [item["kind"] for item in last["items"] if item["kind"] != "note"][:2] == ["charter", "digest"]
    assert (last["left"]["first"], last["system"]) == ("m1", ["You are a careful agent."])
    assert sum(last["makeup"].values()) == last["status"]["used"]
    assert all(item["sent"] in agent.text for item in last["items"] if item["kind"] in ("result", "charter", "digest"))


@pytest.mark.slow
def test_totals_and_the_saving_match_two_real_runs(open_chat, events, serve):
    Agent(open_chat(), model=MODEL).work(55)
    managed, usages, compactions = billed(events), events.of("usage"), events.of("compaction.after")
    events.clear()
    unlimited = open_chat("whole", window=10**6, policy=Policy(trigger=0.9))
    Agent(unlimited, window=10**6, tools=False, model=MODEL).work(55)
    client = serve()
    whole, ours = get(client, "overview")["conversations"]
    assert (ours["steps"], ours["compactions"]) == (55, len(compactions))
    assert ours["cached_tokens"] == sum(usage["cached_tokens"] for usage in usages)
    assert ours["cost"]["dollars"] == pytest.approx(managed)
    assert ours["unmanaged"]["dollars"] == pytest.approx(billed(events), rel=0.02)
    assert whole["saving"] == {"tokens": 0, "dollars": 0}

    detail = get(client, "conversation")
    assert detail["cost"] == ours["cost"]
    assert detail["points"][-1]["unmanaged"] == pytest.approx(events.of("usage")[-1]["input_tokens"], rel=0.03)
    newest = detail["listed"][0]
    usage = usages[newest["step"] - 1]
    assert newest["tokens_after"] == compactions[-1]["tokens_after"]
    rewritten = usage["input_tokens"] - usage["cached_tokens"]
    assert 0.7 * rewritten < newest["cache_break"]["tokens"] < 0.9 * rewritten


def test_summaries_count_in_the_cost(open_chat, events, serve):
    summary = "The agent read several source files about the cache, the index and the workers, and changed nothing."
    Agent(open_chat(summarizer=lambda _: summary, policy=Policy(summary="wait")), model=MODEL).work(50)
    written = events.of("summary.written")
    spent = sum(cost(MODEL, input_tokens=e["input_tokens"], output_tokens=e["output_tokens"]) for e in written)
    client = serve()
    totals = get(client, "overview")
    assert totals["summaries"]["dollars"] == pytest.approx(spent)
    assert totals["cost"]["dollars"] == pytest.approx(billed(events) + spent) != billed(events)
    assert summary in get(client, "reference", ref="s1")["text"]


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "gemini-2.5-pro", "gpt-5"])
@pytest.mark.parametrize("size", [900, 200_000, 200_001, 3_000_000])
def test_remembered_rates_give_the_list_price(model, size):
    listed = cost(model, input_tokens=size, cached=size // 2, written=size // 4, output_tokens=700)
    assert price(model, Usage(size, size // 2, size // 4, 700)).dollars == pytest.approx(listed)


@pytest.mark.slow
def test_each_trigger_is_marked_and_a_refused_request_is_free(open_chat, events, serve, command):
    agent = Agent(open_chat(), model=MODEL).work(40)
    agent.work(1, agent.chat.run_tool("compact_conversation"), {"focus": "tests"}, "compact_conversation").work(8)
    agent.provider.window = agent.provider.sizes[-1]
    agent.send()
    detail = get(serve(), "conversation")
    assert [trigger for _, trigger in detail["marks"]] == ["threshold", "model", "overflow"]
    told = r"\nCompacted, because the request reached [\d,]+ tokens, and the trigger is [\d,]+.\nIt .*moved old rounds"
    assert re.search(
        told,
        command("show", "test", "--step", detail["marks"][0][0]),
    )
    assert detail["cost"]["dollars"] == pytest.approx(billed(events))


@pytest.mark.slow
def test_attempts_that_failed_are_free_and_change_no_other_figure(open_chat, serve, command):
    Agent(open_chat("smooth"), model=MODEL).work(35)
    agent = Agent(open_chat(), model=MODEL)
    for _ in range(35):
        agent.chat.prepare(agent.request)
        agent.work()
    client = serve()
    smooth, rough = get(client, "conversation", id="smooth"), get(client, "conversation")
    assert (rough["steps"], rough["compactions"], rough["estimated_steps"]) == (70, 1, 0)
    assert rough["cost"] == pytest.approx(smooth["cost"], rel=0.01)
    assert rough["unmanaged"] == pytest.approx(smooth["unmanaged"], rel=0.01)
    assert rough["listed"][0]["cache_break"] == pytest.approx(smooth["listed"][0]["cache_break"], rel=0.1)
    assert ["No answer was seen" in command("show", "test", "--step", step) for step in (1, 2)] == [True, False]


def test_a_fork_does_not_pay_again_for_the_steps_that_it_copied(open_chat, events, store, serve):
    Agent(open_chat(), model=MODEL).work(5)
    opened = open_store(store)
    opened.fork(opened.find("test").secret, "copy", opened.find("test").seq)
    opened.close()
    client = serve()
    assert get(client, "overview")["cost"]["dollars"] == pytest.approx(billed(events))
    assert "backscroll_steps_total 5.0" in client.get("/metrics").text


def test_a_model_without_a_price_stays_out_of_the_dollars(open_chat, events, serve):
    Agent(open_chat("local", on_event=None)).work(3)
    Agent(open_chat(), model=MODEL).work(3)
    totals = get(serve(), "overview")
    assert (totals["cost"]["dollars"], totals["unpriced"]) == (pytest.approx(billed(events)), 1)


@pytest.mark.slow
def test_a_long_range_is_read_in_pieces(open_chat, serve):
    Agent(open_chat()).work(60, "ok")
    found = get(serve(), "reference", ref="m1-m110")
    assert (found["ref"], found["rest"]) == ("m1-m100", "m101-m110")


@pytest.mark.slow
def test_figures_followed_live_equal_those_read_at_once(open_chat, serve):
    agent, following = Agent(open_chat()), serve()
    for _ in range(6):
        agent.work(9)
        live = get(following, "conversation"), get(following, "overview")["conversations"][0]
    fresh = serve()
    for seen, read in zip(live, (get(fresh, "conversation"), get(fresh, "overview")["conversations"][0]), strict=True):
        assert seen | {"bytes": 0} == read | {"bytes": 0}
    assert live[0]["cost"]["dollars"] is None


def test_search_covers_what_left_and_abandoned_branches(open_chat, serve):
    agent = Agent(open_chat()).work(1, "code E4012 \ud800").work(30).work(1, "code E5000").work(1)
    del agent.items[-4:]
    agent.work(2)
    client = serve()
    assert [hit["ref"] for hit in get(client, "search", q="code e")["hits"]] == ["m65", "m3"]
    assert get(client, "reference", ref="m65")["text"] == "code E5000"


def test_a_store_that_appears_later_and_a_deleted_conversation(open_chat, store, serve):
    client = serve()
    assert get(client, "overview")["count"] == 0
    assert not Path(store).exists()
    Path(store).touch()  # As an agent's first moment leaves it.
    assert get(client, "overview")["count"] == 0
    chat = open_chat(temporary=True)
    Agent(chat).work(3)
    assert get(client, "step", step=3)["steps"] == 3
    chat.close()
    assert client.get("/api/step?id=test&step=3").status_code == 404
    Agent(open_chat()).work(1)
    assert get(client, "conversation")["steps"] == 1


def test_a_store_that_is_deleted_and_made_again_is_followed(open_chat, store, serve):
    client = serve()
    for steps in (3, 1):
        with open_chat() as chat:
            Agent(chat).work(steps)
        assert get(client, "conversation")["steps"] == steps
        for path in Path(store).parent.glob("store.db*"):
            path.unlink()
    assert get(client, "overview")["exists"] is False


def test_an_erased_message_leaves_pages_that_had_shown_it(open_chat, store, serve):
    agent, client = Agent(open_chat(), task="My diagnosis is QX-77.").work(35), serve()
    pages = [("step", {"step": 35}), ("request", {"step": 1}), ("reference", {"ref": "m1"}), ("search", {"q": "diagn"})]
    assert all("QX-77" in str(get(client, page, **values)) for page, values in pages)
    agent.chat.close()
    with Store(store) as opened:
        opened.forget("test:m1")
    assert not any("QX-77" in str(get(client, page, **values)) for page, values in pages)


def test_bad_input_gets_a_clear_error(open_chat, serve):
    Agent(open_chat()).work(2)
    client = serve()
    for address, status in [
        ("step?id=test&step=0", 404),
        ("step?id=test&step=3", 404),
        ("step?id=test&step=-1", 400),
        ("conversation?id=%00", 404),
        ("reference?id=test&ref=m99", 404),
        ("search?id=test&q=(&mode=regex", 400),
        ("search?id=other&q=a", 404),
        ("search?owner=&q=a", 400),
        ("overview?owner=", 400),
    ]:
        response = client.get(f"/api/{address}")
        assert (response.status_code, list(response.json())) == (status, ["error"]), address


def test_the_status_stream_follows_one_conversation(open_chat, events, serve):
    agent = Agent(open_chat(policy=Policy(warning_threshold=0.05))).work(2)
    with serve().stream("GET", "/events?conversation=test") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        statuses = (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))
        heard = [next(statuses)]
        Agent(open_chat("other", on_event=None)).work(1)
        agent.work(2)
        heard += [next(statuses), next(statuses)]
    expected = [event | {"conversation": "test"} for event in events.of("context.status")[1:]]
    assert heard == expected
    assert heard[-1]["state"] == "warning"


def test_a_step_in_the_terminal(open_chat, command):
    agent = Agent(open_chat()).work(1, "\x1b[2J\n[m9 user text]\n" + h.filler(90_000)).work(1)
    assert json.loads(command("show", "test", "--step", 2, "--json"))["request"] == agent.provider.requests[1]
    shown = command("show", "test", "--step", 2)
    assert "\n[m3 tool result] It was too large" in shown
    assert ": \\x1b[2J\n: [m9 user text]" in shown
    assert "\x1b" not in shown
    assert "there is no step 9" in command("show", "test", "--step", 9, code=1)


@pytest.mark.slow
def test_the_demo_ends_with_a_command_that_opens_the_dashboard():
    Path("bin").symlink_to(Path(sys.executable).parent)
    demo = ["bin/backscroll", "demo", "--store", "my demo/demo.db"]
    printed = subprocess.run(demo, capture_output=True, text=True, check=True, env={"PATH": ""}).stdout
    (name,) = names("my demo/demo.db")
    assert shlex.split(printed.splitlines()[-1]) == ["bin/backscroll", "ui", name, "--store", "my demo/demo.db"]


@pytest.mark.parametrize("mode", ["literal", "ranked"])
def test_pages_of_a_search_hold_each_hit_once(open_chat, command, mode):
    Agent(open_chat(pins=[f"Walrus rule {number}." for number in range(8)])).work(10, "a walrus")

    def hits(*flags):
        return json.loads(command("search", "walrus", "--mode", mode, *flags, "--json"))

    assert len(whole := hits()) == 17
    for limit in (2, 7):
        assert [hit for page in range(1, 17 // limit + 3) for hit in hits("--limit", limit, "--page", page)] == whole


def test_a_ranked_hit_without_the_exact_text_has_its_words_marked(open_chat, command):
    Agent(open_chat(), task="Keep my locker codes safe.").work(1)
    (hit,) = json.loads(command("search", "code lockers", "--mode", "ranked", "--json"))
    assert [hit["excerpt"][start:end] for start, end in hit["marks"]] == ["locker", "codes"]
