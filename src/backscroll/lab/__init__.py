"""The demo, and tools for measuring."""
