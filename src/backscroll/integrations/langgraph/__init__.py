"""LangGraph checkpoints in a Backscroll store: each message is written once, and each checkpoint as a difference."""

from backscroll.integrations.langgraph.saver import BackscrollSaver

__all__ = ["BackscrollSaver"]
