"""What refusals teach, and that no guess or wrong lesson can leave a conversation stuck."""

import base64
import json

import pytest

from backscroll import CannotFitError
from backscroll.tokens.limits import Learned
from kit import histories as h
from kit.histories import Agent
from kit.provider import ProviderError

VAGUE = "Your input exceeds the context window of this model."


def pdf(pages):
    data = base64.b64encode(b"%PDF-1.4\n" + b"1 0 obj <</Type /Page>> endobj\n" * pages).decode()
    return {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}}


def picture(*size):
    return h.image("anthropic", h.png(*size))


def shown(*blocks):
    """A request in which the user has shown each block in turn."""
    turns = ([h.user([block]), {"role": "assistant", "content": "Seen."}] for block in blocks)
    return h.request("anthropic", [*(item for turn in turns for item in turn), h.user("Go on.")])


def refusing(is_refused, message, status=400):
    def send(body):
        send.bodies.append(text := json.dumps(body))
        if is_refused(text):
            raise ProviderError(message, status)
        return {}

    send.bodies = []
    return send


def refuse_once(agent, message):
    errors = [ProviderError(message)]

    def send(body):
        if errors:
            raise errors.pop()
        return agent.provider(body)

    agent.chat.call(send, agent.request)


def budget(events):
    return events.of("context.status")[-1]["budget"]


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (picture(2_560, 1_440), "image dimensions exceed max allowed size for many-image requests: 2000 pixels"),
        (picture(9_000, 10), "The image resolution is too large"),
        (picture(500, 500, 90_000), "image exceeds 50 KB maximum"),
        (pdf(12), "A maximum of 10 PDF pages may be provided."),
        (h.image("anthropic", "bm90IGFuIGltYWdl"), "Could not process image"),
    ],
    ids=["pixels", "pixels without a number", "bytes", "pages", "damaged"],
)
def test_only_the_refused_attachment_leaves_and_it_stays_out(block, message, open_chat):
    others, chat = [picture(300 + n, 300) for n in range(4)], open_chat(window=1_000_000)
    send, request = (
        refusing(lambda text: json.dumps(block["source"]) in text, message),
        shown(*others[:2], block, *others[2:]),
    )
    for _ in range(2):
        chat.call(send, request)
    assert len(send.bodies) == 3
    assert all(json.dumps(other["source"]) in send.bodies[-1] for other in others)


def test_an_attachment_that_cannot_be_told_from_the_others_is_found_within_the_retries(open_chat):
    blocks = [{"type": "image", "source": {"type": "url", "url": f"https://example.com/{n}.png"}} for n in range(30)]
    send = refusing(lambda text: "/29.png" in text, "image dimensions exceed 8000 pixels")
    assert open_chat(window=1_000_000).call(send, shown(*blocks)) == {}


def test_a_damaged_attachment_that_the_user_just_sent_is_the_users_to_hear_of(open_chat):
    send = refusing(lambda text: '"image"' in text, "Could not process image")
    with pytest.raises(ProviderError):
        open_chat().call(send, h.request("anthropic", [h.user([picture(10, 10)])]))


def test_a_damaged_attachment_leaves_when_the_user_sends_another(open_chat):
    seen, damaged, new = (picture(size, 10) for size in (10, 11, 12))
    send = refusing(lambda text: json.dumps(damaged["source"]) in text, "Could not process image")
    items = [h.user([seen]), h.reply("anthropic", "Seen."), h.user([damaged]), h.user([new])]
    open_chat().call(send, h.request("anthropic", items))
    assert all(json.dumps(block["source"]) in send.bodies[-1] for block in (seen, new))


def test_a_stated_number_of_images_is_kept_to(open_chat):
    send = refusing(lambda text: text.count('"type": "image"') > 1, "At most 1 image(s) may be provided.")
    open_chat(window=100_000).call(send, shown(*(picture(50 + n, 50) for n in range(40))))
    assert len(send.bodies) == 2


@pytest.mark.parametrize(
    "message",
    [
        "Request too large on tokens per min (TPM): Limit 8000, Requested 15000.",
        "This request would exceed the rate limit for your organization of 8,000 input tokens per minute.",
    ],
)
def test_a_request_over_a_whole_minutes_allowance_is_made_smaller(message, open_chat):
    items = [h.user("Go."), *(item for number in range(40) for item in h.round_("chat", number))]
    send = refusing(lambda text: len(text) > 40_000, message, 429)
    open_chat(window=128_000).call(send, h.request("chat", items))
    assert len(send.bodies) == 2


def test_a_rate_limit_below_an_accepted_request_is_an_ordinary_one(open_chat):
    agent = Agent(open_chat()).work(15)
    with pytest.raises(ProviderError):
        refuse_once(agent, "This would exceed the rate limit of 3,000 input tokens per minute.")


@pytest.mark.parametrize("message", [VAGUE, "prompt is too long: 9000 tokens > 3000 maximum"])
def test_no_limit_below_an_accepted_request_is_kept(message, open_chat, events):
    agent = Agent(open_chat()).work(20)
    accepted = max(agent.provider.sizes)
    refuse_once(agent, message)
    agent.work(1)
    assert budget(events) >= accepted


@pytest.mark.slow
def test_a_server_that_has_shrunk_is_believed_the_second_time(open_chat):
    agent = Agent(open_chat()).work(25)
    agent.provider.window = 6_000
    assert agent.work(60).provider.overflows == 2


@pytest.mark.slow
def test_a_guessed_limit_lapses(open_chat, events):
    agent = Agent(open_chat()).work(10)
    refuse_once(agent, VAGUE)
    assert budget(events) < 8_000
    agent.work(30)
    assert budget(events) == 15_000


def test_a_limit_that_an_older_release_stored_gives_way_to_evidence_and_to_time():
    learned = Learned()
    learned.add({"window": 897, "given": 32_000, "strips_thinking": True}, 10)
    assert learned.in_force(11)["window"] == 897
    assert learned.in_force(100) == {"given": 32_000, "strips_thinking": True}
    learned.accepted = 30_000
    assert "window" not in learned.in_force(11)


def test_a_learned_limit_never_refuses_by_itself(open_chat):
    agent = Agent(open_chat()).work(5)
    refuse_once(agent, VAGUE)
    agent.fields["system"] = h.filler(25_000, 1)
    agent.send()


@pytest.mark.parametrize(
    ("model", "window"),
    [("claude-opus-9-1", 1_000_000), ("eu.anthropic.claude-haiku-4-6-v1:0", 200_000), ("home-made", 256_000)],
)
def test_an_unknown_model_gets_its_familys_window_or_room_for_its_allowance(model, window, open_chat, events):
    allowance = 128_000 if window != 200_000 else 64_000
    open_chat(window=None).prepare({"model": model, "max_tokens": allowance, "messages": [h.user("Hello")]})
    assert budget(events) == window - allowance


def test_only_a_known_window_refuses_a_large_system_prompt(open_chat):
    request = {"model": "home-made", "system": h.filler(900_000, 1), "messages": [h.user("Hello")]}
    assert open_chat("guessed", window=None).prepare(request)["messages"]
    with pytest.raises(CannotFitError):
        open_chat("known", window=120_000).prepare(request)
