"""The events that no rule matched, grouped for whoever is writing the mapping."""

from collections import Counter
from typing import Any

from runwire.dialects.mapped import paths
from runwire.dialects.mapped.paths import Event
from runwire.model import jsontext

_USUAL_TAGS = ("type", "event", "kind", "op")
_MAX_GROUPS = 50
_SAMPLE = 120  # characters


class Unmatched:
    def __init__(self, tells_by: list[str]) -> None:
        """`tells_by` are the paths by which the rules tell events apart."""
        self.counts = Counter[str]()
        self._samples: dict[str, str] = {}
        self._tags = {path: path.split(".") for path in (*tells_by, *_USUAL_TAGS)}

    def add(self, event: Event, item: Any, *, is_item: bool = False) -> None:
        name = f"event {event.name.decode(errors='replace')}" if event.name else ""
        group = _short(", ".join(filter(None, [name, "an item" if is_item else "", self._shape(item)])))
        if group not in self.counts and len(self.counts) >= _MAX_GROUPS:
            group = "others"
        self.counts[group] += 1
        if group not in self._samples:
            self._samples[group] = _short(
                jsontext.dumps(item) if is_item else event.payload[:1000].decode(errors="replace")
            )

    def lines(self) -> list[str]:
        return [
            f"no rule matched {count} x [{group}], such as {self._samples[group]}"
            for group, count in self.counts.most_common()
        ]

    def _shape(self, item: Any) -> str:
        if not isinstance(item, dict):
            return "a list" if isinstance(item, list) else "plain text"
        found = ((path, paths.follow(item, steps)) for path, steps in self._tags.items())
        tags = [f"{path} = {value}" for path, value in found if isinstance(value, str | int)]
        return ", ".join(tags) or f"fields {' '.join(sorted(item))}"


def _short(text: str) -> str:
    text = "".join(char if char.isprintable() else " " for char in jsontext.whole(text[: _SAMPLE + 1]))
    return text if len(text) <= _SAMPLE else f"{text[:_SAMPLE]}..."
