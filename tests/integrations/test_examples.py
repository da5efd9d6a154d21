"""Runs each example as a script, against a scripted model."""

import re
import runpy
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from backscroll.store import open_store
from integrations.scripts import NEEDLE, call, fetch, last_text, play, recalling, say
from kit.provider import text_of

EXAMPLES = Path(__file__).parents[2] / "examples"


def outside_record(text):
    """The record may quote a line of a result that left. The scripted models never read it."""
    return re.sub(r"(?s)<bs:record>.*?</bs:record>", "", text)


@pytest.fixture
def run_example(server, store, monkeypatch, capfd):
    def run(name, moves, *arguments):
        provider = server.providers["chat"]
        play(provider, moves)
        monkeypatch.setenv("BACKSCROLL_STORE", store)
        monkeypatch.setenv("MODEL", "scripted")
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        assert (provider.overflows, provider.invalid) == (0, [])
        assert provider.cache_breaks
        assert Path(store).exists()
        with closing(open_store(store)) as opened:
            assert not opened.conversations()
        return capfd.readouterr().out, [text_of(request) for request in provider.requests]

    return run


@pytest.fixture
def repository(tmp_path):
    (folder := tmp_path / "project").mkdir()
    for page in range(1, 13):
        (folder / f"part{page}.txt").write_text(fetch(page, 8_000))
    (folder / "total.py").write_text("def total(rows):\n    return sum([row for row in rows])\n")
    return folder


def test_the_sdk_loop(run_example, repository):
    def moves():
        body = yield call("chat", "read_file", path="..")
        assert "outside" in last_text(body)
        for page in range(1, 13):
            yield call("chat", "read_file", path=f"part{page}.txt")
        yield from recalling("chat")

    printed, sent = run_example("sdk_loop.py", moves(), repository, "What is the code?")
    assert NEEDLE not in outside_record(sent[-3])
    assert printed == f"{NEEDLE}\n"


def test_the_sql_agent(run_example, tmp_path):
    with closing(sqlite3.connect(tmp_path / "logs.db")) as database, database:
        database.execute("CREATE TABLE logs (page, text)")
        database.executemany("INSERT INTO logs VALUES (?, ?)", ((page, fetch(page, 8_000)) for page in range(1, 13)))

    def moves():
        body = yield say("chat", "Thought: Tidy up.\nAction: sql[DROP TABLE logs]")
        assert "readonly" in last_text(body)
        for page in range(1, 13):
            yield say("chat", f"Thought: Read on.\nAction: sql[SELECT text FROM logs WHERE page = {page}]")
        body = yield say("chat", "Thought: I saw it earlier.\nAction: history_search[vault code]")
        yield say("chat", "Thought: Found.\nFinal Answer: " + re.search(r"ZX-\d+", last_text(body))[0])

    printed, sent = run_example("sql_react.py", moves(), tmp_path / "logs.db", "What is the code?")
    assert NEEDLE not in outside_record(sent[-2])
    assert all("CREATE TABLE logs" in text for text in sent)
    assert printed == f"{NEEDLE}\n"


def test_the_coding_agent(run_example, repository, tmp_path, monkeypatch):
    def read(pages):
        for page in pages:
            yield call("chat", "read_file", file_path=f"/repo/part{page}.txt", limit=500)

    def moves():
        yield call("chat", "task", subagent_type="researcher", description="What is in /repo?")
        yield from read(range(1, 10))
        yield say("chat", "Twelve notes and total.py.")
        yield from read(range(10, 13))
        yield say("chat", "Plan: drop the list in total.py.")
        yield call("chat", "compact_conversation", focus="total.py")
        yield call(
            "chat", "edit_file", file_path="/repo/total.py", old_string="[row for row in rows]", new_string="rows"
        )
        yield say("chat", "Done.")

    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    printed, sent = run_example("coding_agent.py", moves(), repository, "Simplify it.")
    assert "+    return sum(rows)" in printed
    assert all("Never change a public function's name" in text for text in sent)
    assert NEEDLE in outside_record(sent[3])
    assert NEEDLE not in outside_record(sent[10])  # The window made the sub-agent compact,
    assert len(sent[-2]) < len(sent[-3]) * 0.8  # and the tool the main agent.
    assert "[row for row" in (repository / "total.py").read_text()
    assert list(scratch.iterdir()) == []


def test_the_web_service(server, store, monkeypatch):
    from fastapi.testclient import TestClient

    monkeypatch.setenv("BACKSCROLL_STORE", store)
    monkeypatch.setenv("MODEL", "scripted")
    example, provider = runpy.run_path(str(EXAMPLES / "web_service.py")), server.providers["chat"]
    with TestClient(example["app"]) as web, example["store"]:

        def sent_for(user, chat, text):
            assert web.post(f"/users/{user}/chats/{chat}", json={"text": text}).text == "ok"
            return [message["content"] for message in provider.requests[-1]["messages"][1:]]

        sent_for("u1", "a", "I am allergic to walnuts.")
        assert sent_for("u1", "a", "Thanks.") == ["I am allergic to walnuts.", "ok", "Thanks."]
        assert "walnuts" in sent_for("u1", "b", "What am I allergic to?")[-1]
        assert sent_for("u2", "a", "What am I allergic to?") == ["What am I allergic to?"]
        assert [hit["conversation"] for hit in web.get("/users/u1/search?q=walnut").json()] == ["u1/a"]
        web.delete("/users/u1")
        assert web.get("/users/u1/search?q=walnut").json() == []
