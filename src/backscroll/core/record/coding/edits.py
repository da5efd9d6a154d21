"""Reads the edits that a call spells out: old and new text, a whole file, a patch or a here-document."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from backscroll.core.record.calls import MOST_CHARS, Call
from backscroll.core.text import leaves

_PATH_KEY = re.compile(r"(?!attach)(?:(?:.*_)?(?:file|path|filepath|filename)|.*[a-z](?:File|Path))")
_OLD_KEY = re.compile(r"old|search|find|before|original", re.IGNORECASE)
_NEW_KEY = re.compile(r"new|replace(?:ment|$|_?(?:with|text|str))|after|updated|insert_text", re.IGNORECASE)
_WHOLE_KEY = re.compile(r"contents?|file_text|text|code|data", re.IGNORECASE)
_WRITES = re.compile(r"write|create(?:_?file|$)|save", re.IGNORECASE)
# The edits of Cline and Roo Code.
_SEARCH = re.compile(r"^[-<]{3,9} SEARCH\n(?::start_line:.*\n-+\n)?", re.MULTILINE)
_DIVIDER = re.compile(r"\n?^(?:={3,9}\n|[+>]{3,9} REPLACE)", re.MULTILINE)
_PATCH_HEADER = re.compile(r"^(?:\*\*\* (Update|Add|Delete) File: |\+\+\+ b/)([^\t\r\n]{1,300}).*\n?", re.MULTILINE)
_PATCH_END = re.compile(r"^(?:\*\*\* End|diff --git|--- a/)", re.MULTILINE)
_HERE_DOCUMENT = re.compile(
    r"\bcat\b([^\n]{0,300}<<-? *['\"]?(\w+)[^\n]*)\n(.*?)(?:\n\2$|\Z)", re.DOTALL | re.MULTILINE
)
_TARGET = re.compile(r"""(>>?) *(?:"([^"]+)"|'([^']+)'|([^\s<>;&|]+))""")


class Edit(NamedTuple):
    path: str
    old: str
    new: str
    is_whole: bool = False  # `new` is all that the file now holds.
    header: str = ""  # How a patch or a command names the file. It shows the model how it made its edits.


def path_in(arguments: dict[str, Any]) -> str:
    paths = (value for key, value in arguments.items() if isinstance(value, str) and _PATH_KEY.fullmatch(key))
    return next((each for each in paths if len(each) < 300 and "\n" not in each), "")


def edits_in(call: Call, command: str, path: str) -> list[Edit]:
    """One edit for each file."""
    if call.arguments.get("dryRun") is True or call.arguments.get("dry_run") is True:
        return []
    texts = [(key, item[:MOST_CHARS]) for key, item in leaves(call.arguments) if isinstance(item, str)]
    if command or not path:
        text = command or next(
            (text for _, text in texts if text.startswith(("*** Begin Patch", "diff --git", "--- a/"))), ""
        )
        return list(_of_patch(text)) or list(_of_here_documents(command))
    blocks = (_DIVIDER.split(block) for key, text in texts if key == "diff" for block in _SEARCH.split(text)[1:])
    pairs = [(each[0], each[1]) for each in blocks if len(each) == 3]
    olds = [old for old, _ in pairs] or [text for key, text in texts if _OLD_KEY.match(key)]
    if news := [new for _, new in pairs] or [
        text for key, text in texts if _NEW_KEY.match(key) and "path" not in key.lower()
    ]:
        return [Edit(path, "\n".join(olds), "\n…\n".join(news))]
    whole = [text for key, text in texts if _WHOLE_KEY.fullmatch(key)]
    if whole and _WRITES.search(str(call.arguments.get("command", call.name))):
        appends = call.arguments.get("mode") == "append" or call.arguments.get("append") is True
        return [Edit(path, "", whole[0], not appends)]
    return []


def _of_patch(text: str) -> Iterator[Edit]:
    _, *sections = _PATCH_HEADER.split(text)
    for verb, path, body in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
        rows = [" …" if row.startswith("@@") else row or " " for row in _PATCH_END.split(body)[0].split("\n")]
        old, new = ("\n".join(row[1:] for row in rows if row[0] in marks) for marks in (" -", " +"))
        new = new.removeprefix("…\n")
        yield Edit(path.strip(), old, new, verb in ("Add", "Delete"), f"*** {verb} File: {path}" if verb else "")


def _of_here_documents(command: str) -> Iterator[Edit]:
    for found in _HERE_DOCUMENT.finditer(command) if "<<" in command else ():
        if target := _TARGET.search(found[1]):
            path = target[2] or target[3] or target[4]
            yield Edit(path, "", found[3], target[1] == ">", f"cat {target[1]} {path}")
