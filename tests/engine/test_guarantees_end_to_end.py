"""The guarantees as a user of `wrap` or the proxy meets them: real SDKs, a strict provider and a scripted model.

Two owners talk in several conversations at random, with lookups that they never see, chained responses, forks, restarts
and refusals in words that Backscroll does not know. A run is known by its seed, which a failure prints.
"""

import contextlib
import copy
import itertools
import json
import os
import random
import re
from collections import Counter
from dataclasses import dataclass, field

import pytest

import backscroll
from backscroll import jsonio
from backscroll.proxy.app import Proxy
from backscroll.proxy.callers import Tenancy
from kit import histories as h
from kit import models
from kit.provider import ProviderError, spelled, text_of
from kit.stores import cli
from proxy import rig

WINDOW = 6_000
SEED = 3  # Of the short run, in which everything happens at least once.
ID, OWNER = "x-backscroll-conversation", "x-backscroll-owner"
TOO_LARGE, NOT_ALLOWED, POISON = "Die Anfrage passt nicht.", "Dieses Wort ist verboten.", "xyzzy"
OUR_TOOLS = re.compile(r"history_(?:search|read|list|query)|memory_keep")
DOORS = ("wrap", "proxy")
KINDS = (*h.ALL_WIRES, "chained")


@dataclass
class Talk:
    """One conversation as its client holds it."""

    id: str
    owner: str | None
    items: list = field(default_factory=list)  # In a chain, only those that the provider has not seen.
    last_response: str | None = None
    said: list = field(default_factory=list)
    facts: dict = field(default_factory=dict)  # What its tools returned, by a key that can be searched for.
    answer: str = ""  # The model's last words.
    sent: dict | None = None  # The last request that was accepted.


