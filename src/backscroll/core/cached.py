"""Before Python 3.12, `functools.cached_property` holds one lock for all instances, so threads wait on each other."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property:
        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self.compute, self.name = compute, compute.__name__

        def __get__(self, instance: Any, owner: type) -> Any:
            return self if instance is None else instance.__dict__.setdefault(self.name, self.compute(instance))
