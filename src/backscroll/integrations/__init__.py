"""Thin doors from SDKs and frameworks to the engine."""
