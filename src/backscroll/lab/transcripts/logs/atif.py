"""The Agent Trajectory Interchange Format, which Harbor and Terminal-Bench write: one object with a list of steps."""

from backscroll.jsonio import Json
from backscroll.lab.transcripts.chat_history import ChatHistory, inner, objects

KIND = "ATIF trajectory"


def recognises(rows: list[Json]) -> bool:
    return any(str(row.get("schema_version")).startswith("ATIF") for row in rows)


def request_from(rows: list[Json]) -> Json:
    history, agent = ChatHistory(), inner(rows[0], "agent")
    history.model = str(agent.get("model_name") or "")
    history.tools = [tool for tool in objects(agent.get("tool_definitions")) if "function" in tool]
    for step in objects(rows[0].get("steps")):
        waiting = []
        if step.get("source") == "agent":
            history.model = str(step.get("model_name") or history.model)
            calls = objects(step.get("tool_calls"))
            made = [(call.get("tool_call_id"), call.get("function_name"), call.get("arguments")) for call in calls]
            waiting = history.reply(step.get("message"), made)
        elif step.get("source") in ("system", "user"):
            history.say(step["source"], step.get("message"))
        # A result that only points at a sub-agent's own trajectory was not shown to this agent.
        results = [
            each for each in objects(inner(step, "observation").get("results")) if each.get("content") is not None
        ]
        waiting = [id for id in waiting if id not in [result.get("source_call_id") for result in results]]
        for result in results:
            # A terminal's screen answers all of a step's keystrokes at once, and names none of them.
            history.result(result.get("source_call_id") or (waiting.pop() if waiting else None), result["content"])
        for call_id in waiting if results else ():
            history.result(call_id, "")
    return history.request()


def unread(rows: list[Json]) -> list[Json]:
    steps = objects(rows[0].get("steps"))
    unknown = [step for step in steps if step.get("source") not in ("system", "user", "agent")]
    return [*({"type": step.get("source")} for step in unknown if step.get("message")), *rows[1:]]
