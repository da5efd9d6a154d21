"""Real Chromium on `backscroll ui`, which runs in a process of its own while the agent runs in this one."""

import json
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from backscroll import Policy, wrap
from backscroll.store import open_store
from backscroll.store.base import OWNED
from backscroll.tokens.models import cost
from kit import histories as h
from kit import models
from kit.histories import Agent

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(program):
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--disable-gpu"])


on_postgres = pytest.mark.parametrize("store", ["postgres"], indirect=True)


@pytest.fixture
def store(request, tmp_path):
    return request.getfixturevalue("postgres_url") if hasattr(request, "param") else str(tmp_path / "store.db")


@pytest.fixture
def page(browser, store):
    if store.startswith("postgres"):
        open_store(store).close()  # The dashboard waits for a file, but makes no tables.
    line = [sys.executable, "-m", "backscroll", "ui", "--store", store, "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            with browser.new_page() as opened:
                url, faults = server.stdout.readline().split()[-1], []
                site = url.partition("?token=")[0]
                assert opened.request.get(f"{site}api/overview").status == 401
                opened.on("pageerror", faults.append)
                opened.on("request", lambda request: request.url.startswith(site) or faults.append(request.url))
                opened.goto(url)
                yield opened
                server.send_signal(signal.SIGINT)
                expect(opened.locator("#live")).to_have_text("Offline")
                server.wait(30)  # It ends its streams first, and may answer one more request.
                opened.get_by_role("link", name="Backscroll", exact=True).click()
                expect(opened.get_by_role("alert")).to_contain_text("The server does not answer")
            assert (faults, server.communicate(timeout=30)[1], server.returncode) == ([], "", 0)
        finally:
            server.kill()


def visit(page, address):
    page.goto(f"{page.url.split('#')[0]}#/{address}")


def search(page, text):
    page.locator("#search input").fill(text)
    page.keyboard.press("Enter")


@on_postgres
def test_from_the_overview_to_an_original_with_live_updates(page, open_chat):
    expect(page.locator("h1")).to_have_text("No conversations yet")
    log = h.filler(45_000, 1) + "\nrollback token RB-77\n" + h.filler(45_000, 2)
    agent = Agent(open_chat(), model="gpt-4o").work(1, log).work(4)
    expect(page.locator("td[data-label=Steps]")).to_have_text("5")
    expect(page.locator(".gauge")).to_contain_class("normal")
    expect(page.locator("td[data-label=Cost]")).to_contain_text("$")

    page.get_by_role("link", name="test").click()
    expect(page.get_by_role("heading", name="The window at step 5")).to_be_visible()
    agent.work(30)
    expect(page.get_by_role("heading", name="The window at step 35")).to_be_visible()
    expect(page.locator(".chart .mark.threshold")).to_have_count(1)
    why = r"The request reached [\d,]+ tokens, and the trigger is [\d,]+after read_file(Replaced|Moved) old .*→.*\$"
    expect(page.locator(".compactions tbody tr")).to_contain_text(re.compile(why))

    page.locator(".chart > svg").click(position={"x": 85, "y": 200})
    expect(page.locator("h1")).to_have_text("Step 2 of 35")
    changed = page.locator(".item.changed")
    expect(changed).to_contain_text("It was too large when it arrived")
    expect(changed.locator(".original")).to_contain_text("90,022 characters")
    expect(changed.locator(".sent")).not_to_contain_text("RB-77")

    changed.locator(".sent").get_by_role("link", name="m3").click()
    expect(page.locator("pre.whole")).to_have_text(log)

    search(page, "rb-77")
    expect(page.locator(".hit mark")).to_have_text("RB-77")
    page.locator(".hit a").first.click()
    expect(page.locator("#target")).to_have_text("RB-77")
    expect(page.locator("#target")).to_be_in_viewport()

    visit(page, "step?id=test&step=99")
    expect(page.get_by_role("alert")).to_contain_text("there is no step 99")

    keeps_the_readers_place(page, agent)


def keeps_the_readers_place(page, agent):
    visit(page, "step?id=test&step=33")
    page.get_by_role("link", name="Next").focus()
    for step in (34, 35):
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text(f"Step {step} of 35")
    expect(page.locator("h1")).to_be_focused()
    expect(page.locator("pre.folded a").first).to_have_attribute("tabindex", "-1")

    more = page.locator(".item").last.get_by_role("button")
    more.press("Enter")
    agent.work()
    expect(page.locator("h1")).to_have_text("Step 35 of 36")
    expect(more).to_have_text("Show less")
    expect(more).to_be_focused()

    reference = page.locator(".item-head a").last
    reference.click()
    expect(page.locator("h1")).to_have_text("m69")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Step 35 of 36")
    expect(reference).to_be_in_viewport()
    expect(more).to_have_text("Show less")


def test_text_stays_text_and_fits_a_narrow_screen(page, open_chat):
    page.set_viewport_size({"width": 390, "height": 800})
    agent = Agent(open_chat(f"a/b?c#{MARKUP}"), task=MARKUP, system=MARKUP, model=MARKUP)
    agent.work(2, MARKUP + "x" * 900 + h.filler(90_000), {"path": MARKUP}, MARKUP)
    agent.chat.compact(MARKUP)
    agent.send()

    def check(heading):
        expect(page.locator("h1")).to_contain_text(heading)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img, main script").count() == 0
        assert page.title().endswith("Backscroll")
        assert page.evaluate("document.documentElement.scrollWidth") == 390

    check("Overview")
    expect(page.locator(".finding")).to_contain_text("Call repeated after eviction")
    page.locator(".name a").click()
    check("a/b?c#")
    expect(page.locator(".chart .caption")).to_be_visible()
    assert page.locator(".chart .caption").evaluate("text => text.getBoundingClientRect().right") < 390 - 26
    for name in ("Budget", "Trigger", "Whole", "Sent"):
        label = page.locator(".chart text", has_text=re.compile(rf"^{name} \d"))
        assert label.evaluate("text => text.getBoundingClientRect().right") < 390 - 12
    page.get_by_role("link", name="Latest step").click()
    check("Step 3")
    page.locator(".item.changed .item-head a").last.click()
    check("m5")
    search(page, "<script>")
    check("Search for")


def test_after_a_rewind_the_counts_agree_and_a_range_keeps_to_its_branch(page, open_chat, events, command):
    Agent(open_chat("pinned", pins=["Never deploy on Fridays."])).work(1)
    agent = Agent(open_chat()).work(4).work(1, "only on the first try").work(45)
    del agent.items[7:]
    agent.work(32, arguments={"path": "again.py"})
    counts = {"test": len(events.of("compaction.after")), "pinned": 0}
    assert {row["id"]: row["compactions"] for row in json.loads(command("ls", "--json"))} == counts
    expect(page.locator("td[data-label=Compactions]")).to_have_text(list(map(str, counts.values())))

    visit(page, "step?id=test&step=82")
    count = page.locator(".gap").inner_text().split()[0]
    page.locator(".gap a").click()
    expect(page.locator(".heading")).to_contain_text(f"{count} items")
    expect(page.locator("main")).not_to_contain_text(re.compile("only on the first try|left behind"))
    assert "only on the first try" not in command("show", "test", page.locator("h1").inner_text())
    visit(page, "reference?id=test&ref=m1-m11")
    expect(page.locator(".notice")).to_contain_text("m8 and the items after it are on a branch that an edit")


def test_every_page_is_live_or_says_that_it_is_paused(page, open_chat):
    agent = Agent(open_chat()).work(3)
    visit(page, "step?id=test&step=1")
    expect(page.locator("h1")).to_have_text("Step 1 of 3")
    page.locator("h1").select_text()
    agent.work()
    expect(page.locator("#live")).to_have_text("Paused while text is selected")
    expect(page.locator("h1")).to_have_text("Step 1 of 3")
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.locator("h1")).to_have_text("Step 1 of 4")
    expect(page.locator("#live")).to_have_text("Live")

    field = page.get_by_label("Go to step")
    field.fill("2")
    expect(page.locator("#live")).to_have_text("Paused while you type")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Step 2 of 4")
    agent.work()
    expect(page.locator("h1")).to_have_text("Step 2 of 5")
    expect(field).to_be_focused()

    visit(page, "conversation?id=test")
    page.locator(".chart > svg").hover(position={"x": 60, "y": 200})
    size = re.search(r"[\d.]+ kB on disk", page.locator(".heading").inner_text())[0]
    agent.work(2)
    expect(page.get_by_role("heading", name="The window at step 7")).to_be_visible()
    assert size not in page.locator(".heading").inner_text()
    expect(page.locator(".tip")).to_contain_text("Step 1")
    expect(page.locator(".tip")).to_be_visible()

    search(page, "E4012")
    expect(page.locator("h2").last).to_have_text("No matches")
    agent.work(1, "code E4012").work()
    expect(page.locator(".hit")).to_have_count(1)
    with page.expect_request(re.compile("api/search")):
        search(page, "E4012")


