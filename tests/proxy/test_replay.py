"""Recorded transcripts score the same over HTTP as through the library. BACKSCROLL_TEST_REPLAY=all replays them all."""

import functools
import json
import os
from pathlib import Path

import anthropic
import openai
import pytest

from kit.provider import ProviderError
from proxy import rig
from proxy.rig import ID

WINDOW = 32_000
_ALL = sorted((Path(__file__).parents[3] / "shared" / "transcripts").glob("*/*.json"))
MODES = {"plain-named": (False, {ID: "score"}), "stream-chain": (True, {})}
RUNS = [("responses/nemogym-2.json", "plain-named"), ("anthropic/cclog-3.json", "stream-chain")]
if os.environ.get("BACKSCROLL_TEST_REPLAY"):
    RUNS = [(f"{path.parent.name}/{path.name}", mode) for path in _ALL for mode in MODES]


@pytest.fixture
def score(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared)
    return pytest.importorskip("referee.score")


@functools.cache
def through_the_library(score, path):
    return score.replay(path, score.backscroll, WINDOW)


def over_http(judge, score):
    """The referee's provider, as the test server expects one."""

    def provide(body):
        try:
            return {"id": "r", "model": "referee", "stop_reason": "end_turn"} | judge(body)
        except score.ProviderError as error:
            raise ProviderError(str(error), code=error.body["error"]["code"]) from None

    return provide


def content_of(events):
    blocks = []
    for event in events:
        if event.type == "content_block_start":
            blocks.append(event.content_block.to_dict())
        elif event.type == "content_block_delta":
            is_text = event.delta.type == "text_delta"
            blocks[-1] |= {"text": event.delta.text} if is_text else {"input": json.loads(event.delta.partial_json)}
    return blocks


def sdk_step(wire, url, stream, headers):
    """The request goes as `extra_body`, which the SDKs send without their slow walk over its types."""
    options = {"api_key": "k", "max_retries": 0, "default_headers": headers, "http_client": rig.client()}
    if wire == "anthropic":
        create = functools.partial(
            anthropic.Anthropic(base_url=url, **options).messages.create, max_tokens=1, messages=[]
        )
    else:
        client = openai.OpenAI(base_url=f"{url}/v1", **options)
        create = (
            functools.partial(client.chat.completions.create, messages=[])
            if wire == "chat"
            else client.responses.create
        )

    def step(request):
        response = create(model="referee", stream=stream, extra_body=request)
        if not stream:
            return response.to_dict(warnings=False)
        return {"content": content_of(response)} if wire == "anthropic" else {"events": list(response)}

    return step


@pytest.mark.parametrize(("name", "mode"), RUNS)
def test_a_transcript_scores_as_it_does_through_the_library(serve, provider, shared, score, name, mode):
    stream, headers = MODES[mode]

    def manager(judge):
        provider.providers[judge.wire] = over_http(judge, score)
        return sdk_step(
            judge.wire, str(serve(provider, recall=False, options={"window": WINDOW}).base_url), stream, headers
        )

    path = shared / "transcripts" / name
    tally = score.replay(path, manager, WINDOW)
    assert tally == through_the_library(score, path)
    assert tally["steps"] > 0 == tally["invalid"] == tally["failed"]
