"""Who wrote each piece of a history. The role does not say: agent programs use the user's for much else."""

from backscroll.core.charter.voices.pieces import Piece, Voice, own_words, pieces_of, without_passing
from backscroll.core.charter.voices.results import is_result, pieces_of_result

__all__ = ["Piece", "Voice", "is_result", "own_words", "pieces_of", "pieces_of_result", "without_passing"]