def test_an_invalid_regex_leads_back_to_exact_search(page, open_chat):
    Agent(open_chat()).work(2, "call main( now")
    visit(page, "search?q=main(&mode=regex")
    expect(page.get_by_role("alert")).to_contain_text("not a valid RE2 pattern")
    page.get_by_role("link", name="Exact text").click()
    expect(page.locator(".hit mark")).to_have_text("main(")


def test_the_overview_fits_sorts_and_keeps_to_one_unit(page, open_chat):
    Agent(open_chat("tiny"), model="gpt-4o-mini", tools=False).work(1)
    Agent(open_chat("a-local-model-" * 6)).work(2)
    Agent(open_chat("large"), model="gpt-4o").work(5)
    costs, steps = page.locator("td[data-label=Cost]"), page.locator("td[data-label=Steps]")
    expect(costs).to_have_text([re.compile(r"\$0\.0*[1-9]"), "no price", re.compile(r"\$0\.0000+[1-9]")])
    for width in (1280, 900, 861, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("[...document.querySelectorAll('.card')].every((c) => c.scrollWidth <= c.clientWidth)")
    for column, order in [
        ("Steps", "521"),
        ("Steps", "125"),
        ("Cost", "512"),
        ("Cost", "152"),
        ("Conversation", "251"),
    ]:
        page.get_by_role("link", name=column).click()
        expect(steps).to_have_text(list(order))


@on_postgres
def test_did_the_model_see_it(page, open_chat, events):
    agent = Agent(open_chat()).work(1, f"{h.filler(45_000, 1)}\ntoken RB-77\n{h.filler(45_000, 2)}").work(30)
    agent.work(1, agent.chat.run_tool("history_search", {"query": "token RB"}), name="history_search").work(2)
    visit(page, "step?id=test&step=2")
    page.get_by_label("Did the model see this text?").fill("rb-77")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text(re.compile("Not sent at step 2.*m3 .* too large.*sent at step 33"))
    expect(page.locator("main mark")).to_have_count(0)
    expect(page.get_by_label("Did the model see this text?")).to_be_focused()

    page.get_by_role("link", name="In every step").click()
    expect(page.get_by_role("heading", name="Sent in 2 of 34 steps")).to_be_visible()
    page.get_by_role("link", name="Steps 33–34").last.click()
    expect(page.locator("#answer")).to_contain_text(re.compile("Sent at step 33.*In a history tool's answer"))
    expect(page.locator(".items mark")).to_have_text("RB-77")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#answer")).to_contain_text("Sent at step 34")
    expect(page.locator(".makeup")).to_contain_text(re.compile(r"Record[\d,]+ \(\d+%"))

    visit(page, "conversation?id=test")
    page.locator(".compactions a").first.click()
    page.get_by_text("item by item").click()
    removed = events.of("compaction.after")[-1]
    expect(page.locator(".removed a")).to_have_text(removed["leaving"] + removed["shortened"])
    page.locator(".removed a").first.click()
    expect(page.locator("h1")).to_have_text(removed["leaving"][0])
    page.go_back()
    expect(page.locator(".removed")).to_be_visible()


@on_postgres
def test_search_ranks_across_conversations_and_has_pages(page, open_chat, command):
    Agent(open_chat("deploy", owner="ann")).work(2, "The rollback token is RB-77.").work(1)
    for name in ("newer", "newest"):
        Agent(open_chat(name, owner="bob")).work(31, "The lexer made one token.")
    visit(page, "search?q=rollback+token&mode=ranked")
    expect(page.locator(".card h2").first).to_have_text("1–50 of 62 matches")
    for hit in (page.locator(".hit").nth(0), page.locator(".hit").nth(1)):
        expect(hit).to_contain_text(re.compile("deploy.*ann.*RB-77"))
    opened = "links => links.map((each) => each.hash)"
    first = page.locator(".hit a:first-child[href*=reference]").evaluate_all(opened)
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".card h2").first).to_have_text("51–62 of 62 matches")
    assert len({*first, *page.locator(".hit a:first-child[href*=reference]").evaluate_all(opened)}) == 62

    ranked = ("search", "rollback token", "--mode", "ranked")
    assert [hit["conversation"] for hit in json.loads(command(*ranked, "--json"))[:2]] == ["deploy"] * 2
    assert command(*ranked, "--page", 2).endswith("Matches 21-40 of 62. For the next ones, add --page 3.\n")
    assert [hit["owner"] for hit in json.loads(command(*ranked, "--owner", "ann", "--json"))] == ["ann"] * 2
    assert [row["id"] for row in json.loads(command("ls", "--owner", "ann", "--json"))] == ["deploy"]
    assert json.loads(command("ls", "--owner", "nobody", "--json")) == []

    page.locator(".hit a").first.click()
    expect(page.locator("#target")).to_be_visible()
    search(page, "tokens rollback")
    expect(page.locator(".card h2").first).to_have_text("1–50 of 62 matches")  # As wide as before, and still ranked.
    page.locator(".hit").first.get_by_role("link", name="deploy").click()
    page.get_by_label("Where to search").select_option(label="This conversation")
    search(page, "token")
    expect(page.locator(".card h2").first).to_have_text("2 matches")
    page.get_by_label("Where to search").select_option(label="Everywhere")
    expect(page.locator(".card h2").first).to_have_text("1–50 of 62 matches")

    visit(page, "overview")
    page.get_by_role("link", name="ann").click()
    expect(page.locator("td[data-label=Steps]")).to_have_text(["3"])
    search(page, "token")
    expect(page.locator(".card h2").first).to_have_text("2 matches")
    page.get_by_role("link", name="When was it sent?").first.click()
    expect(page.get_by_role("heading", name="Sent in 2 of 3 steps")).to_be_visible()
    expect(page.locator(".spans")).to_contain_text("Sent in m3 (tool result).")


