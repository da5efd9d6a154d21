"""A plain tool loop on the OpenAI SDK that can read any number of files.

Usage: python sdk_loop.py FOLDER QUESTION
"""

import json
import os
import sys
from pathlib import Path

from openai import OpenAI

from backscroll import wrap

MODEL = os.environ.get("MODEL", "gpt-5.5")
READ_FILE = {
    "name": "read_file",
    "description": "Read a file, or list a folder.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}


def read_file(root: Path, arguments: str) -> str:
    try:
        path = (root / json.loads(arguments)["path"]).resolve()
        if not path.is_relative_to(root):
            return "Error: that is outside the folder."
        return "\n".join(sorted(os.listdir(path))) if path.is_dir() else path.read_text()
    except (OSError, ValueError, KeyError, TypeError) as error:
        return f"Error: {error}"


def main(folder: str, question: str) -> None:
    # The wrapped client also lets the model read back what has left the window, out of this loop's sight.
    with wrap(OpenAI(), window=16_000, temporary=True) as client:
        tools = [{"type": "function", "function": READ_FILE}]
        messages = [{"role": "user", "content": question}]  # It only ever grows.
        while True:
            reply = client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
            if not reply.tool_calls:
                print(reply.content)
                return
            messages.append(reply)
            for call in reply.tool_calls:
                text = read_file(Path(folder).resolve(), call.function.arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": text})


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
