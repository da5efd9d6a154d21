"""Our own tools, how they are told from a caller's, and which of a caller's tools a request sends."""
