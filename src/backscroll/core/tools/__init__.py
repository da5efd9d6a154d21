"""Our own tools, how they are told from a caller's, and the catalogue of those that the model can load."""
