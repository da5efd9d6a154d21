"""What the engine may expect of a store. Every test runs on SQLite and on PostgreSQL."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from backscroll import Conversation, StoreError
from backscroll.store import open_store, schema
from backscroll.store.base import ConflictError, DeletedError
from kit import histories as h
from kit import rules
from kit.stores import opened, record


@pytest.fixture
def db(any_store):
    with opened(any_store) as store:
        yield store


@pytest.mark.parametrize("name", ["plain", "%s ? '; DROP TABLE backscroll_records; --", "😀" * 512], ids=len)
def test_names_records_and_blobs_come_back_exactly(db, name):
    odd, large = bytes(range(256)), random.Random(0).randbytes(3_000_000)
    records = [record(1, odd, b"a"), record(2, b"")._replace(anchor=2**40, time=1798173603.0354621)]
    secret = db.append(name, None, records, {b"a": odd, b"\0": large, b"empty": b""})
    assert db.records(secret) == records
    assert db.records(secret, 1) == db.records(secret, 1, 2) == records[1:]
    assert db.blobs(secret, [b"a", b"\0", b"empty"]) == {b"a": odd, b"\0": large, b"empty": b""}
    assert [db.find(name)] == [db.find_secret(secret)] == db.conversations()
    assert db.find(name)[:3] == (name, secret, 2)


@pytest.mark.parametrize("text", ["", "A", "a ", "%", "a\0", "\ud800"], ids=ascii)
def test_only_the_exact_name_or_secret_finds_a_conversation(db, text):
    db.append("a", None, [record(1)], {})
    assert db.find(text) is db.find_secret(text) is None


def test_blobs_belong_to_one_conversation_and_are_stored_once(db):
    blobs = {number.to_bytes(2): b"text" for number in range(1_200)}
    first, second = db.append("a", None, [record(1)], blobs), db.append("b", None, [record(1)], {})
    before = db.sizes()
    db.append("a", first, [record(2)], blobs)
    assert db.blobs(first, blobs) == blobs
    assert 0 < db.sizes()["a"] - before["a"] <= before["b"] == db.sizes()["b"] < before["a"] < db.disk_bytes()
    with pytest.raises(StoreError, match="lacks 1200 blobs"):
        db.blobs(second, blobs)


def test_an_append_that_does_not_continue_the_log_writes_nothing(db):
    secret = db.append("a", None, [record(1)], {})
    for owner, seq in ((None, 1), (secret, 1), (secret, 3), ("other", 2)):
        with pytest.raises(ConflictError):
            db.append("a", owner, [record(seq)], {b"x": b"x"})
    with pytest.raises(StoreError):
        db.append("a", secret, [record(2), record(2)], {b"x": b"x"})
    with pytest.raises(StoreError, match="lacks"):
        db.blobs(secret, [b"x"])
    assert (db.find("a").seq, db.records(secret)) == (1, [record(1)])


def test_racing_writers_open_a_new_store_and_each_record_lands_once(any_store):
    start = threading.Barrier(6)

    def write(writer):
        start.wait()
        with opened(any_store) as store:
            for number in range(15):
                while True:
                    found = store.find("a")
                    mine = record(found.seq + 1 if found else 1, f"{writer}.{number}".encode())
                    try:
                        store.append("a", found and found.secret, [mine], {})
                        break
                    except ConflictError:
                        pass

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))
    with opened(any_store) as store:
        records = store.records(store.find("a").secret)
    assert [each.seq for each in records] == list(range(1, 91))
    assert len({each.body for each in records}) == 90


def test_a_fork_takes_nothing_from_beyond_its_end(db):
    records = [record(1, digest=b"one"), record(2, digest=b"two")]
    secret = db.append("a", None, records, {b"image1": b"1", b"one": b"1", b"image2": b"2", b"two": b"2"})
    db.fork(secret, "b", 1)
    with pytest.raises(ConflictError):
        db.fork(secret, "b", 1)
    db.delete("a")
    with pytest.raises(ConflictError):
        db.fork(secret, "c", 1)
    (fork,) = db.conversations()
    assert db.records(fork.secret) == records[:1]
    assert db.blobs(fork.secret, [b"image1", b"one"])
    with pytest.raises(StoreError, match="lacks 2 blobs"):
        db.blobs(fork.secret, [b"image2", b"two"])


def test_a_deleted_conversation_is_not_its_namesake(db):
    old = db.append("a", None, [record(1), record(2)], {b"x": b"x"})
    assert not db.delete("a", old, seq=1)
    assert db.delete("a", old, seq=2)
    assert not db.delete("a")
    new = db.append("a", None, [record(1), record(2)], {})
    assert not db.delete("a", old)
    for stale in (
        lambda: db.blobs(old, [b"x"]),
        lambda: db.records(old, 0, 1),
    ):
        with pytest.raises(DeletedError):
            stale()
    with pytest.raises(ConflictError):
        db.append("a", old, [record(3)], {})
    assert db.find("a").secret == new
    assert db.check() == []


def test_a_transaction_that_raises_is_rolled_back(db):
    def work(sql):
        sql.execute("DELETE FROM backscroll_conversations WHERE name LIKE 'a%'")
        raise KeyboardInterrupt

    db.append("a", None, [record(1)], {})
    for _ in range(12):  # More than the pool holds, so a connection that is not given back would show.
        with pytest.raises(KeyboardInterrupt):
            db.transact(work)
    assert db.find("a")


def test_opening_closing_and_versions(any_store, monkeypatch):
    with pytest.raises(StoreError, match="there is no store"):
        open_store(any_store, create=False)
    with opened(any_store) as other:
        with opened(any_store) as store:
            store.append("a", None, [record(1)], {})
        store.close()
        with pytest.raises(StoreError, match="is closed"):
            store.find("a")
        assert other.find("a")
    with monkeypatch.context() as patch:
        patch.setattr("backscroll.store.base.MIGRATIONS", (*schema.MIGRATIONS, ("CREATE TABLE later (a {bytes})",)))
        with opened(any_store) as store, store.reading() as sql:
            assert sql.execute("SELECT COUNT(*) FROM later").fetchone() == (0,)
            assert store.find("a")
    with pytest.raises(StoreError, match="upgrade"):
        open_store(any_store)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_uses_the_same_handle(db):
    secret = db.append("a", None, [record(1)], {})
    if not (child := os.fork()):
        try:
            db.append("a", secret, [record(2)], {})
            db.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    db.append("a", secret, [record(3)], {})
    assert len(db.records(secret)) == 3


@pytest.mark.slow
@h.in_several_formats
def test_a_new_handle_at_every_step_sends_what_one_in_memory_sends(any_store, wire):
    def run(next_chat):
        agent = h.Agent(next_chat(), wire, 6_000, task="Half an emoji \ud83d, and a NUL \x00.")
        agent.chat.pin("Never touch auth.")
        for number in range(14):
            agent.chat = next_chat()
            agent.work(1, h.filler(40_000) + " needle-7" if number == 2 else None)
        agent.send()
        assert agent.chat.history() == agent.request[rules.items_key(wire)]
        assert "needle-7" in agent.chat.run_tool("history_search", {"query": "needle"})
        assert agent.provider.cache_breaks
        return agent.provider.requests

    handles = []

    def new_handle():
        handles.append(Conversation("job", store=any_store, window=6_000))
        return handles[-1]

    with Conversation("job", store=":memory:", window=6_000) as single:
        assert run(new_handle) == run(lambda: single)
    for handle in handles:
        handle.close()


def test_a_file_that_was_made_empty_beforehand_becomes_private(tmp_path):
    (path := tmp_path / "made.db").touch(0o644)
    with opened(path) as store:
        store.append("a", None, [record(1)], {})
        assert {each.stat().st_mode & 0o777 for each in tmp_path.glob("made.db*")} == {0o600}


def test_a_sqlite_that_is_too_old_is_named(store, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 31, 1))
    with pytest.raises(StoreError, match=r"needs SQLite 3\.35 or later"):
        open_store(store)
