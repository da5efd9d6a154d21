"""Real agent programs behind the proxy. Each runs if a variable names its executable: see docs/agents.md."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from proxy.agent_setups import SETUPS, WINDOW


@pytest.mark.parametrize(
    ("agent", "mode", "through"),
    [
        *((agent, "plain", "proxy") for agent in SETUPS),
        ("codex", "plain", "mcp"),
        ("codex", "compacts", "mcp"),
        ("mini", "plain", "files"),
        ("opencode", "plain", "mcp"),
        ("opencode", "compacts", "mcp"),
    ],
)
def test_an_agent_runs_to_three_times_the_window_and_recovers_an_evicted_fact(tmp_path, agent, mode, through):
    if not (program := os.environ.get(variable := f"BACKSCROLL_TEST_{agent.upper()}")):
        pytest.skip(f"{variable} is not set")
    # With its own process ids too, so that nothing which the agent starts outlives the run.
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": tmp_path, "PYTHONPATH": Path(__file__).parents[1]}
    line = [*isolated, sys.executable, "-m", "proxy.agent_run", agent, program, tmp_path, mode, through]
    report = json.loads(subprocess.run(line, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    print(report)
    assert (report["status"], report["invalid"], report["overflows"]) == (0, [], 0), (
        tmp_path / "agent.log"
    ).read_text()[-3_000:]
    assert report["tokens"] >= 3 * WINDOW
    assert [report[key] for key in ("seen", "evicted", "recovered", "rule_always_sent")] == [True] * 4
    assert report["through"] == through
    assert (report["side_calls"] > 1) == (mode == "compacts")
