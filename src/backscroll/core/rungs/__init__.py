"""The ladder: one pure function to a file, each making a draft smaller."""
