"""The files touched, and the plain ledger that stands in for the story in the presets that imitate other systems.

That ledger has a line for each call that left, and says how earlier requests ended.
"""

from collections.abc import Iterable, Sequence

from backscroll.core.charter.voices import own_words
from backscroll.core.entries import Counter, Entry
from backscroll.core.record.actions import Action
from backscroll.core.record.fates import Fate
from backscroll.core.record.paths import file_keys
from backscroll.core.text import ERROR_LINE, inert, one_line, unwrapped, without_colour
from backscroll.core.view import Touched

_MOST_FILES = 200
_RANGES = 4


def ledger_text(
    spoken: Sequence[Entry],
    actions: Sequence[Action],
    files: Sequence[Touched],
    span: tuple[int, int],
    count: Counter,
    tokens: float,
) -> str:
    """`span` numbers the first and the last of the folded entries."""
    outcomes = _outcomes_text(spoken, tokens * 0.2, count)
    calls = _calls_text(actions, *span, tokens * (0.55 if files else 0.9) - count(outcomes), count)
    paths = _files_text(files, calls, tokens - count(outcomes) - count(calls), count)
    return "<bs:ledger>\n" + inert("\n".join(filter(None, (outcomes, calls, paths)))) + "\n</bs:ledger>"


def touched(known: Sequence[Touched], actions: Sequence[Action], *, follows: bool) -> tuple[Touched, ...]:
    """The files so far, least recently touched first. If it `follows` them, a deleted or renamed path leaves."""
    touches = list(known)
    for action in actions:
        paths = action.changes or ([action.file] if action.file and not action.failed else [])
        touches += [Touched(path, bool(action.changes), action.exchange.last.ref) for path in paths]
        for fate in action.fates if follows else ():
            touches = _after(fate, action.exchange.last.ref, touches)
    keys, files = file_keys(each.path for each in touches), dict[str, Touched]()
    for each in touches:
        before = files.pop(keys[each.path], each)
        files[keys[each.path]] = before._replace(path=each.path) if before.changed and not each.changed else each
    return tuple(files.values())[-_MOST_FILES:]


def _after(fate: Fate, ref: str, touches: list[Touched]) -> list[Touched]:
    paths = fate.among(dict.fromkeys(each.path for each in touches)) if fate.what != "restored" else []
    moved = [Touched(fate.moved(path), True, ref) for path in paths if fate.what == "renamed"]
    return [each for each in touches if each.path not in paths] + moved


def _files_text(files: Sequence[Touched], named: str, tokens: float, count: Counter) -> str:
    """Files that were only read are left out if they are `named` already."""
    files = [each for each in files if each.changed or each.path not in named]
    lines = (f"{each.path} ({'changed' if each.changed else 'read'}, {each.ref})" for each in reversed(files))
    shown = _while_fits(lines, tokens, count)
    more = [f"and {len(files) - len(shown)} more"] if len(shown) < len(files) else []
    return "\n".join(["Files touched, latest first:", *shown, *more]) if shown else ""


def _outcomes_text(entries: Sequence[Entry], tokens: float, count: Counter) -> str:
    """Without its outcome, an old request reads as work still to do."""
    lines, request, reply = [], None, None
    for entry in entries:
        if own_words(entry):
            if request and reply:
                lines.append((request, reply))
            request, reply = entry, None
        elif entry.role == "model" and entry.text.strip():
            reply = entry
    if request and reply and not reply.has("call") and reply is entries[-1]:
        lines.append((request, reply))
    texts = (
        f'{request.ref} was answered in {reply.ref}: "{one_line(reply.text, 240 if age < 2 else 100)}"'
        for age, (request, reply) in enumerate(reversed(lines))
    )
    shown = _while_fits(texts, tokens, count)
    return "\n".join(["Outcomes of earlier requests:", *reversed(shown)]) if shown else ""


def _calls_text(actions: Sequence[Action], first: int, last: int, tokens: float, count: Counter) -> str:
    """Calls without a line fall under a range."""
    shown = _while_fits(map(_line, reversed(actions)), tokens, count)
    older = actions[: len(actions) - len(shown)]
    ranges, start = [], first
    size = max(20, -(-len(older) // _RANGES)) if shown else len(older) or 1
    for at in range(0, len(older), size):
        group = older[at : at + size]
        end = max(action.exchange.last.entry.number for action in group)
        names = list(dict.fromkeys(one_line(action.exchange.name, 30) for action in group))
        ranges.append(f"m{start}-m{end}: earlier calls, among them {', '.join(names[:4])}")
        start = end + 1
    heading = f"m{first}-m{last} have left the request." + (" Their calls, oldest first:" if actions else "")
    return "\n".join([heading, *ranges, *reversed(shown)])


def _while_fits(lines: Iterable[str], tokens: float, count: Counter) -> list[str]:
    shown = []
    for line in lines:
        tokens -= count(line) + 1
        if tokens < 0:
            break
        shown.append(line)
    return shown


def _line(action: Action) -> str:
    exchange = action.exchange
    what = one_line(" ".join(action.changes[:3]), 900) or one_line(action.gist, 200)
    return f"{exchange.last.ref} {one_line(exchange.name, 60)} {what} → {_outcome(action)}"


def _outcome(action: Action) -> str:
    if action.exchange.result is None:
        return "no result"
    output = without_colour(unwrapped(action.exchange.result.part.text)).removeprefix("Observation:").strip()
    if action.failed:
        error = next((line for line in output[:4000].split("\n") if ERROR_LINE.search(line)), output)
        return f"failed: {one_line(error, 120)}"
    if action.changes:
        return "changed"
    lines = output.count("\n") + 1
    return f"{lines} lines" if lines > 2 and len(output) > 60 else one_line(output, 60) or "empty"
