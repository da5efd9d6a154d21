"""Answers whether the model saw a text, and follows that text through a conversation."""
