"""A program written against a release keeps working, but for what the changelog names."""

import json
import lzma
import re
from pathlib import Path

import pytest

from release import surface

SURFACES = sorted(Path(__file__).parent.glob("*/surface.json"))
# What was removed on purpose, by the name that the changelog gives it.
REMOVED = ("ledger_share", "working_set_share", "story")


@pytest.mark.slow
@pytest.mark.parametrize("part", surface.PARTS)
@pytest.mark.parametrize("recorded", SURFACES, ids=lambda path: path.parent.name)
def test_what_a_release_offered_is_still_there(recorded, part, store):
    Path(store).write_bytes(lzma.decompress(recorded.with_name("store.db.xz").read_bytes()))
    broken = surface.broken(json.loads(recorded.read_text())[part.__name__], part(store))
    # The dashboard's own pages are the only callers of /api.
    assert [fact for fact in broken if not re.search(rf"^/api/|\b({'|'.join(REMOVED)})\b", fact)] == []


@pytest.mark.parametrize("name", REMOVED)
def test_the_changelog_names_what_was_removed(name):
    assert f"`{name}`" in (Path(__file__).parents[2] / "CHANGELOG.md").read_text()


@pytest.mark.parametrize(
    ("now", "is_broken"),
    [
        (lambda text, limit=5, *, more=None: None, False),
        (lambda text="", limit=5: None, False),
        (lambda text: None, True),
        (lambda words, limit=5: None, True),
        (lambda text, limit: None, True),
        (lambda text, *, limit=5: None, True),
        (lambda text, more=None, limit=5: None, True),
        (lambda text, limit=5, *, more: None, True),
    ],
)
def test_only_a_change_that_breaks_a_caller_is_reported(now, is_broken):
    before = surface.signature("search", lambda text, limit=5: None)
    assert bool(surface.broken(before, surface.signature("search", now))) == is_broken
