"""Backscroll for Pydantic AI."""

from backscroll.integrations.pydantic_ai.capability import BackscrollCapability

__all__ = ["BackscrollCapability"]
