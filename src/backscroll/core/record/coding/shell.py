"""Reads what a shell command prints, and which files it may change."""

import re

from backscroll.core.record.calls import MOST_CHARS, Call

_SHELL_TOOL = re.compile(r"bash|shell|terminal|exec|command", re.IGNORECASE)
_WRAPPER = re.compile(r"^(?:ba|z)?sh\s-l?c\s")
_WORD = r"""(?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>'"\\])++"""
_WORDS = re.compile(_WORD)
_PRINTS = re.compile(
    r"(?:cd \S+ *&& *)?(?:cat|head|tail|nl|sed -n) ([^|;&<>\n]+)(?:\| *(?:head|tail|sed -n) [^|;&\n]+)*"
)
_TOUCHES = re.compile(rf"(?:\b(?:sed -i\S*|rm|mv|git checkout|git restore) |(?<![\d=-])>)((?: *{_WORD}){{1,20}})")
_QUOTING = re.compile(r"""\\(?=[ ()\[\]])|['"]""")
_FILE = re.compile(r"(?!-)[^*?$=:]*[\w\]]\.[A-Za-z]\w{0,5}")
_STEPS = re.compile(r"&&|\|\||;|\n")
_QUOTED = re.compile(r"'[^']*'" + r'|"(?:\\.|[^"\\])*"')
_HERE_TEXT = re.compile(r"""<<-? *['"]?(\w+).*?(?:\n\1$|\Z)""", re.DOTALL | re.MULTILINE)
_LOOKS = re.compile(
    r"\s*\(?(?:$|(?:cd|pwd|ls|cat|head|tail|nl|bat|sed -n|[ef]?grep|rg|ag|find|fd|tree|wc|which|echo|file|stat|"
    r"git (?:-C \S+ )?(?:diff|log|show|grep|blame))\b)"
)


def command_in(call: Call) -> str:
    """The call's shell command, if it has one. A single word may be one of a tool's own operations, such as "view"."""
    is_shell = bool(_SHELL_TOOL.search(call.name))
    given = next(
        (call.arguments[key] for key in ("command", "cmd", *["input"] * is_shell) if key in call.arguments), ""
    )
    text = " ".join(map(str, given)) if isinstance(given, list) else given if isinstance(given, str) else ""
    text = text.replace("apply_patch *** ", "apply_patch\n*** ", 1)
    return _WRAPPER.sub("", text[:MOST_CHARS]).strip() if is_shell or not text.isidentifier() else ""


def only_looks(command: str) -> bool:
    """Whether it only searches or prints, so that its output is text that it found and not its own verdict."""
    return all(map(_LOOKS.match, _STEPS.split(_QUOTED.sub("", command[:1_000]))))


def printed(command: str) -> str:
    """The file that it prints, if it does nothing else."""
    files = _files(found[1]) if len(command) < 1_000 and (found := _PRINTS.fullmatch(command)) else []
    return files[0] if len(files) == 1 else ""


def touched(command: str) -> list[str]:
    """The files that it may have changed, moved or deleted."""
    return _files(" ".join(_TOUCHES.findall(_HERE_TEXT.sub("", command)[:2_000])))


def after_writing(command: str) -> str:
    """What it goes on to run after its last here-document."""
    ends = [found.end() for found in _HERE_TEXT.finditer(command)]
    return command[ends[-1] :].strip() if ends else ""


def _files(operands: str) -> list[str]:
    words = (_QUOTING.sub("", word) for word in _WORDS.findall(operands))
    return list(dict.fromkeys(word for word in words if len(word) < 300 and _FILE.fullmatch(word)))
