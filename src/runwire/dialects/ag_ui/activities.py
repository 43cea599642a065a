"""Activities: A2UI surfaces, and any other data that is replaced in place."""

import hashlib
from copy import deepcopy
from typing import Any

import jsonpatch
import jsonpointer

from runwire.dialects import failures
from runwire.dialects.ag_ui.agent import Agent
from runwire.dialects.ag_ui.wire import Event
from runwire.model import jsontext
from runwire.model.writer import Writer

_BAD_PATCH = (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError, LookupError, ValueError)


class Activities:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        earlier = writer.request.history.custom if writer.request else []
        self._known: dict[str | None, tuple[str, Any]] = {item.id: (item.name, item.data) for item in earlier}
        self._shown: dict[str, list[str]] = {}  # a digest of each operation, under the activity's key in the memo

    def snapshot(self, agent: Agent, event: Event) -> None:
        if event.replace is not False or event.message_id not in self._known:
            self._set(agent, event.message_id, event.activity_type or "activity", event.content)

    def delta(self, agent: Agent, event: Event) -> None:
        if event.message_id in self._known and event.patch:
            name, content = self._known[event.message_id]
            try:
                content = jsonpatch.JsonPatch(list(event.patch)).apply(deepcopy(content), in_place=True)
            except _BAD_PATCH as error:
                raise failures.malformed(error) from None
            self._set(agent, event.message_id, name, content)

    def flush(self) -> None:
        self._writer.remember(**self._shown)

    def _set(self, agent: Agent, id: str | None, name: str, content: Any) -> None:
        content = jsontext.ANY.decode(jsontext.storable(content))
        self._known[id] = name, content
        operations = content.get("a2ui_operations") if name == "a2ui-surface" and isinstance(content, dict) else None
        if isinstance(operations, list):
            self._show(agent, f"a2ui:{id}", operations)
        else:
            agent.writer.custom(name, content, id)

    def _show(self, agent: Agent, key: str, operations: list[Any]) -> None:
        """The list is cumulative, and its end may have been rewritten: what follows the first difference is new."""
        old = self._shown.get(key) or self._writer.memo.get(key, [])
        new = self._shown[key] = [hashlib.sha256(jsontext.encode(each)).hexdigest()[:12] for each in operations]
        same = next((n for n, digest in enumerate(new) if n >= len(old) or digest != old[n]), len(new))
        for operation in operations[same:]:
            match operation:
                case {"createSurface": {"surfaceId": str(id)}} if id in self._writer.ledger.surfaces.by_id:
                    pass
                case _:
                    agent.show(operation)
