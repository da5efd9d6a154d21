"""Checks that a model keeps working well after a compaction."""
