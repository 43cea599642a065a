"""The chunks that are about to be sent, and the step that they stand in."""

from typing import Any

Json = dict[str, Any]


def present(**fields: Any) -> Json:
    """The client refuses null in an optional field."""
    return {name: value for name, value in fields.items() if value is not None}


class Chunks:
    def __init__(self) -> None:
        self.step = 0  # how many have begun
        self._in_step = False
        self._out: list[Json] = []

    def add(self, type: str, **fields: Any) -> Json:
        self._out.append(chunk := {"type": type, **fields})
        return chunk

    def start_step(self) -> None:
        self.end_step()
        self.add("start-step")
        self.step, self._in_step = self.step + 1, True

    def end_step(self) -> None:
        if self._in_step:
            self.add("finish-step")
            self._in_step = False

    def take(self) -> list[Json]:
        out, self._out = self._out, []
        return out
