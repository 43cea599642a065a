"""What the log already holds. A node runs again from its top after a question or a restart, and says it all again."""

import hashlib
from collections import defaultdict

from runwire.model.placeholders import MARK, could_be
from runwire.model.view import Message, ToolCall, View


def mark(*parts: str) -> str:
    """A short name for something long, such as a task."""
    return hashlib.blake2b("\n".join(parts).encode(errors="replace"), digest_size=6).hexdigest()


class Earlier:
    def __init__(self, history: View | None) -> None:
        self.message_ids: set[str] = set()  # LangChain's; this run's are added as they come
        self.by_task: defaultdict[str, list[Message]] = defaultdict(list)
        self.parts: set[str] = set()  # the marks of custom data and A2UI messages
        self.calls: dict[str, ToolCall] = {}
        self.refused: set[str | None] = set()  # calls
        if history is None:
            return
        for message in history.messages:
            private = message.private or {}
            self.message_ids.update([message.id, *private.get("ids", ())])
            self.parts.update(b.private["part"] for b in message.blocks if b.private and "part" in b.private)
            if "task" in private and message.status == "complete":
                self.by_task[private["task"]].append(message)
        self.parts.update(item.id for item in history.custom if item.id)
        self.calls = {call.id: call for call in history.tool_calls}
        newest = {q.tool_call_id: q for q in history.interrupts if q.kind == "approval"}
        self.refused = {id for id, question in newest.items() if not question.approved}


class Echo:
    """Follows a new message for as long as it only repeats the one that its task wrote before."""

    def __init__(self, old: Message, calls: dict[str, ToolCall]) -> None:
        self.old = old
        self.calls = [calls[block.tool_call_id] for block in old.blocks if block.tool_call_id in calls]
        self._texts = {
            kind: "".join(block.text or "" for block in old.blocks if block.kind == kind)
            for kind in ("text", "reasoning")
        }
        self._at = dict.fromkeys(self._texts, 0)
        self._said: list[str] = []

    def repeats(self, kind: str, said: object) -> bool:
        if kind == "call":
            return said is None or any(call.backend_id == said for call in self.calls)
        if not isinstance(said, str):
            return any(block.kind == kind for block in self.old.blocks)
        kind = "text" if kind == "refusal" else kind
        at, self._at[kind] = self._at[kind], self._at[kind] + len(said)
        self._said += [said] if kind == "text" else []
        clear, is_masked, _ = self._texts[kind].partition(MARK)
        return clear.startswith(said[: max(len(clear) - at, 0)] if is_masked else said, min(at, len(clear)))

    @property
    def is_whole(self) -> bool:
        return could_be(self._texts["text"], "".join(self._said))
