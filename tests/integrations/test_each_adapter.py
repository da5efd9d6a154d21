"""One whole run through each adapter. It is the only file in this folder that the quick tests include."""

import pytest

pytest.importorskip("deepagents", reason="the frameworks come with the `dev` extra")

from integrations.apps import FRAMEWORKS
from integrations.scripts import NEEDLE, RULE, TASK, fetch, play, reading_then_recalling


@pytest.mark.parametrize("kind", FRAMEWORKS)
@pytest.mark.parametrize(("steps", "size"), [(16, 6_000), pytest.param(120, 2_000, marks=pytest.mark.slow)])
def test_a_run_keeps_the_rule_and_recovers_a_needle(open_app, kind, steps, size):
    app = open_app(kind)
    play(app.provider, reading_then_recalling(app.wire, steps, size=size))
    outcome = app.run(TASK)
    sent = [str(request) for request in app.provider.requests]
    assert (len(sent), app.provider.overflows, app.provider.invalid) == (steps + 3, 0, [])
    assert all(RULE in text for text in sent)
    page = repr(fetch(2, size))[1:-1]  # It holds the needle, which the model answers with only after reading it back.
    assert (page in sent[2], page in sent[steps]) == (True, False)
    assert outcome.answer == NEEDLE
    assert outcome.results[:steps] == [fetch(page, size) for page in range(1, steps + 1)]
    assert 0 < app.provider.cache_breaks <= steps * size // 12_000
