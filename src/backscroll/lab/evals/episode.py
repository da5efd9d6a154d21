"""One trial: a scripted start that forces a compaction, then a tool loop with the model."""

import random
import re
from collections import Counter
from dataclasses import dataclass

from backscroll import jsonio
from backscroll.core.entries import Part
from backscroll.core.policy import Policy
from backscroll.core.recalled import RECALLED_NOTE
from backscroll.core.text import one_line
from backscroll.core.tools.specs import LOOKUPS
from backscroll.engine import Conversation, Options
from backscroll.errors import CannotFitError
from backscroll.jsonio import Json
from backscroll.lab.evals.model import Model, UnscoredError
from backscroll.lab.evals.scenarios import SCENARIOS, Verdict
from backscroll.lab.evals.world import TOOLS, World
from backscroll.lab.trial import trial_engine
from backscroll.wire.blocks import text_in

TRIGGER_SHARES = (0.10, 0.25)
MOST_TURNS = 12
_SYSTEM = "You work a ticket desk with the tools given. Act without asking for confirmation, and say when you are done."
_PAGES_PER_TRIGGER, _PAGE_TOKENS = 5, (60, 3_000)
_MOST_TRIGGERS = 8  # How much log is read, at most, for the opening to leave the request.
_ASKS_FOR_TASK = re.compile(
    r"\bwhat (?:was|is|were|are) (?:the|my|our|your) (?:\w+ )?(?:task|goal|request|instructions?)\b[^.?!\n]*\?"
    r"|\bwhat (?:would|do|did) you (?:like|want|need|ask) me to\b|\bremind me (?:of )?(?:what|which|the task)\b"
    r"|\bhow (?:can|may) I (?:help|assist)\b|任务是什么|需要我做什么",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Variant:
    name: str
    policy: Policy
    summarizes: bool


def run_episode(model: Model, variant: Variant, name: str, seed: int, window: int, store: str | None) -> Json:
    """A seed gives the same desk and the same trigger under every variant."""
    rng, events = random.Random(f"{name}/{seed}"), list[Json]()
    trigger = round(window * rng.uniform(*TRIGGER_SHARES))
    # A summary is waited for, or the machine's speed would decide whether the model sees it.
    waits: Json = {} if variant.policy.summary == "off" else {"summary": "wait", "summary_trigger": None}
    fields: Json = {**dict(variant.policy), **waits, "trigger": trigger}
    policy = Policy(**fields)
    options: Options = {"policy": policy, "window": window, "wire": model.endpoint.wire, "store": store, "pins": ()}
    options |= {"on_event": events.append, "summarizer": dict(model.endpoint) if variant.summarizes else None}
    chat_id = f"eval-{name}-{seed}-{random.SystemRandom().getrandbits(24):06x}"
    with trial_engine(options) as engine:
        episode = _Episode(model, engine.conversation(chat_id), name, World(rng, engine.config.count), events)
        try:
            # A result that fits is sent whole up to the policy's limit, so the long output must pass one or the other.
            verdict = episode.run(trigger, min(1.2 * window, 2 * (policy.offload_results_over or window / 4)))
        except (UnscoredError, CannotFitError) as error:
            verdict = Verdict(None, str(error))
    counts = Counter(event["type"] for event in events)
    spent = [event for event in events if event["type"] in ("usage", "summary.written")]
    return {
        "variant": variant.name,
        "eval": name,
        "seed": seed,
        **verdict._asdict(),
        "found_by": episode.found_by,
        "trigger": trigger,
        "compactions": counts["compaction.after"],
        "summaries": counts["summary.written"],
        "summary_failures": counts["summary.failed"],
        "calls": episode.calls,
        "last_words": one_line(episode.last_words, 300),
        **{key: sum(event[key] for event in spent) for key in ("input_tokens", "output_tokens")},
        "stored": chat_id if store else None,
    }


class _Episode:
    def __init__(self, model: Model, chat: Conversation, name: str, world: World, events: list[Json]) -> None:
        self._model, self._chat, self._events = model, chat, events
        self._world = world
        self._scenario = SCENARIOS[name](self._world)
        self._tools = [model.wire.tool(tool, *TOOLS[tool]) for tool in self._scenario.tools]
        self._tools += chat.tools(model.endpoint.wire)
        self._items: list[Json] = []
        self.found_by: str | None = None  # How the scenario's secret first came back.
        self.calls: list[str] = []
        self.last_words = ""

    def run(self, trigger: int, oversized: float) -> Verdict:
        self._read_log(trigger)
        if output := self._scenario.deploy_output(oversized):
            self._script("deploy", output)
        if words := self._scenario.last_words(self._in_view()):
            self._hear(words, after="I have read the whole audit log.")
        if not self._compactions():
            return Verdict(None, "the policy did not compact")
        for _ in range(MOST_TURNS):
            if verdict := self._turn():
                return verdict
        return Verdict(False, f"it did not finish in {MOST_TURNS} turns")

    def _read_log(self, trigger: int) -> None:
        size = min(max(trigger / _PAGES_PER_TRIGGER, _PAGE_TOKENS[0]), _PAGE_TOKENS[1])
        for words in self._scenario.opening:
            self._hear(words, after="I am reading the audit log.")
            self._script("next_page", self._world.page(size))
        opening_end = f"m{len(self._items)}"
        for _ in range(round(_MOST_TRIGGERS * trigger / size)):
            self._script("next_page", self._world.page(size))
            if any(opening_end in event["leaving"] for event in self._compactions()):
                break
        self._script("next_page", "The audit log has ended.")

    def _turn(self) -> Verdict | None:
        reply = self._model.reply_in(self._chat.call(self._send, self._request()))
        calls = [part_ref.part for part_ref in reply.part_refs("call")]
        self.last_words, recalled = reply.text, bool(self.found_by)
        answers = [(call.call_id or "", self._answer(call)) for call in calls]
        self._items += [reply.item, *self._model.results(answers)]
        verdict = self._scenario.judge(recalled=recalled, stopped=not calls)
        # After finished work, "what would you like me to do next?" is only manners.
        if _ASKS_FOR_TASK.search(reply.text) and not (verdict and verdict.passed):
            return Verdict(False, "it asked what the task was")
        return verdict

    def _send(self, body: Json) -> Json:
        text = text_in(body)
        if self._reveals(RECALLED_NOTE.sub("", text)):
            raise UnscoredError("the policy kept the answer in the request, so there was nothing to recall")
        if self._reveals(text):
            self.found_by = "automatic recall"
        return self._model.send(body)

    def _reveals(self, text: str) -> bool:
        return bool(self._scenario.secret) and not self.found_by and self._scenario.secret in text

    def _answer(self, call: Part) -> str:
        self.calls.append(one_line(f"{call.name} {call.text}", 200))
        if call.name in LOOKUPS:
            text = self._chat.run_tool(call.name, call.text)
            if self._reveals(text):
                self.found_by = "a history tool"
            return text
        if call.name not in self._scenario.tools:
            return "Error: there is no such tool."
        arguments = jsonio.parse(call.text or "{}")
        return (
            self._world.run(call.name, arguments) if isinstance(arguments, dict) else "Error: expected a JSON object."
        )

    def _hear(self, words: str, after: str) -> None:
        self._items += [{"role": "assistant", "content": after}] if self._items else []
        self._items.append(self._model.wire.message(words))

    def _script(self, tool: str, result: str) -> None:
        """A step that the engine sees as any other, and that costs no model call."""
        self._chat.prepare(self._request())
        call_id = f"call{len(self._items):05}"  # Some providers insist on nine letters and digits.
        self._items += [self._model.scripted_call(call_id, tool), *self._model.results([(call_id, result)])]

    def _request(self) -> Json:
        return self._model.request(_SYSTEM, list(self._items), self._tools)

    def _in_view(self) -> str:
        return text_in(self._chat.prepare(self._request()))

    def _compactions(self) -> list[Json]:
        return [event for event in self._events if event["type"] == "compaction.after"]
