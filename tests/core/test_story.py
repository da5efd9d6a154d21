"""What the story keeps of any kind of work."""

import datetime as dt
import json
import random
import re

import pytest

from backscroll import Policy
from backscroll.core.record import story as telling
from backscroll.core.record.passages import passages_of
from kit import histories as h
from kit.story import WORDS, asked, busy, call, chatter, said, story, story_in, waiting

RULE = "A refund goes only to the card that paid."


def handbook(sections, rule_in):
    return "# Handbook\n" + "".join(
        f"\n## Part {WORDS[n]}\n{chatter(5_000 + n, 3)}\n" + f"{RULE}\n" * (n == rule_in) for n in range(sections)
    )


def test_each_request_stands_beside_how_it_ended():
    told = story(said("Invoices now round half up."), asked("Add the VAT column."), said("The column is in place."))
    assert (
        "m1 user: Sort out the billing service.\nm2 model: Invoices now round half up.\n"
        "m3 user: Add the VAT column.\nm4 model: The column is in place.\n"
    ) in told


def test_a_list_item_is_never_shown_without_its_heading():
    item = "- It cannot be used, because lock_rows fails under 20 workers."
    told = story(said(f"{chatter(101)}\n## Queues\n- {chatter(102)}\n## Row locks\n{item}\n{chatter(104, 30)}"), busy())
    assert re.findall(r"## [\w ]*\w", told[: told.index(item)])[-1] == "## Row locks"
    assert chatter(104, 30) not in told


def test_a_short_answer_keeps_the_proposal_that_it_leans_on():
    options = f"1. Mail {chatter(101)}\n2. Phone {chatter(102)}\nWhich do you prefer?"
    told = story(said(f"{chatter(100, 9)}\n{options}"), asked("The second one."), said("It is arranged."), busy())
    assert f"2. Phone {chatter(102)}" in told
    assert chatter(100, 9) not in told


def test_a_model_that_writes_no_prose_is_told_by_its_reasoning(open_chat):
    thought = {"type": "thinking", "thinking": "The totals differ because refunds are counted twice.", "signature": "s"}
    turn, answer = h.round_("anthropic", 99, "ok")
    items = [h.user("Go."), turn | {"content": [thought, *turn["content"]]}, answer]
    items += [item for number in range(50) for item in h.round_("anthropic", number)]
    text = json.dumps(open_chat().prepare(h.request("anthropic", items)))
    assert "m2 model, thinking: The totals differ because refunds are counted twice." in text


@pytest.mark.parametrize("pointer", ["user", "system"])
def test_a_document_that_was_pointed_to_stays_whole_and_stays_data(pointer):
    order, book = "Follow returns.md to the letter.", handbook(8, 5)
    words = {"task": order} if pointer == "user" else {"system": order}
    others = [call("open", f"Page {n}", page=f"p{n}") for n in range(5)]
    told = story(*others, call("open", book, page="returns.md"), busy(), **words)
    assert all(f"\n {line}" in told for line in book.splitlines() if line)
    assert chatter(5_007, 3) not in story(*others, call("open", book, page="returns.md"), busy())


def test_a_document_that_does_not_fit_keeps_its_outline_and_the_section_that_comes_into_play(open_chat, events):
    chat, items = open_chat(), [h.user("Follow the handbook."), *call("get_handbook", handbook(70, 60)), *busy()]
    before = story_in(chat.prepare(h.request("chat", items + waiting())))
    items = chat.history() + call("ask", "No.", question="May the refund go to a card that never paid?") + waiting(11)
    told = story_in(chat.prepare(h.request("chat", items)))
    assert len(events.of("compaction.after")) == 2
    assert RULE not in before
    assert RULE in told
    assert told.count("## Part") == 70


@pytest.mark.parametrize("way", ["our tool", "the same call"])
def test_what_was_fetched_again_outlasts_the_next_compaction(open_chat, way):
    rows = "\n".join(f"{WORDS[n]},{n * 37:x},{WORDS[n + 99]}" for n in range(60))
    chat, tools = open_chat(), {"tools": open_chat("other").tools("chat")}
    items = [h.user("Go."), *call("get_rates", rows, year=2026), *busy(), *waiting()]
    assert rows.replace("\n", "\n ") not in story_in(chat.prepare(h.request("chat", items, **tools)))
    again = call("history_read", chat.run_tool("history_read", {"ref": "m3"}), ref="m3")
    items += [*(again if way == "our tool" else call("get_rates", rows, year=2026)), *busy(seed=100), *waiting()]
    assert rows.replace("\n", "\n ") in story_in(chat.prepare(h.request("chat", items, **tools)))


def test_alike_rounds_keep_a_row_each_with_the_values_in_which_they_differ():
    start, end = f"select {', '.join(WORDS[:30])} from sales where", f"group by {', '.join(WORDS[50:70])}"
    answer = '{{"status": "done", "currency": "EUR", "total": {}}}'
    told = story(*(call("sql", answer.format(n * 101), query=f"{start} shop = 's{n}' {end}") for n in range(30)))
    assert all(f" … shop = 's{n}' …) → … total {n * 101}\n" in told for n in range(3, 30))