class Run:
    def __init__(self, stack, store, door, kind, knows_window, seed):
        self.stack, self.store, self.door, self.rng = stack, store, door, random.Random(seed)
        self.is_chained, self.wire = kind == "chained", "responses" if kind == "chained" else kind
        self.server = stack.enter_context(models.serving(self.wire, WINDOW))
        self.provider, self.events, self.serial = self.server.providers[self.wire], [], itertools.count(1)
        self.provider.overflow_words = TOO_LARGE
        self.knows_window, self.seen = knows_window, Counter()
        self.options = {"store": store, "window": WINDOW * (1 if self.knows_window else 5)}
        self.options["on_event"] = self.hear
        self.talks = [Talk("first", self.rng.choice(["ann", "ann", None])), Talk("second", "ann"), Talk("third", "bob")]
        self.forks = {talk.id: [] for talk in self.talks}
        self.owners = {}  # Whose each fact is, on any branch.
        self.restart()

    def go(self, actions):
        weights = {self.work: 9, self.speak: 2, self.look_up: 4, self.look_up_and_work: 1, self.ask_elsewhere: 2}
        weights |= {self.be_refused: 2, self.fork: 0.5, self.restart: 0.5}
        for _ in range(actions):
            # Most of the work is in one conversation, so that it outgrows its window.
            (talk,) = self.rng.choices(self.talks, [6, 1, 1])
            (action,) = self.rng.choices(list(weights), list(weights.values())) if talk.said else [self.speak]
            print(talk.id, action.__name__)
            action(talk)
        cli("verify", "--store", self.store)
        for talk in self.talks:
            self.check_stored(talk)

    # What happens. Each action leaves the conversation where the model has answered in words.

    def speak(self, talk):
        self.say(talk)
        self.finish(talk)

    def work(self, talk):
        self.say(talk) if self.rng.random() < 0.3 else self.say(talk, "Go on.")
        for _ in range(self.rng.randint(1, 3)):
            call = self.clients_call()
            self.call(talk, lambda _, call=call: self.turn("", call))
            self.return_fact(talk, call)
        self.finish(talk)

    def look_up(self, talk):
        """The model searches for an old fact, perhaps more than once, and answers with what it finds."""
        if not talk.facts:
            return self.work(talk)
        key, value = self.rng.choice(list(talk.facts.items()))
        assert self.asked_for(talk, key, self.rng.randint(1, 2)) in ([value], None)
        return None

    def look_up_and_work(self, talk):
        """One reply calls our tool and the client's."""
        self.say(talk, "Go on.")
        call, search = self.clients_call(), self.search("Rule")
        self.call(
            talk, lambda body: self.turn("", *self.rng.sample([call, search], 2) if offers_tools(body) else [call])
        )
        self.return_fact(talk, call)
        self.finish(talk)

    def ask_elsewhere(self, talk):
        """The model searches for a fact of another conversation, which it must find only if the owner is the same."""
        if others := [(each, key) for each in self.talks if each is not talk for key in each.facts]:
            other, key = self.rng.choice(others)
            is_shared = talk.owner and talk.owner == other.owner
            assert self.asked_for(talk, key, 1, scope="owner") in ([other.facts[key]] if is_shared else [], None)

    def be_refused(self, talk):
        """The provider objects to the user's message, and the user takes it back. Nothing may come of it."""

        def refuse(body):
            assert POISON in text_of(body), "the message was dropped so that the call would succeed"
            raise ProviderError(NOT_ALLOWED)

        kept, before = copy.copy(talk.items), len(self.provider.requests)
        talk.items.append(models.said(self.wire, f"Say {POISON}."))
        with pytest.raises(Exception, match=NOT_ALLOWED):
            self.ask(talk, refuse)
        assert len(self.provider.requests) - before <= 4
        talk.items, rewritten = kept, self.seen["refresh"]
        self.speak(talk)
        assert self.seen["refresh"] == rewritten

    def fork(self, talk):
        vars(talk).update(vars(copy.deepcopy(self.rng.choice(self.forks[talk.id]))), sent=None)
        self.forks[talk.id] = []
        self.speak(talk)

    def restart(self, _=None):
        self.clients = {}
        if self.door == "proxy":
            tenancy = Tenancy(single_user=True, owner_header=OWNER)
            self.url = self.stack.enter_context(rig.running(Proxy(self.server.url, self.options, tenancy=tenancy)))

    # The pieces of those actions.

    def hear(self, event):
        self.events.append(event)
        self.seen[event["type"]] += 1
        self.seen["refresh"] += event.get("trigger") == "refresh"  # The front was rewritten with no need to shrink.

    def say(self, talk, text=None):
        if text is None:
            number = next(self.serial)
            talk.said.append(text := f"Rule {number}: " + " ".join(self.word() for _ in range(3)))
        talk.items.append(models.said(self.wire, text))

    def word(self):
        return "".join(self.rng.choices("bcdfghklmnprstvz", k=8))

    def turn(self, text, *calls):
        items = models.turn(self.wire, text, *calls)
        return [item | {"id": f"msg_{next(self.serial)}"} if item.get("type") == "message" else item for item in items]

    def clients_call(self):
        number = next(self.serial)
        return f"c{number}", "read_file", {"path": f"{number}.txt"}

    def search(self, query, **more):
        return f"s{next(self.serial)}", "history_search", {"query": query, "limit": 3, **more}

    def return_fact(self, talk, call):
        key, value = self.word(), self.word()
        talk.facts[key], self.owners[value] = value, talk.owner or talk.id
        before, after = (h.filler(self.rng.choice([0, 900, 2_500]), next(self.serial)) for _ in range(2))
        talk.items += models.answered(self.wire, *call[:2], f"{before}\n{key} is {value}\n{after}")

    def asked_for(self, talk, key, lookups, **more):
        """The values that the model finds for a key, or None if it has no tools because nothing has left yet."""
        found, searches = [], [self.search(f"{key} is", **more) for _ in range(lookups)]

        def script(body):
            if searches and offers_tools(body):
                return self.turn(self.rng.choice(["", "Let me look."]), searches.pop())
            answer = text_of(body.get("input") or body["messages"]).rpartition("[history search")[2]
            found.extend(set(re.findall(rf"{key} is (\w+)", answer)))
            return self.turn(talk.answer)

        self.say(talk, f"What is {key}?")
        self.finish(talk, script)
        if searches:
            assert not talk.owner
            assert "<bs:" not in text_of(talk.sent)
        return None if searches else found

    def finish(self, talk, script=None):
        talk.answer = f"Done, {self.word()}."
        reply = self.call(talk, script or (lambda _: self.turn(talk.answer)))
        assert talk.answer in reply
        self.forks[talk.id].append(copy.deepcopy(talk))

    # One model call, and what must hold for it.

    def call(self, talk, script):
        def checked(body):
            self.check_request(talk, body)
            return script(body)

        self.events.clear()
        reply = self.ask(talk, checked)
        talk.items = [] if self.is_chained else [*talk.items, *reply]
        self.seen["calls"] += 1
        self.seen["links"] += "previous_response_id" in talk.sent
        assert not self.provider.invalid
        assert not (self.knows_window and self.provider.overflows)
        assert not [event for event in self.events if event["type"] in ("tools.refused", "history.unmanaged")]
        shown = json.dumps(jsonio.plain(reply, "reply"))
        assert not OUR_TOOLS.search(shown)
        return shown

    def check_request(self, talk, body):
        text = text_of(body)
        assert POISON not in text
        assert all(each in text for each in talk.said) or "more are left out" in text
        assert not [value for value, owner in self.owners.items() if owner != (talk.owner or talk.id) and value in text]
        # Only a compaction, or our tools as they join, may cost the cache.
        has_compacted = any(event["type"] == "compaction.after" for event in self.events)
        if talk.sent and not has_compacted and offers_tools(body) <= offers_tools(talk.sent):
            before = spelled(self.provider.wire, talk.sent)
            assert spelled(self.provider.wire, body)[: len(before)] == before
        self.events[:] = [event for event in self.events if event["type"] != "compaction.after"]
        talk.sent = body

    def check_stored(self, talk):
        """All that the conversation's branch holds can be found, its last reply included."""
        with backscroll.Conversation(talk.id, store=self.store, **{"owner": talk.owner} if talk.owner else {}) as chat:
            history = json.dumps(chat.history())
        assert [each for each in (*talk.said, *talk.facts.values()) if each not in history] == []
        with backscroll.Store(self.store) as store:
            assert not talk.answer or store.search(talk.answer.split()[1][:-1])

    def ask(self, talk, script):
        """The reply's items. What the script raises on the server's thread is raised here, unless it is a refusal."""
        failures = []

        def guarded(body):
            try:
                return script(body)
            except AssertionError as failure:
                failures.append(failure)
                raise ProviderError("A check failed.", 401) from None

        self.provider.script, streams = guarded, self.rng.random() < 0.5
        if talk.id not in self.clients:
            self.clients[talk.id] = self.client_for(talk)
        try:
            if self.is_chained:
                return self.ask_in_chain(talk, streams)
            return models.ask(self.wire, self.clients[talk.id], talk.items, streams)
        finally:
            if failures:
                raise failures[0]

    def ask_in_chain(self, talk, streams):
        api, tool = self.clients[talk.id].responses, {"type": "function", "name": "read_file", "parameters": {}}
        request = {"model": "scripted", "input": talk.items, "tools": [tool], "max_output_tokens": 500}
        request |= {"previous_response_id": talk.last_response} if talk.last_response else {}
        response = list(api.create(**request, stream=True))[-1].response if streams else api.create(**request)
        talk.last_response = response.id
        return response.output

    def client_for(self, talk):
        named = {ID: talk.id} | ({OWNER: talk.owner} if talk.owner else {})
        if self.door == "proxy":
            return with_headers(self.wire, self.url, named)
        if self.wire != "bedrock":
            return backscroll.wrap(with_headers(self.wire, self.server.url, named), **self.options)
        chat = backscroll.Conversation(talk.id, **self.options, **{"owner": talk.owner} if talk.owner else {})
        return backscroll.wrap(models.client_for(self.wire, self.server.url), self.stack.enter_context(chat))


