"""One step as text, for `backscroll show --step` and `--find`."""

from collections.abc import Iterator

from backscroll.core.text import one_line
from backscroll.jsonio import Json

_ORIGINAL_CHARS = 2_000
_SHADOW = "In a shadow run the model saw the whole history. This is what Backscroll would have sent."


def step_lines(step: Json) -> Iterator[str]:
    """Quoted text has a bar before each line, so that it cannot pose as a heading."""
    status, model = step["status"], f", model {one_line(step['model'], 80)}" if step["model"] else ""
    yield (
        f"Step {step['step']:,}{model}: {status['used']:,} of {status['budget']:,} "
        f"tokens; the whole history would take {step['unmanaged']:,}"
    )
    yield ", ".join(f"{name} {tokens:,}" for name, tokens in step["makeup"].items())
    if tokens := step["within"]["recalled"]:
        yield f"Recalled passages take {tokens:,} tokens, {tokens / status['budget']:.0%} of the budget."
    if step["shadow"]:
        yield _SHADOW
    if step["refused"]:
        yield "The provider refused this request."
    if step["hidden_tools"]:
        yield f"A hidden round: Backscroll answered {', '.join(step['hidden_tools'])}, and asked the model again."
    if step["retried"]:
        yield "No answer was seen, and the next step sent this request again."
    if done := step["compaction"]:
        yield f"Compacted, because {done['reason']}."
        yield f"It {done['actions']}: {done['tokens_before']:,} -> {done['tokens_after']:,} tokens."
    for event in step["events"]:
        if event.get("level") == "warning":
            yield f"{event.get('alert', event['type'])}: {one_line(event['message'], 500)}"
    for each in step["removed"]:
        yield f"  {each['ref']} {each['source']}, {each['characters']:,} characters: {each['description']}"
    if left := step["left"]:
        yield f"Not sent: {left['first']}-{left['last']} ({left['count']:,} items left at compactions)"
    if step["tools"]:
        yield "Tools: " + ", ".join(one_line(name, 80) for name in step["tools"])
    for text in step["system"]:
        yield f"\n[system]\n{_quoted(text, '|')}"
    for item in step["items"]:
        yield from _item_lines(item)


def found_lines(found: Json) -> Iterator[str]:
    yield f"{'Sent' if found['sent'] else 'Not sent'} at step {found['step']:,}."
    if found["refused"]:
        yield "The provider refused this request, so the model saw none of it."
    for each in found["where"]:
        yield f"In {each['description']}" + (f" ({each['ref']}):" if each["ref"] else ":")
        yield _quoted(each["excerpt"], "|")
    yield from (each["message"] for each in found["why_not"])
    yield ""
    yield from trail_lines(found)


def trail_lines(found: Json) -> Iterator[str]:
    if found["shadow"]:
        yield _SHADOW
    if not found["steps"]:
        yield "This conversation has no steps, so nothing was sent to a model."
    for span in found["steps"]:
        first, last = span["first"], span["last"]
        steps = f"Step {first:,}" if first == last else f"Steps {first:,}-{last:,}"
        state = f"sent in {span['description']}" if span["sent"] else "not sent"
        yield " ".join((f"{steps}: {state}.", *span["why"]))


def _item_lines(item: Json) -> Iterator[str]:
    heading = " ".join(filter(None, (item["ref"], item["role"], item["kind"], one_line(item["name"], 80))))
    yield f"\n[{heading}] {item.get('why', '')}".rstrip()
    yield "(not sent)" if item["sent"] is None else _quoted(item["sent"], "|")
    if (original := item.get("original")) is not None:
        rest = f"; `backscroll show ID {item['ref']}` prints all" if len(original) > _ORIGINAL_CHARS else ""
        yield f"The original ({len(original):,} characters{rest}):"
        yield _quoted(original[:_ORIGINAL_CHARS], ":")


def _quoted(text: str, bar: str) -> str:
    return "\n".join(f"{bar} {line}" for line in text.split("\n"))
