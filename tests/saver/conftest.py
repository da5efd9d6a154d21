import pytest

from backscroll.integrations.langgraph import BackscrollSaver
from storage.postgres import any_store, postgres_server, postgres_url  # noqa: F401


@pytest.fixture
def saver(store):
    with BackscrollSaver(store) as opened:
        yield opened
