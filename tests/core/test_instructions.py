"""The quick search that passes over most sentences must miss none that instructs."""

import pytest

from backscroll.core.charter.instructions import FIRM, abridged, instructions, permits


@pytest.mark.parametrize(
    "order",
    [
        "NEVER push to main.",
        "One thing — don’t touch the schema.",
        "Bitte nicht die Datei anfassen.",
        "Älä poista tiedostoa.",
        "Никогда не меняй схему.",
        "อย่าลบไฟล์",
        "Never write \ud800 there.",
    ],
)
def test_an_order_among_plain_sentences_is_found_in_any_script(order):
    found = instructions(f"The build took a while.\n{order}\nIt is raining.")
    assert [sentence for strength, sentence in found if strength >= FIRM] == [order]


def test_a_cue_inside_a_word_with_an_accent_is_none():
    assert instructions("Daniela visited Nieés.") == []


def test_permissions_are_found_in_any_script():
    assert permits("It’s fine now.")
    assert permits("Теперь можно.")
    assert not permits("The build took a while.")


@pytest.mark.parametrize("chars", range(300, 700, 37))
def test_a_shortened_list_shows_whole_items_once_with_their_marks(chars):
    options = [
        f"{letter}. The ward had {number} beds in the spring." for number, letter in enumerate("ABCDEFGHIJKLMNOPQRST")
    ]
    options[3] = "D. Nurses must never work past midnight."
    options[11] = "L. Doctors must always sign the chart."
    lines = ["Which of these are true?", *options, "Answer with letters."]
    text = "\n".join(lines)
    shown = [line for line in abridged(text, chars, instructions(text)).split("\n") if line != "[…]"]
    assert shown == [line for line in lines if line in shown]
    assert {lines[0], options[3], options[11], lines[-1]} <= {*shown} < {*lines}
