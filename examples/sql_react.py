"""A text ReAct agent that answers a question about a SQLite database, with no tool calling.

Usage: python sql_react.py DATABASE QUESTION
"""

import os
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from openai import OpenAI

from backscroll import Conversation

MODEL = os.environ.get("MODEL", "gpt-5.5")
SYSTEM = """Answer the question from the SQLite database. In each reply write a Thought, then one of:
Action: sql[a query]
Action: history_search[text to find in earlier results]
Action: history_read[a reference such as m12]
Final Answer: the answer"""
ACTION = re.compile(r"^Action: (sql|history_search|history_read)\[(.*)\]", re.MULTILINE | re.DOTALL)


def observe(chat: Conversation, database: sqlite3.Connection, action: str, argument: str) -> str:
    if action != "sql":
        return chat.run_tool(action, {"query" if action == "history_search" else "ref": argument})
    try:
        return "\n".join(" | ".join(map(str, row)) for row in database.execute(argument)) or "No rows."
    except sqlite3.Error as error:
        return f"Error: {error}"


def main(path: str, question: str) -> None:
    client = OpenAI()
    database = sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # Attaching could create a file.
    with closing(database), Conversation(window=16_000, temporary=True) as chat:
        # The schema stays in view, however many results push the early steps out.
        chat.state["schema"] = [sql for (sql,) in database.execute("SELECT sql FROM sqlite_master") if sql]
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
        for _ in range(100):
            request = {"model": MODEL, "messages": messages}
            reply = chat.call(lambda body: client.chat.completions.create(**body), request).choices[0].message.content
            if not (action := ACTION.search(reply)):
                print(reply.rpartition("Final Answer:")[2].strip())
                return
            # A user's message that starts with "Observation:" is treated as a result.
            observation = f"Observation: {observe(chat, database, *action.groups())}"
            messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": observation}]
    sys.exit("No answer in 100 steps.")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
