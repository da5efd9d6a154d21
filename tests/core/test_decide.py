from dataclasses import replace

import pytest

from backscroll import CannotFitError
from backscroll.core.decide import (
    NeedsOlderHistory,
    NeedsSummary,
    Refused,
    Situation,
    decide,
    decide_unrecorded,
)
from backscroll.core.draft import OlderHistory
from backscroll.core.entries import Part
from backscroll.core.view import Pinned
from kit.drafts import TASK, draft_of, prose, rounds, work

CAN_COMPACT = Situation(last_sent=1, older=OlderHistory())


def pinning(draft, *pins, **more):
    return replace(draft, pinned=Pinned(pins=pins, **more))


def front(decision):
    return "\n".join(section.text for section in decision.draft.view.front)


def test_a_small_history_goes_out_whole_and_needs_nothing():
    draft = draft_of(*rounds(3, 100))
    decision = decide(draft, Situation())
    assert (decision.compaction, decision.offloaded, decision.draft.view.alters) == (None, None, False)
    assert decision.draft.entries == draft.entries


def test_a_full_history_asks_for_the_older_one_and_then_compacts():
    draft = draft_of(*rounds(40, 240))
    assert isinstance(decide(draft, Situation(last_sent=1)), NeedsOlderHistory)
    decision = decide(draft, CAN_COMPACT)
    assert decision.reason == "threshold"
    assert decision.draft.tokens < draft.tokens * 0.8
    assert TASK in front(decision)
    assert decide(draft, CAN_COMPACT).draft.view == decision.draft.view


def test_a_large_result_becomes_a_preview_only_when_it_arrives():
    draft = draft_of(work(prose(12_000)))
    assert set(decide(draft, Situation(last_sent=1)).offloaded.view.edits) == {(3, 0)}
    assert decide(draft, Situation(last_sent=3)).so_far.offloaded is None


def test_a_request_that_is_sent_again_is_not_compacted_while_it_fits():
    draft = draft_of(*rounds(39, 237))
    tip = draft.entries[-1].number
    assert isinstance(decide(draft, Situation(last_sent=tip - 2)), NeedsOlderHistory)
    assert decide(draft, Situation(last_sent=tip)).compaction is None


def test_a_step_waits_for_a_summary_only_of_what_none_covers():
    draft = draft_of(*rounds(40, 240))
    needed = decide(draft, replace(CAN_COMPACT, summarised=0))
    assert isinstance(needed, NeedsSummary)
    assert decide(draft, replace(CAN_COMPACT, summarised=needed.draft.view.folded)).compaction.leaving


def test_a_new_pin_goes_to_the_tail_and_a_removed_one_rewrites_the_front():
    draft = draft_of(*rounds(2, 100))
    added = decide(pinning(draft, "Use tabs."), Situation(last_sent=3, pinned_version=7))
    assert (added.compaction, added.draft.view.pinned) == (None, 7)
    assert "Use tabs." in added.draft.view.notes[0].text
    seen = Pinned(pins=("Use tabs.",))
    removed = decide(pinning(added.draft, "Be brief."), replace(CAN_COMPACT, pinned_seen=seen, pinned_version=8))
    assert (removed.reason, removed.draft.view.notes) == ("refresh", ())
    assert "Be brief." in front(removed)
    assert "Use tabs." not in front(removed)


@pytest.mark.parametrize("requester", ["model", "caller"])
def test_a_request_to_compact_is_met_once(requester):
    draft = pinning(draft_of(*rounds(20, 240)), requests=1, requester=requester)
    decision = decide(draft, CAN_COMPACT)
    assert decision.reason == requester
    assert decide(decision.draft, CAN_COMPACT).compaction is None


def test_a_refused_request_gets_smaller_or_says_why_it_cannot():
    draft = draft_of(*rounds(10, 240))
    decision = decide(draft, replace(CAN_COMPACT, refused=Refused("tokens", draft.tokens)))
    assert decision.reason == "overflow"
    assert decision.draft.tokens <= draft.tokens * 0.85
    bare = draft_of(fixed=5_000)
    with pytest.raises(CannotFitError, match="system messages and tools take 5,000"):
        decide(bare, replace(CAN_COMPACT, refused=Refused("tokens", bare.tokens)))


def test_signed_thinking_goes_when_the_preamble_changes():
    draft = draft_of(work("ok", before=[Part("thinking", "Let me look.", (("content", 0),))]))
    assert not decide(draft, Situation(last_sent=1)).draft.view.thinking_stale
    assert decide(draft, Situation(last_sent=1, preamble_changed=True)).draft.view.thinking_stale >= 2


def test_without_a_store_nothing_is_shortened():
    draft = draft_of(work(prose(6_000)))
    assert decide_unrecorded(draft, Situation(last_sent=1)) is draft
    assert decide_unrecorded(draft_of(work(prose(12_000))), Situation(last_sent=1)) is None
