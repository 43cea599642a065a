from collections import defaultdict, deque
from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import HEADER, Decoder, ModelOptions
from runwire.dialects.openai_responses import background, calls
from runwire.dialects.openai_responses.items import ApprovalRequest, Item, Message, Opaque, Reasoning
from runwire.dialects.openai_responses.wire import Event, Identity, Json, Part, Response, Tokens
from runwire.model import jsontext
from runwire.model.events import Finish
from runwire.model.writer import Writer

# Each kind of streamed text: the type of the item that it belongs to, and its field there.
_STREAMS = {
    "output_text": ("message", "text"),
    "refusal": ("message", "refusal"),
    "reasoning_summary_text": ("reasoning", "summary"),
    "reasoning_text": ("reasoning", "content"),
    "reasoning": ("reasoning", "content"),
    "function_call_arguments": ("function_call", "arguments"),
    "custom_tool_call_input": ("custom_tool_call", "arguments"),
    "mcp_call_arguments": ("mcp_call", "arguments"),
}
_DELTAS = {f"response.{name}.delta": place for name, place in _STREAMS.items()}
_DONES = {f"response.{name}.done": place for name, place in _STREAMS.items()}
_PARTS = _STREAMS | {"summary_text": ("reasoning", "summary")}
_PART_DONES = ("response.content_part.done", "response.reasoning_summary_part.done", "response.reasoning_part.done")
_ADDED, _DONE = "response.output_item.added", "response.output_item.done"
_ANNOTATION = "response.output_text.annotation.added"
_ENDINGS = ("response.completed", "response.done", "response.incomplete", "response.failed", "response.cancelled")
_READ = {*_DELTAS, *_DONES, *_PART_DONES, *_ENDINGS, _ADDED, _DONE, _ANNOTATION}
_FINISH: dict[str, Finish] = {
    "completed": "stop",
    "done": "stop",
    "max_output_tokens": "length",
    "max_tokens": "length",
    "content_filter": "content_filter",
    "cancelled": "cancelled",
}
_EVENT = msgspec.json.Decoder(Event)


def recognises(name: bytes, record: dict[str, Any]) -> bool:
    kind = record.get("type") or name.decode(errors="replace")
    return isinstance(kind, str) and kind.startswith("response.")


