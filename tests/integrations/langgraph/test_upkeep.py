import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from langgraph.checkpoint.base import empty_checkpoint

from backscroll import BackscrollError
from backscroll.integrations.langgraph import BackscrollSaver
from backscroll.store import checkpoints, open_store
from backscroll.store.checkpoints.thread import Thread
from integrations.langgraph.direct import all_stored, save, saved
from integrations.langgraph.graphs import build, said, says, thread


def test_threads_are_listed_and_deleted(any_store):
    with BackscrollSaver(any_store) as saver, closing(open_store(any_store)) as store:
        build(saver, "plain").invoke({"todo": says(9)}, thread("long"))
        build(saver, "plain").invoke({"todo": says(1)}, thread("short"))
        short, long = checkpoints.threads(store)
        assert (short.id, long.id) == ("short", "long")
        assert short.updated > long.updated
        assert 0 < short.bytes < long.bytes
        assert not store.transact(lambda sql: checkpoints.drop_thread(sql, "short", unless_written_after=long.updated))
        assert [checkpoints.delete_thread(store, "long") for _ in range(2)] == [True, False]
        assert checkpoints.threads(store) == [short]
        assert checkpoints.verify(store) == []


def test_collect_removes_only_what_nothing_reaches(any_store):
    with BackscrollSaver(any_store) as saver, closing(open_store(any_store)) as store:
        config = save(saver, [said("kept")])
        early = {"configurable": config["configurable"] | {"checkpoint_id": "on its way"}}
        saver.put_writes(early, [("value", said("early"))], "task")
        for name in ("replaced", "latest"):
            saver.put_writes(config, [("__interrupt__", said(name))], "task")
        counted = checkpoints.collect(store, dry_run=True)
        before = checkpoints.threads(store)[0].bytes
        assert checkpoints.collect(store, dry_run=False) == counted == (2, before - checkpoints.threads(store)[0].bytes)
        assert checkpoints.collect(store, dry_run=False) == (0, 0)
        assert [name in all_stored(saver) for name in (b"kept", b"early", b"replaced")] == [True, True, False]
        assert saver.get_tuple(config).pending_writes == [("task", "__interrupt__", said("latest"))]


def test_pruning_leaves_no_trace_of_what_only_old_checkpoints_held(saver):
    config = save(saver, {"short": "secret", "messages": [said("secret")]})
    config = save(saver, {"messages": [said("kept")]}, config)
    assert b"secret" in all_stored(saver)
    saver.prune(["thread"])
    assert b"secret" not in all_stored(saver)
    assert saved(saver, config) == {"messages": [said("kept")]}


@pytest.mark.parametrize("strategy", ["keep_latest", "delete"])
def test_a_writer_notices_that_another_process_removed_its_chunks(strategy, any_store):
    messages = [said(str(number)) for number in range(40)]
    with BackscrollSaver(any_store) as saver, BackscrollSaver(any_store) as other:
        config = save(saver, [], save(saver, messages))
        other.prune(["thread"], strategy=strategy)
        assert saved(other, save(saver, messages, config)) == messages


def test_a_writer_notices_that_the_database_was_put_back_to_a_backup(saver, store):
    first, second = said("first"), said("second")
    config = save(saver, [first])
    with closing(sqlite3.connect(store)) as live, closing(sqlite3.connect(":memory:")) as backup:
        live.backup(backup)
        save(saver, [first, second], config)
        backup.backup(live)
    assert saved(saver, save(saver, [first, second], config)) == [first, second]


def test_a_reader_starts_again_when_a_prune_overtakes_it(saver, store, monkeypatch):
    config, reach = save(saver, [said("old")]), Thread.reach

    def overtaken(*arguments):
        monkeypatch.setattr(Thread, "reach", reach)
        with BackscrollSaver(store) as other:
            save(other, [said("new")], config)
            other.prune(["thread"])
        return reach(*arguments)

    monkeypatch.setattr(Thread, "reach", overtaken)
    assert saved(saver, thread()) == [said("new")]


def test_upkeep_beside_running_graphs(any_store):
    with BackscrollSaver(any_store) as saver, BackscrollSaver(any_store) as other, ThreadPoolExecutor() as pool:
        orders = [*says(15), ["spread", "s"], ["clear", "c"], *says(15)]
        graphs = {channel: build(saver, channel) for channel in ("plain", "delta")}
        runs = {name: pool.submit(graph.invoke, {"todo": orders}, thread(name)) for name, graph in graphs.items()}
        while not all(run.done() for run in runs.values()):
            other.prune(list(graphs))
            checkpoints.collect(other._store, dry_run=False)
            assert checkpoints.verify(other._store) == []
        for name, run in runs.items():
            assert build(other, name).get_state(thread(name)).values == run.result()
            assert len(run.result()["messages"]) == 16


A_MESSAGE = "digest = (SELECT digest FROM backscroll_pieces WHERE LENGTH(refs) > 0 LIMIT 1)"
DAMAGE = {
    "missing": f"DELETE FROM backscroll_pieces WHERE {A_MESSAGE}",
    "damaged": "UPDATE backscroll_checkpoints SET data = substr(data, 1, LENGTH(data) - 1)",
    "hashes": "UPDATE backscroll_pieces SET refs = CAST(refs || refs AS BLOB) WHERE LENGTH(refs) > 0",
    "no thread": "DELETE FROM backscroll_threads",
}


@pytest.mark.parametrize("word", DAMAGE)
def test_verify_finds_damage_and_collect_adds_none(word, saver):
    save(saver, [said("one")])
    with saver._store.writing() as sql:
        sql.execute(DAMAGE[word])
    assert word in checkpoints.verify(saver._store)[0]
    assert checkpoints.collect(saver._store, dry_run=False) == (0, 0)
    if word in ("missing", "damaged"):
        with pytest.raises(BackscrollError, match=word):
            saver.get_tuple(thread())


def test_a_checkpoint_can_be_put_again(saver):
    checkpoint = empty_checkpoint()
    for value in ("first", "second"):
        config = saver.put(thread(), checkpoint | {"channel_values": {"value": value}}, {}, {})
    assert saved(saver, config) == "second"
    assert len(list(saver.list(thread()))) == 1
