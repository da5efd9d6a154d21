"""All that the record knows about coding agents: shells, files, edits and test output."""

import re
from typing import Any

from backscroll.core.declarations import declaration_lines
from backscroll.core.record.calls import Call, Change, Reading, bounded, split_arguments, told
from backscroll.core.record.coding import shell
from backscroll.core.record.coding.edits import Edit, edits_in, path_in
from backscroll.core.record.coding.envelopes import opened
from backscroll.core.record.passages import Passage, passages_of, passages_of_code
from backscroll.core.text import one_line, without_line_numbers
from backscroll.core.view import Candidate

_READS = re.compile(r"read|view|open|cat\b|get_?file", re.IGNORECASE)
_REMOVES = re.compile(r"delete|move|rename", re.IGNORECASE)
_DOCUMENT = re.compile(r"\.(?:mdx?|rst|txt)$", re.IGNORECASE)
# The files in which a project tells those who work on it how to do so.
_GUIDE = re.compile(r"(?:^|/)(?:AGENTS?|CLAUDE|GEMINI|SKILL|CONTRIBUTING|CONVENTIONS)\.md$", re.IGNORECASE)
_TALLY = re.compile(r"\b\d+ (?:pass|fail|error|files? changed)|Tests run: \d|\bRan \d+ test|^\s*(?:ok|FAIL)\s", re.M)
# How a tool that writes files says that it did not. Such a call is only quoted.
_REFUSED = re.compile(
    r"error|fehler|not (?:found|match|exist|unique|been read)|could(?: not|n't)|can(?:not|'t)|unable to|failed|"
    r"denied|rejected|cancelled|interrupted|doesn't want|no (?:replacement|changes|such file)|must read|"
    r"multiple (?:match|occurrence)",
    re.IGNORECASE,
)
_NOT_THERE = re.compile("not (?:found|match)", re.IGNORECASE)
_PATH = re.compile(r"\S*(?:[/\\]|\.\w)\S*")
_NOISE_KEY = re.compile(r"timeout\w*|yield_time_ms|max_output_tokens|workdir|with_escalated\w*|output_mode|-\w")
_FEW_LINES, _ANSWER_CHARS, _REMOVED_CHARS = 3, 60, 240
_PURPOSE_CHARS, _SHORT_COMMAND = 90, 110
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
    answer = _PATH.sub("", output.strip()[:200].partition("\n")[0])
    is_done = not (failed or call.output is None or _REFUSED.search(answer))
    # A command that writes a file and then runs it has written it, even if the run fails.
    if edits and (goes_on := shell.after_writing(command)):
        return [*(_edited(call.name, each, "") for each in edits), _run(call._replace(arguments={}), goes_on)]
    if edits and is_done:
        return [_edited(call.name, each, output) for each in edits]
    if edits and not command:
        reading = told(call._replace(arguments={"path": edits[0].path}), "failure")
        # If the old text was not there, the file is not as the story has it.
        reading.changes = [Change(edits[0].path)] if _NOT_THERE.search(answer) else []
        return [reading]
    is_read = path and (command or _READS.search(f"{call.name} {arguments.get('command')}"))
    if is_read and not failed and 0 < len(output) < output.count("\n") * _LONG_LINES:
        shown = {"command": f"{command.rpartition('&& ')[2].split()[0]} … {path}"} if command else arguments
        reading = _head(call.name, shown, "read", path, " →")
        _add_text(reading, "guide" if _GUIDE.search(path) else "", without_line_numbers(call.to_read(output)))
        return [reading]
    if command:
        return [_run(call, command)]
    reading = told(call, "lookup" if call.looks else "action")
    reading.changes = [Change(path)] if is_done and _REMOVES.search(call.name) else []
    return [reading]


def _head(name: str, arguments: dict[str, Any], kind: str, path: str, ending: str) -> Reading:
    return Reading([Candidate(0, kind, split_arguments(Call(name, arguments, None, False))[0] + ending)], path)


def _run(call: Call, command: str) -> Reading:
    # Some tools ask the model what a command is for, and that may be all that it says about it.
    purpose = one_line(str(call.arguments.get("description", "")), _PURPOSE_CHARS)
    is_short = len(command) < _SHORT_COMMAND and "\n" not in command
    shown = {"command": f"{command} ({purpose})" if purpose and is_short else command}
    reading = told(call._replace(arguments=shown), "lookup" if shell.only_looks(command) else "action")
    if reading.candidates[0].kind != "lookup":
        tallies = [each for each in reading.candidates[-12:] if each.kind == "output" and _TALLY.search(each.text)]
        for each in tallies[-2:]:
            reading.candidates[each.at] = each._replace(kind="verdict")
    reading.changes = [] if call.failed else [Change(path) for path in shell.touched(command)]
    return reading


def _edited(name: str, edit: Edit, output: str) -> Reading:
    old, new = (dict.fromkeys(map(str.strip, text.split("\n"))) for text in (edit.old, edit.new))
    gone = [line for line in old if line not in new and len(line) > 3]
    # A tool's answer mostly repeats the path, and then says nothing that the call does not.
    answer = "" if edit.path.rpartition("/")[2] in output else one_line(output, _ANSWER_CHARS)
    reading = _head(name, {"path": edit.header or edit.path}, "edit", edit.path, f" → {answer}" * bool(answer))
    only_removes = bool(gone) and new.keys() <= {"", *old}
    if not only_removes:
        _add_text(reading, "written", bounded(edit.new), " with the text:" if edit.is_whole else " with the new lines:")
    if only_removes or 0 < len(gone) <= _FEW_LINES:  # A few new words mean little without those that they replaced.
        reading.add("replaced", [Passage(f"\n(took out: {one_line(' … '.join(gone), _REMOVED_CHARS)})")])
    reading.changes = [Change(edit.path, edit.is_whole, edit.old, edit.new, frozenset(gone))]
    return reading


def _add_text(reading: Reading, kind: str, text: str, label: str = "") -> None:
    if _DOCUMENT.search(reading.subject):
        reading.add(kind or "found", passages_of(text), label)
        return
    lines, start = text.splitlines(), len(reading.candidates)
    reading.add(kind or "code", passages_of_code(lines, set(declaration_lines(lines))), label)
    reading.candidates[start:] = [
        each._replace(kind="signature") if each.kind == "heading" else each for each in reading.candidates[start:]
    ]
