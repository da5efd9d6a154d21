"""The option --quick, which leaves out what is slow. A new test is in the quick run unless something here says not."""

# These are not even imported. They load a framework, an SDK or a browser, or nearly all their tests run for long.
SLOW_PATHS = [
    "integrations/*",
    "release/test_stores.py",
    "test_docs.py",
    "dashboard/test_browser.py",
    "dashboard/test_views.py",
    "engine/test_guarantees.py",
    "engine/test_large_windows.py",
    "lab/test_evals.py",
    "proxy/test_agents.py",
    "proxy/test_identity.py",
    "proxy/test_replay.py",
    "proxy/test_scale.py",
    "proxy/test_transparency.py",
    "recall/test_query.py",
    "recall/test_unasked.py",
    "reports/test_finding.py",
    "upkeep/test_lifecycle.py",
    "upkeep/test_threads.py",
]
KEPT = {"test_each_adapter.py"}
# A test that asks for one of these starts another program, or replays long recordings.
SLOW_FIXTURES = {"postgres_server", "postgres_url", "program", "shared"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")


def pytest_ignore_collect(collection_path, config):
    is_slow = collection_path.name not in KEPT and any(collection_path.match(f"tests/{each}") for each in SLOW_PATHS)
    return (config.getoption("quick") and is_slow) or None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=list(filter(_is_slow, items)))
        items[:] = [item for item in items if not _is_slow(item)]


def _is_slow(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    on_postgres = any(isinstance(value, str) and value == "postgres" for value in parameters.values())
    return on_postgres or bool(item.get_closest_marker("slow") or SLOW_FIXTURES.intersection(item.fixturenames))
