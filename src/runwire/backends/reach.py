"""What a backend may do that a rehearsal cannot stand in for."""

import sys
from importlib import import_module
from typing import Any

from runwire.backends.adapter import Adapter

RUNS_ITS_TOOLS = "runs its own tools"

_DECLARATIONS = {"function", "functionDeclarations", "function_declarations", "input_schema"}
_FEATURES = ("mcp_servers", "web_search_options")  # a provider's tools that are not listed under `tools`
_GATES = {"langgraph": "runwire.backends.langgraph.hook", "pydantic_ai": "runwire.backends.pydantic_ai.understudy"}


def out_of_reach(adapter: Adapter) -> str | None:
    """The end of a sentence about the backend, unless all its tools ask `request.rehearsal` first."""
    if tell := getattr(adapter, "out_of_reach", None):
        what: str | None = tell()
        return what
    return RUNS_ITS_TOOLS if getattr(adapter, "side_effects", True) else None


def providers_tool(*bodies: dict[str, Any]) -> str | None:
    """As `out_of_reach`, for what the configuration or a client adds to a model's requests."""
    for body in bodies:
        tools = body["tools"] if isinstance(body.get("tools"), list) else []
        own = (t for t in tools if isinstance(t, dict) and t and t.get("type") != "function")
        names = [t.get("name") or t.get("type") or next(iter(t)) for t in own if _DECLARATIONS.isdisjoint(t)]
        for name in (*names, *(key for key in _FEATURES if key in body)):
            return f"has its provider run {name}"
        if body.get("conversation"):
            return "has its provider add to a conversation that exists"
    return None


def gate_frameworks() -> None:
    """Have their tools ask `REHEARSAL`, whoever calls them. They are extras, so only those that are in use."""
    for package, module in _GATES.items():
        if package in sys.modules:
            import_module(module)
