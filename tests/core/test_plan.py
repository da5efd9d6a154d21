"""The ladder and its rungs, called directly."""

from dataclasses import replace

import pytest

from backscroll import CannotFitError
from backscroll.core import plan, stubs, thresholds
from backscroll.core.compaction import with_new_front
from backscroll.core.draft import OlderHistory
from backscroll.core.entries import Part
from backscroll.core.rungs import RUNG_NAMES
from backscroll.core.rungs.media import evict_media
from backscroll.core.rungs.offload import offload
from backscroll.core.view import Pinned, Summary
from kit.drafts import TASK, draft_of, image, prose, rounds, user, work

NOTHING_OLDER = OlderHistory()


def compact(draft, reason="threshold", older=NOTHING_OLDER, **options):
    return plan.compact(draft, older, reason, **options)


def names(result):
    return [RUNG_NAMES.get(rung, rung) for rung, _ in result.rungs]


def front(result):
    return "\n".join(section.text for section in result.draft.view.front)


def test_a_few_stubs_are_enough_when_they_reach_the_low_mark():
    draft = draft_of(*rounds(4, 2_200), *rounds(3, 40))
    result = compact(draft)
    assert names(result) == ["stub"]
    assert not result.leaving
    assert set(result.draft.view.edits) == {(3, 0), (5, 0), (7, 0), (9, 0)}
    assert result.draft.tokens <= thresholds.low_level(draft)
    assert (result.draft.view.compactions, result.draft.view.settled) == (1, result.draft.tokens)


def test_a_fold_keeps_the_newest_rounds_whole_and_quotes_the_user():
    draft = draft_of(*rounds(40, 220))
    result = compact(draft)
    assert names(result) == ["stub", "fold"]
    assert [*result.leaving, *result.draft.entries] == draft.entries
    assert result.draft.entries[0].role == "model"
    assert len(result.draft.rounds.starts) >= 3
    assert not result.draft.view.edits
    assert TASK in front(result)
    assert result.rungs[-1][1] == result.draft.tokens <= thresholds.low_level(draft)


def test_stubs_stay_when_the_policy_says_how_many_rounds_to_keep():
    result = compact(draft_of(*rounds(40, 220), policy={"keep": ("rounds", 6)}))
    assert len(result.draft.rounds.starts) == 6
    assert len(result.draft.view.edits) == 3


def test_nothing_leaves_when_the_policy_forbids_folding():
    result = compact(draft_of(*rounds(40, 220), policy={"fold": False}), "caller")
    assert names(result) == ["stub"]
    assert not result.leaving


def test_a_trigger_in_rounds_folds_half_of_them_however_small():
    result = compact(draft_of(*rounds(19, 8), policy={"trigger": {"rounds": 20}}))
    assert len(result.draft.rounds.starts) == 10


@pytest.mark.parametrize(("first", "shown"), [(1, True), (500, False)])
def test_the_summary_rung_is_reported_only_when_a_summary_is_shown(first, shown):
    older = OlderHistory(summaries=[Summary(1, first, first + 9, "The module was read.")])
    result = compact(draft_of(*rounds(40, 220)), older=older)
    assert ("summary" in names(result)) == ("The module was read." in front(result)) == shown


def test_a_refresh_shows_the_pins_and_folds_nothing():
    draft = replace(draft_of(*rounds(5, 220)), pinned=Pinned(pins=("Use tabs.",)))
    result = compact(draft, "refresh")
    assert (names(result), result.draft.entries) == ([], draft.entries)
    assert "Use tabs." in front(result)


def test_an_overflow_ends_below_the_size_that_was_refused():
    result = compact(draft_of(*rounds(3, 2_000)), "overflow", ceiling=1_500)
    assert names(result)[-1] == "squeeze"
    assert result.draft.tokens <= 1_500


