"""Which kind of client is reading, and the events that are due to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from runwire.model.request import Rule

Json = dict[str, Any]

MAX_DELTA = 1 << 20  # characters; even fully escaped they fit in one of the client's frames


@dataclass(frozen=True)
class Client:
    reads_tags: bool = False  # it keeps messages with a `subagentRunId` apart from the answer
    is_eager: bool = False  # when a response ends, it runs every call in a new message that has no result
    rules: Mapping[str, Rule] = field(default_factory=dict)  # the agent's; only an eager client needs them
    basic_catalog: str | None = None  # its id for A2UI's basic catalog, if that is to replace the log's


STOCK = Client()


class Output(list[Json]):
    is_replay = False  # these go into a transcript, and not to the client
    is_stale = False  # the client holds something that only a snapshot can change

    def send(self, type: str, **fields: object) -> None:
        """Fields that are None are left out."""
        event: Json = {"type": type}
        for name, value in fields.items():
            if value is not None:
                event[name] = value
        self.append(event)

    def stream(self, type: str, key: str, id: str, tag: str | None, text: str) -> None:
        for at in range(0, len(text), MAX_DELTA):
            self.append({"type": type, key: id, "delta": text[at : at + MAX_DELTA]})
            if tag:
                self[-1]["subagentRunId"] = tag

    def show(self, id: str, type: str, content: Json, tag: str | None = None) -> None:
        """Make an activity, or replace it in place."""
        self.send("ACTIVITY_SNAPSHOT", messageId=id, activityType=type, content=content, subagentRunId=tag)


def present(**fields: object) -> Json:
    """The client refuses null in optional fields."""
    return {name: value for name, value in fields.items() if value is not None}
