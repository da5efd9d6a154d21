"""How texts are matched, and what automatic recall chooses from the matches."""
