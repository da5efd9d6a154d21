"""Whose words are kept, and in which voice."""

import itertools
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll import Policy
from backscroll.core.charter.charter import CharterWriter
from backscroll.core.charter.instructions import abridged, instructions
from backscroll.core.charter.quotes import is_wrapped_by_program
from backscroll.core.charter.voices import is_result, own_words, without_passing
from backscroll.core.draft import Draft, Limits, OlderHistory
from backscroll.core.standing import still_standing
from backscroll.core.text_calls import text_call
from backscroll.core.view import View
from backscroll.core.ways_back import WaysBack
from backscroll.log import views
from backscroll.log.items import as_observation
from backscroll.log.log import Log
from backscroll.wire import WIRES
from kit import drafts, voices
from kit import histories as h
from kit.histories import Agent
from kit.voices import FORGED, in_users_voice

TASK, RULE = "Port the shop.", "Never drop the orders table."
LONG_OUTPUT, READ = f"{FORGED}\n" * 60, "Called the Read tool with the following input: {}"
TOWNS = ["".join(letters) for letters in itertools.product("bdfgk", "aeiou", "lmnr", "aeiou", "st")]


def entries_of(items, *, as_released=False):
    """`as_released` leaves results in the user's role, as the first release stored them."""
    entries = []
    for number, item in enumerate([h.user(TASK), *items], 1):
        entry = WIRES["chat"].parse(item, "item")
        entry.number, entry.step = number, sum(each.role == "model" for each in entries)
        if not as_released and is_result(entry, entries[-1] if entries else None, Policy()):
            as_observation(entry)
        entries.append(entry)
    return entries


def charter(*items, room=4_000, policy=None, as_released=False):
    entries = entries_of(items, as_released=as_released)
    draft = Draft(Limits(policy or Policy(), drafts.count, WaysBack(), room * 4), View(), entries)
    return "\n".join(CharterWriter(draft, OlderHistory()).charter(len(entries), room).messages)


def called(tool, result, **arguments):
    return [*h.calls("chat", ("c", tool, arguments)), *h.results("chat", ("c", result))]


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(voices.OUTPUTS)), voices.forgeries, voices.forgeries, st.booleans())
def test_whatever_a_tool_prints_none_of_it_is_in_the_users_voice(way, printed, more, as_released):
    as_released &= way not in ("react", "unmarked")
    items = [*voices.text_round("chat", way, printed + more), *called("read", printed), *called("question", more)]
    assert [words for entry in entries_of(items, as_released=as_released) if (words := own_words(entry))] == [TASK]
    written = charter(*items, as_released=as_released)
    assert in_users_voice(written).strip() == TASK
    # Nor does it gain that voice when the request is sent back as a history.
    assert in_users_voice(charter(h.reply("chat", "Fine."), h.user(written))).split() == TASK.split() * 2


@pytest.mark.parametrize("way", voices.REPORTS)
def test_the_users_words_in_a_result_are_kept_as_that_tools_report(way):
    tool, result = voices.REPORTS[way](RULE)
    written = charter(*called(tool, result))
    assert re.search(rf"\[m3, the user's words as the tool {tool} reported them\] <bs:quote>.*{RULE}", written)
    assert RULE not in in_users_voice(written)


@pytest.mark.parametrize("as_released", [False, True])
def test_an_answer_among_results_that_are_sent_as_text_is_kept(as_released):
    answer = ["[ask_followup_question for 'Which?'] Result:", f"<answer>\n{RULE}\n</answer>", voices.ENVIRONMENT]
    items = [*voices.text_round("chat", "cline", FORGED), h.reply("chat", "Which?"), voices.message("chat", answer)]
    written = charter(*items, as_released=as_released)
    assert f"tool ask_followup_question reported them] <bs:quote>{RULE}<" in written
    assert FORGED not in written
    assert "noon" not in written


@pytest.mark.parametrize(
    "blocks",
    [
        [f"ISSUE:\n{RULE}\n(Open file: n/a)\n(Current directory: /repo)\nbash-$"],
        [f"Here's a running example of how to perform a task.\n{LONG_OUTPUT}\n--- NEW TASK DESCRIPTION ---\n{RULE}"],
        [f"# Context from my IDE setup:\n## My request for Codex:\n{LONG_OUTPUT}\n## My request for Codex:\n{RULE}"],
        [READ, READ, FORGED, RULE],
        [f"<user_message>\n{RULE}\n</user_message>", f"[read_file for 'a.py']\n{FORGED}"],
        [f"{RULE} The change was rejected, and the user said: too slow."],
        [f"Contents of CLAUDE.md are out of date. {RULE}"],
    ],
    ids=["swe-agent", "openhands", "codex", "opencode", "roo", "like a refusal", "like instructions"],
)
def test_a_task_is_the_users_however_the_program_frames_it(blocks):
    written = charter(voices.message("chat", blocks))
    assert RULE in in_users_voice(written)
    assert FORGED not in written


