import msgspec

from runwire.model.events import AnyEvent, encode_lines
from runwire.model.reducer import fold
from runwire.model.summary import summarise

HOUR = 3_600_000  # ms

_IDS = {"messageId", "parentMessageId", "blockId", "toolCallId", "interruptId"}
_OF_ITS_PLACE = {"seq", "time", "threadId", "runId", "agent", "backend", "parentRunId", "expiresAt", "private"}


def export(file, events):
    file.write_bytes(encode_lines(events))
    return file


def with_pause(events, before, ms=HOUR):
    """Before the event with that seq."""
    for event in events[before - 1 :]:
        event.time += ms
    return events


def summary(events):
    return summarise(fold(msgspec.convert(events, list[AnyEvent], from_attributes=True)))


def outline(events):
    """What readers get, apart from where and when: ids are counted, and each block's deltas are joined."""
    numbers, kept, deltas = {}, [], {}
    for event in msgspec.to_builtins(events):
        event = {
            key: numbers.setdefault(value, len(numbers)) if key in _IDS else value
            for key, value in event.items()
            if key not in _OF_ITS_PLACE
        }
        event["namespace"] = [step.partition(":")[0] for step in event["namespace"]]
        if "delta" in event:
            key = event.get("blockId", event.get("toolCallId"))
            deltas[key] = deltas.get(key, "") + event["delta"]
        elif event["type"] != "state.patched" and not event.get("transient"):
            kept.append(event)
    return kept, deltas
