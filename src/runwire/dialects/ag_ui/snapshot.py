"""Finding this run's answer in a snapshot of the whole conversation."""

from runwire.dialects.ag_ui.wire import Message
from runwire.model.request import Request


def unseen(snapshot: list[Message], request: Request) -> list[Message]:
    """The messages after the last that the backend was sent. A server may have given those ids of its own."""
    history = request.history
    asked = [message for message in history.messages if message.role == "user" and not message.namespace][-1:]
    said = [message for message in snapshot if message.role == "user"][-1:]
    if asked and said and said[0].id != asked[0].id and asked[0].text and text_of(said[0]) != asked[0].text:
        return []  # it was taken before this turn
    ids = {message.id for message in history.messages} | {(m.private or {}).get("id") for m in history.messages}
    calls = {call.backend_id for call in history.tool_calls if asked and call.seq > asked[0].seq}

    def is_known(message: Message) -> bool:
        has_known_call = any(call.id in calls for call in message.tool_calls or ())
        return message.role == "user" or has_known_call or bool(message.id and message.id in ids)

    return snapshot[max((n + 1 for n, message in enumerate(snapshot) if is_known(message)), default=0) :]


def text_of(message: Message) -> str:
    parts = message.content if isinstance(message.content, list) else [{"text": message.content}]
    return "".join(part["text"] for part in parts if isinstance(part, dict) and isinstance(part.get("text"), str))
