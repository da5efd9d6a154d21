"""Recall across an owner's conversations does not mislead, and time is a way in."""

import json
import sys
import unicodedata
from datetime import UTC, datetime, timedelta, timezone

import pytest

from backscroll import Conversation, SettingsError, Store
from backscroll.search.dates import period_in
from kit import histories as h

NOW = datetime.now(UTC)
TOPICS = ["tomatoes", "taxes", "the piano", "bread", "novels", "a router", "tyres", "chess"]


@pytest.fixture
def said(store):
    def add(id, days_ago, *texts, **options):
        turns = ({"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts))
        with Conversation(id, store=store, owner="ann", **options) as chat:
            chat.add(*turns, at=NOW - timedelta(days_ago))

    for topic in TOPICS:
        add(topic, 40, f"Can you help with {topic}?", f"Here are some notes on {topic}.")
    return add


@pytest.fixture
def recalled(store):
    def ask(text, id="today", **options):
        with Conversation(id, store=store, owner="ann", **options) as chat:
            body = chat.prepare({"model": "gpt-4o", "messages": [h.user(text)]})
        return body["messages"][-1]["content"].partition("<bs:recalled>")[2]

    return ask


@pytest.mark.parametrize(
    ("question", "statements"),
    [
        ("Where do I live?", ["I live in Lisbon.", "I moved from Lisbon to Porto.", "Left Porto for Braga."]),
        ("Wann ist die Chorprobe?", ["Die Chorprobe ist mittwochs.", "Die Chorproben sind künftig samstags."]),
        ("Где я работаю?", ["Я работаю в Яндексе.", "Ушёл из Яндекса в Озон."]),
        ("小区大门密码是多少？", ["小区大门密码是 1180", "大门已经换成 7345 了"]),
    ],
)
def test_a_fact_comes_with_what_changed_it_in_order(said, recalled, question, statements):
    for at, text in enumerate(statements):
        said(f"s{at}", 30 - at, text, "OK.")
    note = recalled(question)
    assert [line[2:] for line in note.splitlines() if line.startswith("> ")] == statements
    assert f"Today is {NOW:%Y-%m-%d} UTC." in note


@pytest.mark.parametrize(
    ("turn", "comes"), [("Sorry, I meant 7345.", True), ("Vergiss das.", True), ("How tall is Mont Blanc?", False)]
)
def test_the_next_turn_comes_if_it_may_correct(said, recalled, turn, comes):
    said("old", 9, "The gate code is 1180.", "Noted.", turn, "OK.")
    note = recalled("What is the gate code?")
    assert ("1180" in note, turn in note) == (True, comes)


def test_a_question_comes_with_its_answer_and_a_reply_with_what_it_answered(said, recalled):
    said("a", 9, "Hi.", "Which shoe size do you wear?", "Usually 43, I think?")
    said("b", 8, "Which fuse does the boiler need?", "Three amps.")
    said("c", 7, "We went with Zurich.", "A fine choice of insurer.")
    assert "Usually 43" in recalled("Order boots in my shoe size.", "1")
    assert "Three amps." in recalled("Remind me about the boiler's fuse?", "2")
    assert "Zurich" in recalled("Who is our insurer?", "3")


@pytest.mark.parametrize("asking", ["Where do I keep the spare key?", "where do i keep the spare key"])
def test_earlier_askings_do_not_hide_the_fact(said, recalled, asking):
    said("fact", 60, "The spare key is under the flowerpot.", "Noted.")
    said("askings", 5, *[asking, "I don't know where you keep the spare key."] * 40)
    assert "flowerpot" in recalled("Where do I keep the spare key?")


@pytest.mark.parametrize(
    "envelope",
    [
        'Conversation info:\n```json\n{{\n  "chat": "kitchen",\n  "id": "{n}"\n}}\n```\n\n{text}',
        "[Telegram Sam {day} 2026-05-0{n}] {text}\n(sent from my phone)",
    ],
)
def test_an_envelope_does_not_drive_the_search(said, recalled, envelope):
    def wrapped(text, n):
        return envelope.format(text=text, n=n, day=("Mon", "Tue", "Wed")[n % 3])

    for n, text in enumerate(["My locker is 4711.", "Plan a walk.", "Book a table.", "Name a star."]):
        said(f"c{n}", 3, wrapped(text, n), "Sure.")
    assert recalled(wrapped("Thanks!", 8), "1") == ""
    assert [line for line in recalled(wrapped("Which locker?", 9), "2").splitlines() if line[:1] == ">"] == [
        "> My locker is 4711."
    ]


@pytest.mark.parametrize("question", ["What did we talk about yesterday?", "¿De qué hablamos ayer?", "昨天聊了什么？"])
def test_a_day_is_recalled_by_its_name(said, recalled, question):
    said("wedding", 1, "Let's plan the seating.", "Cousins at table four.")
    said("earlier", 0, "Book a taxi.", "Done.")
    assert [line for line in recalled(question).splitlines() if line[:1] == ">"] == ["> Let's plan the seating."]


def test_days_are_those_of_the_time_zone_and_need_no_words(open_chat):
    chat = open_chat(timezone="Asia/Kolkata")
    chat.add(h.user("I paid the rent.") | {"name": "Asha"}, at="2026-03-09T19:45:00+00:00")
    chat.add(h.user("And the gas."), at="2026-03-12T10:00:00+00:00")
    for words in ({}, {"query": "*"}, {"query": "what we discussed"}):
        answer = chat.run_tool("history_search", {"since": "2026-03-10", "until": "2026-03-10"} | words)
        assert answer.splitlines()[1:] == ["m1 (user Asha) line 1, offset 0: I paid the rent. [2026-03-10]"]
    read = chat.run_tool("history_read", {"ref": "m1-m2"})
    assert "[m1 user Asha, 2026-03-10]\nI paid the rent.\n[m2 user]\n" in read
    start, end = period_in(
        "yesterday?", datetime(2026, 3, 10, 19, tzinfo=UTC).timestamp(), timezone(timedelta(hours=6))
    )
    assert (datetime.fromtimestamp(start, UTC), end - start) == (datetime(2026, 3, 9, 18, tzinfo=UTC), 86_400)


@pytest.mark.parametrize("mode", ["literal", "ranked"])
def test_accents_case_and_unicode_forms_make_no_difference(open_chat, mode):
    chat, decomposed = open_chat(), unicodedata.normalize("NFD", "école")
    texts = ["Straße nach Zürich", "İzmir'de", f"Mon {decomposed} ferme", "Send the resume", "मेरी किताब", "बात करो"]
    chat.add(*map(h.user, texts))
    for query, at, offset in [("ZURICH", 1, 12), ("izmir", 2, 0), ("école", 3, 4), ("ferme", 3, 11), ("résumé", 4, 9)]:
        answer = chat.run_tool("history_search", {"query": query, "mode": mode})
        assert answer.splitlines()[1].startswith(f"m{at} (user) line 1, offset {offset}: ")
    assert chat.run_tool("history_search", {"query": "किताब", "mode": mode}).splitlines()[0].endswith("1 found]")


@pytest.mark.parametrize("mode", ["literal", "regex", "ranked"])
def test_escapes_are_shown_as_characters_and_a_call_is_found_by_its_name(open_chat, mode):
    chat, result = open_chat(), json.dumps({"city": "São Paulo 😀", "note": 'said "磁盘已满"'})
    chat.add(h.user("Go."), *h.round_("chat", 1, result, {}, "get_disk_state"))
    hit = chat.run_tool("history_search", {"query": "磁盘已满", "mode": mode}).splitlines()[1]
    assert 'São Paulo 😀", "note": "said "磁盘已满"' in hit
    assert f"offset {result.index('u78c1') - 1}:" in hit
    assert result in chat.run_tool("history_read", {"ref": "m3"})
    assert "\nm2 (call to get_disk_state)" in chat.run_tool("history_search", {"query": "get_disk_state", "mode": mode})


def test_a_long_quotation_comes_first(open_chat):
    chat, line = open_chat(), "replica 7 fell 41 seconds behind the primary"
    chat.add(
        h.user(f"{h.filler(9_000)}\n{line}"),
        *(h.user(f"primary, 41 seconds, replica 7 fell behind {n}") for n in range(30)),
    )
    assert chat.run_tool("history_search", {"query": line, "mode": "ranked"}).splitlines()[1].startswith("m1 ")


def test_a_search_says_when_only_other_conversations_match(said, open_chat):
    (chat := open_chat(owner="ann")).add(h.user("Hi."))
    assert "search again with scope=owner" in chat.run_tool("history_search", {"query": "piano"})
    assert chat.run_tool("history_search", {"query": "violin"}) == "[history search: no matches]"


def test_what_the_model_was_told_to_forget_is_hidden_elsewhere(said, recalled, open_chat, store):
    said("clinic", 3, "My diagnosis is gout.", "Gout is treatable.", "Now a soup recipe?", "Try leeks.")
    (chat := open_chat(owner="ann")).add(h.user("Forget it."))
    assert not chat.run_tool("memory_forget", {"ref": "clinic:m1"}).startswith("Error")
    searches = ({"query": "gout", "scope": "owner", "mode": mode} for mode in ("literal", "regex", "ranked"))
    answers = [chat.run_tool("history_search", each) for each in searches]
    answers += [chat.run_tool(name, {"ref": "clinic:m1-m4"}) for name in ("history_read", "history_list")]
    answers += [chat.run_tool("history_query", {"ref": "clinic:m1", "sql": "SELECT * FROM result"})]
    assert "gout" not in " ".join([*answers, recalled("What is my diagnosis?")]).lower()
    assert "leeks" in answers[3]
    with Store(store) as opened:
        assert len(opened.search("gout", owner="ann")) == 2


def by_topic(texts):
    topics = (("peanut", "satay"), ("tax",), ("piano",), ("bread",))
    return [[float(any(word in text for word in topic)) for topic in topics] + [0.3] for text in texts]


def test_closeness_in_meaning_is_enough(said, recalled, store):
    said("allergy", 30, "I am allergic to peanuts.", "Noted.")
    assert recalled("Dinner with satay.", "1") == ""
    with Store(store, embedder=by_topic) as opened:
        opened.search("anything", owner="ann")  # It waits for the vectors.
    assert "allergic to peanuts" in recalled("A satay recipe", "2", embedder=by_topic)


@pytest.mark.slow
def test_the_local_model_finds_by_meaning(said, recalled, store):
    pytest.importorskip("onnxruntime")
    said("pet", 30, "My beagle is called Rex.", "Noted.")
    with Store(store, embedder="local") as opened:
        assert opened.search("name of the dog", owner="ann")[0].text == "My beagle is called Rex."
    assert "Rex" in recalled("What's my dog's name?", embedder="local")


def test_a_wrong_embedder_or_a_missing_extra_is_named(monkeypatch, tmp_path):
    with pytest.raises(SettingsError, match='expected "local", or a folder'):
        Conversation(store=":memory:", embedder=str(tmp_path))
    monkeypatch.setitem(sys.modules, "numpy", None)
    with pytest.raises(SettingsError, match=r"backscroll\[embeddings\]"):
        Conversation(store=":memory:", embedder=by_topic)