class ResponsesDecoder(Decoder):
    def __init__(self, writer: Writer, options: ModelOptions) -> None:
        super().__init__(writer, options)
        self._items: list[Item] = []
        self._known: dict[tuple[str, int | None, str | None], Item] = {}  # the latest by type, index and id
        self._unnumbered: deque[calls.Call] = deque()  # tool searches, whose results do not name them
        self._late_secrets: dict[str, Any] = {}
        self.number_field = "sequence_number" if writer.request and background.is_on(writer.request) else None

    def feed(self, name: bytes, payload: bytes) -> None:
        if name == b"error":
            raise failures.reported(payload)
        try:
            event = jsontext.parse(payload, _EVENT)
        except msgspec.DecodeError:
            if payload.strip() == b"[DONE]":  # a gateway adds it to a cut stream too, so alone it proves nothing
                return
            header = jsontext.parse(payload, HEADER)
            if (header.type or name.decode()) in _READ:
                raise
            event = Event(header.type, header.error)  # other events use the same fields in their own ways
        kind = event.type or name.decode()
        if place := _DELTAS.get(kind):
            if event.delta:
                item = self._known.get((place[0], event.output_index, event.item_id))
                if item is None or item.done:
                    item = self._streaming(place[0], event)
                item.add(place[1], event.summary_index or event.content_index or 0, event.delta)
        elif kind in _ENDINGS:
            self._end(kind.removeprefix("response."), event.response or Response(error=event.error))
        elif kind in ("error", "response.error") or (event.error and not kind.startswith("response.")):
            raise failures.reported(payload)
        else:
            self._read(kind, event)

    def message_private(self) -> dict[str, Any] | None:
        return {"encrypted_content": self._late_secrets} if self._late_secrets else None

    def _read(self, kind: str, event: Event) -> None:
        index = event.output_index
        if kind == _ADDED and event.item:
            me = msgspec.convert(event.item, Identity)
            item = self._known.get((me.type or "message", index, me.call_id or me.id or ""))
            if item is None or item.done or item.raw.get("id") != me.id:
                self._add(index, me, event.item)
        elif kind == _DONE and event.item:
            me = msgspec.convert(event.item, Identity)
            item = self._find(me.type or "message", index, me.call_id, me.id) or self._add(index, me, event.item)
            self._known |= {(item.type, at, id): item for at in (index, None) for id in (me.id, me.call_id) if id}
            self._finish(item, event.item, whole=me.status != "incomplete")
        elif place := _DONES.get(kind):
            self._end_part(
                place, event, event.text or event.refusal or event.input or jsontext.as_text(event.arguments)
            )
        elif kind in _PART_DONES and (part := event.part or Part()).type in _PARTS:
            self._end_part(_PARTS[part.type], event, part.text or part.refusal or "")
            if item := self._find("message", index, event.item_id):
                item.cite(part.annotations or ())
        elif kind == _ANNOTATION and event.annotation:
            (self._find("message", index, event.item_id) or self._streaming("message", event)).cite([event.annotation])
        elif event.response:
            if event.response.usage:
                self._count(event.response.usage)
            if self.number_field and event.response.id:
                self.writer.checkpoint(response=event.response.id)

    def _find(self, type: str, index: int | None, *ids: str | None) -> Item | None:
        """Servers omit, reuse and alter both indexes and ids. Only an id can point to an item that is done."""
        for key in [(type, at, id) for at in (index, None) for id in ids if id]:
            item = self._known.get(key)
            if item and (key[1] == index or not item.done):
                return item
        item = self._known.get((type, index, None))
        return item if item and not (item.done and any(ids)) else None

    def _streaming(self, type: str, event: Event) -> Item:
        """The item that a delta adds to, whether or not it was announced."""
        item = self._find(type, event.output_index, event.item_id)
        if item and not (item.done and type in ("message", "reasoning")):
            return item
        return self._add(event.output_index, Identity(type, event.item_id), {"type": type, "id": event.item_id})

    def _end_part(self, place: tuple[str, str], event: Event, text: str) -> None:
        if text:
            item = self._find(place[0], event.output_index, event.item_id) or self._streaming(place[0], event)
            if not item.done:
                item.end_part(place[1], event.summary_index or event.content_index or 0, text)

    def _add(self, index: int | None, me: Identity, raw: Json) -> Item:
        type = me.type or "message"
        item = _class_of(type)(self.writer, type, raw)
        self._items.append(item)
        self._known |= {(type, at, id or None): item for at in (index, None) for id in (me.id, me.call_id, None)}
        if isinstance(item, calls.Call) and type == "tool_search_call" and item.call and not me.call_id:
            self._unnumbered.append(item)
        return item

    def _finish(self, item: Item, raw: Json, whole: bool) -> None:
        if item.done:
            # Azure has been seen to hold back the encrypted content until the response's last event.
            if isinstance(item, Reasoning) and not item.encrypted and raw.get("encrypted_content"):
                self._late_secrets[item.key] = raw["encrypted_content"]
            return
        item.done = True
        item.finish(raw, whole)
        if raw and item.type.endswith("_output"):
            self._answer(raw)

    def _answer(self, raw: Json) -> None:
        call_id = msgspec.convert(raw, Identity).call_id
        call = self.writer.find_call(call_id) if call_id else self._unnumbered and self._unnumbered.popleft().call
        if call:
            calls.answer(call, raw)

    def _end(self, status: str, response: Response) -> None:
        if response.usage:
            self._count(response.usage)
        if response.status in ("incomplete", "failed", "cancelled"):
            status = response.status
        if status == "failed" or response.error:
            # The rest of the response repeats the instructions, whose words could pass for the error's.
            raise failures.reported(jsontext.storable(response.error))
        reason = (response.incomplete_details and response.incomplete_details.reason) or status
        finish = _FINISH.get(reason, "other")
        self._reconcile(response.output or [], complete=finish == "stop")
        for item in self._items if finish == "stop" else ():
            if isinstance(item, ApprovalRequest):
                item.ask()
        self.writer.stopped(finish, reason)
        self.ended = True

    def _reconcile(self, output: list[Json], complete: bool) -> None:
        """The closing list of items may repeat those that were streamed, under any ids, or add to them, or be empty."""
        identities = [msgspec.convert(raw, Identity) for raw in output]
        matches = [self._named(me) for me in identities]
        matched = set(matches)
        spare: defaultdict[str, deque[Item]] = defaultdict(deque)
        for item in self._items:
            if item not in matched:
                spare[item.type].append(item)
        for raw, me, match in zip(output, identities, matches, strict=True):
            others = spare[me.type or "message"]
            item = match or (others.popleft() if others else self._add(None, me, raw))
            followed = raw is not output[-1] and me.status is None  # the model had gone on to the next item
            self._finish(item, raw, me.status != "incomplete" and (complete or followed or me.status == "completed"))
        for item in self._items:
            self._finish(item, {}, complete)

    def _named(self, me: Identity) -> Item | None:
        return self._known.get((me.type or "message", None, me.call_id or me.id or ""))

    def _count(self, tokens: Tokens) -> None:
        cached = tokens.input_tokens_details.cached_tokens if tokens.input_tokens_details else None
        reasoning = tokens.output_tokens_details.reasoning_tokens if tokens.output_tokens_details else None
        self.count(input=tokens.input_tokens, output=tokens.output_tokens, cached=cached, reasoning=reasoning)


def _class_of(type: str) -> type[Item]:
    if type.endswith("_call") or type == "program":
        return calls.Call
    if type.endswith("_output"):
        return Item  # it shows nothing until it is done, and then answers a call
    return {"message": Message, "reasoning": Reasoning, "mcp_approval_request": ApprovalRequest}.get(type, Opaque)
