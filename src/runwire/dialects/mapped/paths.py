"""Dotted paths into an event, and templates made of them, turned into functions once."""

from collections.abc import Callable
from typing import Any

from runwire.model import jsontext, template


class Event:
    """One record. A decoder keeps one and refills it, which is cheaper than making one for each token."""

    __slots__ = ("name", "payload", "value")
    name: bytes
    payload: bytes
    value: Any  # its JSON, or its text if it is not JSON


Getter = Callable[[Any, Event], Any]  # from an item of the event, or all of it; None if there is nothing there


def follow(value: Any, steps: list[str]) -> Any:
    for step in steps:
        if type(value) is dict:
            value = value.get(step)
        elif type(value) is list and step.removeprefix("-").isdecimal() and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def getter(path: str) -> Getter:
    if path == "$data":
        return lambda _, event: event.payload.decode(errors="replace")
    if path == "$event":
        return lambda _, event: event.name.decode(errors="replace") or None
    steps = [step for step in path.split(".") if step]
    if steps[:1] == ["$"]:
        rest = steps[1:]
        return lambda _, event: follow(event.value, rest)
    if len(steps) == 1 and not steps[0].removeprefix("-").isdecimal():
        key = steps[0]
        return lambda item, _: item.get(key) if type(item) is dict else None
    return lambda item, _: follow(item, steps)


def filler(form: Any) -> Getter:
    """A template gives nothing if it has placeholders and none of them finds anything."""
    getters = {name: getter(name) for name in template.names_in(form)}
    if isinstance(form, str) and len(getters) == 1 and template.render(form, lambda _: None) is None:
        return next(iter(getters.values()))

    def fill(item: Any, event: Event) -> Any:
        values = {name: get(item, event) for name, get in getters.items()}
        return None if values and all(v is None for v in values.values()) else template.render(form, values.get)

    return fill


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def flattened(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads `a.b = 1` as one table inside another."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def text_of(value: Any) -> str | None:
    return None if value is None else jsontext.as_text(value)
