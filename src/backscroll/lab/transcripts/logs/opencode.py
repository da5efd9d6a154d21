"""What `opencode export` writes: messages made of parts, where a tool's part holds both the call and its result."""

import itertools

from backscroll.jsonio import Json
from backscroll.lab.transcripts.chat_history import ChatHistory, inner, objects

KIND = "opencode export"
_READ = ("text", "tool", "step-start")
_UNSEEN = ("reasoning", "step-finish", "snapshot", "patch", "agent", "retry", "compaction", "subtask", "file")


def recognises(rows: list[Json]) -> bool:
    return bool(_messages(rows))


def request_from(rows: list[Json]) -> Json:
    history = ChatHistory()
    for message in _messages(rows):
        info, parts = message["info"], objects(message["parts"])
        if info["role"] == "user":
            history.say("user", _texts(parts))
        elif not info.get("summary"):  # The history that its own summary replaced is still there.
            history.model = str(info.get("modelID") or history.model)
            starts = [0, *(at for at, part in enumerate(parts) if part.get("type") == "step-start"), len(parts)]
            for start, end in itertools.pairwise(starts):
                _add_step(history, parts[start:end])
    return history.request()


def unread(rows: list[Json]) -> list[Json]:
    parts = (part for message in _messages(rows) for part in objects(message["parts"]))
    return [part for part in parts if part.get("type") not in (*_READ, *_UNSEEN)]


def _add_step(history: ChatHistory, parts: list[Json]) -> None:
    """One message can hold several calls to the model, each of which is a step."""
    tools = [part for part in parts if part.get("type") == "tool"]
    calls = [(part.get("callID"), part.get("tool"), inner(part, "state").get("input")) for part in tools]
    for call_id, part in zip(history.reply(_texts(parts), calls), tools, strict=True):
        state = inner(part, "state")
        history.result(call_id, state.get("output") or state.get("error") or state.get("content"))


def _texts(parts: list[Json]) -> list[Json]:
    return [part for part in parts if part.get("type") == "text" and not part.get("ignored")]


def _messages(rows: list[Json]) -> list[Json]:
    listed = (message for row in rows for message in objects(row.get("messages") or [row]))
    return [message for message in listed if "parts" in message and "role" in inner(message, "info")]