def test_a_hit_opens_with_its_match_marked_and_in_view(page, open_chat):
    rows = [{"id": number, "note": "🙂 nothing to see"} for number in range(6_000)]
    rows[4_500]["note"] = "order ZX-9981 数据库连接失败 today"
    Agent(open_chat()).work(1, json.dumps(rows, ensure_ascii=False)).work(1)
    for mode, query, match in [
        ("literal", "zx-9981", "ZX-9981"),
        ("regex", r"ZX-\d%2B", "ZX-9981"),
        ("literal", "连接失败", "连接失败"),
        ("ranked", "失败了吗", "失败"),
        ("ranked", "orders", "order"),
    ]:
        visit(page, f"search?mode={mode}&q={query}")
        expect(page.locator(".hit mark")).to_have_text(match)
        page.locator(".hit a").first.click()
        expect(page.locator("#target")).to_have_text(match)
        expect(page.locator("#target")).to_be_in_viewport()


def test_search_finds_the_system_prompt_pins_and_summaries(page, open_chat):
    summary = "The agent read several source files about the cache and the workers, and found the walrus asleep."
    chat = open_chat(summarizer=lambda _: summary, policy=Policy(summary="wait"))
    agent = Agent(chat, system="You guard the heron.").work(2)
    chat.pin("Never wake the otter.")
    agent.work(33)
    for word, source in [("heron", "system prompt"), ("otter", "pin"), ("walrus", "summary")]:
        for mode in ("literal", "regex", "ranked"):
            visit(page, f"search?mode={mode}&q={word}")
            expect(page.locator(".hit")).to_contain_text(re.compile(f"{source}, line 1.*{word}"))
        page.locator(".hit a").first.click()
        expect(page.locator("#answer mark, #target").first).to_have_text(word)


