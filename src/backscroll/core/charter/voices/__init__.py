"""Who wrote each part of a history. The role does not say: agent programs use the user's for much else."""

from backscroll.core.charter.voices.results import is_result, spans_of_result
from backscroll.core.charter.voices.spans import Span, Voice, own_words, spans_of, without_passing

__all__ = ["Span", "Voice", "is_result", "own_words", "spans_of", "spans_of_result", "without_passing"]
