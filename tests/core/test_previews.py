"""Which previewer takes which text, and how a new one joins them."""

import json
import re

import pytest

from backscroll.core import previews
from backscroll.core.previews import previewer
from backscroll.core.rungs.offload import offload
from kit.drafts import draft_of, prose, work

LOG = "\n".join("KeyError: 'total'" if n == 400 else f"12:00:{n},worker,is fine" for n in range(900))
CODE = "".join(f"def step_{n}():\n" + "    raise ValueError(total)\n" * 20 for n in range(30))
TABLE = "id,city\n" + "".join(f"{n},town {n}\n" for n in range(900))
RECORDS = json.dumps([{"id": n} for n in range(900)], indent=1)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (LOG, "-400 …]\nKeyError: 'total'"),
        (json.dumps({"output": LOG, "exit_code": 1}), "-400 …]\nKeyError: 'total'"),
        (CODE, "def step_15():"),
        (TABLE, "900 rows and 2 columns, read as CSV.]\nid integer: 0 to 899, mean 449.5\ncity text: 900 different"),
        (RECORDS, "[JSON: array of 900 × {id: number}]"),
        ("x" * 9_000, "[… 7,000 characters …]"),
    ],
    ids=["log", "log in an envelope", "code", "table", "json", "one line"],
)
def test_each_kind_of_text_gets_its_own_preview_of_about_the_size_asked_for(text, shown):
    preview = previewer(text)
    assert shown in preview(2_000)
    assert len(preview(400)) < len(preview(2_000)) < 2_400


def test_a_function_that_was_spoken_of_comes_with_its_body():
    body = "def step_17():\n" + "    raise ValueError(total)\n" * 20
    assert body in previewer(CODE, said="Look at step_17.")(2_000)
    assert body not in previewer(CODE)(2_000)


def test_numbered_code_keeps_the_numbers_of_its_declarations_only():
    numbered = "\n".join(f"{n:6}\t{line}" for n, line in enumerate(CODE.split("\n"), 1))
    assert previewer(numbered)(2_000).startswith("     1\tdef step_0():\n    raise ValueError(total)\n")


@pytest.mark.parametrize("form", ["## {}", "{}\n----", "<h2>{}</h2>", "{}"])
def test_a_document_has_an_outline_and_the_section_that_was_spoken_of(form):
    names = ["Scope", "Shipping", "Returns", "Refunds", "Warranty", "Escalation"]
    body = "The desk follows this rule in every case that comes under {} or near it.\n"
    text = "".join(f"{form.format(name)}\n{body.format(name.upper()) * 60}\n" for name in names)
    shown = previewer(text, said="How do refunds work?")(2_000)
    for number, name in zip(re.findall(r"(?m)^line (\d+): ", shown), names, strict=True):
        assert name in text.split("\n")[int(number) - 1]
    assert "under REFUNDS" in shown
    assert "under RETURNS" not in shown
    assert len(shown) < 2_200


def test_a_new_previewer_sees_the_call_and_the_text(monkeypatch):
    def grep_preview(output):
        if output.tool != "grep":
            return None
        return lambda chars: f"{len(output.lines)} matches of {json.loads(output.arguments)['pattern']}"

    monkeypatch.setattr(previews, "PREVIEWERS", [grep_preview, *previews.PREVIEWERS])
    draft = draft_of(work(prose(12_000)), work(prose(12_000).strip(), "grep", {"pattern": "goes"}))
    other, grep = (edit.text for edit in offload(draft, 0).view.edits.values())
    assert grep.endswith("]\n3000 matches of goes")
    assert "[… lines " in other
