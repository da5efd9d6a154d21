"""The record, which stands in a compacted request for the work that left. docs/record.md explains it.

entries ─▶ reading ─▶ superseding ─▶ scoring ─▶ packing ─▶ writing
"""
