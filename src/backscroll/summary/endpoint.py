"""A model behind an OpenAI-compatible or Anthropic URL."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from backscroll.jsonio import Json
from backscroll.summary.check import SummaryRejectedError

_ANTHROPIC_VERSION = "2023-06-01"


class Endpoint(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    url: Annotated[str, Field(pattern=r"^https?://")]
    model: str
    api_key: SecretStr | None = None
    wire: Literal["chat", "anthropic"] = "chat"
    window: Annotated[int, Field(ge=1_000)] | None = None
    max_tokens: Annotated[int, Field(gt=0)] = 2_000

    @field_validator("api_key")
    @classmethod
    def _fit_for_a_header(cls, given: SecretStr | None) -> SecretStr | None:
        """The HTTP client's own complaint would quote the key, and that would be logged and stored."""
        key = given.get_secret_value().strip() if given else ""
        if not (key.isascii() and key.isprintable()):
            raise ValueError("it holds a line break or another character that a header cannot")
        return SecretStr(key) if key else None

    def post(self, body: Json, timeout: float) -> Json:
        import httpx2

        key, url = self.api_key.get_secret_value() if self.api_key else "", self.url.rstrip("/")
        if self.wire == "anthropic":
            url = url.removesuffix("/v1") + "/v1/messages"
            headers = {"anthropic-version": _ANTHROPIC_VERSION} | ({"x-api-key": key} if key else {})
        else:
            url, headers = url + "/chat/completions", {"authorization": f"Bearer {key}"} if key else {}
        response = httpx2.post(url, json=body, headers=headers, timeout=timeout)
        if response.is_error:
            cause = response.text[:1_000].replace(key, "…") if key else response.text[:1_000]
            raise httpx2.HTTPStatusError(
                f"{response.status_code}: {cause}", request=response.request, response=response
            )
        return dict(response.json())

    @property
    def allowance(self) -> Json:
        # OpenAI's reasoning models refuse the older name, and some compatible servers lack the newer.
        newer = self.wire == "chat" and self.model.startswith(("gpt-", "o1", "o3", "o4"))
        return {"max_completion_tokens" if newer else "max_tokens": self.max_tokens}

    def complete(self, prompt: str, timeout: float) -> tuple[str, Json]:
        """The reply's text, and the whole response."""
        reply = self.post(
            {"model": self.model, "messages": [{"role": "user", "content": prompt}], **self.allowance}, timeout
        )
        if self.wire == "anthropic":
            stop = reply.get("stop_reason")
            text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        else:
            stop, text = reply["choices"][0].get("finish_reason"), reply["choices"][0]["message"].get("content")
        if stop in ("length", "max_tokens", "model_context_window_exceeded"):
            raise SummaryRejectedError("it was cut off; raise the summarizer's max_tokens")
        if stop in ("tool_calls", "tool_use"):
            raise SummaryRejectedError("it called a tool")
        return text or "", reply
