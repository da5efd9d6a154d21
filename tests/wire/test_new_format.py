"""A format is one class in one list. This one is made up, and shares no shape with the real ones."""

import copy
import json

import pytest

from backscroll import Conversation
from backscroll.core.entries import Entry, Part
from backscroll.log.branch import sent_at
from backscroll.wire import WIRES, route_of
from backscroll.wire.base import Answer, Call, Wire
from backscroll.wire.request import read_request
from backscroll.wire.transport import Route
from backscroll.wire.usage import Usage

WINDOW, ALLOWANCE = 6_000, 1_000
ORDER = "Never touch the ledger table."


class Toy(Wire):
    """Its blocks have no type, its results are objects, its allowance is nested and its URL names the model."""

    name = provider = "toy"
    key, content_key = "turns", "bits"
    preamble_keys, system_keys = ("persona", "skills"), ("persona",)
    allowance_paths = (("knobs", "longest"),)

    def parse(self, item, where):
        parts = []
        for at, bit in enumerate(item["bits"]):
            if use := bit.get("use"):
                parts.append(
                    Part("call", json.dumps(use["with"]), (("bits", at, "use", "with"),), use["skill"], use["n"])
                )
            elif got := bit.get("got"):
                path = ("bits", at, "got", "value", "out")
                parts.append(Part("result", got["value"]["out"], (path,), call_id=got["n"], block=("bits", at)))
            else:
                parts.append(Part("text", bit["say"], (("bits", at, "say"),)))
        role = "model" if item["by"] == "bot" else "tool" if parts[0].kind == "result" else "user"
        return Entry(0, role, parts, item)

    def text_block(self, text):
        return {"say": text}

    def message(self, text):
        return {"by": "person", "bits": [self.text_block(text)]}

    def tool(self, name, description, schema):
        return {"skill": name, "does": description, "takes": schema}

    def tool_names(self, fields):
        return [each["skill"] for each in fields.get("skills", ())]

    def read_call(self, call):
        return Call(call["use"]["n"], call["use"]["skill"], call["use"]["with"]) if "use" in call else None

    def result(self, call_id, text, media=(), *, name=""):
        return {"by": "person", "bits": [{"got": {"n": call_id, "value": {"out": text}}}]}

    def read_reply(self, response):
        return Answer([response["turn"]], "done")

    def usage_fields(self, event):
        return event.get("spent", {})

    def read_usage(self, fields):
        return Usage(fields["read"]) if fields else None

    def route(self, path):
        return Route(self.name, model=path.split("/")[-2]) if path.endswith("/talk") else None

    def endpoint(self, url, model, key):
        return f"{url}/{model}/talk", {}


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(WIRES, "toy", Toy())
    return WIRES["toy"]


def use(number, skill="read", **arguments):
    return {"use": {"n": f"c{number}", "skill": skill, "with": arguments}}


def test_a_long_history_in_a_new_format_is_fitted_and_can_be_read_back(toy):
    events, sent = [], []

    def send(body):
        sent.append(body)
        return {"spent": {"read": len(json.dumps(body)) // 4}}

    with Conversation("toy", store=":memory:", window=WINDOW, on_event=events.append) as chat:
        fields = {"persona": "Be brief.", "skills": chat.tools("toy"), "knobs": {"longest": ALLOWANCE}}
        turns = [toy.message(ORDER), {"by": "bot", "bits": [use("ancelled")]}, toy.message("Go on.")]
        for number in range(16):
            output = "\n".join(f"row {number}.{row} holds a value" for row in range(3_000 if number == 15 else 90))
            turns += [{"by": "bot", "bits": [use(number, page=number)]}, toy.result(f"c{number}", output)]
            given = copy.deepcopy(turns)
            chat.call(send, fields | {"turns": turns})
            assert turns == given
        recalled = chat.answer(use(99, "history_search", query="row 0.77 "))
        assert chat.history() == turns

    assert "row 0.77 holds" in recalled["bits"][0]["got"]["value"]["out"]
    assert any(event["type"] == "compaction.after" for event in events)
    assert "row 0.77 holds" not in json.dumps(sent[-1])
    assert "row 15.0 holds" in sent[-1]["turns"][-1]["bits"][0]["got"]["value"]["out"]
    for body in sent:
        text, bits = json.dumps(body), [bit for turn in body["turns"] for bit in turn["bits"]]
        assert len(text) // 4 <= WINDOW - ALLOWANCE
        assert ORDER in text
        assert body | {"turns": []} == fields | {"turns": []}
        assert all(turn.keys() == {"by", "bits"} for turn in body["turns"])
        assert [bit["use"]["n"] for bit in bits if "use" in bit] == [bit["got"]["n"] for bit in bits if "got" in bit]


def test_a_new_format_brings_its_route_its_model_and_its_allowance(toy):
    route = route_of("/gateway//tiny-1/talk/")
    assert route == Route("toy", model="tiny-1")
    request = read_request(toy.question("", "Hello.", 50), route.wire, model=route.model)
    assert (request.model, request.allowance, request.fields["knobs"]) == ("tiny-1", 50, {"longest": 50})


def test_a_stored_step_is_rendered_by_the_rules_that_made_it(toy, monkeypatch, tmp_path):
    monkeypatch.setattr(Toy, "finish", lambda self, body, view, rendering: body | {"rules": rendering})
    turns, sent = [toy.message("Hello.")], []
    with Conversation("toy", store=tmp_path / "toy.db", window=WINDOW) as chat:
        for version in (1, 2):
            monkeypatch.setattr("backscroll.engine.step.outgoing.RENDERING", version)
            turns = [*turns, {"by": "bot", "bits": [{"say": "Yes?"}]}, toy.message("Again.")]
            sent.append(chat.prepare({"turns": turns}))
        assert [body["rules"] for body in sent] == [1, 2]
        log = chat._position.session.log
        assert [sent_at(log, log.step_at(tip)).body for tip in (3, 5)] == sent
