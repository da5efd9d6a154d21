"""Entries, rounds, policy, plan and view. No I/O, clock or randomness."""
