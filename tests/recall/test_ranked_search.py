"""Ranked search through the index, on both stores."""

import threading
from datetime import UTC, datetime, timedelta

import pytest

from backscroll import Conversation, Store
from backscroll.search import ranking
from backscroll.search.dates import period_in
from kit import histories as h

MAY, JUNE = datetime(2025, 5, 8, 12, tzinfo=UTC), datetime(2025, 6, 20, tzinfo=UTC)


def add(store, id, *texts, at=None, **options):
    with Conversation(id, store=store, owner="u", **options) as chat:
        chat.add(*map(h.user, texts), at=at)


def found(store, query, embedder=None, **how):
    with Store(store, embedder=embedder) as opened:
        return [hit.text for hit in opened.search(query, owner="u", **how)]


def test_stems_identifiers_punctuation_and_chinese_are_found(any_store):
    texts = ["We were painting fences.", "def parse_http_header(x):", "use a->b, not a.b", "数据库连接失败了", "fine"]
    add(any_store, "c", *texts, '{"error": "\\u6743\\u9650\\u4e0d\\u8db3"}', "parse the http body, then its header")
    for query, at in (("who painted the fence?", 0), ("parseHttpHeader", 1), ("->", 2), ("连接失败", 3), ("库", 3)):
        assert found(any_store, query)[0] == texts[at]
    assert "error" in found(any_store, "权限")[0]
    assert found(any_store, 'NEAR("x* OR ^) & | ! :*') == [texts[1]]


def test_an_answer_gains_from_the_question_before_it(store):
    add(store, "a", "Which database did you choose?", "We went with Postgres in the end.")
    add(store, "b", "Lunch?", "We went with noodles in the end.", *(f"filler {n}" for n in range(10)))
    assert "Postgres" in next(text for text in found(store, "database went") if "went" in text)


def test_dates_filter_and_rank(any_store):
    add(any_store, "may", "The trip was to Oslo.", at=MAY)
    add(any_store, "june", "The trip was to Rome.", at=JUNE)
    add(any_store, "week", "I adopted a cat.", at=datetime.now(UTC) - timedelta(days=7))
    assert found(any_store, "trip on 8 May 2025")[0].endswith("Oslo.")
    assert found(any_store, "What did I tell you last week?") == ["I adopted a cat."]
    for mode in ("ranked", "literal"):
        assert found(any_store, "trip", mode=mode, until="2025-05-08") == ["The trip was to Oslo."]
        assert found(any_store, "trip", mode=mode, since=JUNE) == ["The trip was to Rome."]


def test_a_common_word_still_counts_beside_a_rare_one_in_an_old_entry(any_store, monkeypatch):
    monkeypatch.setattr(ranking, "_MOST_POSTINGS", 5)
    add(any_store, "c", "refund policy", *["x"] * 3, "refund denied", *["y"] * 3, *(f"policy {n}" for n in range(20)))
    assert found(any_store, "policy for a refund")[0] == "refund policy"


@pytest.mark.parametrize("mode", ["literal", "ranked"])
def test_pages_add_up_to_the_total_and_a_reference_narrows(open_chat, mode):
    chat = open_chat()
    chat.add(*(h.user(f"needle {n}") for n in range(25)))
    pages = [chat.run_tool("history_search", {"query": "needle", "mode": mode, "page": n}) for n in (1, 2, 3, 4)]
    assert pages[0].startswith("[history search: 10 of 25 found; next: page=2]")
    assert len({line for page in pages for line in page.splitlines()[1:]}) == 25
    assert "earlier pages" in pages[3]
    assert "search: 3 found]" in chat.run_tool("history_search", {"query": "needle", "mode": mode, "ref": "m3-m5"})


def test_what_an_edit_left_behind_is_not_found(store):
    with Conversation("c", store=store, owner="u") as chat:
        for word in ("zebra", "okapi"):
            chat.prepare(h.request("chat", [h.user("Hi"), h.reply("chat", "Yes?"), h.user(f"animal {word}")]))
    assert found(store, "animal") == ["animal okapi"]


def by_topic(texts):
    return [
        [float(any(word in text for word in topic)) for topic in (("dog", "pet"), ("tax",), ("",))] for text in texts
    ]


def test_an_embedder_finds_by_meaning(any_store):
    add(any_store, "c", "Rex is my dog.", "The tax is due.", embedder=by_topic)
    assert found(any_store, "pet") == []
    assert found(any_store, "pet", by_topic)[0] == "Rex is my dog."


@pytest.mark.parametrize("broken", [lambda _: 1 / 0, lambda _: [[1.0]] * 99, lambda _: "no"])
def test_words_still_find_when_the_embedder_fails(store, broken, caplog):
    add(store, "c", "Rex is my dog.")
    assert found(store, "dog", broken) == ["Rex is my dog."]
    assert "embedder.failed" in caplog.text


def test_adding_does_not_wait_for_the_embedder(store):
    called, free = threading.Event(), threading.Event()

    def stuck(texts):
        called.set()
        free.wait(30)
        return by_topic(texts)

    add(store, "c", "Rex is my dog.", embedder=stuck)
    assert called.wait(10)
    free.set()


@pytest.mark.parametrize(("question", "day"), [("on May 20", (2024, 5, 20)), ("on May 8", (2025, 5, 8))])
def test_a_date_without_a_year_is_never_in_the_future(question, day):
    assert period_in(question, MAY.timestamp())[0] == datetime(*day, tzinfo=UTC).timestamp()
