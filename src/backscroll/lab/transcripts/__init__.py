"""Reads recorded runs, whichever program wrote them."""
