"""What automatic recall chooses from the matches of a search."""
