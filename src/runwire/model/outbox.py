"""A run's events between being written and being committed."""

from typing import Any

import msgspec

from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.events import EVENT, BlockDelta, Event, Namespace, ToolDelta
from runwire.model.ids import Ids
from runwire.model.masking import UNMASKED
from runwire.model.takeover import Takeover
from runwire.model.view import View


class Outbox:
    is_screened = False  # a filter or a hook may end the run for what it has written, by the next `drain`

    def __init__(self, thread_id: str, run_id: str, taken: Ids | None = None) -> None:
        self.thread_id = thread_id
        self.run_id = run_id
        self.taken = taken or Ids()
        self.size = 0  # roughly the bytes that are waiting
        self.total = 0  # and those that have been taken
        self.closed = False
        self.masking = UNMASKED
        self.mailbox: Any = None  # set by a transport whose backend posts its records to the server
        self.takeover: Takeover | None = None  # while a failed attempt's output still stands
        self._waiting: list[Event | Deltas] = []
        self._counter = 0

    @property
    def count(self) -> int:
        """Of the events that are waiting."""
        return len(self._waiting)

    def new_id(self, wanted: str | None = None) -> str:
        """`wanted` if it is free and no secret, or else one derived from the run's."""
        wanted = wanted if wanted and self.masking.name(wanted) == wanted else None
        while not wanted or wanted in self.taken:
            self._counter += 1
            wanted = f"{self.run_id}~{self._counter}"
        self.taken.loaded.add(wanted)
        return wanted

    def put(self, event: Event) -> None:
        event.thread_id, event.run_id = self.thread_id, self.run_id
        # The round trip copies the event, and fails its own run now rather than everybody's commit later.
        try:
            data = jsontext.storable(event, jsontext.EVENT_DEPTH)
            event = jsontext.decode(data, EVENT)
        except (msgspec.DecodeError, TypeError) as error:
            raise RunFailure("invalid_output", f"The backend's output cannot be stored: {error}.") from None
        self.size += 0 if self.closed else len(data)
        self.queue(event)

    def queue(self, item: "Event | Deltas") -> None:
        if self.closed:
            return
        if not self._waiting:
            self.filling()
        self._waiting.append(item)

    def take(self) -> list[Event]:
        """Everything that waits, masked, with each block's deltas joined. The events are not yet numbered."""
        return self.masking.events(self._take_written())

    def _take_written(self) -> list[Event]:
        self.total += self.size
        waiting, self._waiting, self.size = self._waiting, [], 0
        events: list[Event] = []
        for item in waiting:
            if not isinstance(item, Deltas):
                events.append(item)
            elif event := item.take():
                events.append(event)
        return events

    # The runtime's outbox overrides these. Offline there is nobody to tell, and nothing to wait for.

    def filling(self) -> None:
        """It has just stopped being empty."""

    async def drain(self) -> None:
        """Wait until all that has been written is on disk."""

    @property
    def can_be_taken_over(self) -> bool:
        """By another node, while this one is still at work."""
        return False

    async def go_ahead(self) -> None:
        """Wait for as long as that may be happening. Raises if it has."""

    async def history(self) -> View:
        """The branch, with all that this run has written, private side included."""
        raise NotImplementedError("A recording has no history.")

    def state_at(self, seq: int, namespace: Namespace) -> Any:
        """An agent's state at an event of that history."""
        raise NotImplementedError("A recording has no history.")


class Deltas:
    """The text of one block, or the arguments of one call, since the last commit."""

    __slots__ = ("_channel", "_half", "_id", "_namespace", "_outbox", "_parts", "_type", "closed")

    def __init__(self, outbox: Outbox, namespace: Namespace, type: type[BlockDelta | ToolDelta], id: str) -> None:
        self._outbox = outbox
        self._namespace = namespace
        self._type = type
        self._channel = "messages" if type is BlockDelta else "tools"
        self._id = id
        self._parts: list[str] = []
        self._half = ""
        self.closed = False

    def write(self, text: str) -> None:
        if text and not self.closed:
            if not isinstance(text, str):
                raise TypeError(f"A delta must be a str, not {type(text).__name__}.")
            if not self._parts:
                self._outbox.queue(self)
            self._parts.append(text)
            self._outbox.size += len(text)

    def close(self) -> None:
        if self._half and not self._parts:
            self._outbox.queue(self)
        self.closed = True

    def take(self) -> Event | None:
        text = self._half + "".join(self._parts)
        self._parts.clear()
        if not text.isascii():
            # The other half of a surrogate pair may come with the next delta.
            self._half = text[-1] if "\ud800" <= text[-1] <= "\udbff" and not self.closed else ""
            text = jsontext.whole(text.removesuffix(self._half))
            if not text:
                return None
        outbox = self._outbox
        return self._type(
            self._id,
            text,
            time=0,
            thread_id=outbox.thread_id,
            run_id=outbox.run_id,
            channel=self._channel,  # type: ignore[arg-type]
            namespace=self._namespace,
        )