def test_a_squeeze_shortens_work_before_the_users_words():
    result = compact(draft_of(work(prose(9_000)), user(prose(3_000))))
    assert {key: edit.why for key, edit in result.draft.view.edits.items()} == {(3, 0): "squeeze"}


def test_the_users_words_are_shortened_when_nothing_else_is_left():
    result = compact(draft_of(user(prose(20_000))))
    assert result.draft.fits()
    assert result.draft.view.edits[2, 0].why == "squeeze"


def test_a_request_that_cannot_fit_says_what_takes_the_room():
    with pytest.raises(CannotFitError, match="system messages and tools take 11,000"):
        compact(draft_of(*rounds(2, 100), fixed=11_000))


def test_a_compaction_makes_earlier_thinking_stale():
    thought = [work(prose(220), before=[Part("thinking", "Hmm.")]) for _ in range(40)]
    draft = draft_of(*thought)
    assert compact(draft).draft.view.thinking_stale == draft.entries[-1].number


def drop_listings(so_far, goal):
    """A toy rung, which cuts every result of `ls` and finishes the compaction if that is enough."""
    draft = so_far.draft
    listings = [exchange.result for exchange in draft.rounds.exchanges if exchange.name == "ls"]
    if so_far.has_front or not listings:
        return so_far
    draft = draft.edited({listing.key: stubs.stub(draft, listing, 0) for listing in listings})
    result = so_far.with_draft(draft).passed("listings")
    return with_new_front(result, goal, goal.room(draft)) if draft.tokens <= goal.low_mark else result


def test_a_new_rung_that_is_enough_ends_the_climb():
    def never_reached(so_far, goal):
        raise AssertionError

    draft = draft_of(*rounds(4, 220), work(prose(8_500), "ls"))
    result = compact(draft, ladder=[drop_listings, never_reached])
    assert names(result) == ["listings"]
    assert set(result.draft.view.edits) == {(11, 0)}


@pytest.mark.parametrize("place", range(3))
def test_the_later_rungs_build_on_a_new_rung(place):
    ladder = [*plan.LADDER[:place], drop_listings, *plan.LADDER[place:]]
    result = compact(draft_of(*rounds(40, 220), work(prose(500), "ls")), ladder=ladder)
    assert sorted(names(result)) == ["fold", "listings", "stub"]
    assert set(result.draft.view.edits) == {(83, 0)}


def test_offload_touches_only_new_results_that_are_too_large():
    draft = draft_of(work(prose(12_000)), work(prose(12_000)), work(prose(8_000)))
    assert set(offload(draft, 0).view.edits) == {(3, 0), (5, 0)}
    assert set(offload(draft, 3).view.edits) == {(5, 0)}
    assert offload(draft, 5) is draft
    assert 'history_read(ref="m5")' in offload(draft, 3).view.edits[5, 0].text


@pytest.mark.parametrize("tool", ["history_read", "mcp__backscroll__history_read", "get_schema"])
def test_offload_spares_recalled_pages_and_exempt_tools(tool):
    draft = draft_of(work(prose(12_000), tool), policy={"exempt_tools": ["get_schema"]})
    assert offload(draft, 0) is draft


def test_media_over_the_limit_goes_down_to_half_of_it_oldest_first():
    draft = draft_of(*(work(image()) for _ in range(5)), max_images=4)
    assert [part_ref.ref for part_ref in evict_media(draft).media] == ["m9.2", "m11.2"]


def test_a_new_pin_is_a_note_at_the_end_but_a_removed_one_needs_a_new_front():
    draft = replace(draft_of(*rounds(1, 20)), pinned=Pinned(pins=("Use tabs.",)))
    (note,) = plan.with_note(draft, Pinned()).view.notes
    assert (note.after, "Use tabs." in note.text) == (3, True)
    assert plan.with_note(draft, draft.pinned) is draft
    assert plan.with_note(draft, Pinned(pins=("Use tabs.", "Be brief."))) is None
