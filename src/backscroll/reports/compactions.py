"""Why a compaction happened, what it did, and what it took out of the request, in words for a person."""

from backscroll import jsonio
from backscroll.core.rungs import RUNG_NAMES
from backscroll.core.text import one_line, readable
from backscroll.jsonio import Json
from backscroll.log.log import Log
from backscroll.reports.timeline import StepStats
from backscroll.search.describe import label, shown

_REASONS = {
    "threshold": "the request reached {tokens_before:,} tokens, and the trigger is {level:,}",
    "bulk": "the request had grown to a limit on its tokens, bytes or images",
    "idle": "the provider's cache had expired in a pause, so compacting cost nothing extra",
    "model": "the model asked for a compaction",
    "caller": "the caller asked for a compaction",
    "overflow": "the provider refused the request before this one",
    "refresh": "the pins, the tools or the history changed, so our own text was written again",
}
_ACTIONS = {
    "offload": "previewed large results",
    "media": "left out old media",
    "stub": "replaced old results by stubs",
    "fold": "moved old rounds into the record",
    "summary": "added a summary",
    "squeeze": "cut the newest rounds to fit",
}
_FATES = {
    "quoted": "Left; the user's words are still quoted",
    "standing": "Still sent, ahead of the newest rounds",
    "mentioned": "Left; the record mentions it",
    "left": "Left",
    "preview": "Became a preview",
    "stub": "Became a stub",
    "media": "Media left out",
    "squeeze": "Cut to fit",
}


def explained(stats: StepStats) -> Json | None:
    """The event of a step's compaction, with its `reason` and `actions`. A later version's are shown by name."""
    if (event := stats.compaction) is None:
        return None
    trigger, level = event["trigger"], stats.step.trigger
    wording = _REASONS.get("bulk" if trigger == "threshold" and not 0 < level <= event["tokens_before"] else trigger)
    rungs = (RUNG_NAMES.get(layer, layer) for layer in event["layers"])
    actions = ", ".join(_ACTIONS.get(rung, rung) for rung in rungs) or "wrote our own text again"
    reason = wording.format(level=level, **event) if wording else trigger
    return event | {"step": stats.number, "reason": reason, "actions": actions}


def removals(log: Log, stats: StepStats) -> list[Json]:
    if not stats.compaction_record:
        return []
    event, view = jsonio.loads(log.record(stats.compaction_record).body), log.view(stats.step.view)
    numbers = {int(ref[1:].partition(".")[0]) for ref in (*event["leaving"], *event["shortened"])}
    rows = []
    for entry in log.entries(sorted(numbers)):
        for each in shown(entry):
            if entry.number > view.folded:
                if each.ref not in event["shortened"]:
                    continue
                fate = view.edits[each.key].why
            elif entry.number in view.quoted and each.part.kind == "text":
                fate = "quoted"
            elif entry.number in view.standing and entry.standing:
                fate = "standing"
            else:
                fate = "mentioned" if entry.number in view.mentioned else "left"
            rows.append(
                {
                    "ref": each.ref,
                    "source": label(each),
                    "characters": len(each.part.text),
                    "text": one_line(readable(each.part), 120),
                    "fate": fate,
                    "description": _FATES.get(fate, fate),
                }
            )
    return rows
