"""OpenTelemetry spans that real instrumentation wrote of one run; spans/record.py made the files."""

import json
from pathlib import Path

import pytest

from backscroll.lab.transcripts.read import read_file
from backscroll.tokens.models import cost

SPANS = Path(__file__).with_name("spans")


def otlp(name):
    return (SPANS / f"{name}.json").read_text().splitlines()


@pytest.mark.parametrize("name", ["openai-v2", "openllmetry-openai", "openllmetry-anthropic", "pydantic-ai"])
def test_the_run_and_its_bill_are_read(name, run):
    (transcript,) = read_file(SPANS / f"{name}.json")
    assert [(item["role"], item["content"]) for item in transcript.items] == [
        ("system", "You run the returns desk."),
        ("user", "Refund the café's order."),
        ("assistant", None),
        ("tool", "Found order_4471."),
        ("assistant", None),
        ("tool", "Refunded."),
        ("assistant", "Done."),
    ]
    assert [(call.history, call.needs) for call in transcript.calls] == [(2, set()), (4, {"order_4471"}), (6, set())]
    # This instrumentation records neither the tools nor what was cached.
    assert len(transcript.fields.get("tools", ())) == (0 if name == "openai-v2" else 2)
    assert ["working cache" in note for note in transcript.notes] == [True] * (name == "openai-v2")
    billed = sum(cost(transcript.model, input_tokens=n + 1_000, cached=n, output_tokens=20) for n in (0, 1_000, 2_000))
    results = run("replay", SPANS / f"{name}.json", "--json").json["results"]
    assert [each["dollars"] for each in results] == pytest.approx([billed, billed])


def test_runs_are_told_apart_in_any_order_and_a_failed_call_is_left_out():
    first = otlp("openai-v2")
    second = [line.replace("Refund the", "Cancel the").replace('Nano":"1', 'Nano":"2') for line in first]
    second[1] = second[1].replace("You run the", "It is noon. You run the")
    failed = json.loads(first[1])
    attributes = failed["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"]
    attributes.append({"key": "error.type", "value": {"stringValue": "RateLimitError"}})
    Path("spans.jsonl").write_text("\n".join([*reversed(first + second), json.dumps(failed)]))
    runs = read_file(Path("spans.jsonl"))
    assert [(each.items[1]["content"][:6], len(each.calls)) for each in runs] == [("Refund", 3), ("Cancel", 3)]


def test_spans_without_their_messages_name_the_cause(run):
    assert "CAPTURE_MESSAGE_CONTENT" in run("replay", SPANS / "openai-v2-no-content.json", status=1).err
    Path("cut.json").write_text(otlp("openai-v2")[0].replace('\\"text\\"}]}]"', '"', 1))
    assert "a limit on its length may have cut it" in run("replay", "cut.json", status=1).err
    Path("some.json").write_text("\n".join(otlp("openai-v2") + otlp("openai-v2-no-content")))
    assert "3 model calls were left out" in run("replay", "some.json").err
