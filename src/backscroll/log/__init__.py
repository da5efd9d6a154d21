"""One conversation in a store: a tree of entries, and the decisions recorded along it."""
