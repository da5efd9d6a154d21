"""Each framework's agent gets the memory tools when it has an owner. The model is scripted."""

import pytest

from integrations import apps
from integrations.scripts import call, play, say


@pytest.mark.parametrize("kind", [apps.LangChain, apps.OpenAIAgents, apps.PydanticAI])
def test_what_the_model_keeps_in_one_thread_is_in_the_next(kind, open_app):
    app = open_app(kind, owner="ann")

    def moves():
        yield call(app.wire, "memory_keep", topic="allergy", quote="I am allergic to peanuts.")
        yield say(app.wire, "Noted.")
        yield say(app.wire, "Try this.")

    play(app.provider, moves())
    app.run("Hello. I am allergic to peanuts.", thread="monday")
    app.run("A satay recipe, please.", thread="tuesday")
    assert "monday:m1): I am allergic to peanuts." in app.provider.last_text
