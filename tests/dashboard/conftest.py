import os
import shutil
import subprocess
import sys
import threading

import httpx2
import pytest

from backscroll.dashboard.app import Dashboard
from backscroll.dashboard.guard import Access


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
        dashboard = Dashboard(store, 0, Access(**access))
        thread = threading.Thread(target=dashboard.run, daemon=True)
        thread.start()
        running.append((dashboard, thread, httpx2.Client(base_url=dashboard.url, trust_env=False, timeout=60)))
        return running[-1][2]

    yield start
    for dashboard, thread, client in running:
        client.close()
        dashboard.stop()
        thread.join()


@pytest.fixture
def command(store):
    def run(*arguments, code=0):
        line = [sys.executable, "-m", "backscroll", *map(str, arguments), "--store", store]
        done = subprocess.run(line, capture_output=True, text=True, check=False, timeout=120)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if code else done.stdout

    return run
