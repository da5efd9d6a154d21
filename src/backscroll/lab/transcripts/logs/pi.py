"""The sessions of the pi coding agent: a row for each message, among rows for its settings and its own compactions."""

from backscroll.jsonio import Json
from backscroll.lab.transcripts.chat_history import ChatHistory, inner, objects

KIND = "pi session"
_READ = ("user", "assistant", "toolResult", "bashExecution", "custom", "hookMessage")
_OWN_SUMMARIES = ("compactionSummary", "branchSummary")  # The history that they replaced is still in the file.


def recognises(rows: list[Json]) -> bool:
    return any(row.get("type") == "session" for row in rows) and bool(_messages(rows))


def request_from(rows: list[Json]) -> Json:
    history = ChatHistory()
    for message in _messages(_last_branch(rows)):
        role, content = message["role"], message.get("content")
        if message.get("stopReason") in ("aborted", "error"):  # pi does not send a broken reply again.
            continue
        if role == "assistant":
            history.model = str(message.get("model") or history.model)
            calls = [block for block in objects(content) if block.get("type") == "toolCall"]
            history.reply(content, [(call.get("id"), call.get("name"), call.get("arguments")) for call in calls])
        elif role == "toolResult":
            history.result(message.get("toolCallId"), content)
        elif role == "bashExecution":
            if not message.get("excludeFromContext"):
                history.result(None, f"$ {message.get('command')}\n{message.get('output')}")
        elif role in _READ:
            history.say("user", content)
    return history.request()


def unread(rows: list[Json]) -> list[Json]:
    return [{"type": each["role"]} for each in _messages(rows) if each["role"] not in (*_READ, *_OWN_SUMMARIES)]


def _messages(rows: list[Json]) -> list[Json]:
    found = (row | {"role": "custom"} if row.get("type") == "custom_message" else inner(row, "message") for row in rows)
    return [message for message in found if "role" in message]


def _last_branch(rows: list[Json]) -> list[Json]:
    """Newer sessions are trees, in which the last row is the tip of the branch that was in use."""
    by_id = {str(row.get("id")): row for row in rows if "parentId" in row}
    branch, id = [], next(reversed(by_id), "")
    while row := by_id.pop(id, None):
        branch.append(row)
        id = str(row["parentId"])
    return branch[::-1] or rows
