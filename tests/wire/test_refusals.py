"""Overflows and their look-alikes. The telling phrases are the providers' own, and the numbers are made up."""

import json

import pytest

from backscroll.wire.refusals import Refusal, StreamRefusedError, classify, rejection_status

MAXIMUM = "This model's maximum context length is 8192 tokens."
# The provider, its message, the limit that it names, and the size that it saw.
TOO_MANY_TOKENS = [
    ("openai", f"{MAXIMUM} However, your messages resulted in 9001 tokens.", 8192, 9001),
    (
        "openai",
        f"{MAXIMUM} However, you requested 9001 tokens (8001 in the messages, 1000 in the completion).",
        8192,
        9001,
    ),
    ("openai", "Your input exceeds the context window of this model.", None, None),
    ("anthropic", "prompt is too long: 9001 tokens > 8192 maximum", 8192, 9001),
    ("anthropic", "input length and `max_tokens` exceed context limit: 8001 + 1000 > 8192", 8192, 9001),
    ("bedrock", "Input is too long for requested model.", None, None),
    ("gemini", "The input token count (9001) exceeds the maximum number of tokens allowed (8192).", 8192, 9001),
    ("gemini", "the input token count is 9001 but model only supports up to 8192.", 8192, 9001),
    ("vllm", f"{MAXIMUM} However, your prompt contains 700000 characters", 8192, None),
    ("vllm", "Input length (9001) exceeds model's maximum context length (8192).", 8192, 9001),
    ("sglang", f"{MAXIMUM} You requested a total of 9001 tokens: 8001 tokens from the input messages", 8192, 9001),
    ("llama.cpp", "request (9001 tokens) exceeds the available context size (8192 tokens)", 8192, 9001),
    ("ollama", "the prompt is longer than the context length currently available to the model", None, None),
    ("ollama", "prompt too long; exceeded max context length by 809 tokens", None, None),
    ("lm-studio", "Trying to keep the first 9001 tokens ... with context length of only 8192 tokens", 8192, 9001),
    (
        "lm-studio",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        None,
        None,
    ),
    ("openrouter", "maximum context length is 8192 tokens. However, you requested about 9001 tokens", 8192, 9001),
    ("mistral", "Prompt contains 9001 tokens ... too large for model with 8192 maximum context length", 8192, 9001),
    ("groq", "Please reduce the length of the messages or completion.", None, None),
    ("xai", "This model's maximum prompt length is 8192 but the request contains 9001 tokens.", 8192, 9001),
    ("moonshot", "Your request exceeded model token limit: 8192 (requested: 9001)", 8192, 9001),
    (
        "vllm",
        "You passed 8001 input tokens and requested 1000 output tokens. However, the model's context length is only "
        "8192 tokens, resulting in a maximum input length of 7192 tokens.",
        8192,
        9001,
    ),
    ("vllm", "The decoder prompt (length 9001) is longer than the maximum model length of 8192.", 8192, 9001),
    ("together", "The input (9001 tokens) is longer than the model's context length (8192 tokens).", 8192, 9001),
    ("copilot", "prompt token count of 9001 exceeds the limit of 8192", 8192, 9001),
    ("minimax", "invalid params, context window exceeds limit (2013)", None, None),
    ("dashscope", "Range of input length should be [1, 8192]", 8192, None),
    ("cohere", "too many tokens: total number of tokens in the prompt cannot exceed 8192", 8192, None),
    ("nova", "Input Tokens Exceeded: Number of input tokens exceeds maximum length.", None, None),
    ("tgi", "`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 8001 `inputs` tokens", 8192, None),
    ("tgi", "`inputs` must have less than 8192 tokens. Given: 9001", 8192, None),
    ("cerebras", "Please reduce the length of the messages. Current length is 9001 while limit is 8192", 8192, None),
    ("vllm", "max_tokens must be at least 1, got -809.", None, None),
    (
        "cloudflare",
        "The input and maximum output tokens (9001) exceeded this model context window limit (8192).",
        8192,
        None,
    ),
    ("github", "Request body too large for gpt-4o model. Max size: 8192 tokens.", 8192, None),
    ("made up", f"{MAXIMUM} However, you requested 9001 tokens. See the billing page.", 8192, 9001),
    ("a code alone", "context_length_exceeded", None, None),
    ("a class alone", "ContextWindowExceededError", None, None),
]
# A smaller history would not help with any of these, or only by chance.
LOOK_ALIKES = [
    (429, "Rate limit reached on tokens per min (TPM): Limit 8000, Used 7000, Requested 2001."),
    (413, "Request too large for model `llama` on tokens per day (TPD): Limit 8000, Requested 9001"),
    (504, "context deadline exceeded"),
    (500, "Max retries exceeded with url: /v1/messages"),
    (400, "Invalid 'tools[0].function.description': string too long. Expected a string with maximum length 1024"),
    (400, "Invalid 'tools': array too long. Expected an array with maximum length 128"),
    (400, "A maximum of 4 blocks with cache_control may be provided. Found 5."),
    (400, "`max_tokens` must be greater than `thinking.budget_tokens`"),
    (400, "messages.3.content.1.tool_use.id: String should have at most 64 characters"),
    (400, "Invalid 'messages': empty array. Expected an array with minimum length 1"),
    (400, "temperature must be less than or equal to 2"),
    (400, "Your credit balance is too low; this prompt exceeds 100 tokens"),
    (400, "context_management: Extra inputs are not permitted"),
    (429, "This request would exceed the rate limit for your organization. Please reduce the prompt length"),
    (429, "Too many tokens, please wait before trying again."),
    (400, "max_tokens: 9001 > 8192, which is the maximum allowed number of output tokens"),
    (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
    (400, "max_completion_tokens is too large: 9001.This model supports at most 8192 completion tokens."),
    (400, "Invalid 'input[2].call_id': string too long. Expected a string with maximum length 64"),
    (400, "Invalid 'messages[3].tool_calls': array too long. Expected an array with maximum length 128"),
    (400, "The input token count (900) is less than the minimum token count (4096) for caching"),
    (400, "context_management.edits.0.trigger.input_tokens.value: Input should be greater than or equal to 50000"),
    (400, "This model's maximum output is 4096 tokens, but the request asked for 9000 tokens"),
    (400, "输入参数 temperature 超出范围"),
    (400, "At most 2 vector stores may be given to file search"),
    (500, "[Errno 24] Too many open files"),
    (401, "prompt is too long"),
    (400, "The document name can't contain more than one consecutive whitespace character."),
    (400, "The file name is too long. At most 255 characters are allowed."),
    (400, "The image detail is not valid. Use low or high."),
    (400, "Invalid 'prompt.variables': too many keys. Expected at most 100"),
    (400, "The input of tool call 3 is too long to be a date"),
]


def refused(status, body):
    """An error with a status and a body, as the official SDKs raise."""
    error = Exception("Error")
    error.status_code, error.body = status, body
    return error


def envelopes(message):
    """The ways that servers wrap a message, each with its status."""
    error = {"message": message, "type": "invalid_request_error"}
    yield 400, message
    yield 400, {"error": message}
    yield 400, {"error": error}
    yield 400, [{"error": error}]
    yield 400, {"object": "error", **error}
    yield 500, {"error": {"message": f"The engine returned 400: {json.dumps({'error': error})}"}}
    yield 200, f"event: error\ndata: {json.dumps({'type': 'error', 'error': error})}\n\n"


@pytest.mark.parametrize(("provider", "message", "limit", "requested"), TOO_MANY_TOKENS)
def test_an_overflow_is_read_in_any_envelope(provider, message, limit, requested):
    for status, body in envelopes(message):
        assert classify(refused(status, body)) == Refusal("tokens", limit, requested), (provider, body)


@pytest.mark.parametrize(("status", "message"), LOOK_ALIKES)
def test_a_look_alike_is_no_overflow(status, message):
    assert classify(refused(status, {"error": {"message": message}})) is None


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (
            400,
            f"{MAXIMUM} However, your prompt contains at least 8193 input tokens",
            Refusal("tokens", 8192, 8193),
        ),
        (413, "Request exceeds the maximum allowed number of bytes.", Refusal("bytes")),
        (413, "Request exceeds the maximum size", Refusal("bytes")),
        (400, "Too many images in the request.", Refusal("images")),
        (400, "At most 4 image(s) may be provided in one prompt.", Refusal("images", 4)),
        (400, "too much media: 0 document pages + 101 images > 100", Refusal("images", 100)),
        (400, "You can't include more than 5 documents in a request.", Refusal("images", 5)),
        (400, "A maximum of 100 PDF pages may be provided.", Refusal("media", 100, fault="pages")),
        (400, "image dimensions exceed max allowed size: 8000 pixels", Refusal("media", 8000, fault="pixels")),
        (
            400,
            "messages.1.content.0.image.source.base64: image exceeds 5 MB maximum: 900 bytes > 800 bytes",
            Refusal("media", 800, fault="bytes"),
        ),
        (400, "Could not process image", Refusal("media", fault="unreadable")),
        (
            400,
            "The image was given as image/png, but it appears to be image/jpeg",
            Refusal("media", fault="unreadable"),
        ),
        (400, "messages.3.content.0.image.source.base64: image cannot be empty", Refusal("media", fault="unreadable")),
        (404, "No endpoints found that support image input", Refusal("media", fault="unreadable")),
        (400, "image_url is only supported by certain models.", Refusal("media", fault="unreadable")),
        (400, "The document has no pages.", Refusal("media", fault="unreadable")),
        (400, "Error while downloading https://example.com/a.png.", Refusal("media", fault="unreadable")),
        (429, "prompt is too long: 9001 tokens > 8192 maximum", Refusal("tokens", 8192, 9001)),
        (400, "Request payload size exceeds the limit: 20971520 bytes.", Refusal("bytes")),
        (
            429,
            "Request too large for gpt-4o on tokens per min (TPM): Limit 8000, Requested 9001.",
            Refusal("tokens", 8000, 9001, per="minute"),
        ),
        (400, "The block is bound to a different conversation.", Refusal("thinking")),
    ],
)
def test_other_causes_are_told_apart(status, message, expected):
    assert classify(refused(status, {"error": {"message": message}})) == expected