def offers_tools(body):
    return "history_search" in json.dumps(body.get("tools"))


def with_headers(wire, url, headers):
    if wire == "bedrock":
        client = models.with_bearer_key(url)
        client.meta.events.register("before-send", lambda request, **_: request.headers.update(headers))
        return client
    if wire == "gemini":
        from google import genai

        return genai.Client(api_key="dummy", http_options={"base_url": url, "headers": headers})
    if wire == "ollama":
        import ollama

        return ollama.Client(url, headers=headers)
    return models.client_for(wire, url).with_options(default_headers=headers)


def check(store, *run, actions):
    """Returns how many calls were checked, how many of them went on as links of a chain, and how many events came."""
    print(f"check(store, *{run}, actions={actions})")
    with contextlib.ExitStack() as stack:
        (run := Run(stack, store, *run)).go(actions)
    return run.seen


@pytest.mark.parametrize(("door", "kind"), [("wrap", "chained"), ("proxy", "chat")])
def test_a_short_run(store, door, kind):
    seen = check(store, door, kind, False, SEED, actions=20)
    assert all(seen[event] for event in ("hidden_round", "overflow", "overflow.undone", "compaction.after"))
    assert bool(seen["links"]) == (kind == "chained")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("door", "kind", "knows_window"),
    [
        ("wrap", "anthropic", False),
        ("wrap", "gemini", True),
        ("wrap", "ollama", False),
        ("proxy", "responses", True),
        ("proxy", "chained", False),
        ("proxy", "bedrock", False),
    ],
)
def test_a_run_in_each_format(store, door, kind, knows_window):
    assert check(store, door, kind, knows_window, kind, actions=22)["compaction.after"]


@pytest.mark.skipif(not int(os.getenv("BACKSCROLL_TEST_SOAK", "0")), reason="`make soak` runs it")
def test_soak(tmp_path, capsys):
    """New runs in every combination, until as many model calls as were asked for have been checked."""
    seen, runs = Counter(), itertools.cycle(itertools.product([False, True], DOORS, KINDS))
    for number, (knows_window, door, kind) in enumerate(runs):
        capsys.readouterr()
        seen += check(str(tmp_path / f"{number}.db"), door, kind, knows_window, random.randrange(10**9), actions=50)
        with capsys.disabled():
            counts = {name: seen[name] for name in ("links", "hidden_round", "compaction.after", "overflow")}
            print(f"\n{seen['calls']:,} calls kept the guarantees: {counts}", end="")
        if seen["calls"] >= int(os.environ["BACKSCROLL_TEST_SOAK"]):
            return
