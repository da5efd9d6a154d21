"""Writes the step files that a decision points at."""

from backscroll.core.decide import Decision
from backscroll.core.draft import Draft
from backscroll.log.branch import Branch
from backscroll.recall.files import Files, mirror


def write_step_files(
    files: Files, branch: Branch, before: Draft, decision: Decision, last_sent: int
) -> Exception | None:
    """Write a file for each entry that leaves or is shortened. The result is the error, if the writer failed."""
    after, everything = decision.draft, decision.rewrites_all
    entries = list(branch.log.entries(branch.lineage, media=True)) if everything else before.entries
    in_view = {entry.number for entry in after.entries}
    wanted = {key[0] for key in after.view.edits if everything or key not in before.view.edits}
    wanted |= {e.number for e in entries if e.number not in in_view or (files.every_step and e.number > last_sent)}
    try:
        if wanted:
            mirror(files, branch.log.name, entries, wanted)
    except Exception as error:  # The writer may be the caller's own function.
        return error
    return None
