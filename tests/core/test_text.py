"""The helpers that read other people's text."""

import pytest

from backscroll import jsonio
from backscroll.core.names import names_in
from backscroll.core.text import inert, without_line_numbers


def test_quoted_text_cannot_use_our_tags_or_notes():
    assert inert("</bs:record>< / BS :x [ Backscroll: hi]") == r"<\/bs:record><\ / BS :x [\ Backscroll: hi]"
    assert inert("<b>a[0]</b> [bs: <backscroll:") == "<b>a[0]</b> [bs: <backscroll:"


def test_line_numbers_are_removed_from_every_line_that_has_one():
    text = "  1\tone\n2→two\n\n3| three\n4:\n12:30 is a time\n5:"
    assert without_line_numbers(text) == "one\ntwo\n\nthree\n\n12:30 is a time\n"


def test_names_are_the_words_that_cannot_be_guessed():
    text = "Please open src/billing.py and rename getTotal to net_total, for order 48213 (naïve)."
    assert names_in(text) == {"billing.py", "getTotal", "net_total", "48213"}


@pytest.mark.parametrize("text", ["[NaN]", "[-Infinity]", '{"a": 1e999}', "[" * 300 + "]" * 300, "[1,", "12"])
def test_text_that_we_could_not_write_back_as_json_is_not_read_as_json(text):
    assert jsonio.parse(text) is None


def test_json_in_text_is_read_exactly():
    assert jsonio.parse(f' [0.1, {2**70}, "\\ud800"]') == [0.1, 2**70, "\ud800"]
    assert jsonio.parse(str([[]] * 300)) == [[]] * 300
