"""Backscroll for the OpenAI Agents SDK."""

from backscroll.integrations.openai_agents.runner import BackscrollRunner

__all__ = ["BackscrollRunner"]
