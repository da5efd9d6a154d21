"""mini-swe-agent's .traj.json files: chat messages with the program's own fields added, and a last one for its exit."""

from backscroll.jsonio import Json
from backscroll.lab.transcripts.chat_history import inner, objects

KIND = "mini-swe-agent trajectory"
_SENT = ("role", "content", "tool_calls", "tool_call_id")


def recognises(rows: list[Json]) -> bool:
    return any(str(row.get("trajectory_format")).startswith("mini-swe-agent") for row in rows)


def request_from(rows: list[Json]) -> Json:
    messages = [each for each in objects(rows[0].get("messages")) if each.get("role") != "exit"]
    return {
        "model": inner(rows[0], "info", "config", "model").get("model_name") or "",
        "messages": [{key: each[key] for key in _SENT if each.get(key) is not None} for each in messages],
    }


def unread(rows: list[Json]) -> list[Json]:
    return rows[1:]