def test_a_damaged_conversation_is_named_and_hides_no_other(page, open_chat, store, command):
    url = page.url
    page.goto("about:blank")
    for name in ("sound", "broken"):
        Agent(open_chat(name)).work(3, "code E4012")
    with closing(open_store(store)) as opened:
        spoil = f"UPDATE backscroll_records SET body = ? WHERE kind IN ('step', 'entry') AND {OWNED}"
        secret = opened.get("broken").secret
        opened.transact(lambda sql: sql.execute(spoil, (b"{", secret)))
    page.goto(url)
    for _ in range(2):
        expect(page.locator(".finding")).to_contain_text("conversation 'broken' is damaged")
        expect(page.locator(".name")).to_have_text("sound")
        page.reload()
    for mode in ("literal", "ranked"):
        visit(page, f"search?mode={mode}&q=E4012")
        expect(page.locator(".hit")).to_have_count(2)
        expect(page.locator(".finding")).to_contain_text("conversation 'broken' is damaged")
    visit(page, "conversation?id=broken")
    expect(page.get_by_role("alert")).to_contain_text("is damaged")
    assert "'broken' is damaged" in command("search", "E4012", code=1)


@on_postgres
def test_owners_their_profiles_and_what_was_recalled_by_meaning(page, open_chat):
    def embed(texts):
        """It knows one pair of synonyms, so that only meaning can bring the passage back."""
        seeds = (random.Random("alike" if re.search("locker|cupboard", text) else text) for text in texts)
        return [[seed.gauss() for _ in range(256)] for seed in seeds]

    monday = open_chat("monday", owner="ann", embedder=embed)
    Agent(monday, task="My locker code is 4471,\nbeside the gym.", model="gpt-4o").hear("I moved to Porto.").work(8)
    assert "rror" not in monday.run_tool("memory_keep", {"topic": "home", "quote": "I moved to Porto."})
    monday.close()
    Agent(open_chat("other", owner="bob")).work(1)
    agent = Agent(open_chat(owner="ann", embedder=embed), model="gpt-4o").work(1).hear("Which cupboard?").work(1)
    assert "4471" in agent.text

    page.get_by_label("Id or owner").fill("MOND bo")
    page.keyboard.press("Enter")
    expect(page.locator(".name a:first-child")).to_have_text(["other", "monday"])
    page.get_by_role("link", name="2 owners").click()
    expect(page.locator("td[data-label=Conversations]")).to_have_text(["2", "1"])
    page.get_by_label("Owner", exact=True).fill("an")
    page.keyboard.press("Enter")
    expect(page.locator(".name")).to_have_text(["ann"])
    page.get_by_role("link", name="ann").click()
    expect(page.locator(".profile tbody tr")).to_contain_text(re.compile("home.*I moved to Porto"))
    page.locator(".profile a").click()
    expect(page.locator("pre.whole")).to_have_text("I moved to Porto.")

    visit(page, "conversation?id=test")
    expect(page.locator(".recalls")).to_contain_text(re.compile(r"Which cupboard\?.*monday:m1"))
    page.locator(".recalls a").first.click()
    page.get_by_label("Did the model see this text?").fill("4471, beside the gym")
    page.get_by_role("button", name="Find").press("Enter")
    expect(page.locator("#answer")).to_contain_text(re.compile("Sent at step .*recalled without being asked"))
    expect(page.get_by_role("button", name="Find")).to_be_focused()
    expect(page.locator(".makeup")).to_contain_text(re.compile(r"Recalled\d+"))
    expect(page.locator("main")).to_contain_text("The provider counted")
    page.locator(".item.recalled").get_by_role("link", name="monday:m1", exact=True).click()
    expect(page.locator("pre.whole")).to_contain_text("My locker code is 4471")