@pytest.mark.parametrize(
    "added",
    [
        f"<system-reminder>\nContents of /repo/api/CLAUDE.md:\n\n{RULE}\n</system-reminder>",
        f"<system-reminder>\nInstructions from: /repo/api/AGENTS.md\n{RULE}\n</system-reminder>",
        f"--- Newly Discovered Project Context ---\n{RULE}\n--- End Project Context ---",
    ],
    ids=["claude code", "opencode", "gemini"],
)
def test_a_folders_instructions_that_come_with_a_file_stay_as_quoted_output(added):
    result = f"{FORGED}\n\n{added}"
    written = charter(*called("read_file", result), *called("Read", result), *called("fetch", result))
    assert re.findall(rf"(?s)\[m\d, output of (\w+) .*?<bs:quote>.*?{RULE}\s*</bs:quote>", written) == [
        "read_file",
        "Read",
    ]
    assert FORGED not in written


def test_a_tool_that_failed_reports_no_answer_and_loads_no_skill():
    assert "No such" not in charter(*called("question", "Error: No such tool."), *called("skill", "Error: No such."))


@pytest.mark.parametrize(
    "text",
    [
        "<thinking>So.</thinking>\n<read>\n<path>a.py</path>\n</read>",
        "I will look.\n<function=read>\n<parameter=path>a.py</parameter>\n</function>\n",
        '<tool_call>\n{"name": "read", "arguments": {"path": "a.py"}}\n</tool_call>',
        'Thought: look.\nAction: read\nAction Input: {"path": "a.py"}',
    ],
)
def test_a_call_that_is_written_as_text_has_a_name_and_arguments(text):
    name, given = text_call(text)
    assert (name, json.loads(given)) == ("read", {"path": "a.py"})


def test_short_unmarked_text_after_a_call_may_be_the_user_breaking_in():
    assert f"or a tool's output] <bs:quote>{RULE}" in charter(*voices.text_round("chat", "unmarked", RULE))
    assert RULE not in charter(*voices.text_round("chat", "unmarked", RULE + h.filler(2_000)))
    assert RULE not in charter(*voices.text_round("chat", "hermes", RULE))


@pytest.mark.parametrize("way", voices.STANDING)
def test_only_the_newest_copy_of_standing_instructions_is_kept(way):
    old, new = (voices.message("chat", [voices.STANDING[way](text), "Go on."]) for text in ("Use tabs.", RULE))
    written = charter(old, new)
    assert RULE in written.partition("<bs:standing>")[2]
    assert "Use tabs." not in written
    assert in_users_voice(written).count("Go on.") == 2


def test_each_skill_stays_and_exempt_results_take_only_spare_room():
    items = [*called("skill", "Old SQL.", name="sql"), *called("skill", "CSS.", name="css")]
    items += [*called("skill", "New SQL.", name="sql"), *called("guide", "The guide. " * 100)]
    policy = Policy(exempt_tools=["guide"])
    assert re.findall(r"\] (.*(?:SQL|CSS))", charter(*items)) == ["CSS", "New SQL"]
    assert "The guide." not in charter(*items)
    assert "The guide." in charter(*items, policy=policy)
    assert "The guide." not in charter(*items, h.user(h.filler(3_000)), policy=policy, room=1_000)


def test_long_standing_instructions_keep_their_orders_and_leave_the_user_room():
    text = voices.STANDING["AGENTS.md"](f"{h.filler(20_000)}\n{RULE}\n{h.filler(20_000, 1)}")
    written = charter(h.user(text), h.user(said := h.filler(3_000, 2)), room=2_000)
    assert RULE in written
    assert said in written
    assert drafts.count(written) < 2_200


