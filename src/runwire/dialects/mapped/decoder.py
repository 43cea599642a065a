"""Running a mapping's rules over a response."""

from collections.abc import Callable
from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Decoder
from runwire.dialects.mapped import paths
from runwire.dialects.mapped.calls import Calls
from runwire.dialects.mapped.draft import Draft
from runwire.dialects.mapped.options import Mapping
from runwire.dialects.mapped.request import conversation_id, starts_afresh
from runwire.dialects.mapped.rules import Matcher, Rules
from runwire.dialects.mapped.unmatched import Unmatched
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.events import Finish
from runwire.model.writer import Writer

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "content_filter": "content_filter",
    "safety": "content_filter",
    "cancelled": "cancelled",
    "canceled": "cancelled",
}
_NO_ANSWER = ("remember", "usage", "status", "error", "finish")
_TEXTS = {"status", "finish", "text", "text_so_far", "reasoning", "reasoning_so_far"}
_JSON_STARTS = frozenset(b'{["')


class MappedDecoder(Decoder):
    takes_blanks = True  # in plain text, a space is a token
    ends_with_body = True

    def __init__(self, writer: Writer, options: Mapping) -> None:
        super().__init__(writer, options)
        self._rules = rules = Rules.of(options)
        self.takes_text = rules.takes_text
        self._event = paths.Event()
        self._unmatched = Unmatched(rules.tells_by)
        self._calls = Calls(writer, self._close_drafts)
        self._drafts: list[Draft] = []
        self._sources: set[tuple[str | None, ...]] = set()
        self._last_status = ""
        self._finish: str | None = None
        self._given: set[str] = set()
        self._is_ending = False
        self._effects: dict[str, Callable[[Any], None]] = {
            "remember": self._remember,
            "usage": self._usage,
            "status": self._status,
            "reasoning": writer.reasoning,
            "text": writer.text,
            "source": self._source,
            "tool": self._calls.tool,
            "result": self._calls.result,
            "state": writer.set_state,
            "ui": self._ui,
            "error": self._error,
            "finish": self._note_finish,
        }
        for kind in ("reasoning", "text"):
            if f"{kind}_so_far" in rules.gives:
                self._drafts.append(draft := Draft(writer, kind))
                self._effects |= {kind: draft.add, f"{kind}_so_far": draft.set}
        request = writer.request
        self._conversation = conversation_id(request) if request and "conversation_id" in options.sends else None
        self._seen = request.run_id if request and options.names_conversation else None
        if request and self._seen and starts_afresh(request):
            writer.remember(remembered={}, conversation=None)

    def feed(self, name: bytes, payload: bytes) -> None:
        if self._seen:
            self.writer.remember(seen=self._seen, conversation=self._conversation)
            self._seen = None
        event, rules, error = self._event, self._rules, None
        event.name, event.payload = name, payload
        if name in rules.alarms and not payload.strip():
            raise failures.reported(b"event: " + name)
        try:
            is_json = payload and (payload[0] in _JSON_STARTS or payload.lstrip().startswith(b"{"))
            value = jsontext.parse(payload, jsontext.ANY) if is_json else _text(payload)
        except msgspec.DecodeError as caught:
            value, error = _text(payload), caught
        event.value, matched = value, False
        for each, matchers in rules.by_data.get(payload) or rules.by_event.get(name, rules.otherwise):
            if each is None:
                matched |= self._apply(matchers, value)
            elif (items := each(value, event)) is not None:
                matched = True
                for item in paths.listed(items):
                    if not self._apply(matchers, item):
                        self._unmatched.add(event, item, is_item=True)
        if self._is_ending:
            self._end()
        elif not matched and not payload.isspace():
            self._unmatched.add(event, value)
            if name == b"error" or (isinstance(value, dict) and (value.get("error") or value.get("type") == "error")):
                raise failures.reported(payload)
            if error and payload.lstrip().startswith(b"{"):
                raise error

    def body_ended(self) -> None:
        if self._rules.has_end:
            self._require_an_answer()
        else:
            self._end()

    def flush(self) -> None:
        for draft in self._drafts:
            draft.flush()

    def remarks(self) -> list[str]:
        never_ended = self._rules.has_end and not self._is_ending
        return self._unmatched.lines() + ["no rule with end = true matched"] * never_ended

    def _apply(self, matchers: list[Matcher], item: Any) -> bool:
        event, matched = self._event, False
        for matcher in matchers:
            for get, wanted in matcher.when:
                if get(item, event) not in wanted:
                    break
            else:
                if matcher.has and any(get(item, event) is None for get in matcher.has):
                    continue
                found = matcher.is_bare
                for key, fill in matcher.outputs:
                    if (value := fill(item, event)) is not None:
                        found = True
                        self.progress += 1
                        self._given.add(key)
                        self._effects[key](value if type(value) is str or key not in _TEXTS else _joined(value))
                if found:
                    matched = True
                    self._is_ending |= matcher.end
                    if matcher.ignore:
                        break
        return matched

    def _end(self) -> None:
        self._require_an_answer()
        self.writer.stopped(_FINISHES.get((self._finish or "").lower(), "stop"), self._finish)
        self._close_drafts()
        if "result" not in self._rules.gives:
            self._calls.assume_done()
        self.ended = True

    def _require_an_answer(self) -> None:
        is_silent = not (self._given or self._rules.has_end)
        if is_silent or (self._unmatched.counts and self._given.issubset(_NO_ANSWER)):
            message = "The mapping's rules found no answer in the backend's events. `runwire convert` lists those."
            raise RunFailure("upstream_unmapped", message, cause="\n".join(self._unmatched.lines()))

    def _close_drafts(self) -> None:
        for draft in self._drafts:
            draft.close()

    def _remember(self, found: dict[str, Any]) -> None:
        known = self.writer.memo.get("remembered", {})
        if new := {key: value for key, value in found.items() if value not in (None, "", known.get(key))}:
            self.writer.remember(remembered=known | new)

    def _usage(self, found: dict[str, Any]) -> None:
        counts = {name: jsontext.as_text(value).removesuffix(".0") for name, value in found.items()}
        self.count(**{name: int(count) for name, count in counts.items() if count.isdecimal() and len(count) < 16})

    def _status(self, line: str) -> None:
        if line and line != self._last_status:
            self._last_status = line
            self.writer.status(line)

    def _source(self, found: dict[str, Any]) -> None:
        url, title, quote = source = tuple(paths.text_of(found.get(key)) or None for key in ("url", "title", "quote"))
        if any(source) and source not in self._sources:
            self._sources.add(source)
            self.writer.source(url, title, quote)

    def _ui(self, found: Any) -> None:
        for message in paths.listed(found):
            self.writer.ui(message)

    def _error(self, found: Any) -> None:
        if found:
            raise failures.reported(jsontext.whole(jsontext.as_text(found)))

    def _note_finish(self, reason: str) -> None:
        self._finish = reason or self._finish


def _text(payload: bytes) -> str:
    return payload.decode(errors="replace")


def _joined(value: Any) -> str:
    """Text that came as a number, or as a list of pieces. An object is a wrong path, and must not be shown raw."""
    pieces = paths.listed(value)
    if any(isinstance(piece, dict | list) for piece in pieces):
        message = "A rule of the mapping found an object where it needs text. Check its path with `runwire convert`."
        raise RunFailure("upstream_unmapped", message, cause=jsontext.dumps(value)[:1000])
    return "".join(map(jsontext.as_text, pieces))
