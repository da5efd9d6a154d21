"""Shows pins, the profile and state: whole at the front, and as changes at the tail."""

from collections.abc import Iterable, Mapping
from typing import Any

from backscroll import jsonio
from backscroll.core.charter.profile import lines_of
from backscroll.core.draft import Draft
from backscroll.core.text import inert
from backscroll.core.view import Pinned

_PROFILE = (
    "What the user has said about themselves, in this or earlier conversations. Each line has a topic, the day, and "
    "their exact words. Take it into account. What they say later goes first."
)
_PROFILE_CHANGED = "The user's profile has changed. Each line replaces any earlier one with its topic."


def opening_text(draft: Draft) -> str:
    """The pins and the profile, which stand at the start of a front."""
    handle = draft.limits.recall.memory_handle
    extra = [f'The memory and history tools take handle="{handle}".'] if handle else []
    profile = _block("profile", _PROFILE, [*map(str, lines_of(draft.pinned)), *extra])
    return "\n".join(filter(None, (pins_text(draft.pinned.pins), profile)))


def pins_text(pins: Iterable[str]) -> str:
    return _block("pinned", "Standing instructions. They hold for the whole conversation.", (f"- {p}" for p in pins))


def pinned_text(pinned: Pinned) -> str:
    """All that a front shows of the pins, the profile, the model's notes and the state."""
    profile = _block("profile", _PROFILE, map(str, lines_of(pinned)))
    return pins_text(pinned.pins) + profile + notes_and_state_text(pinned.model_notes, pinned.state)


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
    return "\n".join(filter(None, (pins, _profile_changes(seen, pinned), notes_and_state_text(notes, state, removed))))


def _profile_changes(seen: Pinned, pinned: Pinned) -> str:
    before, now = lines_of(seen), lines_of(pinned)
    topics = {line.topic for line in now}
    gone = (line._replace(quote="[forgotten: do not use or mention it]") for line in before if line.topic not in topics)
    changed = [*(line for line in now if line not in before), *gone]
    return _block("profile", _PROFILE_CHANGED if before else _PROFILE, map(str, changed))


def _block(tag: str, heading: str, lines: Iterable[str]) -> str:
    body = "\n".join(lines)
    return f"<bs:{tag}>\n{heading}\n{body}\n</bs:{tag}>" if body else ""
