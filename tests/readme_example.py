"""Writes the README's history, before and after, from what its first example really makes. `make readme` runs it."""

import contextlib
import io
import re
from pathlib import Path

README = Path(__file__).parents[1] / "README.md"
_TEXT_BLOCK = re.compile(r"^```text\n(.*?)^```", re.M | re.S)
# In the text that stands for older messages, these lines quote them. The others are tags and fixed explanations.
_QUOTATION = re.compile(r"\[m\d|m\d+ | ")
_SHOWN_BEFORE = 7


def _line(message):
    if calls := message.get("tool_calls"):
        return "{name} {arguments}".format(**calls[0]["function"])
    first, *rest = message["content"].splitlines()
    return f"{first} [… {len(rest) - 1} lines …] {rest[-1]}" if rest else first


def _row(role, text):
    return f"{role:<11}{text}\n"


def before_and_after():
    made = {}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(re.search(r"^```python\n(.*?)^```", README.read_text(), re.M | re.S)[1], made)
    history, (charter, record, *newest) = made["history"], made["request"]["messages"]
    before = [_row(each["role"], _line(each)) for each in history[:_SHOWN_BEFORE]]
    before.append(f"[… {len(history) - _SHOWN_BEFORE} more messages …]\n")
    after = [
        _row("" if at else front["role"], line)
        for front in (charter, record)
        for at, line in enumerate(filter(_QUOTATION.match, front["content"].splitlines()))
    ]
    after += [_row(each["role"], _line(each)) for each in newest]
    return "".join(before), "".join(after)


if __name__ == "__main__":
    texts = iter(before_and_after())
    README.write_text(_TEXT_BLOCK.sub(lambda _: f"```text\n{next(texts)}```", README.read_text(), count=2))
