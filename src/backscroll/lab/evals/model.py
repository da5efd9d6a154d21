"""The model under test, and the turns of its wire format."""

import time
from typing import Any

from backscroll import jsonio
from backscroll.core.entries import Entry
from backscroll.core.text import one_line
from backscroll.errors import BackscrollError, InvalidRequestError
from backscroll.jsonio import Json
from backscroll.summary.endpoint import Endpoint
from backscroll.wire import WIRES
from backscroll.wire.refusals import classify, error_in

_PAUSES = (1, 4, 15)
_BUSY = (429, 502, 503, 529)
_WRONG_SETUP = {401: "--api-key-env", 403: "--api-key-env", 404: "--url, --wire and --model"}


class EndpointError(BackscrollError):
    """Nothing more can be asked of the endpoint, so the evals stop."""


class UnscoredError(Exception):
    """A trial went wrong in a way that says nothing about the model's memory."""


class Model:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.endpoint, self.wire, self._timeout = endpoint, WIRES[endpoint.wire], timeout
        self._has_answered = False

    def send(self, body: Json) -> Json:
        import httpx2

        for pause in (*_PAUSES, 0):
            try:
                response = self.endpoint.post(body, self._timeout)
            except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, TypeError) as error:
                status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else None
                if classify(error):
                    raise  # An overflow is the conversation's to mend.
                if status not in _BUSY or not pause:
                    raise self._failure(error, status, is_slow=isinstance(error, httpx2.ReadTimeout)) from None
                time.sleep(pause)
            else:
                self._has_answered = True
                return response
        raise AssertionError

    def _failure(self, error: Exception, status: int | None, *, is_slow: bool) -> Exception:
        if is_slow:
            return UnscoredError(f"no answer in {self._timeout:g} seconds; raise --timeout")
        cause = one_line(str(error) or type(error).__name__, 300)
        if isinstance(error, ValueError | TypeError):
            cause = "the answer is not a JSON object"
        # Once trials have been paid for, their results are worth more than stopping early.
        if self._has_answered or (status and status >= 500):
            return UnscoredError(cause)
        return EndpointError(f"the endpoint failed: {cause}; check {_WRONG_SETUP.get(status or 0, 'its options')}")

    def request(self, system: str, items: list[Json], tools: list[Json]) -> Json:
        body = {"model": self.endpoint.model, **self.endpoint.allowance, "tools": tools}
        if self.wire.name == "anthropic":
            return body | {"system": system, "messages": items}
        return body | {"messages": [{"role": "system", "content": system}, *items]}

    def reply_in(self, response: Any) -> Entry:
        try:
            is_chat = self.wire.name == "chat"
            choice = response["choices"][0] if is_chat else response
            item = choice["message"] if is_chat else {"content": choice["content"]}
            entry = self.wire.parse(item | {"role": "assistant"}, "the reply")
        except (LookupError, TypeError, InvalidRequestError):
            found = one_line(jsonio.to_text(error_in(response) or response), 200)
            raise UnscoredError(f"the answer is not a {self.wire.name} reply: {found}") from None
        if choice.get("finish_reason" if is_chat else "stop_reason") in ("length", "max_tokens"):
            raise UnscoredError("the reply was cut off; raise --max-tokens")
        return entry

    def scripted_call(self, call_id: str, name: str) -> Json:
        if self.wire.name == "anthropic":
            return {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": name, "input": {}}]}
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": "{}"}}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    def results(self, answers: list[tuple[str, str]]) -> list[Json]:
        """The items that carry each call's text."""
        results = [self.wire.result(call_id, text) for call_id, text in answers]
        return [{"role": "user", "content": results}] if self.wire.name == "anthropic" else results
