"""Making an adapter of whatever a user gives as a backend."""

import inspect
from importlib.metadata import entry_points
from typing import Any

from runwire.backends.adapter import Adapter
from runwire.backends.function.adapter import FunctionAgent
from runwire.backends.settings import ConfigError, imported, nearest

# The frameworks are extras, so their objects are told by the package that their classes come from.
_FRAMEWORKS = {
    "langgraph": "runwire.backends.langgraph:LangGraph",
    "pydantic_ai": "runwire.backends.pydantic_ai:PydanticAI",
}


def as_adapter(backend: Any, /, **options: Any) -> Adapter:
    """An adapter, an adapter's class, an async function, a compiled LangGraph graph or a pydantic-ai agent."""
    packages = (kind.__module__.partition(".")[0] for kind in type(backend).__mro__)
    if path := next((_FRAMEWORKS[package] for package in packages if package in _FRAMEWORKS), None):
        backend, arguments = imported(path), [backend]
    elif inspect.iscoroutinefunction(backend.func if hasattr(backend, "func") else backend):
        backend, arguments = FunctionAgent, [backend]
    else:
        arguments = []
    if inspect.isclass(backend):
        try:
            inspect.signature(backend).bind(*arguments, **options)
        except TypeError as error:
            raise ConfigError(f"options: {backend.__name__} cannot be made with them: {error}.") from None
        backend, options = backend(*arguments, **options), {}
    if not isinstance(backend, Adapter):
        raise ConfigError(
            f"{backend!r} is not a backend. Give an async function, a compiled LangGraph graph, a pydantic-ai agent, "
            "or an object with an async `generate` method."
        )
    if options:
        raise ConfigError("options: they go with an adapter's class, and this adapter is already made.")
    return backend


def load(name: str, options: dict[str, Any]) -> Adapter:
    """`module:object`, or the name of an entry point in the group `runwire.adapters`."""
    if ":" in name:
        return as_adapter(imported(name), **options)
    points = entry_points(group="runwire.adapters")
    if name not in points.names:
        hint = nearest(name, points.names) if points else ""
        raise ConfigError(f"no adapter {name!r} is installed; name your own as module:object. {hint}".strip())
    return as_adapter(points[name].load(), **options)
