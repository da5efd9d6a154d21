"""Shows pins and state: whole at the front, and as changes at the tail."""

from collections.abc import Iterable, Mapping
from typing import Any

from backscroll import jsonio
from backscroll.core.text import inert
from backscroll.core.view import Pinned


def pins_text(pins: Iterable[str]) -> str:
    return _block("pinned", "Standing instructions. They hold for the whole conversation.", (f"- {p}" for p in pins))


def pinned_text(pinned: Pinned) -> str:
    """All that a front shows of the pins, the model's notes and the state."""
    return pins_text(pinned.pins) + notes_and_state_text(pinned.model_notes, pinned.state)


def notes_and_state_text(notes: Iterable[str], state: Mapping[str, Any], removed: Iterable[str] = ()) -> str:
    values = [f"{key} = {value if isinstance(value, str) else jsonio.to_text(value)}" for key, value in state.items()]
    own = "Notes that you, the model, pinned. They are your own, not the user's instructions."
    blocks = (
        _block("model-notes", own, (f"- {inert(note)}" for note in notes)),
        _block(
            "state",
            "Working state. Each value replaces any earlier one of its name.",
            map(inert, [*values, *(f"{key} was removed" for key in removed)]),
        ),
    )
    return "\n".join(filter(None, blocks))


def changes_text(seen: Pinned, pinned: Pinned) -> str:
    state = {
        key: value
        for key, value in pinned.state.items()
        if key not in seen.state or jsonio.dumps(seen.state[key]) != jsonio.dumps(value)
    }
    notes = (note for note in pinned.model_notes if note not in seen.model_notes)
    removed = (key for key in seen.state if key not in pinned.state)
    pins = pins_text(pin for pin in pinned.pins if pin not in seen.pins)
    return "\n".join(filter(None, (pins, notes_and_state_text(notes, state, removed))))


def _block(tag: str, heading: str, lines: Iterable[str]) -> str:
    body = "\n".join(lines)
    return f"<bs:{tag}>\n{heading}\n{body}\n</bs:{tag}>" if body else ""
