"""How likely each file and name is to be needed next: by how often and how lately it came up, and from whom."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from backscroll.core.digest.actions import MOST_CHARS, Action
from backscroll.core.entries import Entry
from backscroll.core.names import names_in
from backscroll.core.tune import T


def recency(age: int) -> float:
    """Reuse falls off slowly with age in rounds, as in most caches."""
    return float((1 + age / T["half"]) ** -T["power"])


def file_key(path: str) -> str:
    """The same for a file's absolute and relative paths."""
    return "/".join(path.split("/")[-2:])


@dataclass
class Heat:
    files: dict[str, float] = field(default_factory=dict)
    used: dict[str, float] = field(default_factory=dict)  # Names that the model or the user wrote.
    seen: dict[str, float] = field(default_factory=dict)  # Names in tool output.


def heat_of(actions: Sequence[Action], entries: Sequence[Entry]) -> Heat:
    heat = Heat()
    for action in actions:
        weight = recency(action.age)
        if action.file:
            key = file_key(action.file)
            heat.files[key] = heat.files.get(key, 0) + weight * (T["edit"] if action.changes else 1)
        _add(heat.used, names_in(action.written), weight)
        names = names_in(action.output[:MOST_CHARS])
        _add(heat.seen, names, weight * T["seen"] / (1 + len(names) / T["crowd"]))
    age = 0
    for entry in reversed(entries):
        age += entry.role == "model"
        if entry.role != "system" and (text := entry.text):
            _add(heat.used, names_in(text[: MOST_CHARS // 10]), recency(age) * T["prose"])
    return heat


def _add(heat: dict[str, float], names: set[str], weight: float) -> None:
    for name in names:
        heat[name] = heat.get(name, 0) + weight
