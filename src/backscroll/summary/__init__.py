"""Writing and checking summaries."""
