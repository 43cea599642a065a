"""`{{name}}` placeholders in a configuration's strings, tables and lists."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from runwire.model import jsontext

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")


def render(template: Any, value_of: Callable[[str], Any]) -> Any:
    """A string that is one placeholder becomes that value, of whatever type. Values are never read as templates."""
    if isinstance(template, dict):
        return {key: render(item, value_of) for key, item in template.items()}
    if isinstance(template, list):
        return [render(item, value_of) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return value_of(whole[1])
    return _PLACEHOLDER.sub(lambda found: jsontext.as_text(value_of(found[1])), template)


def names_in(template: Any) -> Iterator[str]:
    if isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from names_in(item)
    elif isinstance(template, str):
        yield from _PLACEHOLDER.findall(template)
