"""A view as LangGraph's state and LangChain's messages, with the ids that the live events give them."""

from collections.abc import Iterable, Mapping
from typing import Any

from runwire.model import ids
from runwire.model.events import Error, Namespace
from runwire.model.view import Block, Message, Subagent, ToolCall, View
from runwire.protocols import common

Json = dict[str, Any]

OWN_KEYS = ("messages", "__interrupt__")  # of `values`; the rest is the shared state


class Places(dict[Namespace, Namespace]):
    """Each agent's namespace on the wire. As in LangGraph, a subagent that a call began is under `tools:`."""

    def __init__(self, subagents: Iterable[Subagent] = ()) -> None:
        super().__init__({(): ()})
        self.by_call: dict[str, Namespace] = {}
        self._first: dict[str, Namespace] = {}  # the first subagent of each call
        for subagent in sorted(subagents, key=lambda own: len(own.namespace)):  # one that starts again is listed last
            self.add(subagent.namespace, subagent.tool_call_id)

    def add(self, namespace: Namespace, call_id: str | None) -> None:
        is_first = call_id is not None and self._first.setdefault(call_id, namespace) == namespace
        step = f"tools:{call_id}" if is_first else namespace[-1]
        self[namespace] = (*self[namespace[:-1]], "".join(c if c.isprintable() and c != "|" else "-" for c in step))
        if call_id and is_first:
            self.by_call[call_id] = self[namespace]

    def of_output(self, namespace: Namespace) -> Namespace:
        """For messages and calls. The hooks put into the main list whatever is not under `tools:`."""
        place = self[namespace]
        if not place or place[-1].startswith("tools:"):
            return place
        return *place, f"tools:{place[-1].partition(':')[2]}"


def values(view: View, places: Places, namespace: Namespace = ()) -> Json:
    own = [message for message in view.messages if message.namespace == namespace]
    state = next((sub.state for sub in view.subagents if sub.namespace == namespace), view.state)
    return agent_values(own, state, {call.id: call for call in view.tool_calls}, places)


def agent_values(messages: list[Message], state: Any, calls: Mapping[str, ToolCall], places: Places) -> Json:
    shown: list[Json] = []
    for message in messages:
        if own := said(message, calls):
            ended = (calls[call["id"]] for call in own.get("tool_calls", ()) if not calls[call["id"]].pending)
            shown += [own, *(result(call, places) for call in ended)]
    return shared(state) | {"messages": shown}


def shared(state: Any) -> Json:
    if isinstance(state, dict):
        return {key: value for key, value in state.items() if key not in OWN_KEYS}
    return {} if state is None else {"state": state}


def said(message: Message, calls: Mapping[str, ToolCall]) -> Json | None:
    """None for a message with nothing to show. Results are shown from their calls, since not all have a message."""
    blocks = [shown for block in message.blocks if block.text != "" and (shown := content(block))]
    made = [
        calls[id] for block in message.blocks if block.kind == "toolCall" and (id := block.tool_call_id or "") in calls
    ]
    if message.role == "tool" or not (blocks or made):
        return None
    is_plain = all(block["type"] == "text" for block in blocks)
    shown_content = "".join(block["text"] for block in blocks) if is_plain else blocks
    if message.role == "user":
        return {"type": "human", "id": message.id, "content": shown_content}
    own: Json = {"type": "ai", "id": message.id, "content": shown_content, "tool_calls": list(map(tool_call, made))}
    return own | (
        {"response_metadata": {"status": message.status}} if message.status in ("failed", "cancelled") else {}
    )


def content(block: Block) -> Json | None:
    """One of LangChain's standard content blocks."""
    fields: Json
    match block.kind:
        case "text" | "reasoning":
            return {"type": block.kind, block.kind: block.text}
        case "image" | "file":
            fields = {"type": block.kind, "url": block.url, "mime_type": block.media_type, "name": block.name}
        case "source":
            fields = {"type": "citation", "url": block.url, "title": block.title, "cited_text": block.quote}
        case "data" | "ui":
            fields = {"type": "non_standard", "name": block.name or block.kind, "value": block.data}
        case _:
            return None
    return {name: value for name, value in fields.items() if value is not None}


def tool_call(call: ToolCall) -> Json:
    return {"type": "tool_call", "id": call.id, "name": call.name, "args": arguments(call)}


def arguments(call: ToolCall) -> Json:
    given = call.partial_arguments if call.arguments is None else call.arguments
    return given if isinstance(given, dict) else {} if given is None else {"input": given}


def result_id(call: ToolCall) -> str:
    return ids.result_id(call.id, call.result_message_id)


def result_text(call: ToolCall) -> str:
    return common.result_text(call.status, call.result)


def result(call: ToolCall, places: Places) -> Json:
    shown: Json = {"type": "tool", "id": result_id(call), "tool_call_id": call.id, "name": call.name}
    shown |= {"content": result_text(call), "status": "success"}
    if call.status != "success":
        shown |= {"status": "error", "response_metadata": {"status": call.status}}
    if place := places.by_call.get(call.id):
        shown["artifact"] = {"checkpoint_ns": "|".join(place)}
    return shown


def error(fault: Error) -> Json:
    return {"error": fault.code, "message": fault.message}
