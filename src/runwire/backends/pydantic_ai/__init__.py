"""A pydantic-ai agent in the same process."""

from runwire.backends.pydantic_ai.adapter import PydanticAI
from runwire.backends.pydantic_ai.subagent import delegate

__all__ = ["PydanticAI", "delegate"]
