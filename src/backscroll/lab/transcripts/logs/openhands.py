"""OpenHands' events: a saved trajectory, or the `history` of an evaluation's output.

Older versions name an event by `action` or `observation`, and the SDK names it by `kind`.
"""

from backscroll import jsonio
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.lab.transcripts.chat_history import ChatHistory, inner, objects

KIND = "OpenHands trajectory"
# These events steer the program, and the model does not see them.
_UNSEEN = ("null", "recall", "change_agent_state", "agent_state_changed", "condensation", "condensation_request")
_SDK_RESULTS = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")


def recognises(rows: list[Json]) -> bool:
    return bool(rows) and bool(_events(rows))


def request_from(rows: list[Json]) -> Json:
    reader = _Reader()
    for event in _events(rows):
        (reader.sdk_event if "kind" in event else reader.event)(event)
    return reader.history.request()


def unread(rows: list[Json]) -> list[Json]:
    """An evaluation's output has a run on each line, and only the first is read."""
    return [{"type": "another run"} for row in rows[1:] if "history" in row]


class _Reader:
    def __init__(self) -> None:
        self.history = ChatHistory()
        self._response: object = None  # Parallel calls are separate events that name the same response.

    def event(self, event: Json) -> None:
        history, given, metadata = self.history, inner(event, "args"), inner(event, "tool_call_metadata")
        action, response = event.get("action"), inner(metadata, "model_response")
        if (action or event.get("observation")) in _UNSEEN:
            return
        if not action:
            history.result(metadata.get("tool_call_id"), event.get("content"))
        elif action == "system":
            history.say("system", given.get("content"))
            history.tools = [tool for tool in objects(given.get("tools")) if "function" in tool]
        elif action == "message":
            history.say("user" if event.get("source") == "user" else "assistant", given.get("content"))
        elif action == "finish" and not response:  # It is no call, so what follows it is no result.
            history.say("assistant", given.get("final_thought") or given.get("thought") or event.get("message"))
        elif not response:  # The call was written in text, and only its parsed form was kept.
            role = "user" if event.get("source") == "user" else "assistant"
            history.say(role, f"Action: {action}\nAction Input: {jsonio.to_text(given)}")
        elif response != self._response:
            self._response, history.model = response, str(response.get("model") or "")
            for choice in objects(response.get("choices"))[:1]:
                message = inner(choice, "message")
                calls = [(call.get("id"), inner(call, "function")) for call in objects(message.get("tool_calls"))]
                history.reply(message.get("content"), [(id, f.get("name"), f.get("arguments")) for id, f in calls])

    def sdk_event(self, event: Json) -> None:
        history, kind = self.history, event["kind"]
        if kind == "SystemPromptEvent":
            history.say("system", [event.get("system_prompt"), event.get("dynamic_context")])
        elif kind == "MessageEvent":
            said = [inner(event, "llm_message").get("content"), event.get("extended_content")]
            history.say("assistant" if event.get("source") == "agent" else "user", said)
        elif kind == "ActionEvent":
            given = inner(event, "tool_call", "function") or inner(event, "tool_call")
            call = event.get("tool_call_id"), event.get("tool_name"), given.get("arguments") or event.get("action")
            if self._response and self._response == event.get("llm_response_id"):
                history.also_call(*call)
            else:
                history.reply(event.get("thought"), [call])
            self._response = event.get("llm_response_id")
        elif kind == "ACPToolCallEvent":
            raise InvalidRequestError("another agent program made its tool calls, so its history is not in this file")
        elif kind in _SDK_RESULTS:
            seen = inner(event, "observation")
            content = seen.get("content") or seen.get("output") or event.get("error") or event.get("rejection_reason")
            history.result(event.get("tool_call_id"), content)


def _events(rows: list[Json]) -> list[Json]:
    held = rows[0].get("history")
    # Old evaluations keep each action and its observation as a pair.
    pairs = [each if isinstance(each, list) else [each] for each in held] if isinstance(held, list) else [rows]
    return [event for pair in pairs for event in objects(pair) if _is_event(event)]


def _is_event(row: Json) -> bool:
    is_old = (isinstance(row.get("action"), str) and "args" in row) or (
        isinstance(row.get("observation"), str) and "extras" in row
    )
    return is_old or ("source" in row and str(row.get("kind")).endswith(("Event", "Observation")))