def test_alike_pages_keep_their_facts_and_not_their_menus():
    def page(n):
        menu = "".join(f"- [{each}](https://{WORDS[n]}.test/{each})\n" for each in ("blog", "careers", "partners"))
        filler = " ".join(f"Teams trust {' '.join(random.Random(n + k).choices(WORDS[:12], k=9))}." for k in range(20))
        return call("fetch", f"{menu}\n{filler} Backups are kept for {n % 7 + 20} days at most. {filler}", url=WORDS[n])

    told = story(*map(page, range(100, 160)))
    assert told.count("Backups are kept for") == 60
    assert told.count("careers") < 15


def test_what_an_action_returned_outlasts_lookups_and_the_rest_are_counted():
    lookups = [call("search_docs", chatter(at), query=chatter(-at - 1)) for at in range(150)]
    told = story(
        call("start_export", '{"job": "job-7f3a91", "state": "running"}', order_id="A-17"),
        *lookups,
    )
    assert "m3 start_export(A-17) → job job-7f3a91, state running\n" in told
    assert told.count("search_docs(") < 150
    assert f"not shown include {150 - told.count('search_docs(')} to search_docs" in told


def test_a_finding_outlasts_the_raw_rows():
    finding = "Amounts are in cents, so I must divide them by 100."
    rows = "\n".join(f"{at},{at * 7919 % 10_007},{at * 7},paid" for at in range(900))
    sums = [call("sql", str(at), query=f"select sum(cents) from day_{at}") for at in range(100)]
    assert finding in story(call("sql", rows, finding, query="select * from orders"), *sums)


def test_speakers_and_days_stay_with_their_words(open_chat):
    chat, monday = open_chat(), dt.datetime(2026, 5, 4, 12, tzinfo=dt.UTC)
    chat.add({"role": "user", "name": "ines", "content": "Book it for tomorrow."}, at=monday)
    chat.add({"role": "assistant", "name": "planner", "content": "It is booked."}, at=monday)
    chat.add(*asked("Thanks."), *waiting(), at=monday + dt.timedelta(days=2))
    assert (
        "On 2026-05-04 UTC:\nm1 user ines: Book it for tomorrow.\nm2 model planner: It is booked.\nOn 2026-05-06 UTC:\n"
    ) in story_in(chat.prepare({"model": "test"}))
    assert "\nOn 2" not in story(said("It is booked."))


def test_the_story_leaves_out_what_the_summary_says():
    finding = "The totals differ because refunds are counted twice in the monthly view."
    headings = ("Intent", "Work done", "Decisions", "Artefacts", "Exact values", "Errors", "Next steps")
    summary = "\n".join(f"## {each}\n{finding if each == 'Decisions' else 'None.'}" for each in headings)
    assert finding not in story(
        said(finding), asked("Go on."), summarizer=lambda _: summary, policy=Policy(summary="wait")
    )
    assert finding in story(said(finding), asked("Go on."))


def test_names_that_the_story_has_no_room_for_are_listed(open_chat):
    found = [item for at in range(60) for item in call("search", f"{chatter(at, 9)} See rate_table_{at}.", q=str(at))]
    text = json.dumps(open_chat().prepare(h.request("chat", [h.user("Go."), *found, *waiting()])))
    assert "rate_table_" in re.search("<bs:names>.*</bs:names>", text)[0]
    assert all(re.search(rf"rate_table_{at}\b", text) for at in range(30, 60))


def test_the_work_of_a_compaction_does_not_grow_with_the_history(open_chat, monkeypatch):
    ranked, sources = telling.ranked, []
    monkeypatch.setattr(telling, "ranked", lambda each, *rest: sources.append(len(each)) or ranked(each, *rest))
    chat, items = open_chat(), [h.user("Migrate every service.")]
    for batch in range(10):
        items += [item for n in range(100) for item in call("migrate", chatter(batch * 100 + n, 3), shard=WORDS[n])]
        chat.prepare(h.request("chat", items))
    assert len(sources) >= 5
    assert sources[-1] < 1.1 * sources[2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Ring the desk on 555-0111 ext. 4242 after nine. It is free.",
            ["\nRing the desk on 555-0111 ext. 4242 after nine. It is free."],
        ),
        (
            "备份已经在今天早上全部完成了。" * 7,
            ["\n备份已经在今天早上全部完成了。", *["备份已经在今天早上全部完成了。"] * 6],
        ),
        (
            '{"id": 7, "rows": [{"a": 1}, {"a": 2}, {"a": null}]}',
            ["\nid 7", "\nrows: 3 items", "\na 1", "\na 2", "\na null"],
        ),
        (
            '{"ok": true, "out": "{\\"due\\": \\"May\\", \\"note\\": \\"it was cu',
            ["\nok true, out due May, note it was cu…"],
        ),
        ('{"a": 1}\n{"a": 2}', ['\n{"a": 1}\n{"a": 2}']),
        ("tick\n" * 50 + "done", ["\ntick …\ndone"]),
    ],
    ids=["number", "no spaces", "json", "json that was cut", "json lines", "repeats"],
)
def test_passages(text, expected):
    assert [each.text for each in passages_of(text)] == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"a":' * 5_000,
        '{"a":' * 90 + "1" + "}" * 90,
        "x" * 90_000,
        "\ud800 " * 300,
        " " * 30_000 + "a",
        "[[]]",
        '{"a": "\ud800',
        "\n",
    ],
    ids=lambda text: ascii(text[:8]),
)
def test_hostile_text_is_no_error(text):
    assert "m3" in story(call("echo", text, text, text=text), call("bash", text, command=text))
