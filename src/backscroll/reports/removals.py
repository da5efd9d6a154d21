"""What one compaction took out of the request, item by item."""

import re

from backscroll import jsonio
from backscroll.core.text import one_line, readable
from backscroll.jsonio import Json
from backscroll.log.log import Log
from backscroll.reports.timeline import StepStats
from backscroll.search.describe import label, shown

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


def removals(log: Log, stats: StepStats) -> list[Json]:
    if not stats.compaction_record:
        return []
    event, view = jsonio.loads(log.record(stats.compaction_record).body), log.view(stats.step.view)
    record = "\n".join(each.text for each in view.front if each.kind == "record")
    mentioned = set(re.findall(r'(?:^|ref=")(m\d+)', record, re.MULTILINE))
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
                fate = "mentioned" if entry.ref in mentioned else "left"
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
