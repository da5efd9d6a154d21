"""Everything that `wrap` relies on in the OpenAI and Anthropic SDKs and that they do not promise to keep.

`check` runs when a client is wrapped, so that a change in an SDK is a clear error and not a request sent unfitted.
"""

import inspect
import sys
from typing import Any

from backscroll import jsonio
from backscroll.integrations.unsupported import unsupported

# The key in the `options` of `post` that holds the caller's `extra_body`.
EXTRA_BODY = "extra_json"
# The SDKs set this header when the caller has asked for the HTTP response itself.
RAW_RESPONSE_HEADER = "x-stainless-raw-response"
# With this value, `post` returns an object whose `parse` reads its `http_response` only when it is called.
RAW_RESPONSE = "raw"


def inner_stream(response: Any) -> Any:
    """The stream that `post` returned, if `response` is one of the helpers that the SDKs put around it."""
    return getattr(response, "_raw_stream", None)


def check(client: Any) -> None:
    """Raise SettingsError unless the model calls of a wrapped client will reach its `post` as we expect."""
    # The class that defines `post` is the SDK's own, even if the client is of somebody's subclass.
    owner: Any = [base for base in type(client).__mro__ if "post" in vars(base)][-1]
    module, provider = sys.modules[owner.__module__], owner.__module__.partition(".")[0]
    if provider not in ("openai", "anthropic"):
        return
    if not {"body", "options", "stream"} <= inspect.signature(owner.post).parameters.keys():
        raise unsupported(provider, "the client's post method takes other arguments")
    resource = client.messages if provider == "anthropic" else client.chat.completions
    if getattr(resource, "_post", None) != client.post:
        raise unsupported(provider, "model calls do not go through the client's post method")
    if not (hasattr(owner, "_prepare_request") and hasattr(client, "_client")):
        raise unsupported(provider, "the client prepares its HTTP requests in a new way")
    make_options = getattr(module, "make_request_options", None)
    if not make_options or EXTRA_BODY not in make_options(extra_body={"a": 1}):
        raise unsupported(provider, f"extra_body is not passed on as {EXTRA_BODY}")
    sentinels = (getattr(sys.modules[provider], name, None) for name in ("NOT_GIVEN", "omit"))
    if not all(jsonio.is_omitted(each) for each in sentinels if each is not None):
        raise unsupported(provider, "arguments that were not given are marked in a new way")
