"""The stub rung: large arguments, results and media in old rounds become short stubs."""

import math

from backscroll.core import stubs
from backscroll.core.charter.voices import spans_of_result
from backscroll.core.compaction import Compaction, Goal, with_new_front
from backscroll.core.draft import Draft
from backscroll.core.rungs import STUB
from backscroll.core.rungs.media import evict_media
from backscroll.core.thresholds import over_count, tail_start

# Rounds that take no more than this share of the room are not worth folding, whatever the record's shares are.
_LEAST_FOR_ROUNDS = 0.17


def stub(so_far: Compaction, goal: Goal) -> Compaction:
    """Finish the compaction with stubs if they reach the low mark, or if the policy forbids folding."""
    if so_far.has_front:
        return so_far
    policy = so_far.draft.limits.policy
    whole = evict_media(so_far.draft)
    stubbed = evict_media(stub_old(whole))
    has_shortened = stubbed.view.edits != so_far.draft.view.edits

    if not policy.fold or (has_shortened and _is_enough(stubbed, goal)):
        result = with_new_front(so_far.with_draft(stubbed), goal, goal.room(stubbed))
        return result.passed(STUB) if has_shortened else result

    # Rounds have to fold after all. Whole rounds serve a model better than stubs, which it may imitate, so the new
    # stubs are taken back, unless the policy says how many rounds must stay.
    keeps_stubs = policy.keep or (goal.reason == "overflow" and policy.overflow_keeps)
    result = so_far.with_draft(stubbed if keeps_stubs else whole)
    return result.passed(STUB, stubbed.tokens) if has_shortened else result


def _is_enough(stubbed: Draft, goal: Goal) -> bool:
    """Whether all the rounds and the record fit under the low mark, and nothing else calls for a fold.

    By default that is seldom so. Stubs teach a model to write them itself, and the story says more in their room.
    """
    if not goal.is_routine or over_count(stubbed) or stubbed.too_bulky:
        return False
    room = goal.room(stubbed)
    for_record = room * stubbed.limits.policy.record_share + goal.shares(room).summaries * bool(goal.older.first)
    return sum(stubbed.weights) <= max(room - for_record, room * _LEAST_FOR_ROUNDS)


def stub_old(draft: Draft) -> Draft:
    """The draft with stubs for the large parts of all but the newest rounds."""
    policy = draft.limits.policy
    recent = draft.entries[tail_start(draft, policy.stub_after, math.inf)].number
    edits = {}
    for exchange in draft.rounds.exchanges:
        if exchange.name in policy.exempt_tools or exchange.by_program:
            continue
        # The charter quotes these only once their round has folded, so until then they stay whole.
        if policy.fold and spans_of_result(exchange, policy):
            continue
        for part_ref, over in (
            (exchange.call, policy.stub_arguments_over),
            (exchange.result, policy.stub_results_over),
        ):
            if part_ref is None or over is None or part_ref.entry.number >= recent or part_ref.part.kind == "text":
                continue
            if part_ref.part.paths and len(part_ref.part.text) > max(over, policy.stub_keeps):
                edit = stubs.stub(draft, part_ref, policy.stub_keeps)
                if edit.tokens < draft.tokens_of(part_ref):
                    edits[part_ref.key] = edit
    if policy.stub_media:
        old = (part_ref for part_ref in draft.media if part_ref.entry.number < recent and part_ref.part.paths)
        edits |= {part_ref.key: stubs.media_stub(draft, part_ref) for part_ref in old}
    return draft.edited(edits)
