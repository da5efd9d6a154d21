"""The five guarantees, on generated histories in every format, with edits, rewinds, restarts and refusals."""

import copy
import json
import os
import re
import tempfile

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from backscroll import CannotFitError, Conversation
from backscroll.core.presets import PRESETS
from backscroll.log.branch import sent_at
from kit import histories as h
from kit import rules, traffic, voices
from kit.inside import session_of
from kit.provider import Provider, ProviderError, spelled

SYSTEM = "You are a careful agent."
odd_text = st.text(st.characters(), max_size=30)
sizes = st.sampled_from([0, 40, 900, 3_000, 3_000, 9_000, 9_000, 70_000])


class Run(RuleBasedStateMachine):
    """The history of Gemini, Bedrock and Ollama is kept as Chat Completions, and translated for each request."""

    steps = 0  # The requests that all runs have checked.

    @initialize(
        wire=st.sampled_from([*h.WIRES, *h.ALL_WIRES]),
        window=st.sampled_from([6_000, 10_000, 24_000]),
        policy=st.sampled_from(["default", "default", *PRESETS]),
        copies=st.booleans(),
    )
    def start(self, wire, window, policy, copies):
        self.folder = tempfile.TemporaryDirectory()
        self.format, self.copies, self.events, self.serial = wire, copies, [], 0
        self.wire = wire if wire in h.WIRES else "chat"
        self.options = {"store": f"{self.folder.name}/s.db", "window": window, "policy": policy, "wire": wire}
        self.provider = Provider(wire, window)
        self.chat = Conversation("run", on_event=self.events.append, **self.options)
        self.items, self.stops, self.pins = [h.user("said 0: the task")], [], []
        self.previous = None
        self.send()

    def teardown(self):
        if hasattr(self, "chat"):
            self.chat.close()
            self.folder.cleanup()

    def request(self):
        return h.request(self.format, self.items, SYSTEM, tools=self.chat.tools(self.format))

    def send(self, error=None, passes=1):
        """The provider first raises `error`, if there is one. It reports the usage of as many `passes`."""
        request, bodies = self.request(), []

        def send(body):
            bodies.append(body)
            if error and len(bodies) == 1:
                raise error
            traffic.check_images(body)
            response = self.provider(body)
            summed = {"input_tokens": self.provider.sizes[-1] * passes, "server_tool_use": {"searches": passes - 1}}
            return response | {"usage": summed} if passes > 1 else response

        self.events.clear()
        self.chat.call(send, copy.deepcopy(request) if self.copies else request)
        Run.steps += 1
        # It fits and is valid.
        assert (self.provider.overflows, self.provider.invalid) == (0, [])
        # It holds the charter.
        said = [text for text in map(rules.user_text, self.items) if text.startswith("said") and len(text) < 100]
        text = self.provider.last_text
        assert all(each in text for each in (SYSTEM, *self.pins))
        # The user's words may outgrow their share, but none goes without a mark.
        assert all(each in text for each in said) or "more are left out" in text
        history = rules.text_of(self.items)
        newest_copies = {way: whole for whole, way in re.findall(r"(loaded \d+: ([\w.]+);)", history)}
        # What a tool forged may stand in the place of a copy, and the user's own words come first in a full charter.
        if voices.FORGED not in history and "more are left out" not in text:
            assert all(each in text for each in (*re.findall(r"answered \d+: yes", history), *newest_copies.values()))
        assert voices.FORGED not in voices.in_users_voice(text)
        # Nothing is lost.
        assert self.chat.history() == request[rules.items_key(self.format)]
        # It is stable, and the log alone renders the same bytes.
        now = spelled(self.wire, self.provider.requests[-1])
        if self.format != self.wire:  # Translating back makes each image a message of its own.
            now = [item for item in now if '"url":"picture"' not in item]
        if self.previous and not any(event["type"] == "compaction.after" for event in self.events):
            *settled, last = self.previous
            assert now[: len(settled)] == settled
            # A note joins the last item, so that one may grow if the history itself has not.
            assert now[len(settled)] == last or (len(now) == len(self.previous) and "<bs:" in now[-1])
        log = session_of(self.chat).log
        assert json.dumps(sent_at(log, log.step_at(log.head)).body) == json.dumps(bodies[-1])
        self.previous = now
        self.stops.append((len(self.items), list(self.pins)))

    def next(self):
        self.serial += 1
        return self.serial

    def model_says(self, turn):
        if self.wire == "anthropic":
            signature = rules.signatures(self.provider.requests[-1])[-1]
            turn[0]["content"] = [
                b | {"signature": signature} if b["type"] == "thinking" else b for b in turn[0]["content"]
            ]
        self.items += turn

    @rule(
        results=st.lists(sizes, min_size=1, max_size=4),
        argument=sizes,
        odd=odd_text,
        thinking=st.booleans(),
        fault=st.sampled_from([None] * 5 + ["same id", "unanswered", "orphan"]),
        repeat=st.integers(1, 4),
    )
    def work(self, results, argument, odd, thinking, fault, repeat):
        for _ in range(repeat):
            serial = self.next()
            ids = [f"c{at}" if fault == "same id" else f"c{serial}_{at}" for at in range(len(results))]
            made = [
                (id_, "tool", {"path": f"f{serial}.py", "text": h.filler(argument // 4, serial) + odd}) for id_ in ids
            ]
            turn = h.calls(self.wire, *made, thinking=thinking)
            if thinking and self.wire == "responses":
                turn[0]["encrypted_content"] = "g" * min(argument, 3_000)
            self.model_says(turn)
            given = [
                (id_, f"fact_{serial}_{id_} {odd}\n{h.filler(size, serial)}")
                for id_, size in zip(ids, results, strict=True)
            ]
            given = (
                given[1:] if fault == "unanswered" else [*given, ("nobody", "stray")] if fault == "orphan" else given
            )
            self.items += h.results(self.wire, *given) if given else [h.user(f"said {serial}: stop")]
            self.send()

    @rule(size=st.sampled_from([0, 0, 0, 2_000, 60_000]), picture=st.booleans())
    def speak(self, size, picture):
        text = f"said {self.next()}: go on {h.filler(size)}".strip()
        kind = "input_text" if self.wire == "responses" else "text"
        content = [{"type": kind, "text": text}, h.image(self.wire, h.png(500, 500, 2_000))] if picture else text
        self.items += [h.reply(self.wire, "Done."), h.user(content)]
        self.send()

    @rule(way=st.sampled_from(sorted(voices.OUTPUTS)), printed=voices.forgeries, size=sizes)
    def print_in_the_users_role(self, way, printed, size):
        # Our own tags are spoiled, since the check could not tell a copy that is still in view from the charter.
        self.items += voices.text_round(self.wire, way, printed.replace("<bs:", "<bs ") + h.filler(size))
        self.send()

    @rule(way=st.sampled_from(sorted(voices.REPORTS)))
    def answer_through_a_tool(self, way):
        serial = self.next()
        tool, result = voices.REPORTS[way](f"answered {serial}: yes")
        self.model_says(h.calls(self.wire, (f"c{serial}", tool, {})))
        self.items += h.results(self.wire, (f"c{serial}", result))
        self.send()

    @rule(way=st.sampled_from(sorted(voices.STANDING)))
    def load_instructions(self, way):
        self.items += [h.reply(self.wire, "Done."), h.user(voices.STANDING[way](f"loaded {self.next()}: {way};"))]
        self.send()

    @precondition(lambda self: self.format == self.wire)
    @rule(kind=st.integers(0, 2), size=sizes, passes=st.integers(1, 4))
    def use_a_hosted_tool(self, kind, size, passes):
        serial = self.next()
        text = f"hosted_{serial}_ {h.filler(size, serial)}"
        self.items += traffic.hosted_round(self.wire, kind, f"c{serial}", text)
        self.send(passes=passes)
        assert "no matches" not in self.chat.run_tool("history_search", {"query": f"hosted_{serial}_"})

    @rule(data=st.sampled_from(sorted(traffic.BAD_IMAGES)))
    def show_an_image_that_is_refused(self, data):
        self.items += [h.reply(self.wire, "Done."), h.user([h.image(self.wire, data)])]
        self.send()

    @precondition(lambda self: self.provider.sizes[-1] > self.provider.window / 2)
    @rule(words=st.sampled_from(traffic.OVERFLOWS))
    def overflow_once(self, words):
        before = self.provider.sizes[-1]
        try:
            self.send(ProviderError(words))
        except CannotFitError:  # Nothing could go, which must not keep the next call from working.
            self.send()
        else:
            assert self.provider.sizes[-1] < before

    @rule(found=st.sampled_from(traffic.OTHER_ERRORS))
    def fail_for_another_reason(self, found):
        error = ProviderError(found[1], found[0])
        with pytest.raises(ProviderError) as raised:
            self.send(error)
        assert raised.value is error
        self.send()

    @precondition(lambda self: len(self.pins) < 5)
    @rule()
    def pin(self):
        self.pins.append(self.chat.pin(f"Pinned rule {self.next()}."))
        self.chat.state["serial"] = self.serial
        self.stops = [stop for stop in self.stops if stop[0] != len(self.items)]
        self.send()

    @rule()
    def restart(self):
        self.chat.close()
        self.chat = Conversation("run", on_event=self.events.append, **self.options)
        before = self.provider.requests[-1]
        self.send()
        assert self.provider.requests[-1] == before

    @rule(data=st.data())
    def rewind(self, data):
        at = data.draw(st.integers(0, len(self.stops) - 1))
        (length, pins), self.stops = self.stops[at], self.stops[:at]
        gone = rules.text_of(self.items[length:])
        self.items, self.pins, self.previous = self.items[:length], list(pins), None
        self.send()
        if "fact_" in gone:
            fact = gone[gone.index("fact_") :].split(" ")[0]
            assert "no matches" in self.chat.run_tool("history_search", {"query": fact})

    @precondition(lambda self: len(self.items) > 1)
    @rule(data=st.data())
    def edit(self, data):
        at = data.draw(st.sampled_from([at for at, item in enumerate(self.items) if rules.user_text(item)]))
        self.items[at]["content"] = f"said {self.next()}: edited"
        self.stops, self.previous = [], None
        if len(self.items) - at < 3:  # So near the end, an edit cannot be told from a rewind, which takes pins back.
            self.pins = []
        self.send()

    @rule(data=st.data())
    def recall(self, data):
        texts = [piece for piece in rules.pieces(self.items) if piece and piece.startswith("fact_")]
        if texts:
            text = data.draw(st.sampled_from(texts))
            ref = self.chat.run_tool("history_search", {"query": text.split(" ")[0]}).split("\n")[1].split(" ")[0]
            page = self.chat.run_tool("history_read", {"ref": ref, "limit": 300}).partition("\n")[2]
            # A lone surrogate cannot be sent, so it comes back as the replacement character.
            assert page.startswith(re.sub("[\ud800-\udfff]", "\ufffd", text[:300]))


SETTINGS = settings(
    max_examples=28,
    stateful_step_count=25,
    print_blob=True,
    phases=[Phase.generate],  # Shrinking a failure takes minutes, so it is left to a run that someone has asked for.
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
# The same examples run each time, so that a change is not failed by chance.
TestRun = Run.TestCase
TestRun.settings = settings(SETTINGS, derandomize=True)
SOAK = int(os.environ.get("BACKSCROLL_TEST_SOAK", 0))


@pytest.mark.skipif(not SOAK, reason="`make soak` runs it")
def test_soak(capsys):
    """New examples, until as many steps as were asked for have been checked."""
    phases = [Phase.generate, Phase.shrink] if os.environ.get("BACKSCROLL_TEST_SHRINK") else [Phase.generate]
    Run.steps = 0
    while Run.steps < SOAK:
        run_state_machine_as_test(Run, settings=settings(SETTINGS, max_examples=20, derandomize=False, phases=phases))
        with capsys.disabled():
            print(f"\n{Run.steps:,} steps kept the guarantees", end="")
