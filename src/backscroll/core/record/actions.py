"""Reads what a call did from its arguments, for tools that we have never seen."""

import re
from dataclasses import dataclass

from backscroll import jsonio
from backscroll.core.cached import cached_property
from backscroll.core.charter.voices import without_passing
from backscroll.core.record import failures, fates, shell
from backscroll.core.record.envelopes import Opened, opened
from backscroll.core.rounds import Exchange
from backscroll.core.text import leaves, without_colour

_PATH_KEY = re.compile(r"^(?!attach)(?:(?:.*_)?(?:file|path|filepath|filename)s?|.*[a-z](?:File|Path))$")
_ID_KEY = re.compile(r"(?:^|_)ids?$|[a-z]I[dD]s?$")
_OLD_KEY = re.compile(r"old|search|find|before|original", re.IGNORECASE)
_NEW_KEY = re.compile(r"new|replacement|insert_text|contents?$|file_text|text$|code$|data$|body$", re.IGNORECASE)
_WHOLE_KEY = re.compile(r"contents?|file_text|text|code|data|body", re.IGNORECASE)
_CHANGING = re.compile(
    r"write|edit|creat|replac|patch|apply_?diff|insert|append|delet|remov|updat|sav|modif|cancel", re.IGNORECASE
)
_COMMAND_KEY = re.compile(r"command|cmd|script", re.IGNORECASE)
_SHELL_TOOL = re.compile(r"bash|shell|terminal|exec|command", re.IGNORECASE)
_PLAN = re.compile(r"(?:write|update|set)_?(?:todos|todo_?list|plan)$|todo_?write$", re.IGNORECASE)
_PATCH = re.compile(r"^(?:\*\*\* (?:Update|Add) File:|@@)", re.MULTILINE)
# The edits of Cline and Roo Code, which are read as pairs of old and new text.
_SEARCH_AND_REPLACE = re.compile(
    r"^[-<]{3,9} SEARCH\n(?::start_line:.*\n-+\n)?(?s:(.*?)\n?^={3,9}\n(.*?)\n?)^[+>]{3,9} REPLACE", re.MULTILINE
)
_DRY_RUN = {("dryRun", "true"), ("dry_run", "true")}
_SHORTEST_TEXT = 12
_LOOKING = {
    *("describe", "fetch", "find", "get", "glob", "grep", "list"),
    *("lookup", "ls", "read", "search", "show", "view"),
}
_ACTING = {
    *("add", "apply", "approve", "assign", "book", "buy", "cancel", "charge", "close", "create", "delete", "deploy"),
    *("edit", "exchange", "insert", "issue", "merge", "modify", "move", "pay", "post", "publish", "refund", "remove"),
    *("return", "save", "schedule", "send", "set", "submit", "transfer", "update", "upload", "write"),
}
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_WRITES_SQL = re.compile(
    r"\s*(?:insert into|update \S+ set|delete from|(?:create|drop|alter) (?:table|view|index))", re.I
)
# It is indented so deeply that it does not count as the margin of the lines around it.
_ELSEWHERE = " " * 40 + "…"
# More than this of one text is never worth reading for a digest.
MOST_CHARS = 60_000


