"""What a client holds that has followed a branch from its start. A snapshot is made of that, so the two agree."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import reduce
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.events import Event
from runwire.model.patches import patched
from runwire.protocols.ag_ui import surfaces
from runwire.protocols.ag_ui.output import Json, Output, present
from runwire.protocols.ag_ui.translator import USER_MESSAGE

_OPENERS = {
    "TEXT_MESSAGE_END": "TEXT_MESSAGE_START",
    "REASONING_END": "REASONING_START",
    "REASONING_MESSAGE_END": "REASONING_MESSAGE_START",
    "TOOL_CALL_END": "TOOL_CALL_START",
    "STEP_FINISHED": "STEP_STARTED",
    "SUBAGENT_FINISHED": "SUBAGENT_STARTED",
    "SUBAGENT_ERROR": "SUBAGENT_STARTED",
}
_NAMES = ("messageId", "toolCallId", "stepName", "subagentRunId")


def standing(branch: list[Event]) -> Iterator[Event]:
    """A branch without its discarded messages, and with each block's deltas joined in its first."""
    discarded: set[str | None] = set()
    deltas: defaultdict[str, list[str]] = defaultdict(list)
    for event in branch:
        if type(event) is ev.BlockDelta:
            deltas[event.block_id].append(event.delta)
        elif isinstance(event, ev.RunStarted | ev.RunRetrying):
            discarded.update(event.discarded)
        elif type(event) is ev.MessageFinished and event.discarded:
            discarded.add(event.message_id)
    for event in branch:
        if type(event) is ev.BlockDelta:
            if event.block_id in deltas:
                yield replace(event, delta="".join(deltas.pop(event.block_id)))
        elif not (isinstance(event, ev.MessageStarted | ev.ToolStarted) and event.message_id in discarded):
            yield event  # the rest of a message or call that never started is ignored


class Transcript:
    def __init__(self, events: Iterable[Json]) -> None:
        self.state: Any = UNSET
        self._messages: dict[str, Json] = {}
        self._calls: dict[str, tuple[str, Json]] = {}  # the id of its message, and its function
        self._results: defaultdict[str, list[Json]] = defaultdict(list)  # by the message that has their calls
        self._arguments: dict[str, list[str]] = {}
        self._open: dict[tuple[str | None, ...], Json] = {}
        for event in events:
            self._apply(event)
            key = (_OPENERS.get(event["type"], event["type"]), *map(event.get, _NAMES))
            if event["type"] in _OPENERS:
                self._open.pop(key, None)
            elif event["type"] in _OPENERS.values():
                self._open[key] = event
        for id, (_, function) in self._calls.items():
            function["arguments"] = "".join(self._arguments[id])

    def reopening(self) -> Output:
        """What follows the snapshot for a client that joins. Call this first: it takes unfinished arguments out.

        Some clients add to the arguments of a call that starts again, where others replace them.
        """
        out = Output()
        for event in self._open.values():
            out.append(event)
            if event["type"] == "TOOL_CALL_START":
                _, function = self._calls[id := event["toolCallId"]]
                out.stream("TOOL_CALL_ARGS", "toolCallId", id, event.get("subagentRunId"), function["arguments"])
                function["arguments"] = ""
        return out

    def messages(self, hidden_calls: Collection[str]) -> list[Json]:
        shown = []
        for id, message in self._messages.items():
            calls = [call for call in message.pop("toolCalls", ()) if call["id"] not in hidden_calls]
            if (calls or "content" in message) and not surfaces.is_deleted(message):
                shown += [message | present(toolCalls=calls or None), *self._results.get(id, ())]
        return shown

    def _apply(self, event: Json) -> None:
        id = event.get("messageId", "")
        match event["type"]:
            case "TEXT_MESSAGE_START" | "REASONING_MESSAGE_START":
                self._message(id, event["role"], event).setdefault("content", "")
            case "TEXT_MESSAGE_CONTENT" | "REASONING_MESSAGE_CONTENT":
                self._messages[id]["content"] += event["delta"]
            case "TEXT_MESSAGE_END":
                self._messages[id] |= present(metadata=event.get("metadata"))
            case "TOOL_CALL_START":
                self._start_call(event)
            case "TOOL_CALL_ARGS":
                self._arguments[event["toolCallId"]].append(event["delta"])
            case "TOOL_CALL_RESULT":
                result = {"id": id, "role": "tool", "toolCallId": event["toolCallId"], "content": event["content"]}
                failure = {"error": event["content"], "metadata": event["metadata"]} if "metadata" in event else {}
                self._results[self._calls[event["toolCallId"]][0]].append(result | failure | _tag(event))
            case "ACTIVITY_SNAPSHOT":
                activity = {"activityType": event["activityType"], "content": event["content"]}
                self._messages[id] = {"id": id, "role": "activity"} | activity | _tag(event)
            case "ACTIVITY_DELTA":
                _patch(self._messages[id]["content"], event["patch"])
            case "STATE_SNAPSHOT":
                self.state = jsontext.copy(event["snapshot"])
            case "STATE_DELTA":
                self.state = _patch({} if self.state is UNSET else self.state, event["delta"])
            case type if type == USER_MESSAGE:
                self._message(id, "user", event)["content"] = event["content"]

    def _start_call(self, event: Json) -> None:
        id, message_id = event["toolCallId"], event["parentMessageId"]
        self._arguments[id] = []
        if id not in self._calls:
            self._calls[id] = message_id, {"name": event["toolCallName"]}
            calls = self._message(message_id, "assistant", event).setdefault("toolCalls", [])
            calls.append({"id": id, "type": "function", "function": self._calls[id][1]})

    def _message(self, id: str, role: str, event: Json) -> Json:
        return self._messages.setdefault(id, {"id": id, "role": role} | _tag(event))


def _tag(event: Json) -> Json:
    return present(subagentRunId=event.get("subagentRunId"))


def _patch(value: Any, patch: list[Json]) -> Any:
    """In place."""
    return reduce(patched, patch, value)
