"""Commands. No logic."""
