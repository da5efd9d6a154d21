"""Gemini CLI's sessions: one object with `messages`, or JSON Lines that repeat a message when it changes."""

from typing import Any

from backscroll import jsonio
from backscroll.jsonio import Json
from backscroll.lab.transcripts.chat_history import ChatHistory, inner, objects, text_of

KIND = "Gemini CLI session"
_REPLY = "gemini"  # The type of the model's messages.
_NOTICES = ("info", "warning", "error")  # They are shown to the user and not to the model.


def recognises(rows: list[Json]) -> bool:
    return any("sessionId" in row for row in rows) and any(each["type"] == _REPLY for each in _messages(rows))


def request_from(rows: list[Json]) -> Json:
    history, messages, made = ChatHistory(), _messages(rows), set[str]()
    responses = {str(each.get("id")): each for message in messages for each in _parts(message, "functionResponse")}
    for message in messages:
        if message["type"] == "user":
            history.say("user", message.get("content"))
        elif message["type"] == _REPLY:
            # A turn that the program put back into its history, as after a compaction, has its calls as parts.
            calls = objects(message.get("toolCalls")) or _parts(message, "functionCall")
            if "toolCalls" not in message and any(str(call.get("id")) in made for call in calls):
                continue
            history.model = str(message.get("model") or history.model)
            asked = [(call.get("id"), call.get("name"), call.get("args")) for call in calls]
            for call_id, call in zip(history.reply(message.get("content"), asked), calls, strict=True):
                made.add(call_id)
                history.result(
                    call_id, _output(call.get("result") or {"functionResponse": responses.get(call_id)}, call_id)
                )
    return history.request()


def unread(rows: list[Json]) -> list[Json]:
    """A `$patch` row is not among them. It masks or removes what the model had already seen."""
    return [each for each in _messages(rows) if each["type"] not in ("user", _REPLY, *_NOTICES)]


def _messages(rows: list[Json]) -> list[Json]:
    """The latest version of each message, without those that a rewind took back."""
    found: dict[object, Json] = {}
    for row in rows:
        if (target := row.get("$rewindTo")) and str(target) in found:
            while found.popitem()[0] != str(target):
                pass
        for message in objects(row.get("messages") or inner(row, "$set").get("messages") or [row]):
            if "type" in message:
                found[str(message["id"]) if "id" in message else len(found)] = message
    return list(found.values())


def _parts(message: Json, kind: str) -> list[Json]:
    return objects([part.get(kind) for part in objects(message.get("content"))])


def _output(result: Any, call_id: str) -> str:
    """The result of one call may repeat those of the calls that were made with it."""
    found = [inner(part, "functionResponse") for part in objects(result if isinstance(result, list) else [result])]
    own = [each for each in found if each.get("id") == call_id] or found
    responses = filter(None, (inner(each, "response") for each in own))
    texts = [each["output"] if isinstance(each.get("output"), str) else jsonio.to_text(each) for each in responses]
    return text_of([*texts, result])
