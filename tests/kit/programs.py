import logging
import os
import shutil
import threading

import pytest

from backscroll.cli.main import main
from backscroll.dashboard.app import Dashboard
from backscroll.dashboard.guard import Access
from proxy import rig

TOKEN = "a-token-for-this-test"


@pytest.fixture(scope="session")
def program():
    """Finds the first of some names on the PATH."""

    def find(*names):
        if found := next(filter(None, map(shutil.which, names)), None):
            return found
        give_up = pytest.fail if os.environ.get("BACKSCROLL_TEST_REQUIRE") else pytest.skip
        return give_up(f"{names[0]} is not on the PATH")

    return find


@pytest.fixture
def serve(store):
    """Starts a dashboard on a free loopback port, and gives a client for it."""
    running = []

    def start(**access):
        dashboard = Dashboard(store, 0, Access(TOKEN, **access))
        threading.Thread(target=dashboard.run, daemon=True).start()
        running.append((dashboard, rig.client(dashboard.url)))
        running[-1][1].headers["authorization"] = f"Bearer {TOKEN}"
        return running[-1][1]

    yield start
    for dashboard, client in running:
        client.close()
        dashboard.stop()  # It then sleeps for a fifth of a second, which no test need wait for.


@pytest.fixture
def command(store, monkeypatch, capsys):
    """Runs `backscroll` in this process."""
    monkeypatch.setattr(logging.getLogger("backscroll"), "handlers", [])

    def run(*arguments, code=0):
        monkeypatch.setattr("sys.argv", ["backscroll", *map(str, arguments), "--store", store])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed.err if code else printed.out

    return run
