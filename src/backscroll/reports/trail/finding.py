"""Answers whether the model saw a text at one step: where in the request it was, or why it was not."""

from collections.abc import Iterator, Sequence

from backscroll.jsonio import Json
from backscroll.log.branch import request_of
from backscroll.log.log import Log
from backscroll.reports.inspection import as_shown, inspect_step
from backscroll.reports.timeline import StepStats
from backscroll.reports.trail.phrase import Phrase, around
from backscroll.reports.trail.trail import PLACES, Trail, forms_of, place_of, preamble_texts, with_name

_PLACE_OF_KIND = {"charter": "charter", "digest": "record", "recalled": "recalled", "orphan": "original"}


def find_in_all(log: Log, steps: Sequence[StepStats], text: str) -> Json:
    spans, shadow = Trail(log, steps, Phrase(text)).spans(), any(stats.shadow for stats in steps)
    return {"text": text, "sent": any(span["sent"] for span in spans), "shadow": shadow, "steps": spans}


def find_in_step(log: Log, steps: Sequence[StepStats], stats: StepStats, text: str) -> Json:
    """`sent` and `where` come from the request itself. `steps` tells of the whole conversation."""
    phrase = Phrase(text)
    where, spellings = [], set[str]()
    for place, ref, sent in _sent_texts(log, stats, phrase):
        if matches := list(phrase.matches(sent)):
            spellings.update(match[0] for match in matches)
            found = {"matches": len(matches), "excerpt": around(sent, *matches[0].span())}
            description = "a message" if place == "original" else PLACES[place]
            where.append({"place": place, "description": description, "ref": ref, **found})
    trail = Trail(log, steps, phrase)
    spans = trail.spans()
    return {
        "step": stats.number,
        "text": text,
        "sent": bool(where),
        "refused": stats.refused,
        "shadow": stats.shadow,
        "where": where,
        "why_not": [] if where else _why_not(trail, spans, stats),
        "spellings": sorted(spellings),
        "steps": spans,
    }


def _sent_texts(log: Log, stats: StepStats, phrase: Phrase) -> Iterator[tuple[str, str | None, str]]:
    """Each text of the request, after its place and its reference."""
    request = as_shown(request_of(log, stats.step), log.view(stats.step.view).tools)
    yield from ((place, None, text) for place, text in preamble_texts(request))
    items = inspect_step(log, stats)["items"]
    callers = log.entries(sorted({item["entry"] for item in items if item["kind"] == "call"}))
    calls = {each.ref: each.part for entry in callers for each in entry.part_refs("call")}
    for item in items:
        if item["ref"] is None:
            yield _PLACE_OF_KIND.get(item["kind"], "note"), None, item["sent"]
        elif item["ref"] in calls and "change" not in item:
            yield "original", item["ref"], next(filter(phrase.is_in, forms_of(calls[item["ref"]])), "")
        elif item["sent"] is not None:
            place = place_of(item["sent"], shortened=item.get("change") not in (None, "tidied", "malformed"))
            yield place, item["ref"], with_name(item["kind"], item["name"], item["sent"])


def _why_not(trail: Trail, spans: Sequence[Json], stats: StepStats) -> list[Json]:
    reasons = trail.why_not(stats)
    sent = [span for span in spans if span["sent"]]
    if earlier := [span for span in sent if span["last"] < stats.number]:
        reasons.append(_other_step("sent_earlier", "It was last sent", earlier[-1]["last"], earlier[-1]))
    if later := [span for span in sent if span["first"] > stats.number]:
        wording = "It came back" if earlier else "It was first sent"
        reasons.append(_other_step("sent_later", wording, later[0]["first"], later[0]))
    message = "No message of this conversation has this text, and no step sent it."
    return reasons or [{"ref": None, "reason": "unknown", "step": None, "message": message}]


def _other_step(reason: str, wording: str, step: int, span: Json) -> Json:
    message = f"{wording} at step {step:,}, in {span['description']}."
    return {"ref": None, "reason": reason, "step": step, "message": message}
