"""SWE-agent's .traj files. Their `history` is what the model saw, with the program's own fields added."""

from backscroll.jsonio import Json
from backscroll.lab.transcripts.chat_history import ChatHistory, inner, objects

KIND = "SWE-agent trajectory"


def recognises(rows: list[Json]) -> bool:
    return any("trajectory" in row and objects(row.get("history")) for row in rows)


def request_from(rows: list[Json]) -> Json:
    history, answers_action = ChatHistory(), False
    messages = objects(rows[0].get("history"))
    # A subroutine is another agent, with a context of its own.
    for message in (each for each in messages if each.get("agent") in (None, messages[0].get("agent"))):
        role, content = message.get("role"), message.get("content")
        if role == "assistant":
            calls = [(call.get("id"), inner(call, "function")) for call in objects(message.get("tool_calls"))]
            history.reply(content, [(id, call.get("name"), call.get("arguments")) for id, call in calls])
        elif role == "tool":
            ids = message.get("tool_call_ids")
            history.result(ids[0] if isinstance(ids, list) and ids else message.get("tool_call_id"), content)
        elif answers_action:
            history.result(None, content)
        else:
            history.say(str(role), content)
        answers_action = role == "assistant" and bool(message.get("action"))
    return history.request()


def unread(rows: list[Json]) -> list[Json]:
    return rows[1:]