def test_hidden_rounds_are_labelled_and_priced(page, open_chat, events, command):
    look, own = ("history_search", {"query": "pin"}), ("c1", "read_file", {"path": "a.py"})
    # The third reply also has a call for the client, which needed that request anyway.
    turns = iter([[("s1", *look)], [("s2", "history_read", {"ref": "m1"})], [("s3", *look), own]])
    with models.serving("chat", 16_000) as server:
        server.providers["chat"].script = lambda _: models.turn("chat", "", *next(turns))
        client = wrap(models.client_for("chat", server.url), open_chat(), recall=True)
        client.chat.completions.create(model="gpt-4o", messages=[h.user("My pin is 7. What is it?")])
    billed = sum(
        cost("gpt-4o", input_tokens=e["input_tokens"], cached=e["cached_tokens"], output_tokens=e["output_tokens"])
        for e in events.of("usage")[:2]
    )
    visit(page, "conversation?id=test")
    expect(page.locator(".tiles")).to_contain_text(f"${billed:.2g} of it for 2 hidden rounds")
    expect(page.locator(".tiles")).to_contain_text(re.compile(r"3 hidden look-ups.*Estimated loss−\d+%"))
    expect(page.locator(".chart circle.hidden-round")).to_have_count(2)
    expect(page.locator("td[data-label='Tools called']")).to_have_text(["history_read", "history_search"])

    page.locator(".hidden-rounds").get_by_role("link", name="2").click()
    expect(page.locator(".heading")).to_contain_text("Hidden round Backscroll answered history_read")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("h1")).to_have_text("Step 3 of 3")
    expect(page.locator(".heading")).not_to_contain_text("Hidden round")
    assert "A hidden round: Backscroll answered history_search" in command("show", "test", "--step", 1)


def test_a_compaction_after_a_pause_and_text_that_turns_itself_round(page, open_chat, events, monkeypatch):
    agent = Agent(open_chat(), "anthropic", task="证书 \u202eevil", model="claude-sonnet-4-5").work(1)
    while events.of("context.status")[-1]["ratio"] < 0.72:
        agent.work(1)
    with monkeypatch.context() as later:
        later.setattr(time, "time", lambda now=time.time: now() + 600)
        agent.send()
    visit(page, "conversation?id=test")
    expect(page.locator(".legend.below")).to_contain_text("Compaction: expired cache")
    expect(page.locator(".legend .mark.idle")).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")

    visit(page, "step?id=test&step=1")
    expect(page.locator(".item pre").last).to_have_text("证书 \\u202eevil")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Exact JSON").click()
    expect(opened.value.locator("body")).to_contain_text("证书")
