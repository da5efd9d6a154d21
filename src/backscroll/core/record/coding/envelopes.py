"""Takes a command's output and exit code out of the envelope that the agent program put around them."""

import re

from backscroll.core.record.passages import parsed
from backscroll.core.text import leaves

_ENVELOPES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        # Codex, Gemini CLI, mini-swe-agent and Claude Code.
        r"(?:(?:Chunk ID|Wall time): [^\n]*\n)*(?:Exit code:|Process exited with code) (?P<code>-?\d{1,9})\n"
        r"(?:[\w ]{1,30}: [^\n]*\n)*?Output:\n?(?P<output>.*)",
        r"(?>Command: .*?\nDirectory: [^\n]*\n(?:Stdout|Output): ?)(?P<output>.*)\nExit Code: (?P<code>-?\d{1,9})",
        r"<returncode>(?P<code>-?\d{1,9})</returncode>\s*<output>\n?(?P<output>.*)</output>",
        r"(?:Error: )?Exit code (?P<code>-?\d{1,9})(?:\n|$)(?P<output>.*)",
    )
]
_EMPTY_FIELD = re.compile(r"\n(?:Stderr|Error): \((?:empty|none)\)")
_LAST_LINE = re.compile(r"\n\[?(?:Command|Process|The command) \w+ with (?:exit )?code (-?\d{1,9})\W{0,3}\Z")
_OUTPUT_KEY = re.compile(r'"(?:output|stdout)":')
_CODE_KEY = re.compile(r"(?:exit|return)_?(?:code|status)", re.IGNORECASE)


def opened(result: str) -> tuple[str, int | None]:
    """The output, and the exit code if the result gives one."""
    for envelope in _ENVELOPES:
        if found := envelope.match(result):
            return _EMPTY_FIELD.sub("", found["output"]), int(found["code"])
    if _OUTPUT_KEY.search(result, 0, 80) and isinstance(value := parsed(result), dict):
        # A field whose name starts with an underscore is the agent program's own note.
        texts = [item for key, item in value.items() if item and isinstance(item, str) and key[:1] != "_"]
        codes = [item for key, item in leaves(value) if _CODE_KEY.fullmatch(key) and isinstance(item, int)]
        return "\n".join(texts), codes[0] if codes else None
    last = _LAST_LINE.search(result, max(0, len(result) - 80))
    return (result[: last.start()], int(last[1])) if last else (result, None)
