"""The ids that a thread has used. Those from before the part that is loaded are known by their digests."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from runwire.model import events as ev
from runwire.model.events import Event

_DIGEST_BYTES = 6


@dataclass
class Ids:
    """Of every message, block, call and question, on any branch."""

    loaded: set[str] = field(default_factory=set)
    earlier: bytes = b""  # searched as it is: making a set of it would cost every start what it saves one lookup

    def __contains__(self, id: str) -> bool:
        return id in self.loaded or self.is_earlier(id)

    def is_earlier(self, id: str) -> bool:
        if not self.earlier:
            return False
        return _digest(id) in self.earlier or ("~" in id and self.is_earlier_run(id.rpartition("~")[0]))

    def is_earlier_run(self, run_id: str) -> bool:
        return _digest(f"run {run_id}") in self.earlier

    def without(self, events: Iterable[Event] = ()) -> "Ids":
        """A copy, less the ids that these events brought."""
        return Ids(self.loaded - {new_id(event) for event in events}, self.earlier)


def answer_id(run_id: str) -> str:
    """For protocols in which all that answers a user's message is one message. `run_id` is the turn's first run."""
    return f"{run_id}~0"


def result_id(call_id: str, message_id: str | None) -> str:
    """Not every result has a message in the log."""
    return message_id or f"{call_id}~result"


def digests(events: Iterable[Event]) -> bytes:
    """Ids that we minted are left out, since they begin with their run's."""
    names = []
    for event in events:
        if type(event) is ev.RunStarted:
            names.append(f"run {event.run_id}")
        elif (id := new_id(event)) and id.rpartition("~")[0] != event.run_id:
            names.append(id)
    return b"".join(map(_digest, names))


def new_id(event: Event) -> str | None:
    match event:
        case ev.MessageStarted():
            return event.message_id
        case ev.BlockStarted():
            return event.block_id
        case ev.ToolStarted():
            return event.tool_call_id
        case ev.InterruptRaised():
            return event.interrupt_id
        case ev.SubagentStarted() if "~" in event.namespace[-1]:  # one that we minted
            return event.namespace[-1].partition(":")[2]
    return None


def _digest(name: str) -> bytes:
    return hashlib.blake2s(name.encode(errors="replace"), digest_size=_DIGEST_BYTES).digest()
