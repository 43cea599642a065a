"""Masking one run's events on their way to the log."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model.errors import RunFailure
from runwire.model.events import Event, Private
from runwire.model.masking import Masking
from runwire.model.view import ToolCall
from runwire.policy.arguments import JsonStream
from runwire.policy.credentials import CONFIGURED, spellings
from runwire.policy.finders import SECRET, Finder, Values
from runwire.policy.masks import FILTERS, Masks
from runwire.policy.seals import without_seal
from runwire.policy.texts import PLACEHOLDER, TextStream, masked, placeholder
from runwire.policy.values import Aliases, PrivateMask, ValueMask, texts_in

# State is masked by the writer, before it is patched. The other fields are runwire's own words, or ids.
CONTENT = frozenset(
    {
        *("answer", "arguments", "comment", "data", "error", "message", "metadata", "progress"),
        *("quote", "reason", "result", "schema", "tags", "title", "url"),
    }
)
NAMES = frozenset({"id", "kind", "media_type", "name"})

_RUNTIMES_OWN = ("caller", "rules", "hidden")  # a user's name may well be an e-mail address
_SECRETS = frozenset({SECRET})


class Masker(Masking):
    def __init__(self, masks: Masks, thread_id: str = "", waiting: Iterable[ToolCall] = ()) -> None:
        """`waiting` has the calls of earlier runs that this one may finish."""
        self.is_id: Callable[[str], bool] = lambda _: False  # of this thread, so that it is in the log anyway
        self._learnt: list[Values] = []
        self._aliases = Aliases(thread_id)
        self._texts: dict[str, TextStream] = {}  # by block
        self._arguments: dict[str, JsonStream] = {}  # by call
        self._tools = {call.id: call.name for call in waiting if call.pending} if masks.exempt else {}
        self._blocks: dict[str, ev.BlockStarted] = {}
        self._changed: set[str] = set()  # the blocks and calls whose text was
        self._has_answered = False
        self._openings: dict[str, bool] = {}
        self.use(masks)

    def use(self, masks: Masks) -> None:
        self._masks = masks
        self._finders = self._finders_of(masks.names)

    def events(self, events: list[Event]) -> list[Event]:
        passed: list[Event] = []
        for event in events:
            if type(event) is ev.BlockDelta:
                if (stream := self._texts.get(event.block_id)) is None:
                    stream = self._texts[event.block_id] = TextStream(self._finders, True)
                event.delta = delta = stream.feed(event.delta)
                if stream.is_blocked:
                    self.is_blocked = True
                    return [*passed, event] if delta else passed
                if not delta:
                    continue
            elif type(event) is ev.ToolDelta:
                if (arguments := self._arguments.get(id := event.tool_call_id)) is None:
                    arguments = self._arguments[id] = JsonStream(self._finders_for(self._tools.get(id)))
                event.delta = delta = arguments.feed(event.delta)
                if not delta:
                    continue
            else:
                self._follow(event, passed)
                if self.is_blocked:
                    break
                self._mask(event)
            passed.append(event)
        return passed

    def value(self, value: Any, tool: str | None = None) -> Any:
        return ValueMask(self._finders_for(tool), self._aliases)(value)

    def patch(self, patch: list[dict[str, Any]]) -> list[dict[str, Any]]:
        mask = ValueMask(self._finders, self._aliases)
        if not mask.changes(patch):
            return patch
        ways: dict[str, Callable[[Any], Any]] = {"op": str, "path": mask.pointer, "from": mask.pointer, "value": mask}
        return [{key: ways[key](part) for key, part in step.items() if key in ways} for step in patch]

    def text(self, text: str) -> str:
        return masked(text, self._finders)

    def name(self, name: str) -> str:
        return masked(name, self._finders_of(self._masks.names & _SECRETS)) if len(name) >= 8 else name

    def objection(self, tool: str, arguments: Any) -> str | None:
        hidden = "\n".join(texts_in(self.value(arguments, tool)))
        if names := sorted(self._masks.names_for(tool).intersection(PLACEHOLDER.findall(hidden))):
            return f"The call was not run, because masking changed its arguments ({', '.join(names)})."
        return None

    def learn(self, credentials: Iterable[str]) -> None:
        new = spellings(credentials).difference(CONFIGURED.known, *(learnt.known for learnt in self._learnt))
        if new and SECRET in self._masks.names:
            learnt = Values()
            learnt.needs_probe = any(self.name(value) != placeholder(SECRET) for value in new)
            learnt.add(new)
            self._learnt.append(learnt)
            self.use(self._masks)

    def _finders_for(self, tool: str | None) -> list[Finder]:
        return self._finders_of(self._masks.names_for(tool)) if tool and self._masks.exempt else self._finders

    def _finders_of(self, names: frozenset[str]) -> list[Finder]:
        finders = self._masks.finders(names)
        if SECRET not in names:
            return finders
        return [finder for finder in (*finders, *self._learnt) if finder is not CONFIGURED or CONFIGURED.known]

    def _follow(self, event: Event, passed: list[Event]) -> None:
        """Note what opens, and give out what was held back of what closes."""
        match event:
            case ev.MessageStarted(role="assistant") if not self._has_answered:
                self._has_answered, self._changed = True, set()  # the input is no part of the backend's stream
            case ev.BlockStarted():
                self._blocks[event.block_id] = event
            case ev.ToolStarted():
                self._tools[event.tool_call_id] = event.name
            case ev.BlockFinished() if stream := self._texts.pop(event.block_id, None):
                self._flush(stream, ev.BlockDelta(event.block_id, ""), event, passed)
                self._changed.update([event.block_id] * stream.changed)
                self.is_blocked = stream.is_blocked
            case ev.ToolReady() | ev.ToolFinished() if arguments := self._arguments.pop(event.tool_call_id, None):
                self._flush(arguments, ev.ToolDelta(event.tool_call_id, ""), event, passed)
                self._changed.update([event.tool_call_id] * arguments.changed)

    def _flush(
        self, stream: TextStream | JsonStream, empty: ev.BlockDelta | ev.ToolDelta, closer: Event, passed: list[Event]
    ) -> None:
        if rest := stream.close():
            empty.thread_id, empty.run_id, empty.namespace = closer.thread_id, closer.run_id, closer.namespace
            if passed and type(last := passed[-1]) is type(empty) and replace(last, delta="") == empty:
                rest = passed.pop().delta + rest  # type: ignore[attr-defined]
            passed.append(replace(empty, delta=rest))

    def _mask(self, event: Event) -> None:
        tool = self._tools.get(getattr(event, "tool_call_id", None) or "")
        for field in _fields_of(type(event)):
            if not (value := getattr(event, field)):
                continue
            if isinstance(value, ev.Error):
                value.code, value.message = self.name(value.code), self.text(value.message)
            elif field in NAMES and not (field == "name" and getattr(event, "url", None)):
                setattr(event, field, self.name(value))
            else:
                setattr(event, field, self.value(value, tool))
        block = self._blocks.pop(event.block_id, None) if type(event) is ev.BlockFinished else None
        if event.private:
            event.private = self._private(event.private, block, type(event) is ev.RunStarted) or None

    def _private(self, private: Private, block: ev.BlockStarted | None, starts_run: bool) -> Private:
        mask = PrivateMask(self._finders_of(self._masks.names - FILTERS), self._aliases, self.is_id)  # nobody reads it
        kept = {key: private.pop(key) for key in _RUNTIMES_OWN if starts_run and key in private}
        if memos := private.pop("memo", None):
            kept["memo"] = {self.name(key): self._memo(memo, mask) for key, memo in memos.items()}
        if block and self._changed.intersection((block.block_id, block.tool_call_id)):
            private = without_seal(private, block.kind)
        masked_private: Private = mask(private)
        return masked_private | kept

    def _memo(self, memo: dict[str, Any], mask: PrivateMask) -> dict[str, Any]:
        """A checkpoint that is not as the backend left it cannot be resumed from."""
        hidden: dict[str, Any] = mask(memo)
        if isinstance(checkpoint := memo.get("checkpoint"), dict):
            # It may hold the stream's first records as they came, with a secret split among them.
            is_touched = "opening" in checkpoint and self._openings.setdefault(
                repr(checkpoint["opening"]), self._has_touched_text()
            )
            if is_touched or hidden["checkpoint"] is not checkpoint:
                return hidden | {"checkpoint": None}
        return hidden

    def _has_touched_text(self) -> bool:
        streams: list[TextStream | JsonStream] = [*self._texts.values(), *self._arguments.values()]
        return bool(self._has_answered and self._changed) or any(stream.changed or stream.holds for stream in streams)


def emptied(events: list[Event], failure: RunFailure) -> list[Event]:
    """Events that could not be masked, with nothing left in them but their order."""
    kept = [event for event in events if not isinstance(event, ev.BlockDelta | ev.ToolDelta)]
    for event in kept:
        event.private = None
        for field in _fields_of(type(event)):
            value = getattr(event, field)
            setattr(
                event,
                field,
                value if field in ("kind", "error") else "" if field == "name" else () if field == "tags" else None,
            )
        if isinstance(event, ev.RunFinished | ev.SubagentFinished):
            event.status, event.error = "failed", ev.Error(failure.code, failure.message)
    return kept


@cache
def _fields_of(kind: type[Event]) -> tuple[str, ...]:
    return tuple(field for field in kind.__struct_fields__ if field in CONTENT | NAMES)
