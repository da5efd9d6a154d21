"""Wraps the providers' own clients. `sdks/` has a file for each kind."""

import dataclasses
from typing import Any, TypeVar, Unpack

from backscroll.engine import Bill, Conversation, Engine, Options
from backscroll.errors import InvalidRequestError, NotFoundError, SettingsError
from backscroll.integrations.sdks import boto, genai, ollama, private_api, stainless
from backscroll.integrations.sdks.calls import Calls, origins

Client = TypeVar("Client")


def wrap(
    client: Client, conversation: Conversation | None = None, *, recall: bool | None = None, **options: Unpack[Options]
) -> Client:
    """Return a copy of `client` whose model calls are fitted. The client itself is not changed.

    It takes an OpenAI, Anthropic or Ollama client, sync or async, a `google.genai.Client`, or boto3's client for
    bedrock-runtime. With `conversation`, every call belongs to that one. Given `Conversation`'s options instead, the
    client serves many, and each call names its own with the x-backscroll-conversation header.

    Once there is something to look up, requests gain the history tools, and Backscroll answers the model's calls to
    them itself. `recall=True` offers them from the first request, and `recall=False` never.

        client = backscroll.wrap(OpenAI(), conversation=backscroll.Conversation("task-42"))
    """
    sdk = next((each for each in (stainless, genai, boto, ollama) if each.recognises(client)), None)
    if sdk is None:
        raise InvalidRequestError(
            "wrap takes an OpenAI or Anthropic client, a google.genai.Client, boto3's bedrock-runtime client or an "
            f"Ollama client, not {type(client).__name__}"
        )
    if conversation is not None and (options or not isinstance(conversation, Conversation)):
        raise SettingsError("wrap takes either a Conversation or the options for making them")
    fitted: Client = sdk.wrapped(client, Calls(conversation or Engine(options), recall=recall))
    return fitted


def conversation_of(response: Any) -> Conversation:
    """The conversation that a wrapped client's response or stream belongs to. Gemini's responses do not tell."""
    return _origin(response)[0]


def usage_of(response: Any) -> dict[str, int]:
    """The requests and tokens that were billed for a wrapped client's response or stream, hidden rounds included."""
    return dataclasses.asdict(_origin(response)[1])


def _origin(response: Any) -> tuple[Conversation, Bill]:
    if origin := origins.get(id(response)) or origins.get(id(private_api.inner_stream(response))):
        return origin
    raise NotFoundError("this response did not come from a wrapped client")