def from_sdks(status):
    """An error in unknown words, as each SDK raises it."""
    import httpx
    import ollama
    from botocore.exceptions import ClientError
    from google.genai.errors import APIError

    response = httpx.Response(status, text="No.", request=httpx.Request("POST", "http://mock.invalid"))
    wrapped = RuntimeError("The model failed.")
    wrapped.__cause__ = refused(status, "No.")
    return [
        wrapped,
        response,
        httpx.HTTPStatusError("No.", request=response.request, response=response),
        ollama.ResponseError("No.", status),
        APIError(status, {"error": {"message": "No.", "status": "INVALID_ARGUMENT"}}),
        ClientError({"Error": {"Message": "No."}, "ResponseMetadata": {"HTTPStatusCode": status}}, "Converse"),
        StreamRefusedError({"error": {"code": status, "message": "No."}}),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("status", "expected"), [(400, 400), (413, 413), (404, None), (429, None), (500, None)])
def test_a_rejection_is_told_by_its_status_wherever_an_sdk_keeps_that(status, expected):
    assert {rejection_status(error) for error in from_sdks(status)} == {expected}


def test_an_error_in_a_stream_is_a_rejection_by_its_type():
    assert rejection_status({"type": "error", "error": {"type": "invalid_request_error", "message": "No."}}) == 400
    assert rejection_status({"validationException": {"message": "No."}}) == 400
    assert rejection_status({"type": "error", "error": {"type": "overloaded_error", "message": "No."}}) is None


def test_errors_collected_from_real_servers_are_classified(shared):
    for case in json.loads((shared / "provider-errors.json").read_text()):
        refusal = classify(refused(case["status"], case["body"]))
        is_overflow = refusal is not None and refusal.cause != "thinking" and refusal.per == "request"
        found = (True, refusal.limit, refusal.requested) if is_overflow else (False, None, None)
        assert found == (case["overflow"], case["limit"], case["requested"]), case["body"]
        assert (refusal is not None and refusal.cause == "bytes") == ("Bytes" in case.get("note", ""))
