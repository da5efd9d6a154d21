"""One model call, from the caller's request to the reply that the caller gets."""
