"""Large results and costly queries."""

import json
import subprocess
import sys

from backscroll import Conversation, Store
from backscroll.recall import query_process
from backscroll.search import finders, indexing, scope
from backscroll.store import open_store
from kit import histories as h


def test_a_result_with_too_many_words_is_still_found_and_stops_no_index(any_store):
    ids = "\n".join(str(10**6 + n) for n in range(110_000))
    with Conversation("c", store=any_store, owner="u") as chat:
        chat.add(h.user("Export."), *h.round_("chat", 1, ids), h.user("Ship it."))
    database = open_store(any_store)
    assert database.get("c").indexed == 4
    database.close()
    with Store(any_store) as store:
        assert "1109998" in [hit.text for hit in store.search("ship 1109998", owner="u")]


def test_a_transaction_of_the_index_is_bounded(open_chat, monkeypatch):
    sizes, add = [], indexing.index.add_documents
    monkeypatch.setattr(indexing, "_TRANSACTION_TERMS", 100)
    monkeypatch.setattr(indexing.index, "add_documents", lambda *given: sizes.append(len(given[2])) or add(*given))
    open_chat(owner="u").add(*(h.reply("chat", " ".join(map(str, range(60)))) for _ in range(5)))
    assert sizes == [2, 2, 1]


def test_a_regex_finds_the_same_in_windows_and_stops_when_late(monkeypatch):
    text = "".join(f"item{n} costs {n * 7}\n" for n in range(300))
    whole = list(finders.regex(r"^item\d+|\b\d+$")(text))
    monkeypatch.setattr(finders, "_STEPS", 1_000)
    assert list(finders.regex(r"^item\d+|\b\d+$")(text)) == whole
    assert len(whole) == 600
    is_late = iter([False, True]).__next__
    assert list(finders.regex("item299", is_late)(text)) == []


def test_a_search_past_its_deadline_says_so(open_chat, monkeypatch):
    (chat := open_chat()).add(h.user("needle"))
    monkeypatch.setattr(scope, "SECONDS", -1)
    for mode in ("literal", "regex", "ranked"):
        assert "it stopped after" in chat.run_tool("history_search", {"query": "needle", "mode": mode})


def test_a_querys_process_ends_by_itself():
    endless = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) SELECT count(*) FROM c"
    job = json.dumps({"tables": {}, "sql": endless, "chars": 10, "memory": 2**24})
    command = [sys.executable, "-I", "-S", query_process.__file__, "0.2"]
    done = subprocess.run(command, input=job, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr[:7]) == (1, "Timeout")
