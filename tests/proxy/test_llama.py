"""A real llama.cpp server behind the proxy. It runs if BACKSCROLL_TEST_LLAMA is the server's URL, without /v1."""

import itertools
import os
from types import SimpleNamespace

import httpx2
import pytest

from kit import histories
from proxy.rig import Agent


@pytest.fixture
def llama():
    if not (url := os.environ.get("BACKSCROLL_TEST_LLAMA")):
        pytest.skip("BACKSCROLL_TEST_LLAMA is not set")
    return SimpleNamespace(url=url, window=httpx2.get(f"{url}/props").json()["default_generation_settings"]["n_ctx"])


def test_the_window_is_discovered_and_the_servers_cache_is_hit_between_compactions(serve, llama, events):
    client = serve(llama, options={"window": None})
    client.timeout = 600
    agent, counts = Agent(client, tools=None, max_tokens=4), []
    while len(events.of("compaction.after")) < 2:
        compactions, timings = len(events.of("compaction.after")), agent.send().json()["timings"]
        counts.append((timings["cache_n"], timings["prompt_n"], len(events.of("compaction.after")) > compactions))
        agent.items += histories.round_("chat", len(counts), histories.filler(llama.window // 5, len(counts)))
    print("cached, computed, compacted:", counts)
    assert {each["budget"] for each in events.of("context.status")} == {llama.window - 4}
    assert not events.of("overflow")
    between = [(cached, sum(last[:2])) for last, (cached, _, compacted) in itertools.pairwise(counts) if not compacted]
    # The template's last few tokens open the reply, which the script then replaces.
    assert len(between) > 4
    assert all(cached >= last_request - 8 for cached, last_request in between)


@pytest.mark.parametrize("stream", [False, True])
def test_each_format_is_answered_and_its_usage_is_read(serve, llama, events, wire, stream):
    client = serve(llama, options={"window": None})
    client.timeout = 600
    allowance = {"max_output_tokens" if wire == "responses" else "max_tokens": 4}
    Agent(client, wire, tools=None, stream=stream, **allowance).send()
    assert events.of("usage")[0]["input_tokens"] > 10
