"""Counting tokens, and the limits and prices of models."""
