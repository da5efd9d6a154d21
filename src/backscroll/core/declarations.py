"""Finds the declarations in source code by their first words."""

import re
from collections.abc import Sequence
from itertools import accumulate

_DECLARATION = re.compile(
    r"\n(?: *+\d++[→\t|:])?+ {0,4}+(?:(?:export|default|public|private|pub|static|async) )*+"
    r"(?:def|class|func|function|fn|type|interface|struct|impl|enum) [\w(]"
)


def declaration_lines(lines: Sequence[str]) -> list[int]:
    """The indexes of the lines that start as declarations do in common languages."""
    # One search of the whole text is far quicker than one for each line.
    *gaps, _ = _DECLARATION.split("\n" + "\n".join(lines))
    return list(accumulate((gap.count("\n") + 1 for gap in gaps), initial=-1))[1:]
