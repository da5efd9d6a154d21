"""Lets objects recover in a forked process.

Only the thread that forks lives on in the child. A lock that another thread held stays locked there for ever, and
whatever that thread was changing stays half changed. So an object with a lock or a cache registers a method that
replaces them.
"""

import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# By id, because an object that compares by value cannot be a key.
_owners: weakref.WeakValueDictionary[tuple[int, Callable[[Any], object]], Any] = weakref.WeakValueDictionary()


def after_fork(owner: T, reset: Callable[[T], object]) -> None:
    """Call `reset(owner)` in every forked child, for as long as `owner` lives.

    Pass the method unbound, as in `after_fork(self, OpenLog._reset)`, so that it does not keep the owner alive.
    """
    _owners[id(owner), reset] = owner


def _reset_all() -> None:
    for (_, reset), owner in list(_owners.items()):
        reset(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
