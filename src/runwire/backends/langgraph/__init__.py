"""A compiled LangGraph graph in the same process."""

from runwire.backends.langgraph.adapter import LangGraph

__all__ = ["LangGraph"]