@dataclass
class Action:
    exchange: Exchange
    age: int  # In rounds.

    @cached_property
    def arguments(self) -> list[tuple[str, str]]:
        value = jsonio.parse(self.exchange.input)
        if value is None:
            return [("command", self.exchange.input)] if self.exchange.input else []
        arguments = list[tuple[str, str]]()
        for key, item in leaves(value):
            text = item if isinstance(item, str) else jsonio.to_text(item)
            blocks = _SEARCH_AND_REPLACE.findall(text[:MOST_CHARS]) if key == "diff" else []
            arguments += [pair for old, new in blocks for pair in (("old", old), ("new", new))] or [(key, text)]
        return arguments

    @cached_property
    def _opened(self) -> Opened:
        return opened(self.exchange.result.part.text if self.exchange.result else "")

    @cached_property
    def output(self) -> str:
        """Its output without the envelope, but with the space around it."""
        return without_colour(self._opened.output)

    @cached_property
    def own_output(self) -> str:
        """Its output without what the agent program put around it."""
        return without_passing(self.output).strip()

    @cached_property
    def in_shell(self) -> bool:
        """Whether its command is for a shell, and not the name of one of the tool's own operations."""
        return bool(self.command) and (not self.command.isidentifier() or bool(_SHELL_TOOL.search(self.exchange.name)))

    @cached_property
    def _verbs(self) -> list[str]:
        """The words of the tool's name, or of the one-word command that a tool with several was given."""
        name = self.command if self.command.isidentifier() else self.exchange.name
        return [word.lower() for word in _NAME_WORD.findall(name.rpartition("__")[2])]

    @cached_property
    def looks(self) -> bool:
        """Whether it only reads or searches."""
        if self.in_shell:
            return shell.only_looks(self.command) and not self.targets
        looks = next((verb in _LOOKING for verb in self._verbs if verb in _LOOKING or verb in _ACTING), False)
        return looks and "replace" not in self._verbs

    @property
    def searches(self) -> bool:
        return "grep" in self._verbs or "search" in self._verbs

    @cached_property
    def acts(self) -> bool:
        """Whether it sets out to change something that is not a named file, such as a booking or a repository."""
        if self.in_shell:
            return shell.acts(self.command)
        writes_sql = any(_WRITES_SQL.match(text) for _, text in self.arguments[:4])
        return writes_sql or (not self.looks and not _ACTING.isdisjoint(self._verbs))

    @cached_property
    def added_lines(self) -> list[str]:
        """The lines that it wrote to a file, with any that it only repeated. "…" stands for the rest of a patch."""
        if _PATCH.search(self.written):
            lines = (line for line in self.written.splitlines() if line[:1] != "-")
            return [line[1:] if line[:1] == "+" and line[:3] != "+++" else _ELSEWHERE for line in lines]
        if not self._named:
            return self.command.splitlines()
        texts = (text for key, text in self.arguments if _NEW_KEY.match(key) and text not in self._named)
        return f"\n{_ELSEWHERE}\n".join(texts)[:MOST_CHARS].splitlines()

    @cached_property
    def dropped_lines(self) -> set[str]:
        """The lines that it took out of a file and did not put back, stripped."""
        return set(map(str.strip, self.removed)).difference(map(str.strip, self.added_lines), [""])

    @cached_property
    def gist(self) -> str:
        """Its first arguments, with their keys where a value alone would say nothing."""
        first, *rest = self.arguments[:8] or [("", "")]
        labelled = (text[:400] if key == first[0] else f"{key}={text[:400]}" for key, text in rest)
        return " ".join([first[1][:400], *labelled])

    @property
    def is_short(self) -> bool:
        """Whether one line can show the whole call."""
        return not self.changes and len(self.arguments) <= 8 and len(self.gist) < 400 and "\n" not in self.gist

    @cached_property
    def written(self) -> str:
        return "\n".join(text for _, text in self.arguments)[:MOST_CHARS]

    @cached_property
    def new_text(self) -> str:
        """What the model wrote in the call, without the text that it replaced."""
        texts = (text for key, text in self.arguments if not self.is_old(key) and text not in self._named)
        written = "\n".join(text for text in texts if len(text) >= _SHORTEST_TEXT)[:MOST_CHARS]
        if self.changes and _PATCH.search(written):
            return "\n".join(line for line in written.split("\n") if line[:1] != "-")
        return written

    @cached_property
    def command(self) -> str:
        return "\n".join(text for key, text in self.arguments if _COMMAND_KEY.fullmatch(key))[:MOST_CHARS]

    @cached_property
    def program(self) -> str:
        return shell.program(self.command)

    @property
    def sets_plan(self) -> bool:
        """Whether it replaces the agent's own to-do list."""
        return bool(_PLAN.search(self.exchange.name)) and "[" in self.exchange.input and not self.failed

    @cached_property
    def _named(self) -> list[str]:
        return [text for key, text in self.arguments if _PATH_KEY.search(key) and len(text) < 300 and "\n" not in text]

    @cached_property
    def changes(self) -> list[str]:
        """The files that it changed."""
        return self.targets if self.targets and self.took_effect else []

    @property
    def took_effect(self) -> bool:
        """A command that writes a file and then runs it has written it, even if the run fails."""
        if not self.failed:
            return True
        if not self.in_shell or not shell.run_after_changes(self.command) or "<tool_use_error>" in self.output[:100]:
            return False
        return not failures.is_refusal(self.own_output) and not failures.has_complaint(self.own_output)

    @cached_property
    def targets(self) -> list[str]:
        """The files that it set out to change."""
        if self._named:
            verb = self.command if self.command.isidentifier() else self.exchange.name
            # `get_last_modified` only looks, and `create_review_comment` only speaks of its file.
            is_idle = "comment" in self._verbs or (not self.in_shell and self.looks) or _DRY_RUN & set(self.arguments)
            return self._named[:1] if _CHANGING.search(verb) and not is_idle else []
        return shell.changed(self.command) if self.command else shell.patched(self.written)

    @cached_property
    def fates(self) -> list[fates.Fate]:
        """The files that it deleted, renamed or restored."""
        if not self._named and "*** Begin Patch" in self.written[:200]:
            found = fates.of_patch(self.written)
        elif self.in_shell:
            found = list(fates.of_command(self.command))
        else:
            found = fates.of_tool(self.exchange.name, self.arguments)
        return found if found and self.exchange.result and self.took_effect else []

    @cached_property
    def file(self) -> str | None:
        """The one file that it read or changed."""
        if self.changes:
            return self.changes[0]
        if self._named:
            return self._named[0] if "." in self._named[0].rpartition("/")[2] else None
        printed = shell.printed(self.command)
        return printed[0] if len(printed) == 1 else None

    @cached_property
    def record_ids(self) -> list[str]:
        """The ids that it was given, as a call to an API is."""
        return [text for key, text in self.arguments if _ID_KEY.search(key)]

    @property
    def changes_records(self) -> bool:
        return bool(self.record_ids and _CHANGING.search(self.exchange.name)) and not self.failed

    @cached_property
    def removed(self) -> list[str]:
        """Lines that it took out of a file."""
        if not self.changes:
            return []
        old = [line for key, text in self.arguments if self.is_old(key) for line in text.split("\n")]
        if old or not (patch := _PATCH.search(self.written)):
            return old
        lines = self.written[patch.start() :].split("\n")
        return [line[1:] for line in lines if line[:1] == "-" and not line.startswith(("--- a/", "--- /dev/null"))]

    def is_old(self, key: str) -> bool:
        return bool(self.changes and _OLD_KEY.match(key))

    @cached_property
    def rewrites(self) -> bool:
        """Whether it replaced a whole file."""
        whole = any(_WHOLE_KEY.fullmatch(key) for key, _ in self.arguments)
        adds = bool(re.search(r"insert|append|edit|updat", self.command or self.exchange.name, re.IGNORECASE))
        adds = adds or ("mode", "append") in self.arguments or ("append", "true") in self.arguments
        return bool(self.changes and self._named) and whole and not self.removed and not adds

    @cached_property
    def failed(self) -> bool:
        result = self.exchange.result
        if result is None:
            return False
        if result.part.failed or result.part.text.startswith("<tool_use_error>"):
            return True
        output, code = self.own_output, self._opened.code
        opening = output[:200].partition("\n")[0]
        if self.looks or (code is None and shell.prints_logs(self.command)):
            # A search or a read prints other people's text, which may well speak of errors and exit codes.
            if self.in_shell:
                return failures.has_complaint(output) and (bool(code) or failures.opens_with_error(opening))
            return self._opened.is_error or (failures.lookup_failed(opening) and "grep" not in self._verbs)
        if code == 1 and not output and "grep " in self.command.rpartition("|")[2]:
            return False  # That is how grep says that it found nothing.
        if code or self._opened.is_error or (code is None and failures.opens_with_error(opening)):
            return True
        if not self.in_shell:
            return failures.is_error_object(output) or (bool(self.targets) and failures.is_not_written(opening))
        # A pipe hides the exit code of all but its last program.
        return shell.is_piped(self.command) and not self.targets and failures.has_fault(output)
