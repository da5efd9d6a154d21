"""A store stays whole and usable on both sides of a fork."""

import ctypes
import gc
import os
import signal
import threading
import time
import traceback

import pytest

from backscroll import StoreError
from backscroll.store import open_store
from kit.stores import names, opened, record

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

# As a server written in C forks: none of Python's hooks run.
fork_in_c = ctypes.PyDLL(None).fork


class Child:
    """Runs a generator in a forked process. `advance` lets it run to its next `yield`, or to its end."""

    def __init__(self, steps, fork=os.fork):
        (orders, self._orders), (self._reports, reports) = os.pipe(), os.pipe()
        self._pid = fork()
        if not self._pid:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(30)
                os.read(orders, 1)
                for _ in steps():
                    os.write(reports, b".")
                    os.read(orders, 1)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.close(orders)
        os.close(reports)

    def advance(self):
        os.write(self._orders, b".")
        os.read(self._reports, 1)

    def finish(self):
        self.advance()
        os.close(self._orders)
        os.close(self._reports)
        assert os.waitpid(self._pid, 0)[1] == 0


def add(store, name):
    store.append(name, None, [record(1)], {b"x": name.encode() * 1000})


@pytest.mark.parametrize("inherits", [True, False])
def test_a_child_goes_on_after_its_parent_has_closed(inherits, any_store):
    add(parent := open_store(any_store), "parent")

    def steps():
        add(store := parent if inherits else open_store(any_store), "early")
        yield
        add(store, "late")

    (child := Child(steps)).advance()
    parent.close()
    with opened(any_store) as store:
        add(store, "next")
    child.finish()
    assert names(any_store) == ["early", "late", "next", "parent"]
    with opened(any_store) as store:
        assert store.check() == []


@pytest.mark.parametrize("closes", [True, False])
def test_a_parent_goes_on_after_its_child_has_dropped_the_store(closes, any_store):
    held = [open_store(any_store)]
    add(held[0], "before")

    def steps():
        if closes:
            held[0].close()
        held.clear()
        gc.collect(1)
        yield from ()

    Child(steps).finish()
    add(held[0], "after")
    assert names(any_store) == ["after", "before"]
    held[0].close()


def fork_during_a_transaction(store, steps):
    inside = threading.Event()

    def slowly(sql):
        sql.execute("UPDATE backscroll_conversations SET name = 'half'")
        inside.set()
        time.sleep(0.1)
        sql.execute("UPDATE backscroll_conversations SET name = 'whole'")

    add(store, "first")
    (thread := threading.Thread(target=store.transact, args=(slowly,))).start()
    inside.wait()
    child = Child(steps)
    thread.join()
    child.finish()


def test_a_fork_while_another_thread_is_in_a_transaction(any_store):
    with opened(any_store) as store:
        fork_during_a_transaction(store, lambda: add(store, "child") or ())
    assert names(any_store) == ["child", "whole"]


def test_a_child_gets_a_whole_copy_of_a_store_in_memory():
    def steps():
        add(store, "child")
        assert {each.name for each in store.conversations()} == {"child", "whole"}
        yield from ()

    with opened(":memory:") as store:
        fork_during_a_transaction(store, steps)
        assert [each.name for each in store.conversations()] == ["whole"]


def test_a_store_that_was_open_at_a_fork_without_hooks_is_refused(any_store):
    add(parent := open_store(any_store), "parent")

    def steps():
        for use in (lambda: add(parent, "child"), lambda: open_store(any_store)):
            with pytest.raises(StoreError, match="only after the fork"):
                use()
        parent.close()
        yield from ()

    Child(steps, fork_in_c).finish()
    add(parent, "later")
    parent.close()
    Child(lambda: add(open_store(any_store), "lazy") or (), fork_in_c).finish()
    assert names(any_store) == ["later", "lazy", "parent"]


def test_a_fork_lets_the_threads_of_a_closed_pool_end(postgres_url, monkeypatch):
    open_store(postgres_url).close()
    pauses = []
    monkeypatch.setattr("backscroll.store.postgres_pool._THREAD_EXIT", 60)
    monkeypatch.setattr(time, "sleep", pauses.append)
    Child(lambda: iter(())).finish()
    assert max(pauses, default=0) > 0
