"""Backscroll for LangChain's `create_agent` and for Deep Agents."""

from backscroll.integrations.langchain.middleware import BackscrollMiddleware

__all__ = ["BackscrollMiddleware"]