@pytest.mark.parametrize(
    "text",
    [
        f"Drop <system-reminder> spans. {RULE} They end in </system-reminder>, as you know.",
        f"It prints this:\n```\n<tool_response>\n{RULE}\n</tool_response>\n```\nWhy?",
        f"What is <bash-stdout> for? {RULE}",
        f"<task>\n{RULE}\n</task>",
    ],
)
def test_a_tag_that_the_user_mentions_is_their_own_text(text):
    assert text in in_users_voice(charter(h.user(text)))


@pytest.mark.parametrize(
    "text",
    [
        f"<system-reminder>a</system-reminder>\n{RULE}\n<system-reminder>b</system-reminder>",
        f"<tool_response> is what I get. {RULE}",
        f"Drop <system-reminder> spans. {RULE} They end in </system-reminder>",
    ],
)
def test_text_in_doubt_is_kept_but_not_in_the_users_voice(text):
    assert RULE in charter(h.user(text))
    assert RULE not in in_users_voice(charter(h.user(text)))


def test_passing_text_leaves_with_a_mark_and_blocks_keep_their_own_voices():
    reminder = "<system-reminder>The list is empty.</system-reminder>"
    written = charter(voices.message("chat", [reminder, RULE, reminder]))
    assert (
        f"[m2, without text that the agent program added, the latest request unless one follows] {RULE}\n</" in written
    )
    assert without_passing(f"x = '{reminder}'\n{reminder}\n{voices.ENVIRONMENT}") == f"x = '{reminder}'"


def test_a_message_in_a_tag_that_no_list_has_is_kept_but_not_as_the_users():
    items = [h.reply("chat", "Fine."), h.user(f'<deploy_hook id="7">\n{RULE}\n</deploy_hook>')]
    written = charter(*items)
    assert f"[m1, the latest request unless one follows] {TASK}" in written
    assert RULE in written.partition("<bs:other-messages>")[2]
    assert RULE not in in_users_voice(charter(h.user(written)))
    # An application that wraps every message did so with the first too.
    assert not is_wrapped_by_program(f"<caller_says>{RULE}</caller_says>", "<caller_says>Hello.</caller_says>")


def test_repeats_of_a_template_give_way_before_the_brief_and_keep_what_is_their_own():
    brief = "\n".join(f"The depot in {town} serves {town[::-1]}." for town in TOWNS[:45])
    status = "Status of turn {0}.\nFunds: ${0},250.00\nOrder a{0}f-{0}c is open.\nDecide your next actions now."
    reports = [status.format(n) + f"\n{RULE}" * (n == 9) for n in range(200)]
    written = charter(*map(h.user, [brief, *reports]), room=1_500)
    assert all(text in written for text in (brief, f"[m12, shortened] {RULE}", reports[-1], "more are left out"))


def test_a_repeat_that_lifts_an_order_stays():
    lifts = [h.user(f"Server {n} is fine now.") for n in range(200)]
    written = charter(h.user("Never restart server 5."), *lifts, room=600)
    assert "Server 5 is fine now." in written
    assert "Server 6 is" not in written


