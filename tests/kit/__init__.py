"""What the tests share: a strict provider without a model, the same over HTTP, and histories in each format."""
