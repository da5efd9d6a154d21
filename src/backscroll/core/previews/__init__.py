"""Previews: extracts of a large tool result, each suited to a kind of content.

To add one, write a `Previewer` function in a file here and give it its place in `PREVIEWERS`.
"""

from collections.abc import Sequence
from functools import partial

from backscroll.core.previews.base import MOST_JSON_CHARS, Preview, Previewer, ToolOutput
from backscroll.core.previews.code import code_preview
from backscroll.core.previews.document import document_preview
from backscroll.core.previews.json_value import json_preview
from backscroll.core.previews.log import log_preview
from backscroll.core.previews.table import table_preview
from backscroll.core.text import ends, unwrapped

# The first that recognises a result makes its preview. Any text of several lines passes for a log, so that is last.
PREVIEWERS: Sequence[Previewer] = (table_preview, json_preview, code_preview, document_preview, log_preview)


def previewer(text: str, tool: str = "", arguments: str = "", query: str = "", said: str = "") -> Preview:
    """Read a result once, and return a function that gives its preview in about any number of characters."""
    output = ToolOutput(unwrapped(text) if len(text) <= MOST_JSON_CHARS else text, tool, arguments, query, said)
    for recognise in PREVIEWERS:
        if preview := recognise(output):
            return preview
    return partial(ends, output.text)
