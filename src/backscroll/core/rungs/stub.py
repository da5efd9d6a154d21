"""Rung 2: old large arguments, old results and old media become short stubs."""

import math

from backscroll.core.draft import Draft
from backscroll.core.marks import tail_start
from backscroll.core.stubs import media_stub, stub


def stub_old(draft: Draft) -> Draft:
    policy = draft.frame.policy
    recent = draft.entries[tail_start(draft, policy.stub_after, math.inf)].number
    edits = {}
    for exchange in draft.rounds.exchanges:
        if exchange.name in policy.exempt_tools:
            continue
        for spot, over in ((exchange.call, policy.stub_arguments_over), (exchange.result, policy.stub_results_over)):
            if spot is None or over is None or spot.entry.number >= recent or spot.part.kind == "text":
                continue
            if spot.part.paths and len(spot.part.text) > max(over, policy.stub_keeps):
                edit = stub(draft, spot, policy.stub_keeps)
                if edit.tokens < draft.tokens_of(spot):
                    edits[spot.key] = edit
    if policy.stub_media:
        old = (spot for spot in draft.media if spot.entry.number < recent and spot.part.paths)
        edits |= {spot.key: media_stub(draft, spot) for spot in old}
    return draft.edited(edits)
