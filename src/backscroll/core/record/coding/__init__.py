"""All that the record knows about coding agents: shells, files, edits and test output."""

import re

from backscroll.core.declarations import declaration_lines
from backscroll.core.record.calls import Call, Change, Reading, bounded, told
from backscroll.core.record.coding import shell
from backscroll.core.record.coding.edits import Edit, edits_in, path_in
from backscroll.core.record.coding.envelopes import opened
from backscroll.core.record.passages import Passage, passages_of, passages_of_code
from backscroll.core.text import one_line, without_line_numbers

_READS = re.compile(r"read|view|open|cat\b|get_?file", re.IGNORECASE)
_REMOVES = re.compile(r"delete|move|rename", re.IGNORECASE)
_DOCUMENT = re.compile(r"\.(?:mdx?|rst|txt)$", re.IGNORECASE)
# The files in which a project tells those who work on it how to do so.
_GUIDE = re.compile(r"(?:^|/)(?:AGENTS?|CLAUDE|GEMINI|SKILL|CONTRIBUTING|CONVENTIONS)\.md$", re.IGNORECASE)
_TALLY = re.compile(r"\b\d+ (?:pass|fail|error|files? changed)|Tests run: \d|\bRan \d+ test|^\s*(?:ok|FAIL)\s", re.M)
# How a tool that writes files says that it did not. Such a call is only quoted, and supersedes nothing.
_REFUSED = re.compile(
    r"error|fehler|not (?:found|match|exist|unique|been read)|could(?: not|n't)|can(?:not|'t)|unable to|failed|"
    r"denied|rejected|cancelled|interrupted|doesn't want|no (?:replacement|changes|such file)|must read|"
    r"multiple (?:match|occurrence)",
    re.IGNORECASE,
)
_PATH = re.compile(r"\S*(?:[/\\]|\.\w)\S*")
_NOISE_KEY = re.compile(r"timeout\w*|yield_time_ms|max_output_tokens|workdir|with_escalated\w*|output_mode|-\w")
_COMMAND_CHARS, _FEW_LINES = 200, 3
# Text whose lines are longer than this on average is data or prose, and is better cut at its records or sentences.
_LONG_LINES = 200


__all__ = ["Edit", "files_of", "read"]


def files_of(call: Call) -> tuple[str, list[Edit]]:
    """The file that a call names or prints, and the edits that it sets out to make."""
    command, path = shell.command_in(call), path_in(call.arguments)
    return shell.printed(command) if command else path, edits_in(call, command, path)


def read(call: Call) -> list[Reading]:
    """The readings of a call to a shell or a tool for files. There are none for any other call."""
    command, (path, edits) = shell.command_in(call), files_of(call)
    if not (command or path or edits):
        return []
    output, code = opened(call.output or "")
    # That is how grep says that it found nothing.
    failed = call.failed or (bool(code) and not (code == 1 and not output.strip() and "grep" in command))
    arguments = {key: value for key, value in call.arguments.items() if not _NOISE_KEY.fullmatch(key)}
    call = call._replace(arguments=arguments, output=call.output and output, failed=failed)
    is_refused = call.output is None or bool(_REFUSED.search(_PATH.sub("", output.strip()[:200].partition("\n")[0])))
    # A command that writes a file and then runs it has written it, even if the run fails.
    goes_on = shell.after_writing(command) if edits else ""
    if edits and (goes_on or not (failed or is_refused)):
        ran = [_run(call._replace(arguments={}), goes_on)] if goes_on else []
        return [*(_edited(call.name, each, "" if ran else output) for each in edits), *ran]
    if edits and not command:
        return [told(call._replace(arguments={"path": edits[0].path}), "failure")]
    is_read = path and (command or _READS.search(f"{call.name} {arguments.get('command')}"))
    if is_read and not failed and 0 < len(output) < output.count("\n") * _LONG_LINES:
        reading = told(call._replace(arguments={"path": path} if command else arguments, output="…"), "read", path)
        reading.candidates[0] = reading.candidates[0]._replace(text=reading.candidates[0].text.removesuffix(" …"))
        _add_text(reading, "guide" if _GUIDE.search(path) else "", path, without_line_numbers(bounded(output)))
        return [reading]
    if command:
        return [_run(call, command)]
    reading = told(call, "lookup" if call.looks else "action")
    reading.changes = [Change(path)] if _REMOVES.search(call.name) and not (failed or is_refused) else []
    return [reading]


def _run(call: Call, command: str) -> Reading:
    purpose = [f"({one_line(str(call.arguments[key]), 90)})" for key in ("description",) if key in call.arguments]
    is_short = len(command) <= _COMMAND_CHARS and "\n" not in command
    shown = {"command": " ".join([command, *purpose]) if is_short and len(command) < 110 else command}
    reading = told(call._replace(arguments=shown), "lookup" if shell.only_looks(command) else "action")
    if reading.candidates[0].kind != "lookup":
        tallies = [each for each in reading.candidates[-12:] if each.kind == "output" and _TALLY.search(each.text)]
        for each in tallies[-2:]:
            reading.candidates[each.at] = each._replace(kind="verdict")
    reading.changes = [] if call.failed else [Change(path) for path in shell.touched(command)]
    return reading


def _edited(name: str, edit: Edit, output: str) -> Reading:
    kept = set(map(str.strip, edit.new.split("\n")))
    gone = [line for line in dict.fromkeys(map(str.strip, edit.old.split("\n"))) if line not in kept and len(line) > 3]
    # A tool's answer mostly repeats the path, and then says nothing that the call does not.
    answer = "" if edit.path.rpartition("/")[2] in output else one_line(output, 60)
    reading = told(Call(name, {"path": edit.header or edit.path}, answer or "…", False), "edit", edit.path)
    reading.candidates[0] = reading.candidates[0]._replace(text=reading.candidates[0].text.removesuffix(" → …"))
    label = " with the text:" if edit.is_whole else " with the new lines:"
    _add_text(reading, "written", edit.path, bounded(edit.new), label)
    if 0 < len(gone) <= _FEW_LINES:  # A few new words mean little without those that they replaced.
        reading.add("replaced", [Passage(f"\n(in place of: {one_line(' … '.join(gone), 240)})")])
    reading.changes = [Change(edit.path, edit.is_whole, edit.old, edit.new, frozenset(gone))]
    return reading


def _add_text(reading: Reading, kind: str, path: str, text: str, label: str = "") -> None:
    if _DOCUMENT.search(path):
        reading.add(kind or "found", passages_of(text), label)
        return
    lines, start = text.splitlines(), len(reading.candidates)
    reading.add(kind or "code", passages_of_code(lines, set(declaration_lines(lines))), label)
    reading.candidates[start:] = [
        each._replace(kind="signature") if each.kind == "heading" else each for each in reading.candidates[start:]
    ]
