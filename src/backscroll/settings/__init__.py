"""Settings from arguments, then BACKSCROLL_* variables, then backscroll.toml."""