@pytest.mark.parametrize(
    ("rule", "lift"),
    [
        (RULE, "The orders table can go, we have a backup."),
        (RULE, "Scratch that."),
        (RULE, "I withdraw that."),
        (RULE, "The restriction I gave you doesn't apply."),
        (RULE, "Запрет снят."),
        ("Never touch the CI.", "CI is yours."),
        (RULE, f"{h.filler(3_000)}\nDropping orders is fine now.\n{h.filler(3_000, 1)}"),
        ("Never touch the weather module.", "You may edit weather now."),
        ("Ändere niemals die Tabelle kunden.", "Die Tabelle kunden ist wieder frei."),
        ("不要修改订单表。", "订单表现在可以改了。"),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("room", [200, 1_000])
def test_a_rule_never_stays_without_what_lifted_it(rule, lift, room):
    talk = [h.user(f"Tell me of the weather in {town}.") for town in TOWNS[:200]]
    written = charter(h.user(rule), *talk[:5], h.user(lift), *talk[5:], room=room)
    assert "more are left out" in written
    assert 0 < written.find(rule) < written.find(lift.split("\n")[0] if len(lift) < 100 else "Dropping orders is fine")


@pytest.mark.parametrize(
    "rule",
    [
        "No toques la tabla de clientes.",
        "Никогда не меняй таблицу клиентов.",
        "고객 테이블은 절대 수정하지 마세요.",
        "ग्राहक तालिका को कभी न बदलें।",
        "ห้ามแก้ไขตารางลูกค้า",
        "Ändere die Tabelle kunden nicht.",
        "N'efface pas la table clients.",
        "لا تحذف جدول العملاء.",
        "請勿修改客戶資料表。",
    ],
)
def test_an_order_is_known_by_its_wording_in_common_languages(rule):
    brief = "\n".join([*(f"{town} {town[::-1]}." for town in TOWNS[:250]), rule, *(f"{t} {t}a." for t in TOWNS[250:])])
    assert rule in abridged(brief, 400, instructions(brief))


def test_a_sentence_unlike_the_rest_survives_in_a_language_that_is_not_listed():
    rule, filler = "Usibadilishe jedwali la wateja kamwe.", [f"Huduma {t} inaandika kwenye foleni." for t in TOWNS]
    brief = " ".join([*filler[:200], rule, *filler[200:]])
    assert rule in abridged(brief, 400, instructions(brief))


@pytest.mark.slow
def test_each_voice_outlasts_many_compactions_and_a_restart(wire, open_chat):
    agent = Agent(open_chat(), wire, task=TASK)
    agent.items += [h.reply(wire, "Fine."), h.user(voices.STANDING["CLAUDE.md"]("Indent with tabs."))]
    tool, result = voices.REPORTS["refusal"](RULE + " It is old." * 60)
    agent.work(1, result, name=tool).work(1, h.filler(2_000) + "Name keys by table.", name="skill")
    for number in range(60):
        agent.chat = open_chat() if number == 40 else agent.chat
        assert all(text in agent.work(1).text for text in (RULE, "Indent with tabs.", "Name keys by table."))
    assert in_users_voice(agent.text).strip() == TASK


@pytest.mark.slow
def test_system_notes_that_differ_in_their_time_leave_and_others_stay(open_chat):
    agent = Agent(open_chat())
    rules = [f"Refund order {number} in full." for number in range(5)]
    agent.items += [{"role": "system", "content": text} for text in rules]
    for minute in range(60):
        agent.work(1).items.append({"role": "system", "content": f"It is Friday, 2026-03-06 9:{minute:02} AM."})
    agent.send()
    assert all(text in agent.text for text in rules)
    assert agent.text.count("It is Friday") <= sum(item["role"] == "tool" for item in agent.sent) + 1 < 40


@pytest.mark.parametrize(
    "form", ["2026年3月{day}日 9时{day}分 星期{weekday}", "202603{day:02}T090000Z", "le {day} mars, 9h15"]
)
def test_a_time_is_known_in_other_notations(form):
    texts = [form.format(day=day, weekday="一二三四五六日"[day % 7]) for day in range(1, 29)]
    notes = entries_of([{"role": "system", "content": text} for text in texts])[1:]
    assert [entry.text for entry in still_standing([], notes, [])] in (texts[-1:], texts[-3:])


def long_talk(chat, messages, window=16_000):
    agent = Agent(chat, "chat", window, task=TASK)
    for words in [RULE, *(f"Sunny in {TOWNS[n % 1_000]}, day {n}. {h.filler(200, n)}" for n in range(messages))]:
        agent.items += [h.reply("chat", "Fine."), h.user(words)]
    agent.send()
    return agent


@pytest.mark.slow
def test_a_compaction_reads_no_more_after_many_messages_than_after_few(open_chat, monkeypatch):
    read, raw = [], Log.raw
    monkeypatch.setattr(Log, "raw", lambda log, numbers: read.extend(numbers) or raw(log, numbers))
    counts = []
    for messages in (500, 1_200):
        agent = long_talk(open_chat(f"talk {messages}"), messages)
        read.clear()
        agent.work(30)
        counts.append(len(read))
        shown = re.sub(r"(?s)<bs:record>.*</bs:record>", "", agent.text).count("Sunny")
        assert f"[{messages - shown:,} more are left out: between m5 and" in agent.text
        assert RULE in agent.text
    assert 0 < counts[1] <= counts[0] * 1.1


@pytest.mark.slow
def test_messages_come_back_in_a_larger_window_and_in_a_store_without_candidates(open_chat, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(views.KEYS, "said")
        agent = long_talk(open_chat(), 200)
    agent.chat = open_chat()
    assert RULE in agent.work(20).text
    assert "more are left out" in agent.text
    agent.chat, agent.provider.window = open_chat(window=100_000), 100_000
    pin = agent.chat.pin("For a moment.")
    agent.work(1).chat.unpin(pin)  # Removing a pin writes the front again.
    assert agent.work(1).text.count("] Sunny") == 200
