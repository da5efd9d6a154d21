"""Temporary conversations, `backscroll rm` and `gc`."""

import base64
import contextlib
import random
import signal
import sqlite3
import threading
from pathlib import Path

import pytest

from backscroll import Conversation, Files
from backscroll.engine import Hints
from backscroll.engine.engine import Engine
from backscroll.upkeep import lifecycle
from kit import histories as h
from kit.histories import Agent
from kit.inside import session_of
from kit.stores import age, cli, names, opened, python, query, record, run


def noise(size, seed=0):
    """Text that does not compress."""
    return base64.b64encode(random.Random(seed).randbytes(size)).decode()


def removed(ran):
    return [(each["id"], each["reason"]) for each in ran.json["removed"]]


def listed(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_a_temporary_conversation_leaves_with_its_files(any_store):
    run(any_store, "kept", 10, files="steps")
    with Conversation("gone", store=any_store, window=5_000, files="steps", temporary=True) as chat:
        Agent(chat, window=5_000).work(11)
        assert listed("steps") == names(any_store) == ["gone", "kept"]
        assert [each["id"] for each in cli("export", "--all", "--store", any_store).json] == ["kept"]
    assert listed("steps") == names(any_store) == ["kept"]


def test_temporary_does_not_delete_what_was_kept(any_store, events):
    run(any_store, "job", 10, files="steps")
    files = listed("steps/job")
    agent = run(any_store, "job", 10, files="steps", temporary=True, on_event=events.append)
    assert cli("export", "job", "--store", any_store).json["history"][:-1] == agent.request["messages"]
    assert listed("steps/job") == files
    assert len(events.of("temporary.kept")) == 1


CRASH = """
import os, sys
from backscroll import Conversation
from kit.histories import Agent

for name in ("left", "reopened", "adopted"):
    Agent(Conversation(name, store=sys.argv[1], window=5_000, files="steps", temporary=True), window=5_000).work(11)
os.kill(os.getpid(), 9)
"""


@pytest.mark.slow
def test_what_a_crashed_process_left_is_collected_unless_someone_kept_it(store):
    assert python("-c", CRASH, store).wait() == -signal.SIGKILL
    assert removed(cli("gc", "--store", store, "--json")) == []  # Their process might be alive.
    Conversation("reopened", store=store, temporary=True).close()
    run(store, "adopted", 11)
    for name in ("left", "adopted"):
        age(store, name, 2)
    assert removed(cli("gc", "--store", store, "--json")) == [("left", "temporary")]
    assert listed("steps") == names(store) == ["adopted"]


@pytest.mark.slow
def test_a_process_that_ends_without_closing_leaves_nothing_temporary(any_store):
    assert python("-c", CRASH.replace("os.kill(os.getpid(), 9)", "assert os.listdir('steps')"), any_store).wait() == 0
    assert listed("steps") == names(any_store) == []


def test_rm_takes_what_it_is_told_and_nothing_if_an_id_is_wrong(any_store):
    for name in ("a", "b", "c"):
        run(any_store, name, result=f"needle of {name}")
    assert "no conversation 'typo'" in cli("rm", "a", "typo", "--store", any_store, code=1).err
    assert "Would remove 1 conversation" in cli("rm", "a", "--dry-run", "--store", any_store).out
    assert names(any_store) == ["a", "b", "c"]
    assert "Removed 2 conversations" in cli("rm", "a", "b", "a", "--store", any_store).out
    assert [hit["conversation"] for hit in cli("search", "needle", "--store", any_store, "--json").json] == ["c"]
    cli("verify", "--store", any_store)


def test_only_the_files_that_we_wrote_are_deleted(store):
    (folder := Path("src")).mkdir()
    theirs = {"main.py": "", ".env": "", "step_001_notes.json": "{}", "step_001_notes.txt": "", "step_002_x.json": "["}
    for name, text in theirs.items():
        (folder / name).write_text(text)
    run(store, "src", 10, files=".")
    run(store, "src", 11, files="second")
    Path("copy.json").write_bytes(next(folder.glob("*read_file.json")).read_bytes())
    (folder / "step_900_link.json").symlink_to("../copy.json")
    (folder / ".backscroll-half").write_text("half a file")
    ours = len(listed(folder)) + len(listed("second/src")) - len(theirs) - 1
    assert cli("rm", "src", "--store", store, "--json").json["removed"][0]["files"] == ours > 10
    assert listed(folder) == sorted([*theirs, "step_900_link.json"])
    assert listed("second") == []


def test_files_in_a_sandbox_are_named_and_a_local_namesake_is_left(store, tmp_path):
    run("other.db", "job", 10, files="steps")
    files, sandbox = listed("steps/job"), {}
    run(store, "job", 10, files=Files(tmp_path / "steps", write=sandbox.__setitem__))
    assert f"{tmp_path}/steps/job were written by your own function" in cli("rm", "job", "--store", store).out
    cli("rm", "job", "--keep-files", "--store", "other.db")
    assert listed("steps/job") == files


def test_a_file_that_cannot_be_deleted_keeps_its_conversation_for_another_try(any_store, monkeypatch):
    def refuse(path, missing_ok):
        raise PermissionError(13, "Permission denied", str(path))

    run(any_store, "stuck", 10, files="steps")
    run(any_store, "free")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", refuse)
        assert "Permission denied" in cli("rm", "stuck", "free", "--store", any_store, code=1).err
    assert names(any_store) == ["stuck"]
    cli("rm", "stuck", "--store", any_store)
    assert listed("steps") == []


def test_gc_by_age_and_by_quota_and_a_dry_run_says_the_same(any_store):
    for days, name in enumerate(("new", "recent", "older", "old", "ancient")):
        run(any_store, name, result=noise(20_000, days), files="steps")
        age(any_store, name, days * 10)
    plain = cli("gc", "--store", any_store, "--json")
    assert removed(plain) == []
    assert plain.json["held"] > 5 * 70_000  # The step files count.

    limits = ["gc", "--older-than", "35d", "--max-size", f"{plain.json['held'] // 2}B", "--store", any_store, "--json"]
    dry = cli(*limits, "--dry-run")
    assert len(names(any_store)) == len(listed("steps")) == 5
    real = cli(*limits)
    assert removed(real) == [("ancient", "age"), ("old", "quota"), ("older", "quota")]
    assert (dry.json["removed"], dry.json["held"]) == (real.json["removed"], real.json["held"])
    assert removed(cli(*limits)) == []

    assert "over the quota" in cli("gc", "--max-size", "0", "--store", any_store).err
    assert listed("steps") == names(any_store) == ["new"]
    cli("gc", "--max-size", "1KiB", "--min-idle", "0", "--store", any_store)
    assert names(any_store) == []


@pytest.mark.parametrize(
    "limit", ["--older-than=30", "--older-than=-1d", "--older-than=1M", "--older-than=", "--max-size=5", "--max-size=x"]
)
def test_an_unclear_limit_deletes_nothing(limit, store):
    run(store, "job")
    assert "a number with a unit" in cli("gc", limit, "--store", store, code=2).err
    assert names(store) == ["job"]


def test_the_space_is_given_back(any_store):
    with opened(any_store) as store:
        for number in range(4):  # The one that stays is last in the file.
            store.append(f"c{number}", None, [record(1)], {b"x": random.Random(number).randbytes(2_000_000)})
    result = cli("rm", "c0", "c1", "c2", "--store", any_store, "--json").json
    assert result["disk_before"] > 8_000_000
    assert 2_000_000 < result["disk_after"] < 2_600_000


@pytest.mark.slow
def test_a_large_store_shrinks_without_a_rebuild_and_says_so(store, monkeypatch):
    monkeypatch.setattr(lifecycle, "REBUILD_UP_TO", 0)
    with opened(store) as held_open:
        for name, size in (("large", 20_000_000), ("small", 1_000)):
            held_open.append(name, None, [record(1)], {b"x": random.Random(0).randbytes(size)})
        assert "gc --rebuild" in cli("rm", "large", "--store", store).out
        assert held_open.disk_bytes() < 200_000
    assert cli("gc", "--rebuild", "--store", store, "--json").json["rebuilt"]


@pytest.mark.slow
def test_deleted_text_is_in_neither_the_database_file_nor_its_log(store):
    """Interleaved rows move between pages as others are deleted, and SQLite's secure_delete misses the old copies."""
    rng, secrets, seqs = random.Random(0), {}, {}

    def on_disk(number):
        return b"<secret %d>" % number in b"".join(path.read_bytes() for path in Path().glob("store.db*"))

    with opened(store) as held_open:  # Closing the last connection would remove the log by itself.
        for _ in range(3_000):
            text, seq = b"<secret %d>" % (n := rng.randrange(12)), seqs.get(n, 0) + 1
            blobs = {rng.randbytes(16): rng.randbytes(rng.choice([20, 200, 900])) + text}
            secrets[n] = held_open.append(f"c{n}", secrets.get(n), [record(seq, text * rng.randrange(20))], blobs)
            seqs[n] = seq
        for number in range(11):
            assert on_disk(number)
            lifecycle.remove(held_open, [f"c{number}"])
            assert not on_disk(number)


def test_a_long_reader_delays_the_erasure_and_that_is_said(store, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    run(store, "job")
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM backscroll_records").fetchone()
        assert "gc --rebuild" in cli("rm", "job", "--store", store).out


def test_rows_that_no_conversation_reaches_are_collected(any_store):
    run(any_store, "by hand")
    run(any_store, "kept")
    query(any_store, "DELETE FROM backscroll_conversations WHERE name = 'by hand'")
    cli("gc", "--dry-run", "--store", any_store)
    assert "belong to no conversation" in cli("verify", "--store", any_store, code=1).out
    cli("gc", "--store", any_store)
    assert "No damage found in 1 conversation" in cli("verify", "--store", any_store).out


@pytest.mark.slow
def test_clean_up_removes_nothing_that_a_live_conversation_refers_to(wire, any_store):
    """The live one began as a fork of the one that is deleted, so they had text, an image and a folder in common."""
    with contextlib.closing(Engine({"store": any_store, "window": 6_000, "files": "steps"})) as engine:
        items = [h.user([h.image(wire, h.png(50, 50, 5_000))]), *h.round_(wire, 0, h.filler(30_000) + " needle-7")]
        for number in range(1, 12):
            parent, _ = engine.begin(h.request(wire, items := items + h.round_(wire, number)), Hints())
        live, _ = engine.begin(request := h.request(wire, items[:-2] + h.round_(wire, 99)), Hints())
        sent, files = live.prepare(request), listed(f"steps/{live.id}")
        age(any_store, parent.id, 9)
        assert removed(cli("gc", "--older-than", "1w", "--store", any_store, "--json")) == [(parent.id, "age")]
        assert live.prepare(request) == sent
        assert live.history()[-len(items) :] == items[:-2] + h.round_(wire, 99)
        assert "needle-7" in live.run_tool("history_search", {"query": "needle"})
    assert parent.id not in str(sent)
    assert (listed("steps"), listed(f"steps/{live.id}")) == ([live.id], files)
    assert any("needle-7" in path.read_text() for path in Path("steps", live.id).iterdir())
    cli("verify", "--store", any_store)


def test_a_conversation_that_wakes_during_gc_stays_whole(any_store, monkeypatch):
    run(any_store, "job", 10, files="steps")
    age(any_store, "job", 9)
    files, find = listed("steps/job"), lifecycle.mirrored

    def wake(*arguments):
        with Conversation("job", store=any_store) as chat:
            chat.pin("Still here.")
        return find(*arguments)

    monkeypatch.setattr(lifecycle, "mirrored", wake)
    assert removed(cli("gc", "--older-than", "1d", "--store", any_store, "--json")) == []
    assert (names(any_store), listed("steps/job")) == (["job"], files)


@contextlib.contextmanager
def meanwhile(work):
    stop, failures = threading.Event(), []

    def repeat():
        try:
            while not stop.wait(0.01):
                work()
        except Exception as error:
            failures.append(error)

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert failures == []


def test_an_agent_is_undisturbed_by_collection_and_rebuilds(any_store, open_chat, events):
    agent, rebuilds = Agent(open_chat(store=any_store, window=5_000), window=5_000), []
    with opened(any_store) as store:

        def churn():
            store.append("old", None, [record(1)], {b"x": random.randbytes(100_000)})
            age(any_store, "old", 9)
            rebuilds.append(lifecycle.collect(store, older_than=86_400, max_bytes=0).rebuilt)

        with meanwhile(churn):
            while sum(rebuilds) < 3 and agent.rounds < 2_000:
                agent.work(10)
    agent.send()
    assert sum(rebuilds) >= 3
    assert agent.provider.requests == run(":memory:", "test", agent.rounds).provider.requests
    assert not events.of("store.failed")


@pytest.mark.slow
@pytest.mark.parametrize("during", ["find", "records", "blobs", "append"])
def test_an_agent_whose_conversation_is_removed_in_mid_step_records_it_again(during, any_store, open_chat, events):
    agent = run(any_store, "test", 10, files="steps")
    agent.chat = open_chat(store=any_store, window=5_000, files="steps")
    store = session_of(agent.chat).log.store

    def interrupted(*arguments):
        delattr(store, during)
        cli("rm", "test", "--store", any_store)
        return getattr(store, during)(*arguments)

    setattr(store, during, interrupted)
    agent.work(2).send()
    assert during not in vars(store)
    assert not events.of("store.failed")
    assert open_chat(store=any_store).history() == agent.request["messages"]
    assert "step_001_read_file.json" in listed("steps/test")
    cli("verify", "--store", any_store)
