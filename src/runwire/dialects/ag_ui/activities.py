"""Activities: A2UI surfaces, and any other data that is replaced in place."""

import hashlib
from collections import OrderedDict
from contextlib import suppress
from functools import reduce
from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.ag_ui.agent import Agent
from runwire.dialects.ag_ui.wire import Event
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.patches import BAD_PATCH, Patcher
from runwire.model.writer import Writer

_ALLOWANCE = 1 << 20  # bytes of patched values that are logged before any is held back
_GAIN = 16  # and how many more each byte of a patch earns
_EVENT_WORTH = 32  # what another event counts for: not its length, which a replay may change


class Activities:
    """The log takes only whole values, so a large one that is patched often has some of its versions skipped."""

    def __init__(self, writer: Writer) -> None:
        self.held: OrderedDict[str | None, Agent] = OrderedDict()  # patched since they were last logged
        self._writer = writer
        earlier = writer.request.history.custom if writer.request else []
        self._known: dict[str | None, tuple[str, Any]] = {item.id: (item.name, item.data) for item in earlier}
        self._sizes: dict[str | None, int] = {}  # when last logged, of those whose value is ours to change
        self._allowance = _ALLOWANCE
        self._patcher = Patcher()
        self._shown: dict[str, list[str]] = {}  # a digest of each operation, under the activity's key in the memo

    def snapshot(self, agent: Agent, event: Event) -> None:
        if event.replace is not False or event.message_id not in self._known:
            self._known[event.message_id] = event.activity_type or "activity", event.content
            self._log(agent, event.message_id)

    def delta(self, agent: Agent, event: Event) -> None:
        if (id := event.message_id) not in self._known or not event.patch:
            return
        name, content = self._known[id]
        if id not in self._sizes:
            stored = jsontext.storable(content)
            content, self._sizes[id] = jsontext.ANY.decode(stored), len(stored)
        patch = jsontext.storable(event.patch)
        try:
            self._known[id] = name, reduce(self._patcher.apply, jsontext.ANY.decode(patch), content)
        except (*BAD_PATCH, RunFailure) as error:
            self.held.pop(id, None)  # it may be half patched
            raise error if isinstance(error, RunFailure) else failures.malformed(error) from None
        self.held[id] = agent
        self._allowance += _GAIN * len(patch)
        while self.held and self._allowance >= self._sizes[next(iter(self.held))]:
            self._log_oldest()

    def catch_up(self, *, wholly: bool) -> None:
        """Another kind of event has come. It may overdraw the allowance, but not again until that is made good."""
        self._allowance += _GAIN * _EVENT_WORTH
        while self.held and (wholly or self._allowance >= 0):
            self._log_oldest()

    def flush(self) -> None:
        with suppress(msgspec.DecodeError):  # only a run that is failing anyway has any left
            self.catch_up(wholly=True)
        self._writer.remember(**self._shown)

    def _log_oldest(self) -> None:
        id, agent = self.held.popitem(last=False)
        self._log(agent, id)
        self._allowance -= self._sizes[id]

    def _log(self, agent: Agent, id: str | None) -> None:
        self.held.pop(id, None)
        name, content = self._known[id]
        stored = jsontext.storable(content)
        content, self._sizes[id] = jsontext.ANY.decode(stored), len(stored)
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
