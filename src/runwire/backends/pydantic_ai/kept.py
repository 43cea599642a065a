"""What the model was told after a response that the log's public side cannot give back, such as a hidden result.

It waits in the memo until the agent's next response ends, and then moves to that message's private side.
"""

from typing import Any

from runwire.model.request import Request
from runwire.model.writer import Writer

_REPLY, _FAILURE = "reply:", "failure:"


def add_reply(writer: Writer, response_id: str, dumped: Any) -> None:
    key = _REPLY + response_id
    writer.remember(**{key: [*writer.memo.get(key, ()), dumped]})


def replies(request: Request) -> dict[str, list[Any]]:
    """By the id of the response that they follow."""
    moved = ((message.private or {}).get("replies", {}) for message in request.history.messages)
    return {id: parts for each in (*moved, _waiting(request.memo)) for id, parts in each.items()}


def failure_key(subagent_id: str) -> str:
    """Where the memo has a subagent's exception, for as long as its tool may be called again."""
    return _FAILURE + subagent_id


def hand_over(writer: Writer) -> dict[str, Any]:
    """Empty the memo, and give the private data for the response that is ending."""
    waiting = _waiting(writer.memo)
    writer.remember(**{key: None for key in writer.memo if key.startswith((_REPLY, _FAILURE))})
    return {"replies": waiting} if waiting else {}


def _waiting(memo: dict[str, Any]) -> dict[str, list[Any]]:
    return {key.removeprefix(_REPLY): parts for key, parts in memo.items() if key.startswith(_REPLY) and parts}
